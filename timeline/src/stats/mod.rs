//! The sums that answer the first questions about a run, in memory that does not grow with it.

mod activity;
mod collectives;
mod durations;
mod gaps;
mod hot_places;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use activity::GpuTime;
pub use collectives::{Collectives, Lateness, Participant};
pub use durations::Durations;
pub use gaps::Gap;
pub use hot_places::{Heat, HotPlace};
pub use tally::Tally;

use crate::{
    Category, ClockPair, Event, Execution, GpuId, Interval, Name, Notice, Oddities, Oddity,
    Process, Sink, Timestamp, Work,
};
use activity::Activity;

/// The sums of any number of processes.
#[derive(Default)]
pub struct Stats {
    /// Each process, in the order in which it was added.
    pub processes: Vec<ProcessStats>,
    /// By full name.
    pub kernels: Tally<Name, Durations>,
    /// By direction.
    pub copies: Tally<&'static str, Moved>,
    /// By function.
    pub calls: Tally<(Category, Name), Durations>,
    /// Network transfers, by the function that submitted them.
    pub transfers: Tally<Name, Moved>,
    /// By text.
    pub ranges: Tally<Name, RangeTime>,
    /// PC samples.
    pub samples: Tally<HotPlace, Heat>,
    /// The stalled cycles of thread traces.
    pub stalls: Tally<HotPlace, u64>,
    /// Which rank came last.
    pub collectives: Collectives,
    /// The records that have something wrong with them.
    pub oddities: Tally<(Category, Oddities), u64>,
    /// The trace's remarks on itself.
    pub notices: Tally<Name, Remarked>,
    /// The events that the traces say they lack.
    pub lost_events: u64,
}

/// What is not summed across processes.
#[derive(Debug, Default)]
pub struct ProcessStats {
    /// Who was traced.
    pub process: Process,
    /// From its first event to its last.
    pub span: Option<Interval>,
    /// The GPUs that did work.
    pub gpus: BTreeMap<GpuId, GpuTime>,
    /// The longest times for which one of them had nothing to do, longest first.
    pub gaps: Vec<Gap>,
}

/// Copies or transfers of one kind.
#[derive(Debug, Default)]
pub struct Moved {
    /// How long they took.
    pub durations: Durations,
    /// Their size; `None` if the source tells of none.
    pub bytes: Option<u64>,
}

impl Moved {
    fn add(&mut self, interval: Interval, bytes: Option<u64>) {
        self.durations.add(interval.nanos());
        self.bytes = self.bytes.into_iter().chain(bytes).reduce(u64::saturating_add);
    }
}

/// Ranges of one name.
#[derive(Debug, Default)]
pub struct RangeTime {
    /// How long they were open.
    pub durations: Durations,
    /// The kernels that they and the ranges inside them launched.
    pub kernels: u64,
    /// The summed duration of those.
    pub kernel_nanos: u64,
}

/// Notices of one text.
#[derive(Debug, Default)]
pub struct Remarked {
    /// How many.
    pub count: u64,
    /// The events that they report lost.
    pub lost_events: u64,
}

impl Stats {
    /// Whether a trace lacks its beginning or its end.
    pub fn is_incomplete(&self) -> bool {
        self.notices
            .iter()
            .any(|(text, _)| text.is_some_and(|text| text.as_str() == Notice::INCOMPLETE))
    }

    /// Adds one process. `play` hands all its events to a sink, and is called up to three times:
    /// reading again is what spares keeping them.
    pub fn add<E>(&mut self, play: impl Fn(&mut dyn Sink) -> Result<(), E>) -> Result<(), E> {
        let mut pass = FirstPass {
            stats: self,
            own: ProcessStats::default(),
            clock: None,
            activity: Activity::default(),
        };
        play(&mut pass)?;
        let FirstPass { mut own, mut activity, .. } = pass;
        if let Some(mut again) = activity.with_foresight() {
            play(&mut again)?;
            activity = again;
        }
        (own.gpus, own.gaps) = activity.finish();
        if !own.gaps.is_empty() {
            let mut host = gaps::HostInGaps::new(&mut own.gaps, own.process.main_thread());
            play(&mut host)?;
            host.finish();
        }
        self.processes.push(own);
        Ok(())
    }
}

struct FirstPass<'a> {
    stats: &'a mut Stats,
    own: ProcessStats,
    clock: Option<ClockPair>,
    activity: Activity,
}

