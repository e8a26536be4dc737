//! Spending what is left of a second's budget on its events.
//!
//! A quarter goes to the slowest events. Then each name gets a folded span, those with the most
//! time first, and what remains goes to more whole events. Whatever got nothing is folded into
//! the one span that its bin has paid for.

use std::cmp::Reverse;

use foldhash::HashMap;
use roctap_timeline::TraceId;

use super::describe::{begin, describe};
use super::fold::Fold;
use super::interior::INTERIOR_BYTES;
use super::trace::{Trace, slots_for};
use super::window::{Bin, Window};
use super::wire::{Body, HEAD_BYTES, Outbox};

/// An allowance of spans or slots.
#[derive(Clone, Copy)]
struct Purse {
    left: usize,
    /// What the slowest events must leave for the names.
    for_names: usize,
}

impl Purse {
    fn new(left: usize) -> Self {
        Self { left, for_names: left - left.div_ceil(4) }
    }

    fn affords(&self, price: usize, before_names: bool) -> bool {
        price == 0 || self.left >= price + if before_names { self.for_names } else { 0 }
    }
}

struct Spending<'a> {
    window: &'a mut Window,
    outbox: &'a mut Outbox,
    body: &'a mut Body,
    spans: Purse,
    /// The slots of each trace, and which of them each bin draws on.
    slots: Vec<Purse>,
    purse_of_bin: Vec<usize>,
    before_names: bool,
    /// The groups that have a span.
    named: Vec<bool>,
}

/// Sends all events of the window with at most `spans` more spans than its bins, and empties it.
pub(super) fn spend(window: &mut Window, spans: usize, body: &mut Body, outbox: &mut Outbox) {
    let mut candidates = window.ranking();
    let (slots, purse_of_bin) = trace_purses(&window.bins);
    let named = vec![false; window.groups.len()];
    let spans = Purse::new(spans);
    let mut spending =
        Spending { window, outbox, body, spans, slots, purse_of_bin, before_names: true, named };
    candidates.retain(|&candidate| !spending.send_whole(candidate));
    spending.before_names = false;
    spending.name_groups();
    candidates.retain(|&candidate| !spending.send_whole(candidate));
    spending.send_folds(&candidates);
    window.clear();
}

/// A trace that cannot hold all its events keeps half of its room for the seconds to come.
fn trace_purses(bins: &[Bin]) -> (Vec<Purse>, Vec<usize>) {
    let mut indices: HashMap<TraceId, usize> = HashMap::default();
    let mut wishes: Vec<(&Trace, u64)> = Vec::new();
    let mut purse_of_bin = Vec::with_capacity(bins.len());
    for bin in bins {
        let index = *indices.entry(bin.parent.trace.id).or_insert(wishes.len());
        if index == wishes.len() {
            wishes.push((&bin.parent.trace, 0));
        }
        wishes[index].1 += bin.events - 1;
        purse_of_bin.push(index);
    }
    let purse = |(trace, wish): (&Trace, u64)| {
        // The application's trace keeps room for the spans that lead to linked traces.
        let room = trace.room().saturating_sub(usize::from(trace.is_foreign) * trace.capacity / 16);
        Purse::new(if wish <= room as u64 { room } else { room / 2 })
    };
    (wishes.into_iter().map(purse).collect(), purse_of_bin)
}

impl Spending<'_> {
    fn affords(&self, bin: usize, spans: usize, slots: usize) -> bool {
        self.spans.affords(spans, self.before_names)
            && self.slots[self.purse_of_bin[bin]].affords(slots, self.before_names)
    }

    fn buy(&mut self, bin: usize, spans: usize, slots: usize) -> bool {
        let bought =
            self.affords(bin, spans, slots) && self.window.bins[bin].parent.trace.take(slots);
        if bought {
            self.spans.left -= spans;
            self.slots[self.purse_of_bin[bin]].left -= slots;
        }
        bought
    }

    /// Returns whether the event got a span.
    fn send_whole(&mut self, candidate: usize) -> bool {
        let group = self.window.slowest[candidate].group;
        let (bin, is_named) = (self.window.groups[group].bin, self.named[group]);
        // The last event of a named group or of a bin takes over the span that was paid for.
        let rest =
            if is_named { self.window.groups[group].events } else { self.window.bins[bin].events };
        let spans = usize::from(rest > 1);
        if !self.affords(bin, spans, spans) {
            return false;
        }
        describe(self.body, &self.window.slowest[candidate].event.leaf());
        if !self.buy(bin, spans, spans + slots_for(HEAD_BYTES + self.body.len()) - 1) {
            return false;
        }
        let interval = self.window.slowest[candidate].event.leaf().interval();
        self.window.groups[group].events -= 1;
        self.window.groups[group].nanos =
            self.window.groups[group].nanos.saturating_sub(interval.nanos());
        let bin = &mut self.window.bins[bin];
        bin.events -= u64::from(!is_named);
        self.outbox.push(bin.parent.adopt(interval), interval, self.body);
        true
    }

    /// From here on, a bin counts only the events that are in no named group.
    fn name_groups(&mut self) {
        let groups = self.window.groups.iter().enumerate();
        let mut order: Vec<_> = groups
            .filter(|(_, group)| group.name.is_some() && group.events > 0)
            .map(|(index, group)| (Reverse(group.nanos), index))
            .collect();
        order.sort_unstable();
        for (_, index) in order {
            let (bin, events) = (self.window.groups[index].bin, self.window.groups[index].events);
            let spans = usize::from(self.window.bins[bin].events > events);
            if self.buy(bin, spans, spans) {
                self.named[index] = true;
                self.window.bins[bin].events -= events;
            }
        }
    }

    fn send_folds(&mut self, candidates: &[usize]) {
        for &candidate in candidates {
            let candidate = &self.window.slowest[candidate];
            self.window.groups[candidate.group].fold.add(&candidate.event.leaf());
        }
        let mut others: Vec<Fold> = self.window.bins.iter().map(|_| Fold::default()).collect();
        for (group, &is_named) in self.window.groups.iter().zip(&self.named) {
            let (Bin { parent, kind, .. }, fold) = (&self.window.bins[group.bin], &group.fold);
            match &group.name {
                _ if fold.count == 0 => {}
                Some(name) if is_named => {
                    begin(self.body, *kind, name, group.symbol.as_deref());
                    fold.describe(self.body);
                    if let Some(interior) = &fold.interior
                        && parent.trace.take(slots_for(INTERIOR_BYTES))
                    {
                        interior.describe(self.body);
                    }
                    self.outbox.push(parent.adopt(fold.extent), fold.extent, self.body);
                }
                _ => others[group.bin].absorb(fold),
            }
        }
        for (Bin { parent, kind, .. }, fold) in self.window.bins.iter().zip(others) {
            if fold.count > 0 {
                self.body.begin(&format!("other {}", kind.label()), kind.label());
                fold.describe(self.body);
                self.outbox.push(parent.adopt(fold.extent), fold.extent, self.body);
            }
        }
    }
}
