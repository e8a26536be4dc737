//! Time covered by intervals, with overlap counted once.

use std::collections::VecDeque;

use crate::Interval;

/// The union of intervals that arrive roughly in order, in bounded memory.
#[derive(Debug, Default)]
pub struct BusyTime {
    /// The latest disjoint stretches, in order.
    recent: VecDeque<Interval>,
    /// The end of the last stretch that was forgotten.
    horizon: u64,
    nanos: u64,
}

impl BusyTime {
    /// An interval that reaches back past this many stretches counts only from there.
    const REMEMBERED: usize = 1 << 15;

    /// Adds an interval.
    pub fn add(&mut self, interval: Interval) {
        let mut merged = Interval::new(interval.start.0.max(self.horizon), interval.end.0);
        if merged.nanos() == 0 {
            return;
        }
        let first = match self.recent.back() {
            Some(last) if last.end >= merged.start => {
                self.recent.partition_point(|known| known.end < merged.start)
            }
            _ => self.recent.len(),
        };
        let (mut absorbed, mut covered) = (0, 0);
        for known in self.recent.range(first..).take_while(|known| known.start <= interval.end) {
            merged = merged.hull(*known);
            covered += known.nanos();
            absorbed += 1;
        }
        if absorbed == 0 {
            self.recent.insert(first, merged);
        } else {
            self.recent[first] = merged;
            self.recent.drain(first + 1..first + absorbed);
        }
        if self.recent.len() > Self::REMEMBERED
            && let Some(oldest) = self.recent.pop_front()
        {
            self.horizon = oldest.end.0;
        }
        self.nanos += merged.nanos() - covered;
    }

    /// The nanoseconds covered so far.
    pub fn nanos(&self) -> u64 {
        self.nanos
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn equals_counting_every_nanosecond(intervals in prop::collection::vec((0..300u64, 0..40u64), 0..40)) {
            let mut busy = BusyTime::default();
            let mut covered = std::collections::BTreeSet::new();
            for (start, length) in intervals {
                busy.add(Interval::new(start, start + length));
                covered.extend(start..start + length);
            }
            prop_assert_eq!(busy.nanos(), covered.len() as u64);
        }
    }
}
