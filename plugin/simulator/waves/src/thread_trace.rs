//! Writes gfx9's thread-trace tokens, as the source of AMD's decoder describes them.
//!
//! A token's low four bits are its type. Time passes in ticks of four shader cycles.

use crate::{Class, Kernel};

const CYCLES_PER_TICK: u32 = 4;
/// A shader clock of 2 GHz, and a real-time counter of 100 MHz.
const NANOS_PER_TICK: u64 = 2;
const NANOS_PER_REALTIME_COUNT: u64 = 10;
const COMPUTE_UNITS: u64 = 8;
const SIMDS: u64 = 4;
const SLOTS: u64 = 2;
/// A longer dispatch's engine runs out of work early.
const MOST_INSTRUCTIONS: usize = 100_000;

const TIME: u64 = 0;
const REGISTER: u64 = 2;
const WAVE_START: u64 = 3;
const WAVE_END: u64 = 6;
const INSTRUCTION: u64 = 10;
const ISSUE: u64 = 13;
const COMPUTE_REGISTER: u64 = 15;

const USERDATA_2: u64 = 0xc342;
const USERDATA_3: u64 = 0xc343;
const PROGRAM_LOW: u64 = 0xc;
const PROGRAM_HIGH: u64 = 0xd;

/// A traced dispatch on one shader engine.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch {
    /// The kernel's code object; 0 leaves the trace with absolute addresses.
    pub code_object_id: u32,
    /// The address of its ELF address 0, a multiple of 256.
    pub load_delta: u64,
    /// Its size in memory.
    pub load_size: u64,
    /// The shader engine.
    pub engine: u8,
    /// The compute unit whose instructions are traced.
    pub target_cu: u8,
    /// Its SIMDs that are traced, a bit each.
    pub simd_mask: u8,
    /// When the dispatch starts, on any clock.
    pub start_nanos: u64,
    /// How long it runs. Each slot runs at least one wave, even if that takes longer.
    pub nanos: u64,
}

/// The tick, the token and its length in bytes.
#[derive(Default)]
struct Tokens(Vec<(u64, u64, usize)>);

/// The bytes that an MI300 would deliver for `dispatch`, header included.
pub fn thread_trace(kernel: &Kernel, dispatch: &Dispatch) -> Vec<u8> {
    let mut tokens = Tokens::default();
    tokens.preamble(dispatch.load_delta + kernel.steps[0].address, dispatch);
    tokens.realtime(0, dispatch);
    let target_cu = u64::from(dispatch.target_cu & 0xf);
    let last_tick = dispatch.nanos / NANOS_PER_TICK;
    let most_waves = MOST_INSTRUCTIONS / kernel.steps.len() / (SIMDS * SLOTS) as usize;
    let mut random = u64::from(dispatch.engine) ^ dispatch.start_nanos;
    let mut end = 0;
    for cu in (0..COMPUTE_UNITS.max(target_cu + 1)).rev() {
        for (simd, slot) in (0..SIMDS).flat_map(|simd| (0..SLOTS).map(move |slot| (simd, slot))) {
            let is_traced = cu == target_cu && dispatch.simd_mask >> simd & 1 == 1;
            let mut tick = 4 + 8 * cu + 2 * simd + 70 * slot;
            for wave in 0..most_waves.max(1) {
                let (start, written) = (tick, tokens.0.len());
                tick = tokens.instructions(kernel, start, simd, slot, &mut random);
                let overruns = wave > 0 && tick > last_tick;
                if overruns || !is_traced {
                    tokens.0.truncate(written);
                }
                if overruns {
                    break;
                }
                let place = cu << 6 | slot << 10 | simd << 14;
                tokens.0.push((start, WAVE_START | place | 63 << 22, 4));
                tokens.0.push((tick, WAVE_END | place, 2));
                end = end.max(tick);
                tick += 10 + next(&mut random) % 60;
            }
        }
    }
    // On a count of the real-time clock, so that the two pairs give the exact rate.
    tokens.realtime((end + 1).next_multiple_of(NANOS_PER_REALTIME_COUNT), dispatch);
    let (mask, engine) = (u64::from(dispatch.simd_mask & 0xf), u64::from(dispatch.engine & 0x3f));
    tokens.into_bytes(0x11 | 5 << 13 | mask << 16 | target_cu << 20 | engine << 26)
}

