//! The spans that a process may make in a second of traced time.

use roctap_timeline::Category;

pub(super) const SPANS_PER_SECOND: usize = 2000;
/// Kept for one activity span and a folded span of each kind, which take whatever else has no room.
const LAST_RESORT: usize = 1 + Category::ALL.len();

/// What a span is wanted for. Each purpose may fill the budget up to its own level.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    /// A range inside another.
    Nested,
    /// A parent with none of ours above it in its trace.
    Outermost,
    /// A span that leads from a request to its steps; only claimed as the second ends.
    Request,
    /// A span without which a parent would lose its events.
    Needed,
}

#[derive(Default)]
pub(super) struct Budget {
    unlimited: bool,
    spent: usize,
    /// The events of this second, and whether the last second had more than fit.
    events: usize,
    was_crowded: bool,
}

impl Budget {
    pub(super) fn new(unlimited: bool) -> Self {
        Self { unlimited, ..Self::default() }
    }

    #[inline]
    pub(super) fn is_unlimited(&self) -> bool {
        self.unlimited
    }

    #[inline]
    pub(super) fn see_event(&mut self) {
        self.events += 1;
    }

    /// Pays for one span if its purpose allows.
    pub(super) fn claim(&mut self, claim: Claim) -> bool {
        // In a crowd, parents leave room for the names of kernels and for the slowest events.
        let crowded = self.was_crowded || self.events > SPANS_PER_SECOND;
        let level = match claim {
            Claim::Nested if crowded => SPANS_PER_SECOND / 4,
            Claim::Outermost if crowded => SPANS_PER_SECOND / 2,
            Claim::Nested | Claim::Outermost => SPANS_PER_SECOND * 9 / 10,
            Claim::Request => SPANS_PER_SECOND,
            Claim::Needed => SPANS_PER_SECOND - LAST_RESORT,
        };
        let granted = self.unlimited || self.spent < level;
        self.spent += usize::from(granted);
        granted
    }

    /// Pays for a span of the last resort.
    pub(super) fn draw_reserve(&mut self) {
        self.spent += 1;
    }

    /// Pays for all the spans that are left, less `kept`, and returns their number.
    pub(super) fn spend_rest(&mut self, kept: usize) -> usize {
        let rest = SPANS_PER_SECOND.saturating_sub(self.spent + kept);
        self.spent += rest;
        rest
    }

    /// Begins the next second.
    pub(super) fn renew(&mut self) {
        self.was_crowded = self.events > SPANS_PER_SECOND;
        (self.spent, self.events) = (0, 0);
    }
}
