//! The decoded thread trace of one dispatch, in shader cycles and bounded memory.

use std::collections::BTreeMap;
use std::io::{self, Write};

use bytemuck::{Pod, Zeroable};
use roctap_timeline::{Location, Name, Place, ThreadTraceSummary, short_name};

use super::abi::{CATEGORY_CONTEXT, CounterReading};
use super::clock::{Clocks, Engine};
use super::counters;
use super::stored::{Stored, Writer};

const MOST_STALLED: usize = 10;

/// An instruction that a wave executed.
#[derive(Clone, Copy, Debug)]
pub struct RecordedInstruction {
    /// From [`CaptureBuilder::add_place`], or [`Self::NOWHERE`].
    pub place: u32,
    /// The decoder's number for its kind.
    pub category: u8,
    /// When the wave first tried it.
    pub start_cycle: i64,
    /// Its latency, the stall included.
    pub cycles: u32,
    /// Its stall, of at most 24 bits.
    pub stall_cycles: u32,
}

impl RecordedInstruction {
    /// The place of an instruction whose address is unknown.
    pub const NOWHERE: u32 = 0;
}

/// A wave that was traced in detail.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct RecordedWave {
    pub engine: u8,
    pub cu: u8,
    pub simd: u8,
    pub slot: u8,
    pub start_cycle: i64,
    pub end_cycle: i64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct StoredInstruction {
    pub(super) start_cycle: i64,
    pub(super) place: u32,
    pub(super) cycles: u32,
    /// The category in 8 bits, then the stall cycles in 24.
    pub(super) category_and_stall: u32,
}

/// Is followed in the file by its instructions.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct StoredWave {
    pub(super) wave: RecordedWave,
    pub(super) instructions: u64,
}

/// The number of waves on an engine, or the value of one of its SQ counters, from a cycle on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct StoredLevel {
    pub(super) cycle: i64,
    pub(super) value: u32,
    pub(super) engine: u8,
    /// The counter's index, or [`RESIDENT_WAVES`].
    pub(super) series: u8,
}

pub(super) const RESIDENT_WAVES: u8 = u8::MAX;

/// The thread trace of one dispatch, in shader cycles.
pub struct Capture {
    pub(super) waves: Stored,
    pub(super) levels: Stored,
    pub(super) level_count: u64,
    pub(super) places: Vec<Location>,
    pub(super) counter_names: Vec<String>,
    pub(super) clocks: Clocks,
    pub(super) summary: ThreadTraceSummary,
    unlocated: u64,
}

impl Capture {
    /// The trace in brief.
    pub fn summary(&self) -> &ThreadTraceSummary {
        &self.summary
    }

    /// Says that the capture is known to have overflowed, whatever the decoder saw.
    pub fn mark_partial(&mut self) {
        self.summary.partial = true;
    }

    /// Names its SQ counters, in the order in which they were asked for. A trace has only their numbers.
    pub fn name_counters(&mut self, names: Vec<String>) {
        self.counter_names = names;
    }

    /// Moves its records behind those of `other`, so that many captures need no more memory or
    /// open files than one.
    pub fn store_with(&mut self, other: &Self) -> io::Result<()> {
        self.waves.move_behind(&other.waves)?;
        self.levels.move_behind(&other.levels)
    }

    /// The instructions whose address is unknown, for want of their code object or a disassembler.
    pub fn unlocated_instructions(&self) -> u64 {
        self.unlocated
    }

    /// From its first wave's start to its last one's end. Without real-time records, a cycle counts
    /// as a nanosecond.
    pub fn nanos(&self) -> u64 {
        self.clocks.nanos()
    }

    /// The short name of the function that the first wave began in.
    pub fn kernel(&self) -> Option<Name> {
        let first = self.places.iter().find_map(|place| place.frames.first()?.function.as_ref())?;
        Some(Name::new(&short_name(first)))
    }
}

/// Collects a [`Capture`]. An error of its temporary files is kept for [`Self::finish`].
pub struct CaptureBuilder {
    waves: Writer,
    levels: Writer,
    level_count: u64,
    failure: io::Result<()>,
    /// Those of the wave that has not ended.
    instructions: Vec<StoredInstruction>,
    /// With the cycles stalled there.
    places: Vec<(Location, u64)>,
    engines: BTreeMap<u8, Engine>,
    resident: BTreeMap<u8, u32>,
    realtime_hertz: Option<u64>,
    summary: ThreadTraceSummary,
    unlocated: u64,
}

impl Default for CaptureBuilder {
    fn default() -> Self {
        Self {
            waves: Stored::writer(),
            levels: Stored::writer(),
            level_count: 0,
            failure: Ok(()),
            instructions: Vec::new(),
            places: vec![(Location::new(Place::default()), 0)],
            engines: BTreeMap::new(),
            resident: BTreeMap::new(),
            realtime_hertz: None,
            summary: ThreadTraceSummary::default(),
            unlocated: 0,
        }
    }
}

