//! The events of one second, in bounded memory: the slowest whole, the others folded.
//!
//! The events of one parent and kind share a bin, and those of one name in it a group. A bin is
//! paid for with one span when it is made, so its count and duration can always be sent.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashMap;
use roctap_timeline::{Category, KernelSymbol, Name};

use super::activities::Activities;
use super::budget::{Claim, SPANS_PER_SECOND};
use super::fold::Fold;
use super::leaf::{KeptLeaf, Leaf};
use super::parents::{Node, Parents};

/// Beyond this many groups, new names share one nameless group per bin.
const MOST_GROUPS: usize = 4 * SPANS_PER_SECOND;

#[derive(Default)]
pub(super) struct Window {
    pub(super) bins: Vec<Bin>,
    pub(super) groups: Vec<Group>,
    pub(super) slowest: Vec<Candidate>,
    /// The durations and indices of `slowest`, quickest on top.
    quickest: BinaryHeap<Reverse<(u64, usize)>>,
    /// By the span id of the parent that the events were meant for.
    bin_indices: HashMap<(u64, Category), usize>,
}

pub(super) struct Bin {
    pub(super) parent: Arc<Node>,
    pub(super) kind: Category,
    pub(super) events: u64,
    named: HashMap<Name, usize>,
    nameless: Option<usize>,
}

pub(super) struct Group {
    pub(super) bin: usize,
    pub(super) name: Option<Name>,
    pub(super) symbol: Option<Arc<KernelSymbol>>,
    /// The count and summed duration of all its events, folded or not.
    pub(super) events: u64,
    pub(super) nanos: u64,
    pub(super) fold: Fold,
}

/// An event that may get a span of its own.
pub(super) struct Candidate {
    pub(super) group: usize,
    pub(super) event: KeptLeaf,
}

impl Window {
    /// The bin for a kind of event under `parent`, if there is one yet.
    #[inline]
    pub(super) fn find_bin(&self, parent: &Node, kind: Category) -> Option<usize> {
        self.bin_indices.get(&(parent.place.span, kind)).copied()
    }

    /// Makes that bin: under `parent`, in a linked trace if its own is full, or under the span of
    /// last resort if the second's budget is spent.
    pub(super) fn open_bin(
        &mut self,
        parent: Arc<Node>,
        kind: Category,
        parents: &mut Parents,
        activities: &mut Activities,
    ) -> usize {
        let meant_for = parent.place.span;
        let home = match parent.trace.room() {
            0 => activities.continuation(&parent, parents),
            _ => Some(parent),
        };
        if let Some(home) = home.filter(|_| parents.budget.claim(Claim::Needed)) {
            return self.add_bin(meant_for, home, kind);
        }
        let home = Arc::clone(activities.last_resort(parents));
        self.find_bin(&home, kind).unwrap_or_else(|| {
            parents.budget.draw_reserve();
            self.add_bin(home.place.span, home, kind)
        })
    }

    fn add_bin(&mut self, meant_for: u64, parent: Arc<Node>, kind: Category) -> usize {
        parent.trace.take(1);
        self.bin_indices.insert((meant_for, kind), self.bins.len());
        self.bins.push(Bin { parent, kind, events: 0, named: HashMap::default(), nameless: None });
        self.bins.len() - 1
    }

    #[inline]
    pub(super) fn add(&mut self, bin: usize, leaf: &Leaf<'_>) {
        self.bins[bin].events += 1;
        let known = self.bins[bin].named.get(leaf.name()).copied();
        let index = known.unwrap_or_else(|| self.open_group(bin, leaf));
        let (group, nanos) = (&mut self.groups[index], leaf.interval().nanos());
        group.events += 1;
        group.nanos = group.nanos.saturating_add(nanos);
        if self.slowest.len() < SPANS_PER_SECOND {
            self.quickest.push(Reverse((nanos, self.slowest.len())));
            self.slowest.push(Candidate { group: index, event: leaf.keep() });
        } else if let Some(mut quickest) = self.quickest.peek_mut().filter(|top| top.0.0 < nanos) {
            quickest.0.0 = nanos;
            let displaced = &mut self.slowest[quickest.0.1];
            self.groups[displaced.group].fold.add(&displaced.event.leaf());
            *displaced = Candidate { group: index, event: leaf.keep() };
        } else {
            group.fold.add(leaf);
        }
    }

    fn open_group(&mut self, bin: usize, leaf: &Leaf<'_>) -> usize {
        let Bin { named, nameless, .. } = &mut self.bins[bin];
        let index = self.groups.len();
        let name = (index < MOST_GROUPS).then(|| leaf.name().clone());
        match (&name, *nameless) {
            (Some(name), _) => _ = named.insert(name.clone(), index),
            (None, Some(nameless)) => return nameless,
            (None, None) => *nameless = Some(index),
        }
        let symbol = leaf.symbol().cloned();
        self.groups.push(Group { bin, name, symbol, events: 0, nanos: 0, fold: Fold::default() });
        index
    }

    /// The indices of `slowest`, slowest first.
    pub(super) fn ranking(&mut self) -> Vec<usize> {
        let mut ranking: Vec<_> = self.quickest.drain().collect();
        ranking.sort_unstable();
        ranking.into_iter().map(|Reverse((_, index))| index).collect()
    }

    pub(super) fn clear(&mut self) {
        self.bins.clear();
        self.groups.clear();
        self.slowest.clear();
        self.bin_indices.clear();
    }
}
