//! Ranges, which are kept until the work that they launched has been reported.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Timeline;
use crate::{
    CorrelationId, Event, Execution, GpuId, Interval, Mark, Name, Oddities, Oddity, Parent, Range,
    RangeId, RangeKind, RangeWork, Sink, ThreadId, Timestamp, TraceContext, Work,
};

/// Pushes beyond this depth become marks, so that a program that never pops costs no memory.
const DEEPEST: usize = 512;
/// Beyond this many open start/stop ranges, the oldest is ended as unfinished.
const MOST_STARTED: usize = 16_384;

#[derive(Default)]
pub(super) struct Ranges {
    seen: u64,
    /// Those that are not done.
    live: HashMap<RangeId, LiveRange>,
    threads: HashMap<ThreadId, ThreadRanges>,
    /// The open start/stop ranges by the source's key, and the keys by age.
    started: HashMap<u64, RangeId>,
    started_keys: BTreeMap<RangeId, u64>,
}

struct LiveRange {
    range: Range,
    work: RangeWork,
    /// The range that receives `work` in the end and waits for it.
    credited: Option<RangeId>,
    /// Unreported launches and unfinished inner ranges, plus one while it is open.
    waits: u64,
}

/// A thread's open ranges, with their starts.
#[derive(Default)]
struct ThreadRanges {
    pushed: Vec<(RangeId, Timestamp)>,
    pushed_too_deep: u64,
    started: BTreeMap<RangeId, Timestamp>,
}

impl ThreadRanges {
    /// The range that began last.
    #[inline]
    fn innermost(&self) -> Option<(RangeId, Timestamp)> {
        let started = self.started.last_key_value().map(|(id, start)| (*id, *start));
        self.pushed.last().copied().max(started)
    }
}

impl<S: Sink> Timeline<S> {
    /// Opens a range that its thread closes with [`Self::pop_range`].
    pub fn push_range(
        &mut self,
        thread: ThreadId,
        time: Timestamp,
        text: Name,
        correlation: Option<CorrelationId>,
    ) {
        // The calls around the range must not take it for their parent.
        self.release_calls(thread);
        let ranges = self.ranges.threads.entry(thread).or_default();
        if ranges.pushed.len() >= DEEPEST {
            ranges.pushed_too_deep += 1;
            return self.mark_with(thread, time, text, Oddity::Unfinished.into());
        }
        let parent = ranges.innermost().map(|(id, _)| id);
        ranges.pushed.push((RangeId(self.ranges.seen + 1), time));
        self.begin_range(RangeKind::PushPop, parent, thread, time, text, correlation);
    }

    /// Closes the thread's innermost pushed range.
    pub fn pop_range(&mut self, thread: ThreadId, time: Timestamp) {
        if !self.pop_range_with(thread, time, Oddities::NONE) {
            self.mark_with(thread, time, Name::new("roctxRangePop"), Oddity::Unmatched.into());
        }
    }

    /// Opens a range that any thread closes by passing `key` to [`Self::stop_range`].
    pub fn start_range(
        &mut self,
        key: u64,
        thread: ThreadId,
        time: Timestamp,
        text: Name,
        correlation: Option<CorrelationId>,
    ) {
        self.release_calls(thread);
        self.stop_range_with(key, time, Oddity::Unfinished.into());
        if self.ranges.started.len() >= MOST_STARTED
            && let Some((_, &oldest)) = self.ranges.started_keys.first_key_value()
        {
            self.stop_range_with(oldest, time, Oddity::Unfinished.into());
        }
        let id = RangeId(self.ranges.seen + 1);
        let ranges = self.ranges.threads.entry(thread).or_default();
        // Start/stop ranges overlap freely, so one is never the parent of another.
        let parent = ranges.pushed.last().map(|(id, _)| *id);
        ranges.started.insert(id, time);
        self.ranges.started.insert(key, id);
        self.ranges.started_keys.insert(id, key);
        self.begin_range(RangeKind::StartStop, parent, thread, time, text, correlation);
    }

    /// Closes the range that was started with `key`. Returns whether one was open.
    pub fn stop_range(&mut self, key: u64, time: Timestamp) -> bool {
        self.stop_range_with(key, time, Oddities::NONE)
    }

