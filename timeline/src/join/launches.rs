//! GPU work, kept from its launch until all that belongs to it has arrived.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{PATIENCE_NANOS, Timeline};
use crate::{
    Event, Execution, GpuId, Hotspot, Interval, Launch, LaunchId, Location, Oddities, Oddity,
    Sample, Sink, StreamId, ThreadTraceSummary, Timestamp, WaveState, Work,
};

/// Beyond this many unreported launches, the oldest are given up. A hardware queue holds 16,384.
const MOST_PENDING: usize = 100_000;

/// How a source names work between its launch and its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkKey {
    /// A kernel, by the SDK's dispatch id, which its samples carry too.
    Dispatch(u64),
    /// Anything else, by a number of the source's choice.
    Other(u64),
}

#[derive(Default)]
pub(super) struct Launches {
    seen: u64,
    /// Boxed, so that the table stays small when it grows in a burst.
    pending: HashMap<WorkKey, Box<Pending>>,
    /// When work last ended on each stream, since the last check.
    last_ends: HashMap<(Option<GpuId>, Option<StreamId>), Timestamp>,
    /// Kernels that have ended but whose samples may be under way; `None` unless sampling is on.
    awaiting_samples: Option<VecDeque<(Timestamp, WorkKey)>>,
}

struct Pending {
    launch: Launch,
    ran: Option<Interval>,
    awaits_call: bool,
    awaits_samples: bool,
    awaits_thread_trace: bool,
    overdue: bool,
    samples: Option<HashMap<Location, [u64; WaveState::ALL.len()]>>,
    thread_trace: Option<Box<ThreadTraceSummary>>,
}

impl<S: Sink> Timeline<S> {
    /// Work was handed to a GPU, by the call that is open on the launch's thread if there is one.
    pub fn launch(&mut self, key: WorkKey, mut launch: Launch) {
        self.give_up(key);
        if self.launches.pending.len() >= MOST_PENDING {
            self.give_up_oldest(MOST_PENDING / 8);
        }
        self.launches.seen += 1;
        launch.id = LaunchId(self.launches.seen);
        let awaits_call = self.join_call(key, &mut launch);
        launch.parent = launch.thread.and_then(|thread| match launch.time {
            Some(time) => self.parent_at(thread, time),
            None => self.parent_with(thread, launch.correlation?),
        });
        if let Some(parent) = launch.parent {
            self.hold_range(parent.range);
        }
        self.see(launch.time.unwrap_or_default());
        if !awaits_call {
            self.sink.accept(&Event::Launched(&launch));
        }
        let pending = Pending {
            launch,
            ran: None,
            awaits_call,
            awaits_samples: false,
            awaits_thread_trace: false,
            overdue: false,
            samples: None,
            thread_trace: None,
        };
        self.launches.pending.insert(key, Box::new(pending));
    }

    /// The work has run, at these times as reported. Returns whether its launch is known.
    pub fn finish(&mut self, key: WorkKey, ran: Interval) -> bool {
        let Some(pending) = self.launches.pending.get_mut(&key) else { return false };
        pending.ran = Some(ran);
        self.launches.last_ends.insert((pending.launch.gpu, pending.launch.stream), ran.end);
        if let (Some(awaiting), Work::Kernel(_)) =
            (&mut self.launches.awaiting_samples, &pending.launch.work)
        {
            pending.awaits_samples = true;
            awaiting.push_back((ran.end, key));
        }
        self.update(key, |_| {});
        true
    }

    /// A PC sample. It joins its kernel until that is reported; returns whether it did.
    #[inline]
    pub fn sample(&mut self, sample: &Sample) -> bool {
        let pending = self.launches.pending.get_mut(&WorkKey::Dispatch(sample.dispatch_id));
        let launch = pending.filter(|_| sample.dispatch_id != 0).map(|pending| {
            if self.sink.wants_hotspots() {
                let counts = pending.samples.get_or_insert_default();
                let states = match counts.get_mut(&sample.location) {
                    Some(states) => states,
                    None => counts.entry(sample.location.clone()).or_default(),
                };
                states[sample.state as usize] += 1;
            }
            &pending.launch
        });
        self.sink.accept(&Event::Sample(sample, launch));
        launch.is_some()
    }

    /// Says that every sample taken up to `time` has been reported. From the first such call on,
    /// a kernel waits for its samples.
    pub fn samples_complete_until(&mut self, time: Timestamp) {
        while let Some((_, key)) = self
            .launches
            .awaiting_samples
            .get_or_insert_default()
            .pop_front_if(|(end, _)| *end <= time)
        {
            self.update(key, |pending| pending.awaits_samples = false);
        }
    }

    /// Keeps a kernel from being reported until [`Self::end_thread_trace`].
    pub fn expect_thread_trace(&mut self, dispatch_id: u64) {
        self.update(WorkKey::Dispatch(dispatch_id), |pending| pending.awaits_thread_trace = true);
    }

