//! Parent spans: which are made, and in which trace.
//!
//! A parent is paid for when it begins, so every span that names it can count on its being sent.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use roctap_timeline::{ClockPair, Interval, Name, TraceContext, TraceId};

use super::budget::{Budget, Claim};
use super::sampling::Sampling;
use super::trace::{ForeignTraces, TRACE_SLOTS, Trace, new_span_id, new_trace_id, slots_for};
use super::wire::{Body, LINK_BYTES, Place};

const MOST_LINKS: usize = 1024;
/// The most bytes of a parent's span with one link.
const PARENT_BYTES: usize = 1000;
/// Once a full trace is this old, a new range in it starts a linked trace instead of being folded.
const LONG_SECONDS: u64 = 2;

/// A span that others may name as their parent.
pub(super) struct Node {
    pub(super) trace: Arc<Trace>,
    pub(super) place: Place,
    links: Vec<TraceContext>,
    dropped_links: u32,
    /// The application's spans that it works for, though it stands in another trace.
    pub(super) serves: Vec<TraceContext>,
    trace_file: Option<Name>,
    /// The first start and last end of its children.
    extent: [AtomicU64; 2],
}

impl Node {
    pub(super) fn context(&self) -> TraceContext {
        TraceContext { trace_id: self.place.trace, span_id: self.place.span, flags: 1 }
    }

    /// The place of a new child.
    pub(super) fn adopt(&self, child: Interval) -> Place {
        self.extent[0].fetch_min(child.start.0, Relaxed);
        self.extent[1].fetch_max(child.end.0, Relaxed);
        let parent = Some(self.place.span);
        Place { span: new_span_id(), parent, parent_is_remote: false, ..self.place }
    }

    pub(super) fn extent(&self) -> Option<Interval> {
        let [start, end] = self.extent.each_ref().map(|time| time.load(Relaxed));
        (start <= end).then(|| Interval::new(start, end))
    }

    /// `current_file` stands in if no file had been named when the span began.
    pub(super) fn describe(&self, body: &mut Body, current_file: Option<&Name>) {
        if let Some(file) = self.trace_file.as_ref().or(current_file) {
            body.text("roctap.trace_file", file);
        }
        body.links(&self.links, self.dropped_links);
    }
}

/// What a new parent belongs to.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// These spans of the application; with none it is a root.
    Application(&'a [TraceContext]),
    Inside(&'a Node),
}

/// Where events go.
#[derive(Clone)]
pub(super) enum Owner {
    Node(Arc<Node>),
    /// Nowhere: they are not sampled.
    Muted,
    /// To the process's activity span of the second, for want of room for a parent.
    Loose,
}

pub(super) struct Parents {
    pub(super) budget: Budget,
    pub(super) clock: ClockPair,
    pub(super) trace_file: Option<Name>,
    /// Seconds of traced time.
    pub(super) second: u64,
    /// The processes that share the application's traces.
    pub(super) ranks: usize,
    sampling: Sampling,
    foreign: ForeignTraces,
}

impl Parents {
    pub(super) fn new(budget: Budget, sampling: Sampling) -> Self {
        Self {
            budget,
            clock: ClockPair::default(),
            trace_file: None,
            second: 0,
            ranks: 1,
            sampling,
            foreign: ForeignTraces::default(),
        }
    }

    pub(super) fn open(&mut self, origin: Origin<'_>) -> Owner {
        let node = match origin {
            Origin::Inside(parent) => self.open_inside(parent),
            Origin::Application([]) => {
                let id = new_trace_id();
                if !self.sampling.records_root(id) {
                    return Owner::Muted;
                }
                self.budget.claim(Claim::Outermost).then(|| self.root(id, &[]))
            }
            Origin::Application(contexts) => {
                let mut sampled = contexts.to_vec();
                sampled.retain(|&context| self.sampling.records_child_of(context));
                if sampled.is_empty() {
                    return Owner::Muted;
                }
                self.budget.claim(Claim::Outermost).then(|| self.serve(contexts, sampled))
            }
        };
        node.map_or(Owner::Loose, |node| Owner::Node(Arc::new(node)))
    }

    /// The root of a new trace, which the caller has paid for.
    pub(super) fn root(&self, id: TraceId, links: &[TraceContext]) -> Node {
        let (links, dropped) = links.split_at(links.len().min(MOST_LINKS));
        let trace = Trace::new(id, self.capacity(1), self.second, false);
        trace.take(slots_for(PARENT_BYTES + LINK_BYTES * links.len().saturating_sub(1)));
        let dropped_links = dropped.len() as u32;
        Node { links: links.to_vec(), dropped_links, ..self.node(trace, None, self.clock) }
    }

    pub(super) fn foreign_trace(&mut self, id: TraceId) -> Arc<Trace> {
        self.foreign.get(id, self.capacity(self.ranks), self.second)
    }

    fn capacity(&self, sharers: usize) -> usize {
        if self.budget.is_unlimited() { usize::MAX } else { TRACE_SLOTS / sharers }
    }

    fn open_inside(&mut self, parent: &Node) -> Option<Node> {
        let trace = &parent.trace;
        if !has_room_for_parent(trace) {
            let is_long = self.second >= trace.since + LONG_SECONDS;
            return (is_long && self.budget.claim(Claim::Outermost))
                .then(|| self.root(new_trace_id(), &[parent.context()]));
        }
        (self.budget.claim(Claim::Nested) && trace.take(1))
            .then(|| self.node(Arc::clone(trace), Some(parent.place.span), parent.place.clock))
    }

    /// A child of the application's span if there is one and its trace has room, else a root with
    /// links.
    fn serve(&mut self, contexts: &[TraceContext], sampled: Vec<TraceContext>) -> Node {
        if let [parent] = contexts
            && let trace = self.foreign_trace(parent.trace_id)
            && has_room_for_parent(&trace)
            && trace.take(1)
        {
            let mut node = self.node(trace, Some(parent.span_id), self.clock);
            node.place.parent_is_remote = true;
            return node;
        }
        Node { serves: sampled, ..self.root(new_trace_id(), contexts) }
    }

    fn node(&self, trace: Arc<Trace>, parent: Option<u64>, clock: ClockPair) -> Node {
        let span = new_span_id();
        Node {
            place: Place { trace: trace.id, span, parent, parent_is_remote: false, clock },
            trace,
            links: Vec::new(),
            dropped_links: 0,
            serves: Vec::new(),
            trace_file: self.trace_file.clone(),
            extent: [u64::MAX, 0].map(AtomicU64::new),
        }
    }
}

/// The last quarter of a trace is kept for the children of the parents that it has.
fn has_room_for_parent(trace: &Trace) -> bool {
    trace.room() > trace.capacity / 4
}