    /// A mark.
    pub fn mark(&mut self, thread: ThreadId, time: Timestamp, text: Name) {
        self.mark_with(thread, time, text, Oddities::NONE);
    }

    /// A mark that stands for something odd.
    fn mark_with(&mut self, thread: ThreadId, time: Timestamp, text: Name, mut oddities: Oddities) {
        self.release_calls(thread);
        let (interval, repairs) = Interval::at(time).repaired(self.now);
        oddities |= repairs;
        self.see(time);
        let (name, contexts) = TraceContext::split_off(text);
        let (time, parent) = (interval.start, self.parent_at(thread, interval.start));
        self.sink.accept(&Event::Mark(&Mark { thread, time, name, contexts, parent, oddities }));
    }

    /// The range of what `thread` began at `time`: its own innermost, or else the main thread's.
    #[inline]
    pub(super) fn parent_at(&self, thread: ThreadId, time: Timestamp) -> Option<Parent> {
        if self.ranges.live.is_empty() {
            return None;
        }
        let innermost = |thread: ThreadId| self.ranges.threads.get(&thread)?.innermost();
        if let Some((range, _)) = innermost(thread) {
            return Some(Parent { range, inferred: false });
        }
        let (range, start) = innermost(self.main_thread?)?;
        (start <= time).then_some(Parent { range, inferred: true })
    }

    /// The thread's innermost range, if it has this id: where no calls are traced, the SDK gives
    /// a kernel the id of the range around it.
    pub(super) fn parent_with(
        &self,
        thread: ThreadId,
        correlation: CorrelationId,
    ) -> Option<Parent> {
        let (range, _) = self.ranges.threads.get(&thread)?.innermost()?;
        let matches = self.ranges.live.get(&range)?.range.correlation == Some(correlation);
        matches.then_some(Parent { range, inferred: false })
    }

    /// Keeps the range from being done until [`Self::credit_range`].
    pub(super) fn hold_range(&mut self, id: RangeId) {
        if let Some(live) = self.ranges.live.get_mut(&id) {
            live.waits += 1;
        }
    }

    pub(super) fn credit_range(&mut self, id: RangeId, execution: &Execution<'_>) {
        if let Some(live) = self.ranges.live.get_mut(&id) {
            live.work.add(execution);
        }
        self.settle(id);
    }

    pub(super) fn abandon_pushed_ranges(&mut self, thread: ThreadId, time: Timestamp) {
        if let Some(ranges) = self.ranges.threads.get_mut(&thread) {
            ranges.pushed_too_deep = 0;
        }
        while self.pop_range_with(thread, time, Oddity::Unfinished.into()) {}
        // Its start/stop ranges stay open, but a new thread with this id is not inside them.
        self.ranges.threads.remove(&thread);
    }

    pub(super) fn abandon_ranges(&mut self) {
        let mut threads: Vec<ThreadId> = self.ranges.threads.keys().copied().collect();
        threads.sort_unstable();
        for thread in threads {
            self.abandon_pushed_ranges(thread, self.now);
        }
        while let Some((_, &key)) = self.ranges.started_keys.last_key_value() {
            self.stop_range_with(key, self.now, Oddity::Unfinished.into());
        }
    }

    fn begin_range(
        &mut self,
        kind: RangeKind,
        parent: Option<RangeId>,
        thread: ThreadId,
        start: Timestamp,
        text: Name,
        correlation: Option<CorrelationId>,
    ) {
        self.see(start);
        self.ranges.seen += 1;
        let id = RangeId(self.ranges.seen);
        let depth =
            parent.and_then(|parent| self.ranges.live.get_mut(&parent)).map_or(0, |parent| {
                parent.waits += 1;
                parent.range.depth + 1
            });
        let (name, contexts) = TraceContext::split_off(text);
        let range = Range { id, parent, depth, kind, thread, start, name, contexts, correlation };
        self.sink.accept(&Event::RangeBegin(&range));
        self.ranges.live.insert(
            id,
            LiveRange { range, work: RangeWork::default(), credited: parent, waits: 1 },
        );
    }