/// Knuth's linear congruential generator.
fn next(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    *state >> 33
}

impl Tokens {
    fn register(&mut self, tick: u64, register: u64, value: u64) {
        const IS_USERDATA_WRITE: u64 = 3 << 10 | 1 << 15;
        self.0.push((tick, REGISTER | IS_USERDATA_WRITE | register << 16 | value << 32, 8));
    }

    /// Says where the code object lies, and where the kernel begins.
    fn preamble(&mut self, entry: u64, dispatch: &Dispatch) {
        const CODE_OBJECT: u64 = 4;
        const WAS_LOADED_BEFORE: u64 = 2;
        let Dispatch { code_object_id, load_delta, load_size, .. } = *dispatch;
        self.register(0, USERDATA_2, u32::from_le_bytes(*b"\0ROC").into());
        let tail = u64::from(code_object_id) << 2 | WAS_LOADED_BEFORE;
        let fields = [
            (1, load_size),
            (2, load_delta),
            (3, load_delta >> 32),
            (4, load_size >> 32),
            (0, tail),
        ];
        for (field, value) in fields.into_iter().filter(|_| code_object_id != 0) {
            self.register(0, USERDATA_2, CODE_OBJECT | field << 8);
            self.register(0, USERDATA_2, value);
        }
        for (register, value) in [(PROGRAM_LOW, entry >> 8), (PROGRAM_HIGH, entry >> 40)] {
            const FIRST_MICRO_ENGINE: u64 = 1 << 7;
            self.0.push((
                0,
                COMPUTE_REGISTER | FIRST_MICRO_ENGINE | register << 9 | value << 16,
                6,
            ));
        }
    }

    fn realtime(&mut self, tick: u64, dispatch: &Dispatch) {
        const TIMESTAMP: u64 = 5;
        let count = (dispatch.start_nanos + tick * NANOS_PER_TICK) / NANOS_PER_REALTIME_COUNT;
        for value in [TIMESTAMP, count, count >> 32, count] {
            self.register(tick, USERDATA_3, value);
        }
    }

    /// Those of a wave that starts at `tick`. Returns the tick of its end.
    fn instructions(
        &mut self,
        kernel: &Kernel,
        mut tick: u64,
        simd: u64,
        slot: u64,
        random: &mut u64,
    ) -> u64 {
        const TO_A_UNIT: u64 = 2;
        const INTERNALLY: u64 = 3;
        for step in &kernel.steps {
            let typical = u64::from(step.stall_cycles / CYCLES_PER_TICK);
            tick += 1 + typical * (75 + next(random) % 51) / 100;
            let kind: Option<u64> = match step.class {
                Class::ScalarMemory => Some(0),
                Class::ScalarAlu => Some(1),
                Class::VectorStore => Some(4),
                Class::VectorAlu => Some(5),
                Class::LocalDataShare => Some(6),
                Class::BranchTaken => Some(12),
                Class::BranchNotTaken => Some(13),
                Class::VectorLoad => Some(14),
                _ => None,
            };
            let issued = if kind.is_some() { TO_A_UNIT } else { INTERNALLY };
            self.0.push((tick, ISSUE | simd << 5 | issued << (8 + 2 * slot), 4));
            self.0.extend(
                kind.map(|kind| (tick, INSTRUCTION | slot << 5 | simd << 9 | kind << 11, 2)),
            );
        }
        tick + 2
    }

    fn into_bytes(mut self, header: u64) -> Vec<u8> {
        self.0.sort_by_key(|(tick, ..)| *tick);
        let mut bytes = header.to_le_bytes().to_vec();
        let mut now = 0;
        for (tick, token, length) in self.0 {
            // Any token can advance the time by one tick; a time token, by 255.
            while tick - now > 1 {
                let ticks = (tick - now).min(255);
                bytes.extend(&(TIME | ticks << 4).to_le_bytes()[..2]);
                now += ticks;
            }
            bytes.extend(&(token | (tick - now) << 4).to_le_bytes()[..length]);
            now = tick;
        }
        bytes
    }
}
