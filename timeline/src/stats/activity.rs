//! When each GPU of a process was busy, communicating or idle: a sweep over its work by start.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::Gap;
use crate::{Event, Execution, GpuId, Interval, Name, Notice, Sink, ThreadId, Timestamp, Work};

/// How much work waits to be sorted. Work that is later than that takes a second pass.
pub(super) const WINDOW: usize = if cfg!(test) { 8 } else { 1 << 15 };
pub(super) const MOST_GAPS: usize = 10;

/// How a GPU spent the time from its first work to its last. Overlap is counted once.
#[derive(Debug, Default)]
pub struct GpuTime {
    /// Such as "AMD Instinct MI300X".
    pub model: Option<String>,
    first: Option<Timestamp>,
    /// The gaps in which tracing was paused.
    unknown_nanos: u64,
    busy: Covered,
    kernels: Covered,
    compute: Covered,
    communication: Covered,
}

impl GpuTime {
    /// With a kernel or a copy running.
    pub fn busy_nanos(&self) -> u64 {
        self.busy.nanos
    }

    /// With neither, and with tracing on.
    pub fn idle_nanos(&self) -> u64 {
        self.first
            .map_or(0, |first| self.busy.until.since(first) - self.busy.nanos - self.unknown_nanos)
    }

    /// With a kernel of RCCL's running.
    pub fn communication_nanos(&self) -> u64 {
        self.communication.nanos
    }

    /// The part of that with no other kernel running.
    pub fn exposed_communication_nanos(&self) -> u64 {
        self.kernels.nanos.saturating_sub(self.compute.nanos)
    }
}

/// The union of intervals that come in the order of their starts.
#[derive(Debug, Default)]
struct Covered {
    until: Timestamp,
    nanos: u64,
}

impl Covered {
    fn add(&mut self, interval: Interval) {
        self.nanos += interval.end.since(interval.start.max(self.until));
        self.until = self.until.max(interval.end);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Compute,
    Communication,
    Copy,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Ran {
    interval: Interval,
    gpu: GpuId,
    kind: Kind,
    thread: Option<ThreadId>,
    /// `None` for a copy.
    kernel: Option<Name>,
}

impl Ran {
    fn of(&Execution { launch, interval, .. }: &Execution<'_>) -> Option<Self> {
        let gpu = launch.gpu.filter(|_| interval.nanos() > 0)?;
        let kernel = match &launch.work {
            Work::Kernel(kernel) => Some(kernel.symbol.short_name.clone()),
            Work::Copy(_) => None,
        };
        let is_rccl =
            |name: &str| ["nccl", "rccl", "msccl"].iter().any(|own| name.starts_with(own));
        let kind = match &kernel {
            Some(name) if is_rccl(name) => Kind::Communication,
            Some(_) => Kind::Compute,
            None => Kind::Copy,
        };
        Some(Self { interval, gpu, kind, thread: launch.thread, kernel })
    }
}

#[derive(Default)]
pub(super) struct Activity {
    waiting: BinaryHeap<Reverse<Ran>>,
    /// Room for the work that an earlier pass supplied, and for its coming again.
    extra_room: usize,
    swept_to: Timestamp,
    /// Work that came after the sweep had passed its start.
    missed: Vec<Ran>,
    gpus: BTreeMap<GpuId, GpuTime>,
    gaps: Vec<Gap>,
    /// In order.
    pauses: Vec<Interval>,
}

impl Activity {
    /// If this sweep missed work: one for a second pass, which knows that work beforehand.
    pub(super) fn with_foresight(&mut self) -> Option<Self> {
        let extra_room = 2 * self.missed.len();
        let waiting = self.missed.drain(..).map(Reverse).collect();
        (extra_room > 0).then(|| Self { waiting, extra_room, ..Self::default() })
    }

    pub(super) fn finish(mut self) -> (BTreeMap<GpuId, GpuTime>, Vec<Gap>) {
        while !self.waiting.is_empty() {
            self.sweep_first();
        }
        self.gpus.retain(|_, time| time.first.is_some());
        (self.gpus, self.gaps)
    }

    fn sweep_first(&mut self) {
        let Some(Reverse(ran)) = self.waiting.pop() else { return };
        self.swept_to = ran.interval.start;
        let time = self.gpus.entry(ran.gpu).or_default();
        let idle = Interval { start: time.busy.until, end: ran.interval.start };
        let shortest_kept = self.gaps.get(MOST_GAPS - 1).map_or(0, |gap| gap.interval.nanos());
        let pause = self.pauses.get(self.pauses.partition_point(|pause| pause.end < idle.start));
        if time.first.is_some() && pause.is_some_and(|pause| pause.start < idle.end) {
            time.unknown_nanos += idle.nanos();
        } else if time.first.is_some() && idle.nanos() > shortest_kept {
            let place = self.gaps.partition_point(|gap| gap.interval.nanos() >= idle.nanos());
            self.gaps.insert(place, Gap::new(ran.gpu, idle, ran.thread, ran.kernel));
            self.gaps.truncate(MOST_GAPS);
        }
        time.first.get_or_insert(ran.interval.start);
        time.busy.add(ran.interval);
        match ran.kind {
            Kind::Compute => time.compute.add(ran.interval),
            Kind::Communication => time.communication.add(ran.interval),
            Kind::Copy => return,
        }
        time.kernels.add(ran.interval);
    }
}

impl Sink for Activity {
    fn accept(&mut self, event: &Event<'_>) {
        match event {
            Event::Gpu(gpu) => {
                let model = gpu.model.as_ref().or(gpu.architecture.as_ref());
                self.gpus.entry(gpu.id).or_default().model = model.cloned();
            }
            Event::Notice(notice) if notice.text.as_str() == Notice::PAUSED => {
                self.pauses.push(Interval { start: notice.time, end: Timestamp(u64::MAX) });
            }
            Event::Notice(notice) if notice.text.as_str() == Notice::RESUMED => {
                self.pauses.last_mut().into_iter().for_each(|pause| pause.end = notice.time);
            }
            Event::Executed(execution) if let Some(ran) = Ran::of(execution) => {
                if ran.interval.start < self.swept_to {
                    return self.missed.push(ran);
                }
                self.waiting.push(Reverse(ran));
                if self.waiting.len() > WINDOW + self.extra_room {
                    self.sweep_first();
                }
            }
            _ => {}
        }
    }
}