    /// The kernel's thread trace has been decoded, or never will be.
    pub fn end_thread_trace(&mut self, dispatch_id: u64, summary: Option<ThreadTraceSummary>) {
        self.update(WorkKey::Dispatch(dispatch_id), |pending| {
            pending.awaits_thread_trace = false;
            pending.thread_trace = summary.map(Box::new);
        });
    }

    /// The launch's call has been reported.
    pub(super) fn release_launch(&mut self, key: WorkKey) {
        if let Some(pending) = self.launches.pending.get(&key).filter(|pending| pending.awaits_call)
        {
            self.sink.accept(&Event::Launched(&pending.launch));
            self.update(key, |pending| pending.awaits_call = false);
        }
    }

    /// Reports the work that keeps each stream waiting: a stuck collective, in a hung job.
    pub(super) fn check_waiting_launches(&mut self) {
        let Launches { pending, last_ends, .. } = &mut self.launches;
        last_ends.retain(|_, end| self.now.since(*end) < PATIENCE_NANOS);
        let mut oldest: HashMap<_, &mut Pending> = HashMap::default();
        for waiting in
            pending.values_mut().filter(|pending| pending.ran.is_none() && !pending.awaits_call)
        {
            let stream = (waiting.launch.gpu, waiting.launch.stream);
            let old =
                waiting.launch.time.is_some_and(|time| self.now.since(time) >= PATIENCE_NANOS);
            if old
                && !last_ends.contains_key(&stream)
                && oldest.get(&stream).is_none_or(|known| waiting.launch.id < known.launch.id)
            {
                oldest.insert(stream, waiting);
            }
        }
        for waiting in oldest.into_values().filter(|waiting| !waiting.overdue) {
            waiting.overdue = true;
            self.sink.accept(&Event::Overdue(&waiting.launch));
        }
    }

    pub(super) fn abandon_launches(&mut self) {
        self.give_up_oldest(usize::MAX);
    }

    fn give_up_oldest(&mut self, count: usize) {
        let mut keys: Vec<_> =
            self.launches.pending.iter().map(|(key, pending)| (pending.launch.id, *key)).collect();
        keys.sort_unstable_by_key(|(id, _)| *id);
        for (_, key) in keys.into_iter().take(count) {
            self.give_up(key);
        }
    }

    /// Reports the work without waiting any longer.
    fn give_up(&mut self, key: WorkKey) {
        let Some(pending) = self.launches.pending.get(&key) else { return };
        if let Some(thread) = pending.launch.thread.filter(|_| pending.awaits_call) {
            self.release_calls(thread);
        }
        if let Some(pending) = self.launches.pending.remove(&key) {
            self.report_execution(*pending);
        }
    }

    /// Changes what the work waits for, and reports it if that is nothing.
    fn update(&mut self, key: WorkKey, change: impl FnOnce(&mut Pending)) {
        let std::collections::hash_map::Entry::Occupied(mut entry) =
            self.launches.pending.entry(key)
        else {
            return;
        };
        let pending = entry.get_mut();
        change(pending);
        if pending.ran.is_some()
            && !(pending.awaits_call || pending.awaits_samples || pending.awaits_thread_trace)
        {
            let pending = entry.remove();
            self.report_execution(*pending);
        }
    }

    fn report_execution(&mut self, pending: Pending) {
        let launch = &pending.launch;
        let fallback = launch.time.unwrap_or(self.now);
        let (interval, mut oddities) = match pending.ran {
            Some(ran) => ran.repaired(fallback),
            None => (Interval::at(fallback), Oddities::from(Oddity::Unfinished)),
        };
        if launch.call.is_none() && self.traces_calls {
            oddities |= Oddity::LaunchNotSeen;
        }
        if launch.correlation.is_none() {
            oddities |= Oddity::NoId;
        }
        self.see(interval.end);
        let mut hotspots = Vec::new();
        for (location, states) in pending.samples.iter().flatten() {
            let seen = WaveState::ALL.into_iter().zip(*states).filter(|(_, samples)| *samples > 0);
            hotspots.extend(seen.map(|(state, samples)| Hotspot {
                location: location.clone(),
                state,
                samples,
            }));
        }
        hotspots.sort_unstable_by_key(|hotspot| {
            (std::cmp::Reverse(hotspot.samples), hotspot.location.address, hotspot.state)
        });
        let execution = Execution {
            launch,
            interval,
            oddities,
            was_overdue: pending.overdue,
            hotspots: &hotspots,
            thread_trace: pending.thread_trace.as_deref(),
        };
        self.sink.accept(&Event::Executed(&execution));
        if let Some(parent) = launch.parent {
            self.credit_range(parent.range, &execution);
        }
    }
}
