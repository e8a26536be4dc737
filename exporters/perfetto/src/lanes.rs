//! Where a slice can go. Perfetto pairs each end with the latest open begin of its track, sorting
//! by time and keeping the written order of ties, so slices that cross would swap their ends.

use std::collections::VecDeque;

use roctap_timeline::{Interval, Timestamp};

/// The end of a slice that is still open.
pub(crate) const OPEN: Timestamp = Timestamp(u64::MAX);

/// A track whose slices do not overlap. They may come somewhat out of order.
#[derive(Default)]
pub(crate) struct FlatLane {
    /// The latest slices, in order.
    recent: VecDeque<Interval>,
    /// The end of the last one that was forgotten.
    floor: Timestamp,
}

impl FlatLane {
    const REMEMBERED: usize = 16;

    /// Takes the slice if it fits.
    #[inline]
    pub(crate) fn take(&mut self, slice: Interval) -> bool {
        let at = match self.recent.back() {
            Some(last) if last.end > slice.start => {
                self.recent.partition_point(|known| known.end <= slice.start)
            }
            _ => self.recent.len(),
        };
        // It may not even touch a later slice, whose begin is written and would win the tie.
        if slice.start < self.floor
            || self.recent.get(at).is_some_and(|next| next.start <= slice.end)
        {
            return false;
        }
        if at == self.recent.len() {
            self.recent.push_back(slice)
        } else {
            self.recent.insert(at, slice)
        }
        if self.recent.len() > Self::REMEMBERED
            && let Some(oldest) = self.recent.pop_front()
        {
            self.floor = oldest.end;
        }
        true
    }

    pub(crate) fn is_open(&self) -> bool {
        self.recent.back().is_some_and(|last| last.end == OPEN)
    }

    /// Gives the open slice its end.
    pub(crate) fn close(&mut self, end: Timestamp) {
        if let Some(last) = self.recent.back_mut() {
            last.end = end;
        }
    }
}

/// A track whose slices nest, and come outer first.
#[derive(Default)]
pub(crate) struct NestedLane {
    /// The ends of the slices around the latest begin, outermost first.
    ends: Vec<Timestamp>,
    /// No slice may start before this.
    floor: Timestamp,
}

impl NestedLane {
    /// Perfetto silently drops slices that lie too deep.
    const DEEPEST: usize = 250;

    /// Takes the slice if it fits.
    #[inline]
    pub(crate) fn take(&mut self, slice: Interval) -> bool {
        while let Some(end) = self.ends.pop_if(|end| *end <= slice.start) {
            self.floor = self.floor.max(end);
        }
        let fits = slice.start >= self.floor
            && self.ends.last().is_none_or(|&around| slice.end <= around)
            && self.ends.len() < Self::DEEPEST;
        if fits {
            self.ends.push(slice.end);
            self.floor = slice.start;
        }
        fits
    }

    /// The number of open slices. They lie around all others.
    #[inline]
    pub(crate) fn open(&self) -> usize {
        self.ends.partition_point(|&end| end == OPEN)
    }

    /// Takes no more slices before `earliest` or inside a whole one. Returns from when it does.
    pub(crate) fn cut(&mut self, earliest: Timestamp) -> Timestamp {
        let whole = self.ends.get(self.open()).copied().unwrap_or_default();
        self.floor = self.floor.max(earliest).max(whole);
        self.floor
    }

    /// Ends the innermost open slice.
    pub(crate) fn close(&mut self, end: Timestamp) {
        while let Some(inner) = self.ends.pop().filter(|&inner| inner != OPEN) {
            self.floor = self.floor.max(inner);
        }
        self.floor = self.floor.max(end);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Pairs begins and ends as Perfetto does.
    fn import(written: &[Interval]) -> Vec<Interval> {
        let mut edges: Vec<_> = written
            .iter()
            .enumerate()
            .flat_map(|(i, slice)| [(slice.start, Some(i)), (slice.end, None)])
            .collect();
        edges.sort_by_key(|(time, _)| *time);
        let (mut imported, mut open) = (written.to_vec(), Vec::new());
        for (time, begun) in edges {
            match begun {
                Some(index) => open.push(index),
                None => imported[open.pop().unwrap()].end = time,
            }
        }
        imported
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn what_a_lane_takes_is_imported_exactly(slices in prop::collection::vec((0..60u64, 0..8u64), 1..60), sorted: bool) {
            let mut slices: Vec<_> = slices.into_iter().map(|(start, length)| Interval::new(start, start + length)).collect();
            if sorted {
                slices.sort_by_key(|slice| slice.start);
            }
            let (mut flat, mut nested) = (FlatLane::default(), NestedLane::default());
            let on_flat: Vec<_> = slices.iter().copied().filter(|slice| flat.take(*slice)).collect();
            let on_nested: Vec<_> = slices.iter().copied().filter(|slice| nested.take(*slice)).collect();
            prop_assert_eq!((on_flat[0], on_nested[0]), (slices[0], slices[0]));
            prop_assert_eq!(import(&on_flat), on_flat);
            prop_assert_eq!(import(&on_nested), on_nested);
        }
    }
}