    /// Returns whether the thread had a range to pop.
    fn pop_range_with(&mut self, thread: ThreadId, time: Timestamp, oddities: Oddities) -> bool {
        self.release_calls(thread);
        let Some(ranges) = self.ranges.threads.get_mut(&thread) else { return false };
        if ranges.pushed_too_deep > 0 {
            ranges.pushed_too_deep -= 1;
            return true;
        }
        let Some((id, _)) = ranges.pushed.pop() else { return false };
        let outliving: Vec<RangeId> = ranges.started.range(id..).map(|(id, _)| *id).collect();
        for inner in outliving {
            self.detach(inner, id);
        }
        self.end_range(id, time, oddities);
        true
    }

    fn stop_range_with(&mut self, key: u64, time: Timestamp, oddities: Oddities) -> bool {
        let Some(id) = self.ranges.started.remove(&key) else { return false };
        self.ranges.started_keys.remove(&id);
        if let Some(ranges) = self
            .ranges
            .live
            .get(&id)
            .and_then(|live| self.ranges.threads.get_mut(&live.range.thread))
        {
            ranges.started.remove(&id);
        }
        self.end_range(id, time, oddities);
        true
    }

    /// Lets `parent` be done without waiting for the start/stop range `inner`.
    fn detach(&mut self, inner: RangeId, parent: RangeId) {
        if let [Some(inner), Some(parent)] = self.ranges.live.get_disjoint_mut([&inner, &parent])
            && inner.credited.take_if(|credited| *credited == parent.range.id).is_some()
        {
            parent.work.absorb(&inner.work);
            parent.waits -= 1;
        }
    }

    fn end_range(&mut self, id: RangeId, end: Timestamp, mut oddities: Oddities) {
        self.see(end);
        let Some(LiveRange { range, .. }) = self.ranges.live.get(&id) else { return };
        if end < range.start {
            oddities |= Oddity::ReversedTimes;
        }
        self.sink.accept(&Event::RangeEnd {
            range,
            end: end.max(range.start),
            oddities,
            trace_id: None,
        });
        self.settle(id);
    }

    /// Ends one of the range's waits; the last makes it done, which may do the same to its parent.
    fn settle(&mut self, mut id: RangeId) {
        while let Some(live) = self.ranges.live.get_mut(&id) {
            live.waits -= 1;
            if live.waits > 0 {
                return;
            }
            let Some(done) = self.ranges.live.remove(&id) else { return };
            self.sink.accept(&Event::RangeDone(&done.range, &done.work));
            let Some(parent) = done.credited.and_then(|parent| self.ranges.live.get_mut(&parent))
            else {
                return;
            };
            parent.work.absorb(&done.work);
            id = parent.range.id;
        }
    }
}

impl RangeWork {
    fn add(&mut self, execution: &Execution<'_>) {
        let nanos = execution.interval.nanos();
        match execution.launch.work {
            Work::Kernel(_) => {
                self.kernels += 1;
                self.kernel_nanos = self.kernel_nanos.saturating_add(nanos);
                self.launch_delay_nanos =
                    self.launch_delay_nanos.saturating_add(execution.launch_delay().unwrap_or(0));
            }
            Work::Copy(_) => {
                self.copies += 1;
                self.copy_nanos = self.copy_nanos.saturating_add(nanos);
            }
        }
        let timed = ![Oddity::Unfinished, Oddity::MissingTimes]
            .iter()
            .any(|&odd| execution.oddities.contains(odd));
        if timed && let Some(gpu) = execution.launch.gpu {
            self.extend(gpu, execution.interval);
        }
    }

    fn absorb(&mut self, inner: &Self) {
        self.kernels += inner.kernels;
        self.kernel_nanos = self.kernel_nanos.saturating_add(inner.kernel_nanos);
        self.copies += inner.copies;
        self.copy_nanos = self.copy_nanos.saturating_add(inner.copy_nanos);
        self.launch_delay_nanos = self.launch_delay_nanos.saturating_add(inner.launch_delay_nanos);
        for &(gpu, interval) in &inner.extents {
            self.extend(gpu, interval);
        }
    }

    fn extend(&mut self, gpu: GpuId, interval: Interval) {
        match self.extents.iter_mut().find(|(known, _)| *known == gpu) {
            Some((_, extent)) => *extent = extent.hull(interval),
            None => self.extents.push((gpu, interval)),
        }
    }
}
