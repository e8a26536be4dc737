//! Puts a capture on the host clock.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use roctap_timeline::{
    Counter, Event, GpuId, Instruction, Interval, Name, Occupancy, Timestamp, TracedDispatch, Wave,
};

use super::Capture;
use super::abi::CATEGORIES;
use super::capture::{RESIDENT_WAVES, StoredInstruction, StoredLevel, StoredWave};
use super::clock::Clock;

/// The dispatch that a capture belongs to.
#[derive(Clone, Debug)]
pub struct Placement {
    /// Its GPU.
    pub gpu: GpuId,
    /// The SDK's number for it.
    pub dispatch_id: u64,
    /// Its kernel's short name, if that is known otherwise than from the capture.
    pub kernel: Option<Name>,
    /// When it ran. Where that is unknown, any interval as long as [`Capture::nanos`] will do.
    pub ran: Interval,
}

/// A part of a thread trace on the host clock.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the types say it all")]
pub enum Placed {
    Wave(Wave),
    Occupancy(Occupancy),
    Counter(Counter),
}

impl Placed {
    /// As a sink takes it.
    pub fn event(&self) -> Event<'_> {
        match self {
            Self::Wave(wave) => Event::Wave(wave),
            Self::Occupancy(occupancy) => Event::Occupancy(occupancy),
            Self::Counter(counter) => Event::Counter(counter),
        }
    }
}

#[derive(Clone, Copy)]
struct Ruler<'a> {
    clock: Option<&'a Clock>,
    scale: f64,
    ran: Interval,
}

impl Ruler<'_> {
    #[inline]
    fn time(self, cycle: i64) -> Timestamp {
        let nanos = self.clock.map_or(0.0, |clock| clock.nanos_at(cycle));
        Timestamp(self.ran.start.0 + ((nanos * self.scale + 0.5) as u64).min(self.ran.nanos()))
    }

    #[inline]
    fn interval(self, first_cycle: i64, last_cycle: i64) -> Interval {
        let start = self.time(first_cycle);
        Interval { start, end: self.time(last_cycle).max(start) }
    }
}

impl Capture {
    /// Hands over each wave, then each change of occupancy or of a counter, all within the dispatch's interval.
    ///
    /// With real-time records the first wave starts with the dispatch, and lengths are as measured.
    /// Without them, or if the trace would not fit, it is fitted to the dispatch and marked so.
    /// Fails only if a temporary file does.
    pub fn place(&self, placement: Placement, mut take: impl FnMut(Placed)) -> io::Result<()> {
        let Placement { gpu, dispatch_id, kernel, ran } = placement;
        let fitted = !self.clocks.are_real || self.nanos() > ran.nanos();
        let scale = if fitted { ran.nanos() as f64 / self.nanos().max(1) as f64 } else { 1.0 };
        let ruler = |engine| Ruler { clock: self.clocks.by_engine.get(&engine), scale, ran };
        let (kernel, partial) = (kernel.or_else(|| self.kernel()), self.summary.partial);
        let dispatch = Arc::new(TracedDispatch { gpu, dispatch_id, kernel, fitted, partial });

        let mut file = self.waves.reader();
        let mut stored = Vec::new();
        for _ in 0..self.summary.waves {
            let StoredWave { wave, instructions } = read(&mut file)?;
            stored.resize(instructions as usize, StoredInstruction::zeroed());
            file.read_exact(bytemuck::cast_slice_mut(&mut stored))?;
            let ruler = ruler(wave.engine);
            let interval = ruler.interval(wave.start_cycle, wave.end_cycle);
            take(Placed::Wave(Wave {
                dispatch: Arc::clone(&dispatch),
                engine: wave.engine,
                cu: wave.cu,
                simd: wave.simd,
                slot: wave.slot,
                interval,
                start_cycle: wave.start_cycle,
                cycles: wave.end_cycle.saturating_sub(wave.start_cycle).max(0) as u64,
                instructions: stored
                    .iter()
                    .map(|each| self.instruction(each, ruler, interval))
                    .collect(),
            }));
        }

        let mut file = self.levels.reader();
        let mut names = BTreeMap::new();
        for _ in 0..self.level_count {
            let StoredLevel { cycle, value, engine, series } = read(&mut file)?;
            let time = ruler(engine).time(cycle);
            take(if series == RESIDENT_WAVES {
                Placed::Occupancy(Occupancy { gpu, engine, time, waves: value })
            } else {
                let name = names
                    .entry((engine, series))
                    .or_insert_with(|| self.counter_name(engine, series));
                let interval = Interval { start: time, end: time };
                Placed::Counter(Counter {
                    name: name.clone(),
                    gpu: Some(gpu),
                    interval,
                    value: value.into(),
                })
            });
        }
        Ok(())
    }

    fn counter_name(&self, engine: u8, index: u8) -> Name {
        Name::new(&match self.counter_names.get(usize::from(index)) {
            Some(name) => format!("{name} (shader engine {engine})"),
            None => format!("SQ counter {index} (shader engine {engine})"),
        })
    }

    #[inline]
    fn instruction(
        &self,
        stored: &StoredInstruction,
        ruler: Ruler<'_>,
        wave: Interval,
    ) -> Instruction {
        let StoredInstruction { start_cycle, place, cycles, category_and_stall } = *stored;
        let Interval { start, end } =
            ruler.interval(start_cycle, start_cycle.saturating_add(cycles.into()));
        // A store can outlast its wave. Its cycles stay as they are.
        let in_wave = |time: Timestamp| time.clamp(wave.start, wave.end);
        Instruction {
            location: self.places[place as usize].clone(),
            kind: CATEGORIES.get(category_and_stall as u8 as usize).unwrap_or(&"OTHER"),
            interval: Interval { start: in_wave(start), end: in_wave(end) },
            start_cycle,
            cycles,
            stall_cycles: category_and_stall >> 8,
        }
    }
}

fn read<T: Pod>(file: &mut impl Read) -> io::Result<T> {
    let mut value = T::zeroed();
    file.read_exact(bytemuck::bytes_of_mut(&mut value))?;
    Ok(value)
}
