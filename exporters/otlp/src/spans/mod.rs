//! Events to spans, within the budget. No I/O, and no clock but the events' own.

mod activities;
mod budget;
mod describe;
mod fold;
mod interior;
mod leaf;
mod owners;
mod parents;
mod requests;
mod sampling;
mod spend;
mod submissions;
mod trace;
mod window;
mod wire;
mod writer;

use std::sync::Arc;

use foldhash::HashMap;
use roctap_timeline::{
    Call, CallId, Event, Execution, Launch, LaunchId, Name, Parent, Range, RangeId, RangeWork,
    Timestamp, TraceContext, TraceId,
};

use self::budget::Budget;
use self::leaf::{Ending, Leaf};
use self::owners::{Home, LiveRange, Owners, RangeState};
use self::parents::{Node, Owner, Parents};
use self::sampling::Sampling;
use self::submissions::Submissions;
use self::trace::Trace;
use self::wire::Batch;
use self::writer::Writer;
use crate::Detail;
use crate::names::tail;
use crate::variables::Variables;

/// The `roctap.kind` of the spans that stand for no event.
const ACTIVITY: &str = "activity";
const SECOND: u64 = 1_000_000_000;
/// How long a parent that has ended waits for its kernels.
const PATIENCE_SECONDS: u64 = 30;
const LONGEST_PATH: usize = 256;

pub(crate) struct Spans {
    only_ranges: bool,
    owners: Owners,
    writer: Writer,
    /// The first progress, from which seconds count.
    origin: Option<Timestamp>,
    /// The parents of unfinished work whose range does not tell; `None` if it is not sampled.
    launches: HashMap<LaunchId, Option<Arc<Node>>>,
    long_calls: HashMap<CallId, Option<Arc<Node>>>,
    submissions: Submissions,
    /// The trace of `TRACEPARENT`, held so that its room is never forgotten.
    process_trace: Option<Arc<Trace>>,
}

impl Spans {
    pub(crate) fn new(detail: Detail, variables: &mut Variables<'_>) -> Self {
        let traceparent = variables.get("TRACEPARENT").and_then(|variable| {
            let context = TraceContext::parse(&variable.value);
            if context.is_none() {
                variables.ignore(variable.error("expected 00-TRACEID-SPANID-FLAGS in lower case"));
            }
            context
        });
        let parents = Parents::new(Budget::new(detail == Detail::All), Sampling::new(variables));
        Self {
            only_ranges: detail == Detail::Ranges,
            owners: Owners::new(traceparent),
            writer: Writer::new(parents),
            origin: None,
            launches: HashMap::default(),
            long_calls: HashMap::default(),
            submissions: Submissions::default(),
            process_trace: None,
        }
    }

    pub(crate) fn set_trace_file(&mut self, path: &str) {
        self.writer.parents.trace_file = Some(Name::new(tail(path, LONGEST_PATH)));
    }

    pub(crate) fn trace_id_of(&self, range: RangeId) -> Option<TraceId> {
        match self.owners.ranges.get(&range)? {
            LiveRange { state: RangeState::Demoted, .. } => None,
            LiveRange { owner: Owner::Node(node), .. } => Some(node.trace.id),
            LiveRange { .. } => None,
        }
    }

    #[inline]
    pub(crate) fn take_batch(&mut self) -> Option<Batch> {
        self.writer.outbox.ready.pop_front()
    }

    pub(crate) fn finish(&mut self) {
        self.writer.close_second(true);
    }

