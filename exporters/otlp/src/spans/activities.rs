//! Activity spans: the parents of what has no range, or no room under its range. Each takes the
//! events of one second.

use std::sync::Arc;

use foldhash::HashMap;
use roctap_timeline::{Name, Timestamp, TraceContext};

use super::PATIENCE_SECONDS;
use super::budget::{Claim, SPANS_PER_SECOND};
use super::parents::{Node, Origin, Owner, Parents};
use super::trace::new_trace_id;

/// The application's spans that some work is done for, with a name for that work.
pub(super) struct Scope {
    /// 0 for the whole process.
    pub(super) id: u64,
    pub(super) name: Name,
    pub(super) contexts: Vec<TraceContext>,
}

pub(super) struct Activity {
    pub(super) node: Arc<Node>,
    pub(super) name: Name,
    pub(super) opened: Timestamp,
    second: u64,
}

#[derive(Default)]
pub(super) struct Activities {
    unsent: Vec<Activity>,
    /// This second's, by scope.
    current: HashMap<u64, Owner>,
    /// This second's, by the span that they continue.
    continuations: HashMap<u64, Arc<Node>>,
    last_resort: Option<Arc<Node>>,
    /// The latest time known.
    pub(super) now: Timestamp,
}

impl Activities {
    /// This second's span for the scope; `None` if it is not sampled.
    #[inline]
    pub(super) fn of(&mut self, scope: &Scope, parents: &mut Parents) -> Option<&Arc<Node>> {
        if !self.current.contains_key(&scope.id) {
            match parents.open(Origin::Application(&scope.contexts)) {
                // Not remembered, so that a flood of scopes takes no memory.
                Owner::Loose => return Some(self.last_resort(parents)),
                Owner::Muted if scope.id != 0 && self.current.len() >= SPANS_PER_SECOND => {
                    return None;
                }
                owner => {
                    if let Owner::Node(node) = &owner {
                        self.register(node, scope.name.clone(), parents);
                    }
                    self.current.insert(scope.id, owner);
                }
            }
        }
        match &self.current[&scope.id] {
            Owner::Node(node) => Some(node),
            Owner::Muted | Owner::Loose => None,
        }
    }

    /// This second's root of a trace that is linked to a parent whose own trace is full.
    pub(super) fn continuation(&mut self, full: &Node, parents: &mut Parents) -> Option<Arc<Node>> {
        if let Some(node) = self.continuations.get(&full.place.span) {
            return Some(Arc::clone(node));
        }
        parents.budget.claim(Claim::Needed).then(|| {
            let node = Arc::new(parents.root(new_trace_id(), &[full.context()]));
            self.register(&node, Name::new("GPU activity, continued"), parents);
            self.continuations.insert(full.place.span, Arc::clone(&node));
            node
        })
    }

    /// This second's parent of what the budget has no other place for.
    pub(super) fn last_resort(&mut self, parents: &mut Parents) -> &Arc<Node> {
        let node = self.last_resort.take().unwrap_or_else(|| {
            parents.budget.draw_reserve();
            let node = Arc::new(parents.root(new_trace_id(), &[]));
            self.register(&node, Name::new("GPU activity, over budget"), parents);
            node
        });
        self.last_resort.insert(node)
    }

    /// The requests that the unsent spans serve from other traces.
    pub(super) fn served(&self) -> usize {
        self.unsent.iter().map(|activity| activity.node.serves.len()).sum()
    }

    /// Ends the second, and returns the spans whose work has finished or is overdue.
    pub(super) fn close(&mut self, second: u64, is_last: bool) -> Vec<Activity> {
        self.current.clear();
        self.continuations.clear();
        self.last_resort = None;
        let is_ready = |activity: &mut Activity| {
            let is_awaited = Arc::strong_count(&activity.node) > 1;
            is_last || !is_awaited || second >= activity.second + PATIENCE_SECONDS
        };
        self.unsent.extract_if(.., is_ready).collect()
    }

    fn register(&mut self, node: &Arc<Node>, name: Name, parents: &Parents) {
        let (node, opened, second) = (Arc::clone(node), self.now, parents.second);
        self.unsent.push(Activity { node, name, opened, second });
    }
}
