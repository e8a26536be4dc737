//! Which parent an event belongs to: its range, its thread's context, or the process.

use std::sync::Arc;

use foldhash::HashMap;
use roctap_timeline::{Mark, Name, Parent, Range, RangeId, RangeKind, ThreadId, TraceContext};

use super::activities::{Activities, Scope};
use super::leaf::Ending;
use super::parents::{Node, Origin, Owner, Parents};

pub(super) struct Owners {
    /// The ranges that are not done.
    pub(super) ranges: HashMap<RangeId, LiveRange>,
    /// What marks have set, by the thread and its range around the mark.
    scopes: HashMap<(ThreadId, Option<RangeId>), Scope>,
    scopes_seen: u64,
    /// Each thread's open push/pop ranges, outermost first.
    stacks: HashMap<ThreadId, Vec<RangeId>>,
    process: Scope,
}

pub(super) struct LiveRange {
    /// Its own span, or else what takes its events.
    pub(super) owner: Owner,
    pub(super) state: RangeState,
    pub(super) ending: Option<Ending>,
}

pub(super) enum RangeState {
    /// It has a span of its own, which is still to be sent.
    Held(Box<Range>),
    /// That span could not wait for the range's work.
    Sent,
    /// It has none, and counts as an event like those inside it.
    Demoted,
}

impl Owners {
    pub(super) fn new(traceparent: Option<TraceContext>) -> Self {
        let contexts = traceparent.into_iter().collect();
        Self {
            ranges: HashMap::default(),
            scopes: HashMap::default(),
            scopes_seen: 0,
            stacks: HashMap::default(),
            process: Scope { id: 0, name: Name::new("GPU activity"), contexts },
        }
    }

    pub(super) fn traceparent(&self) -> Option<TraceContext> {
        self.process.contexts.first().copied()
    }

    pub(super) fn begin_range(&mut self, range: &Range, parents: &mut Parents) {
        let outer = range.parent.and_then(|id| self.ranges.get(&id)).map(|outer| &outer.owner);
        let contexts = match (self.scopes.get(&(range.thread, range.parent)), outer) {
            _ if !range.contexts.is_empty() => Some(&range.contexts),
            (Some(scope), _) => Some(&scope.contexts),
            (None, None) => Some(&self.process.contexts),
            (None, Some(_)) => None,
        };
        let is_inside_span = |id| !matches!(self.ranges[&id].state, RangeState::Demoted);
        let opened = match (contexts, outer) {
            (Some(contexts), _) => parents.open(Origin::Application(contexts)),
            (None, Some(Owner::Node(outer))) if range.parent.is_some_and(is_inside_span) => {
                parents.open(Origin::Inside(outer))
            }
            (None, _) => Owner::Loose,
        };
        let (owner, state) = match (opened, outer) {
            (Owner::Node(node), _) => (Owner::Node(node), RangeState::Held(range.clone().into())),
            (Owner::Loose, Some(outer)) if contexts.is_none() => {
                (outer.clone(), RangeState::Demoted)
            }
            (owner, _) => (owner, RangeState::Demoted),
        };
        self.ranges.insert(range.id, LiveRange { owner, state, ending: None });
        if range.kind == RangeKind::PushPop {
            self.stacks.entry(range.thread).or_default().push(range.id);
        }
    }

    pub(super) fn end_range(&mut self, range: &Range, ending: Ending) {
        self.scopes.remove(&(range.thread, Some(range.id)));
        if let Some(stack) = self.stacks.get_mut(&range.thread) {
            stack.pop_if(|innermost| *innermost == range.id);
        }
        if let Some(live) = self.ranges.get_mut(&range.id) {
            live.ending = Some(ending);
        }
    }

    pub(super) fn begin_scope(&mut self, mark: &Mark) {
        self.scopes_seen += 1;
        let (name, contexts) = (mark.name.clone(), mark.contexts.clone());
        let scope = Scope { id: self.scopes_seen, name, contexts };
        self.scopes.insert((mark.thread, own_range(mark.parent)), scope);
    }

    pub(super) fn end_thread(&mut self, thread: ThreadId) {
        self.scopes.remove(&(thread, None));
        self.stacks.remove(&thread);
    }

    /// For the events that the timeline joins to no range.
    pub(super) fn innermost_range(&self, thread: ThreadId) -> Option<Parent> {
        Some(Parent { range: *self.stacks.get(&thread)?.last()?, inferred: false })
    }

    /// Where an event goes that begins now.
    #[inline]
    pub(super) fn home(&self, thread: Option<ThreadId>, parent: Option<Parent>) -> Home<'_> {
        match thread.and_then(|thread| self.scopes.get(&(thread, own_range(parent)))) {
            Some(scope) => Home::Activity(scope),
            None => self.home_in(parent),
        }
    }

    /// Where an event goes that no mark has a say in.
    #[inline]
    pub(super) fn home_in(&self, parent: Option<Parent>) -> Home<'_> {
        let range = parent.and_then(|parent| self.ranges.get(&parent.range));
        self.home_with(range.map_or(&Owner::Loose, |range| &range.owner))
    }

    #[inline]
    pub(super) fn home_with<'a>(&'a self, owner: &'a Owner) -> Home<'a> {
        match owner {
            Owner::Node(node) => Home::Known(Some(node)),
            Owner::Muted => Home::Known(None),
            Owner::Loose => Home::Activity(&self.process),
        }
    }
}

/// An event's parent span.
#[derive(Clone, Copy)]
pub(super) enum Home<'a> {
    /// `None` if it is not sampled.
    Known(Option<&'a Arc<Node>>),
    Activity(&'a Scope),
}

impl<'a> Home<'a> {
    #[inline]
    pub(super) fn node(
        self,
        activities: &'a mut Activities,
        parents: &mut Parents,
    ) -> Option<&'a Arc<Node>> {
        match self {
            Self::Known(node) => node,
            Self::Activity(scope) => activities.of(scope, parents),
        }
    }
}

#[inline]
fn own_range(parent: Option<Parent>) -> Option<RangeId> {
    parent.filter(|parent| !parent.inferred).map(|parent| parent.range)
}
