//! Traces, and the room that is left in each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use roctap_timeline::TraceId;

/// Room is counted in slots, and a span takes one for each 1,000 bytes begun. That keeps a trace
/// within 2,000 spans and 2 MB with one number.
pub(super) const TRACE_SLOTS: usize = 2000;
const SLOT_BYTES: usize = 1000;
/// The application's traces whose room is remembered.
const MOST_FOREIGN: usize = 16_384;

pub(super) fn slots_for(bytes: usize) -> usize {
    bytes.div_ceil(SLOT_BYTES)
}

pub(super) fn new_trace_id() -> TraceId {
    TraceId(u128::from_be_bytes(RandomIdGenerator::default().new_trace_id().to_bytes()))
}

pub(super) fn new_span_id() -> u64 {
    u64::from_be_bytes(RandomIdGenerator::default().new_span_id().to_bytes()).max(1)
}

pub(super) struct Trace {
    pub(super) id: TraceId,
    /// The slots that this process may fill.
    pub(super) capacity: usize,
    /// The second in which this process first used it.
    pub(super) since: u64,
    pub(super) is_foreign: bool,
    /// Atomic only so that the exporter can move to another thread.
    used: AtomicUsize,
}

impl Trace {
    pub(super) fn new(id: TraceId, capacity: usize, since: u64, is_foreign: bool) -> Arc<Self> {
        Arc::new(Self { id, capacity, since, is_foreign, used: AtomicUsize::new(0) })
    }

    pub(super) fn room(&self) -> usize {
        self.capacity - self.used.load(Relaxed)
    }

    /// Takes `slots` if there is room.
    pub(super) fn take(&self, slots: usize) -> bool {
        let fits = self.room() >= slots;
        if fits {
            self.used.fetch_add(slots, Relaxed);
        }
        fits
    }
}

/// The application's traces that were used last.
#[derive(Default)]
pub(super) struct ForeignTraces {
    by_id: HashMap<TraceId, Arc<Trace>>,
    /// Oldest first.
    order: VecDeque<TraceId>,
}

impl ForeignTraces {
    pub(super) fn get(&mut self, id: TraceId, capacity: usize, second: u64) -> Arc<Trace> {
        if let Some(trace) = self.by_id.get(&id) {
            return Arc::clone(trace);
        }
        // Two steps for each new trace, so that those in use cannot make the table creep up.
        for _ in 0..2 {
            if self.order.len() >= MOST_FOREIGN
                && let Some(oldest) = self.order.pop_front()
            {
                match Arc::strong_count(&self.by_id[&oldest]) {
                    1 => _ = self.by_id.remove(&oldest),
                    _ => self.order.push_back(oldest),
                }
            }
        }
        self.order.push_back(id);
        Arc::clone(self.by_id.entry(id).or_insert(Trace::new(id, capacity, second, true)))
    }
}
