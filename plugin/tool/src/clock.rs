//! The times that the program's threads take.
//!
//! Where the kernel computes its own clocks from the CPU's time-stamp counter, a thread only reads
//! that counter, at a third of the cost. The worker reads both each round, and so turns ticks into
//! the nanoseconds that the thread would have read, to within some tens.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::plugin;

/// The bit of a stamp that is in ticks.
const IN_TICKS: u64 = 1 << 63;
/// Some seconds' worth. Older stamps are measured from the very first reading.
const MOST_READINGS: usize = 4096;

static TICKING: AtomicBool = AtomicBool::new(false);
/// It precedes every stamp.
static FIRST: OnceLock<Reading> = OnceLock::new();

#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: every x86-64 has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Now, in a form that only a [`Ruler`] can compare.
#[inline(always)]
pub(crate) fn stamp() -> u64 {
    if TICKING.load(Ordering::Relaxed) { ticks() | IN_TICKS } else { plugin::now() }
}

/// The kernel chooses the counter only if it is steady, and the same on every CPU.
pub(crate) fn use_ticks_if_steady() {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    if source.is_ok_and(|name| name == b"tsc\n") {
        let first = FIRST.get_or_init(Reading::now);
        TICKING.store(first.ticks < IN_TICKS / 2, Ordering::Relaxed);
    }
}

pub(crate) fn stop_using_ticks() {
    TICKING.store(false, Ordering::Relaxed);
}

/// The counter and the boot clock at one moment.
#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    nanos: u64,
}

impl Reading {
    /// The quickest of a few, since any may be interrupted.
    fn now() -> Self {
        let read = |_| {
            let (before, nanos, after) = (ticks(), roctap_sdk::boot_nanos(), ticks());
            (after.wrapping_sub(before), Self { ticks: before.midpoint(after), nanos })
        };
        (0..4).map(read).min_by_key(|(took, _)| *took).unwrap_or_default().1
    }
}

/// Turns stamps into nanoseconds, along straight lines between readings.
#[derive(Default)]
pub(crate) struct Ruler {
    readings: VecDeque<Reading>,
    /// The line that was last used: its ticks, its first nanoseconds and its slope.
    line: (Range<u64>, u64, f64),
}

impl Ruler {
    pub(crate) fn new() -> Self {
        Self { readings: FIRST.get().copied().into_iter().collect(), ..Self::default() }
    }

    /// Extends it to the present.
    pub(crate) fn extend(&mut self) {
        if !self.readings.is_empty() {
            self.add(Reading::now());
        }
    }

    fn add(&mut self, reading: Reading) {
        if self.readings.back().is_some_and(|last| last.ticks >= reading.ticks) {
            // The counter was reset, as by a virtual machine's move.
            return stop_using_ticks();
        }
        if self.readings.len() >= MOST_READINGS {
            self.readings.remove(1);
        }
        self.readings.push_back(reading);
    }

    #[inline]
    pub(crate) fn nanos(&mut self, stamp: u64) -> u64 {
        if stamp & IN_TICKS == 0 {
            return stamp;
        }
        let ticks = stamp ^ IN_TICKS;
        if !self.line.0.contains(&ticks) {
            self.choose_line(ticks);
        }
        let (Range { start, .. }, nanos, slope) = self.line;
        nanos.saturating_add_signed((ticks.wrapping_sub(start).cast_signed() as f64 * slope) as i64)
    }

    #[inline(never)]
    fn choose_line(&mut self, ticks: u64) {
        let last = self.readings.len().saturating_sub(1);
        let after =
            self.readings.partition_point(|reading| reading.ticks <= ticks).max(1).min(last);
        let [from, to] = [after.saturating_sub(1), after].map(|index| self.readings[index]);
        let slope = (to.nanos - from.nanos) as f64 / (to.ticks - from.ticks).max(1) as f64;
        self.line = (from.ticks..to.ticks, from.nanos, slope);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 20, ..ProptestConfig::default() })]

        /// A counter of 2.5 GHz is read with errors of up to 20 ns, more often than the ruler keeps.
        #[test]
        fn stamps_keep_their_order_and_are_as_exact_as_the_readings(
            steps in prop::collection::vec((100..30_000_000_u64, 0..40_u64, 0..1000_u64), 2..5000),
        ) {
            let (mut ruler, mut now, mut moments) = (Ruler::default(), 1 << 50, Vec::new());
            for (index, (gap, error, thousandths)) in steps.into_iter().enumerate() {
                moments.extend((index > 0).then(|| now + gap * thousandths / 1000));
                now += gap;
                ruler.add(Reading { ticks: now * 5 / 2, nanos: now + error - 20 });
            }
            let read: Vec<u64> = moments.iter().map(|moment| ruler.nanos((moment * 5 / 2) | IN_TICKS)).collect();
            prop_assert!(read.is_sorted() && ruler.readings.len() <= MOST_READINGS);
            prop_assert!(read.iter().zip(&moments).all(|(read, moment)| read.abs_diff(*moment) <= 22));
            prop_assert_eq!(ruler.nanos(now), now);
        }
    }
}