    #[inline]
    pub(crate) fn accept(&mut self, event: &Event<'_>) {
        let Self { owners, writer, .. } = self;
        match *event {
            Event::Process(process) => {
                let ranks = process.rank.and_then(|rank| rank.world_size);
                writer.parents.ranks = ranks.unwrap_or(1).max(1) as usize;
                self.process_trace = owners
                    .traceparent()
                    .map(|parent| writer.parents.foreign_trace(parent.trace_id));
            }
            Event::Clock(clock) => writer.parents.clock = clock,
            Event::Progress(now) => self.advance(now),
            Event::RangeBegin(range) => owners.begin_range(range, &mut writer.parents),
            Event::RangeEnd { range, end, oddities, .. } => {
                owners.end_range(range, Ending { time: end, oddities });
            }
            Event::RangeDone(range, work) => self.finish_range(range, work),
            Event::ThreadEnd(thread) => owners.end_thread(thread),
            Event::Mark(mark) => {
                if !mark.contexts.is_empty() {
                    owners.begin_scope(mark);
                }
                if !self.only_ranges {
                    writer.add(owners.home(Some(mark.thread), mark.parent), &Leaf::Mark(mark));
                }
            }
            _ if self.only_ranges => {}
            Event::Call(call) => {
                let home = owners.home(Some(call.thread), call.parent);
                self.submissions.see(call, home, writer);
                writer.add(home, &Leaf::Call(call));
            }
            Event::CallBegin(call) => {
                let home = owners.home(Some(call.thread), call.parent);
                self.submissions.see(call, home, writer);
                self.long_calls.insert(call.id, writer.hold(home));
            }
            Event::CallEnd(call) => self.end_call(call),
            Event::Launched(launch) => self.launch(launch),
            Event::Executed(execution) => self.execute(execution),
            Event::Allocation(allocation) => {
                let range = allocation.thread.and_then(|thread| owners.innermost_range(thread));
                writer.add(owners.home(allocation.thread, range), &Leaf::Allocation(allocation));
            }
            Event::Transfer(transfer) => match self.submissions.take(transfer) {
                Some(parent) => writer.add(Home::Known(parent.as_ref()), &Leaf::Transfer(transfer)),
                None => writer.add(owners.home_in(None), &Leaf::Transfer(transfer)),
            },
            _ => {}
        }
    }

    fn end_call(&mut self, call: &Call) {
        let held = self.long_calls.remove(&call.id);
        self.writer.add(home_of(&held, &self.owners, call.parent), &Leaf::Call(call));
    }

    #[inline]
    fn launch(&mut self, launch: &Launch) {
        if let home @ Home::Activity(_) = self.owners.home(launch.thread, launch.parent) {
            self.launches.insert(launch.id, self.writer.hold(home));
        }
    }

    #[inline]
    fn execute(&mut self, execution: &Execution<'_>) {
        let held = self.launches.remove(&execution.launch.id);
        let home = home_of(&held, &self.owners, execution.launch.parent);
        self.writer.add(home, &Leaf::Execution(*execution));
    }

    fn finish_range(&mut self, range: &Range, work: &RangeWork) {
        let Some(LiveRange { owner, state, ending: Some(ending) }) =
            self.owners.ranges.remove(&range.id)
        else {
            return;
        };
        let leaf = Leaf::Range(range, ending, Some(work));
        match (state, &owner) {
            (RangeState::Held(_), Owner::Node(node)) => {
                self.writer.send_range(node, &leaf, work.kernel_nanos);
            }
            (RangeState::Sent, _) => {}
            _ => self.writer.add(self.owners.home_with(&owner), &leaf),
        }
    }

    fn advance(&mut self, now: Timestamp) {
        self.writer.activities.now = now;
        let second = now.since(*self.origin.get_or_insert(now)) / SECOND;
        let last = self.writer.parents.second;
        if second > last {
            // Seldom, since it visits every open range.
            if second / 10 > last / 10 {
                self.send_overdue_ranges(now);
            }
            self.submissions.forget_old(now);
            self.writer.close_second(false);
            self.writer.parents.second = second;
        }
    }

    fn send_overdue_ranges(&mut self, now: Timestamp) {
        for live in self.owners.ranges.values_mut() {
            if let (RangeState::Held(range), Owner::Node(node), Some(ending)) =
                (&live.state, &live.owner, live.ending)
                && now.since(ending.time) >= PATIENCE_SECONDS * SECOND
            {
                self.writer.send_range(node, &Leaf::Range(range, ending, None), 0);
                live.state = RangeState::Sent;
            }
        }
    }
}

/// The parent that was held for an event when it began, or else its range's.
#[inline]
fn home_of<'a>(
    held: &'a Option<Option<Arc<Node>>>,
    owners: &'a Owners,
    range: Option<Parent>,
) -> Home<'a> {
    held.as_ref().map_or_else(|| owners.home_in(range), |node| Home::Known(node.as_ref()))
}
