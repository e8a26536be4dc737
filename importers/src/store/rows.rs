//! Records of a fixed size. What repeats is an index into one of the store's tables.

use bytemuck::{Pod, Zeroable};
use roctap_timeline::{AllocationOperation, CopyDirection, WaveState};

use super::{AgentId, DetailsId, Row};

/// The first moment of recorded times, which may be reversed, or zero for "missing".
#[inline]
pub(crate) fn first_moment(start: u64, end: u64) -> u64 {
    start.wrapping_sub(1).min(end.wrapping_sub(1)).wrapping_add(1)
}

/// What a thread did: a call, a range or a mark.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct HostRow {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) correlation: u64,
    /// A call's arguments, or the text of anything else.
    pub(crate) details: DetailsId,
    pub(crate) thread: u32,
    pub(crate) function: u32,
}

impl Row for HostRow {
    /// By beginning, outer before inner.
    #[inline]
    fn key(&self) -> (u64, u64) {
        (first_moment(self.start, self.end), !self.end)
    }
}

/// A kernel dispatch or a copy. A number that the recording lacks is 0, or else `UNKNOWN`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct WorkRow {
    /// What the row is sorted by: first its correlation id, then its launch.
    pub(crate) order: u64,
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) correlation: u64,
    pub(crate) stream: u64,
    /// A kernel's dispatch id, or a copy's bytes.
    pub(crate) dispatch_or_bytes: u64,
    pub(crate) queue: u64,
    pub(crate) thread: u32,
    /// A kernel's GPU, or a copy's destination.
    pub(crate) agent: AgentId,
    pub(crate) source: AgentId,
    pub(crate) symbol: u32,
    pub(crate) grid: [u32; 3],
    pub(crate) workgroup: [u32; 3],
    pub(crate) lds_bytes: u32,
    pub(crate) scratch_bytes: u32,
    /// 0 for a kernel; for a copy, 1 plus the index of its direction.
    pub(crate) copy: u32,
    /// Not 0 if it never ended.
    pub(crate) unfinished: u32,
}

/// Stands for a stream or a size that the recording lacks.
pub(crate) const UNKNOWN: u64 = u64::MAX;

impl WorkRow {
    pub(crate) fn copy(direction: CopyDirection) -> Self {
        Self { copy: 1 + u32::from(index_in(&CopyDirection::ALL, direction)), ..Self::default() }
    }

    pub(crate) fn direction(&self) -> Option<CopyDirection> {
        Some(CopyDirection::ALL[self.copy.checked_sub(1)? as usize])
    }
}

impl Row for WorkRow {
    #[inline]
    fn key(&self) -> (u64, u64) {
        (self.order, self.start)
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct AllocationRow {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) correlation: u64,
    pub(crate) address: u64,
    /// 0 if unknown.
    pub(crate) bytes: u64,
    pub(crate) thread: u32,
    pub(crate) agent: AgentId,
    pub(crate) operation: u64,
}

impl AllocationRow {
    pub(crate) fn of(operation: AllocationOperation) -> Self {
        Self { operation: index_in(&AllocationOperation::ALL, operation).into(), ..Self::default() }
    }

    pub(crate) fn operation(&self) -> AllocationOperation {
        AllocationOperation::ALL[self.operation as usize]
    }
}

impl Row for AllocationRow {
    fn key(&self) -> (u64, u64) {
        (first_moment(self.start, self.end), 0)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CounterRow {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) value: f64,
    pub(crate) name: u32,
    pub(crate) agent: AgentId,
}

impl Row for CounterRow {
    fn key(&self) -> (u64, u64) {
        (first_moment(self.start, self.end), 0)
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SampleRow {
    pub(crate) time: u64,
    pub(crate) dispatch: u64,
    pub(crate) correlation: u64,
    pub(crate) location: u32,
    /// `WaveState`'s discriminant.
    pub(crate) state: u32,
}

impl SampleRow {
    pub(crate) fn state(&self) -> WaveState {
        let mut states =
            [WaveState::Unknown, WaveState::Issued].into_iter().chain(WaveState::STALLS);
        states.find(|state| *state as u32 == self.state).unwrap_or(WaveState::Unknown)
    }
}

impl Row for SampleRow {
    #[inline]
    fn key(&self) -> (u64, u64) {
        (self.time, 0)
    }
}

fn index_in<T: PartialEq>(all: &[T], one: T) -> u8 {
    all.iter().position(|other| *other == one).unwrap_or(0) as u8
}
