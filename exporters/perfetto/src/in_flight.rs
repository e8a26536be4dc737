//! The kernels that are launched and not finished. Launches and ends come out of order, so each
//! change waits until no earlier one is expected.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use roctap_timeline::{GpuId, Timestamp};

const MOST_WAITING: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct InFlight {
    changes: BinaryHeap<Reverse<(Timestamp, Option<GpuId>, i8)>>,
    /// Each GPU's count, and since when it holds.
    counts: HashMap<Option<GpuId>, (i64, Timestamp)>,
}

impl InFlight {
    pub(crate) fn change(&mut self, gpu: Option<GpuId>, time: Timestamp, by: i8) {
        self.changes.push(Reverse((time, gpu, by)));
    }

    /// The next count up to `until`. A change that came too late counts from the latest time given.
    pub(crate) fn next(&mut self, until: Timestamp) -> Option<(Option<GpuId>, Timestamp, u64)> {
        loop {
            let &Reverse((time, gpu, _)) = self.changes.peek()?;
            if time > until && self.changes.len() < MOST_WAITING {
                return None;
            }
            let mut by = 0;
            while let Some(&Reverse((_, _, next))) =
                self.changes.peek().filter(|Reverse(next)| (next.0, next.1) == (time, gpu))
            {
                by += i64::from(next);
                self.changes.pop();
            }
            if by != 0 {
                let (count, since) = self.counts.entry(gpu).or_default();
                (*count, *since) = (*count + by, time.max(*since));
                return Some((gpu, *since, (*count).max(0) as u64));
            }
        }
    }
}
