//! Waves that are on the host clock already, as a trace of roctap's has them.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use roctap_timeline::{
    Event, GpuId, Instruction, Interval, Location, Occupancy, Timestamp, TracedDispatch, Wave,
};

use super::{Row, Sorted, Sorter, Store};
use crate::Error;

/// The shader engine, compute unit, SIMD and wave slot.
pub(crate) type Seat = [u8; 4];

/// A wave, or an instruction of the wave before it.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct WaveRow {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) start_cycle: i64,
    pub(crate) cycles: u64,
    pub(crate) stall_cycles: u32,
    pub(crate) seat: Seat,
    /// Of a wave's dispatch, or of an instruction's code.
    pub(crate) index: u32,
    pub(crate) is_instruction: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct OccupancyRow {
    pub(crate) time: u64,
    pub(crate) gpu: u32,
    pub(crate) waves: u32,
    pub(crate) engine: u64,
}

impl Row for WaveRow {
    /// They stay in the order in which they came.
    fn key(&self) -> (u64, u64) {
        (0, 0)
    }
}

impl Row for OccupancyRow {
    fn key(&self) -> (u64, u64) {
        (self.time, 0)
    }
}

#[derive(Default)]
pub(crate) struct WaveTables {
    pub(crate) dispatches: Vec<Arc<TracedDispatch>>,
    /// Each with its kind of instruction.
    pub(crate) code: Vec<(Location, &'static str)>,
}

#[derive(Default)]
pub(crate) struct Waves {
    pub(crate) tables: WaveTables,
    rows: Sorter<WaveRow>,
    pub(crate) occupancy: Sorter<OccupancyRow>,
}

impl Store {
    pub(crate) fn add_wave_row(&mut self, row: WaveRow) {
        if self.waves.tables.dispatches.is_empty() {
            return self.leave_out("instruction without a wave", 1);
        }
        self.count(row.start, row.end);
        self.waves.rows.push(row);
    }
}

impl Waves {
    pub(crate) fn finish(self) -> Result<StoredWaves, Error> {
        let (rows, occupancy) = (self.rows.finish()?, self.occupancy.finish()?);
        Ok(StoredWaves { tables: self.tables, rows, occupancy })
    }
}

pub(crate) struct StoredWaves {
    tables: WaveTables,
    rows: Sorted<WaveRow>,
    occupancy: Sorted<OccupancyRow>,
}

impl StoredWaves {
    pub(crate) fn dispatch_ids(&self) -> impl Iterator<Item = u64> {
        self.tables.dispatches.iter().map(|dispatch| dispatch.dispatch_id)
    }

    pub(crate) fn play(&self, mut emit: impl FnMut(&Event<'_>)) -> Result<(), Error> {
        let interval = |row: &WaveRow| Interval::new(row.start, row.end.max(row.start));
        let mut rows = self.rows.cursor()?;
        while let Some(wave) = rows.next()? {
            let mut instructions = Vec::new();
            while let Some(row) = rows.next_if(|row| row.is_instruction != 0)? {
                let (location, kind) = self.tables.code[row.index as usize].clone();
                instructions.push(Instruction {
                    location,
                    kind,
                    interval: interval(&row),
                    start_cycle: row.start_cycle,
                    cycles: row.cycles as u32,
                    stall_cycles: row.stall_cycles,
                });
            }
            let [engine, cu, simd, slot] = wave.seat;
            emit(&Event::Wave(&Wave {
                dispatch: Arc::clone(&self.tables.dispatches[wave.index as usize]),
                engine,
                cu,
                simd,
                slot,
                interval: interval(&wave),
                start_cycle: wave.start_cycle,
                cycles: wave.cycles,
                instructions,
            }));
        }
        let mut rows = self.occupancy.cursor()?;
        while let Some(OccupancyRow { time, gpu, waves, engine }) = rows.next()? {
            let (gpu, engine, time) = (GpuId(gpu), engine as u8, Timestamp(time));
            emit(&Event::Occupancy(&Occupancy { gpu, engine, time, waves }));
        }
        Ok(())
    }
}