impl FirstPass<'_> {
    fn note(&mut self, category: Category, interval: Interval, oddities: Oddities) {
        self.extend_span(interval);
        if !oddities.is_empty() {
            *self.stats.oddities.entry(&(category, oddities)) += 1;
        }
    }

    /// What a hung job was stuck in is named, and summed nowhere: its duration would flatter it.
    fn name_unfinished(&mut self, name: &str) {
        self.stats.notices.entry(&Name::new(&format!("unfinished: {name}"))).count += 1;
    }

    fn extend_span(&mut self, interval: Interval) {
        if interval.start != Timestamp(0) {
            self.own.span = Some(self.own.span.map_or(interval, |span| span.hull(interval)));
        }
    }

    fn executed(&mut self, &Execution { launch, interval, oddities, .. }: &Execution<'_>) {
        self.note(launch.work.category(), interval, oddities);
        match &launch.work {
            Work::Kernel(kernel) if oddities.contains(Oddity::Unfinished) => {
                self.name_unfinished(&kernel.symbol.short_name)
            }
            Work::Copy(copy) if oddities.contains(Oddity::Unfinished) => {
                self.name_unfinished(copy.direction.label())
            }
            Work::Kernel(kernel) => {
                self.stats.kernels.entry(&kernel.symbol.name).add(interval.nanos());
            }
            Work::Copy(copy) => {
                self.stats.copies.entry(&copy.direction.label()).add(interval, copy.bytes);
            }
        }
    }
}

impl Sink for FirstPass<'_> {
    fn accept(&mut self, event: &Event<'_>) {
        self.activity.accept(event);
        let stats = &mut *self.stats;
        match *event {
            Event::Process(process) => self.own.process = process.clone(),
            Event::Clock(clock) if self.clock.is_none() => {
                self.clock = Some(stats.collectives.shared_clock(&self.own.process, clock));
            }
            Event::Executed(execution) => self.executed(execution),
            Event::Call(call) | Event::CallEnd(call)
                if call.oddities.contains(Oddity::Unfinished) =>
            {
                self.name_unfinished(&call.name);
                self.note(call.category, call.interval, call.oddities);
            }
            Event::Call(call) | Event::CallEnd(call) => {
                stats.calls.entry(&(call.category, call.name.clone())).add(call.interval.nanos());
                if call.category == Category::RcclApi {
                    stats.collectives.add(stats.processes.len(), call, self.clock);
                }
                self.note(call.category, call.interval, call.oddities);
            }
            Event::RangeEnd { range, end, oddities, .. } => {
                if oddities.contains(Oddity::Unfinished) {
                    self.name_unfinished(&range.name);
                } else {
                    stats.ranges.entry(&range.name).durations.add(end.since(range.start));
                }
                self.note(Category::MarkerApi, Interval { start: range.start, end }, oddities);
            }
            Event::RangeDone(range, work) if work.kernels > 0 => {
                let sums = stats.ranges.entry(&range.name);
                sums.kernels += work.kernels;
                sums.kernel_nanos = sums.kernel_nanos.saturating_add(work.kernel_nanos);
            }
            Event::Transfer(transfer) => {
                stats.transfers.entry(&transfer.name).add(transfer.interval, Some(transfer.bytes));
                self.note(Category::UcxTransfer, transfer.interval, transfer.oddities);
            }
            Event::Mark(mark) => {
                self.note(Category::MarkerApi, Interval::at(mark.time), mark.oddities);
            }
            Event::Allocation(done) => {
                self.note(done.operation.category(), done.interval, done.oddities);
            }
            Event::Sample(sample, _) => {
                stats.samples.entry(&HotPlace::of(&sample.location)).add(sample.state);
                self.extend_span(Interval::at(sample.time));
            }
            Event::Wave(wave) => {
                for stalled in wave.instructions.iter().filter(|one| one.stall_cycles > 0) {
                    *stats.stalls.entry(&HotPlace::of(&stalled.location)) +=
                        u64::from(stalled.stall_cycles);
                }
                self.extend_span(wave.interval);
            }
            Event::Notice(notice) => {
                let remarked = stats.notices.entry(&notice.text);
                remarked.count += 1;
                remarked.lost_events = remarked.lost_events.saturating_add(notice.lost_events);
                stats.lost_events = stats.lost_events.saturating_add(notice.lost_events);
            }
            _ => {}
        }
    }
}