impl CaptureBuilder {
    /// Returns the number by which instructions name the place.
    pub fn add_place(&mut self, location: Location) -> u32 {
        self.places.push((location, 0));
        self.places.len() as u32 - 1
    }

    /// Adds to the wave that the next [`Self::end_wave`] names.
    ///
    /// # Panics
    /// If its place is not one of this builder's.
    #[inline]
    pub fn add_instruction(&mut self, instruction: RecordedInstruction) {
        let RecordedInstruction { place, category, start_cycle, cycles, stall_cycles } =
            instruction;
        let stall_cycles = stall_cycles.min(u32::MAX >> 8);
        self.summary.cycles += u64::from(cycles);
        self.summary.stall_cycles += u64::from(stall_cycles);
        self.places[place as usize].1 += u64::from(stall_cycles);
        let is_unlocated = place == RecordedInstruction::NOWHERE && category != CATEGORY_CONTEXT;
        self.unlocated += u64::from(is_unlocated);
        let category_and_stall = stall_cycles << 8 | u32::from(category);
        self.instructions.push(StoredInstruction {
            start_cycle,
            place,
            cycles,
            category_and_stall,
        });
    }

    /// Adds a wave, with the instructions since the last one.
    pub fn end_wave(&mut self, wave: RecordedWave) {
        let engine = self.engines.entry(wave.engine).or_default();
        engine.see(wave.start_cycle);
        engine.see(wave.end_cycle);
        if !self.instructions.is_sorted_by_key(|instruction| instruction.start_cycle) {
            self.instructions.sort_by_key(|instruction| instruction.start_cycle);
        }
        let stored = StoredWave { wave, instructions: self.instructions.len() as u64 };
        self.summary.waves += 1;
        self.summary.instructions += stored.instructions;
        if self.failure.is_ok() {
            self.failure = (self.waves.write_all(bytemuck::bytes_of(&stored)))
                .and_then(|()| self.waves.write_all(bytemuck::cast_slice(&self.instructions)));
        }
        self.instructions.clear();
    }

    /// Adds the cycles at which a wave started (`true`) or ended (`false`) anywhere on an engine.
    pub fn add_occupancy(&mut self, engine: u8, changes: impl IntoIterator<Item = (i64, bool)>) {
        let mut changes: Vec<_> = changes.into_iter().collect();
        changes.sort_by_key(|(cycle, _)| *cycle);
        for (cycle, starts) in changes {
            // The decoder gives cycle 0 to the start of a wave that was already running.
            if cycle != 0 {
                self.engines.entry(engine).or_default().see(cycle);
            }
            let waves = self.resident.entry(engine).or_default();
            *waves = if starts { waves.saturating_add(1) } else { waves.saturating_sub(1) };
            let value = *waves;
            self.add_level(StoredLevel { cycle, value, engine, series: RESIDENT_WAVES });
        }
    }

    pub(super) fn add_counters(&mut self, engine: u8, readings: Vec<CounterReading>) {
        counters::sum_up(readings, |series, cycle, value| {
            self.add_level(StoredLevel { cycle, value, engine, series });
        });
    }

    fn add_level(&mut self, level: StoredLevel) {
        self.level_count += 1;
        if self.failure.is_ok() {
            self.failure = self.levels.write_all(bytemuck::bytes_of(&level));
        }
    }

    /// Adds a reading of an engine's shader clock with one of the GPU's real-time counter.
    pub fn add_clock_pair(&mut self, engine: u8, cycle: i64, ticks: u64) {
        self.engines.entry(engine).or_default().add_pair(cycle, ticks);
    }

    /// Gives the rate of the real-time counter.
    pub fn set_realtime_hertz(&mut self, hertz: u64) {
        self.realtime_hertz = Some(hertz).filter(|hertz| *hertz != 0);
    }

    /// Says that some of the trace is missing.
    pub fn mark_partial(&mut self) {
        self.summary.partial = true;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.summary.waves + self.level_count == 0
    }

    /// The capture. It is partial also if a wave started and never ended.
    pub fn finish(mut self) -> io::Result<Capture> {
        self.failure?;
        self.summary.partial |= self.resident.values().any(|waves| *waves > 0);
        let mut stalled: Vec<_> = self.places[1..].iter().filter(|place| place.1 > 0).collect();
        stalled.sort_by_key(|(location, cycles)| (std::cmp::Reverse(*cycles), location.address));
        self.summary.most_stalled = stalled.into_iter().take(MOST_STALLED).cloned().collect();
        Ok(Capture {
            waves: Stored::new(self.waves)?,
            levels: Stored::new(self.levels)?,
            level_count: self.level_count,
            places: self.places.into_iter().map(|(location, _)| location).collect(),
            counter_names: Vec::new(),
            clocks: Clocks::new(self.engines, self.realtime_hertz),
            summary: self.summary,
            unlocated: self.unlocated,
        })
    }
}
