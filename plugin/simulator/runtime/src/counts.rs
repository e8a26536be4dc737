//! What a thread has done, for tests to hold a trace against.

use std::cell::Cell;
use std::ops::AddAssign;

/// What was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Counts {
    /// HIP calls, queries included.
    pub hip_calls: u64,
    /// Those that launch, copy, allocate or wait.
    pub hip_work_calls: u64,
    /// RCCL calls.
    pub rccl_calls: u64,
    /// Kernels.
    pub kernels: u64,
    /// Copies.
    pub copies: u64,
    /// Allocations and releases of memory.
    pub allocations: u64,
    /// ROCTx ranges.
    pub ranges: u64,
    /// ROCTx marks.
    pub marks: u64,
}

thread_local! {
    static COUNTS: Cell<Counts> = const { Cell::new(Counts::NONE) };
}

impl Counts {
    /// Nothing.
    pub const NONE: Self = Self {
        hip_calls: 0,
        hip_work_calls: 0,
        rccl_calls: 0,
        kernels: 0,
        copies: 0,
        allocations: 0,
        ranges: 0,
        marks: 0,
    };

    /// What the calling thread has done since it last asked.
    pub fn take() -> Self {
        COUNTS.replace(Self::NONE)
    }

    /// Credits the calling thread with what another has done.
    pub fn give(self) {
        Self::update(|counts| *counts += self);
    }

    #[inline]
    pub(crate) fn update(change: impl FnOnce(&mut Self)) {
        COUNTS.with(|cell| {
            let mut counts = cell.get();
            change(&mut counts);
            cell.set(counts);
        });
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.hip_calls += other.hip_calls;
        self.hip_work_calls += other.hip_work_calls;
        self.rccl_calls += other.rccl_calls;
        self.kernels += other.kernels;
        self.copies += other.copies;
        self.allocations += other.allocations;
        self.ranges += other.ranges;
        self.marks += other.marks;
    }
}
