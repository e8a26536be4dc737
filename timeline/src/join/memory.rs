//! Allocations: a release finds its size and GPU by its address.

use foldhash::HashMap;

use super::Timeline;
use crate::{Allocation, AllocationOperation, Event, GpuId, Sink};

/// Beyond this many live allocations, further ones no longer count as memory in use.
const MOST_LIVE: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Memory {
    live: HashMap<u64, (Option<GpuId>, u64)>,
    in_use: HashMap<GpuId, u64>,
}

impl Memory {
    /// Returns the GPU whose total changed, with the new total.
    fn apply(&mut self, allocation: &mut Allocation) -> Option<(GpuId, u64)> {
        use AllocationOperation::{Allocate, Free, VmemAllocate, VmemFree};
        let (added, removed) = match allocation.operation {
            Allocate | VmemAllocate if allocation.address != 0 && self.live.len() < MOST_LIVE => {
                let bytes = allocation.bytes?;
                // An address that is given out again was freed while tracing was paused.
                let stale = self.live.insert(allocation.address, (allocation.gpu, bytes));
                if let Some((Some(gpu), bytes)) = stale {
                    self.in_use.entry(gpu).and_modify(|total| *total = total.saturating_sub(bytes));
                }
                (bytes, 0)
            }
            Free | VmemFree => {
                let (gpu, bytes) = self.live.remove(&allocation.address)?;
                (allocation.gpu, allocation.bytes) = (gpu, Some(bytes));
                (0, bytes)
            }
            _ => return None,
        };
        let gpu = allocation.gpu?;
        let total = self.in_use.entry(gpu).or_default();
        *total = total.saturating_add(added).saturating_sub(removed);
        Some((gpu, *total))
    }
}

impl<S: Sink> Timeline<S> {
    /// Memory or scratch was allocated or freed.
    pub fn allocation(&mut self, mut allocation: Allocation) {
        (allocation.interval, allocation.oddities) = allocation.interval.repaired(self.now);
        self.see(allocation.interval.end);
        let changed = self.memory.apply(&mut allocation);
        self.sink.accept(&Event::Allocation(&allocation));
        if let Some((gpu, bytes)) = changed {
            self.sink.accept(&Event::MemoryInUse { gpu, time: allocation.interval.end, bytes });
        }
    }

    /// The same during a pause: it is not reported, but later totals include it.
    pub fn hidden_allocation(&mut self, mut allocation: Allocation) {
        self.memory.apply(&mut allocation);
    }
}
