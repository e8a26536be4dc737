//! What the host was doing while a GPU was idle.

use foldhash::HashMap;

use crate::{Event, GpuId, Interval, Name, Sink, ThreadId};

/// A time for which a GPU had nothing to do.
#[derive(Debug)]
pub struct Gap {
    /// The GPU.
    pub gpu: GpuId,
    /// When.
    pub interval: Interval,
    /// The short name of the kernel that ended it; `None` for a copy.
    pub next_kernel: Option<Name>,
    /// The thread that launched that work. The GPU waited for this one, whatever others did.
    pub thread: Option<ThreadId>,
    /// The function in which that thread spent the most of it, and how many nanoseconds.
    pub call: Option<(Name, u64)>,
    /// The shortest range, of that thread or the main one, that covers most of it.
    pub range: Option<Name>,
}

impl Gap {
    pub(super) fn new(
        gpu: GpuId,
        interval: Interval,
        thread: Option<ThreadId>,
        next_kernel: Option<Name>,
    ) -> Self {
        Self { gpu, interval, next_kernel, thread, call: None, range: None }
    }

    fn waits_for(&self, thread: ThreadId) -> bool {
        self.thread.is_none_or(|own| own == thread)
    }

    fn overlap(&self, other: Interval) -> u64 {
        self.interval.end.min(other.end).since(self.interval.start.max(other.start))
    }
}

struct Watched<'a> {
    gap: &'a mut Gap,
    call_nanos: HashMap<Name, u64>,
    range_nanos: u64,
}

/// Fills in the calls and ranges of gaps that are already known.
pub(super) struct HostInGaps<'a> {
    watched: Vec<Watched<'a>>,
    main_thread: ThreadId,
}

impl<'a> HostInGaps<'a> {
    pub(super) fn new(gaps: &'a mut [Gap], main_thread: ThreadId) -> Self {
        let watch = |gap| Watched { gap, call_nanos: HashMap::default(), range_nanos: u64::MAX };
        Self { watched: gaps.iter_mut().map(watch).collect(), main_thread }
    }

    pub(super) fn finish(self) {
        for Watched { gap, call_nanos, .. } in self.watched {
            gap.call = call_nanos.into_iter().max_by_key(|(name, nanos)| (*nanos, name.clone()));
        }
    }
}

impl Sink for HostInGaps<'_> {
    fn accept(&mut self, event: &Event<'_>) {
        match *event {
            Event::Call(call) | Event::CallEnd(call) => {
                for Watched { gap, call_nanos, .. } in &mut self.watched {
                    let overlap = gap.overlap(call.interval);
                    if overlap > 0 && gap.waits_for(call.thread) {
                        let nanos = call_nanos.entry(call.name.clone()).or_default();
                        *nanos = nanos.saturating_add(overlap);
                    }
                }
            }
            Event::RangeEnd { range, end, .. } => {
                let interval = Interval { start: range.start, end };
                for Watched { gap, range_nanos, .. } in &mut self.watched {
                    if gap.overlap(interval) > gap.interval.nanos() / 2
                        && interval.nanos() < *range_nanos
                        && (gap.waits_for(range.thread) || range.thread == self.main_thread)
                    {
                        (gap.range, *range_nanos) = (Some(range.name.clone()), interval.nanos());
                    }
                }
            }
            _ => {}
        }
    }
}
