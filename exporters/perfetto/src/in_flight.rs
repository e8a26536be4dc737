//! The kernels that are launched and not finished. Launches and ends come out of order, so each
//! change waits until no earlier one is expected.

use foldhash::HashMap;
use roctap_timeline::{GpuId, Timestamp};

const MOST_WAITING: usize = 1 << 16;
/// Changes are sorted in batches this far apart.
const BATCH_NANOS: u64 = 25_000_000;

#[derive(Default)]
pub(crate) struct InFlight {
    /// Launches and ends apart, since each are nearly in order.
    changes: [Vec<Change>; 2],
    counted_until: Timestamp,
    /// Each GPU's count, and since when it holds.
    counts: HashMap<Option<GpuId>, (i64, Timestamp)>,
}

#[derive(Clone, Copy)]
struct Change {
    time: Timestamp,
    gpu: Option<GpuId>,
    by: i8,
}

impl InFlight {
    #[inline]
    pub(crate) fn change(&mut self, gpu: Option<GpuId>, time: Timestamp, by: i8) {
        self.changes[usize::from(by < 0)].push(Change { time, gpu, by });
    }

    /// Hands over the counts up to `until`. A change that came too late counts from the latest
    /// time given.
    pub(crate) fn count(
        &mut self,
        until: Timestamp,
        mut take: impl FnMut(Option<GpuId>, Timestamp, u64),
    ) {
        let [changes, ends] = &mut self.changes;
        let excess = (changes.len() + ends.len()).saturating_sub(MOST_WAITING);
        if until.since(self.counted_until) < BATCH_NANOS && excess == 0 {
            return;
        }
        self.counted_until = until;
        changes.append(ends);
        changes.sort_by_key(|change| (change.time, change.gpu));
        let least = if excess > 0 { excess + MOST_WAITING / 2 } else { 0 };
        let due = changes.partition_point(|change| change.time <= until).max(least);
        for same in
            changes[..due].chunk_by(|one, next| (one.time, one.gpu) == (next.time, next.gpu))
        {
            let by: i64 = same.iter().map(|change| i64::from(change.by)).sum();
            if by != 0 {
                let (count, since) = self.counts.entry(same[0].gpu).or_default();
                (*count, *since) = (*count + by, same[0].time.max(*since));
                take(same[0].gpu, *since, (*count).max(0) as u64);
            }
        }
        changes.drain(..due);
    }
}
