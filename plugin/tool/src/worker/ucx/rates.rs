//! Counter tracks of bytes and polls per second. Bytes count when their transfer ends.

use roctap_timeline::{Counter, Event, Interval, Name, Sink, Timestamp};

const WINDOWS_PER_SECOND: u64 = 100;
const WINDOW_NANOS: u64 = 1_000_000_000 / WINDOWS_PER_SECOND;

#[derive(Clone, Copy)]
pub(super) enum Rate {
    Sent,
    Received,
    Polls,
}

/// In the order of [`Rate`].
const NAMES: [&str; 3] =
    ["UCX bytes sent per second", "UCX bytes received per second", "UCX polls per second"];

#[derive(Default)]
pub(super) struct Rates {
    /// The open window's number, counted from boot. What comes late is added to it too.
    window: u64,
    sums: [u64; NAMES.len()],
    /// Those of the window before. A track keeps its value until it is told of a zero.
    earlier_sums: [u64; NAMES.len()],
}

impl Rates {
    #[inline]
    pub(super) fn add(&mut self, rate: Rate, time: Timestamp, amount: u64, sink: &mut impl Sink) {
        self.advance(time, sink);
        self.sums[rate as usize] = self.sums[rate as usize].saturating_add(amount);
    }

    #[inline]
    pub(super) fn advance(&mut self, now: Timestamp, sink: &mut impl Sink) {
        self.advance_to(now.0 / WINDOW_NANOS, sink);
    }

    /// Reports the open window, and brings every track back to zero.
    pub(super) fn finish(&mut self, sink: &mut impl Sink) {
        self.advance_to(self.window + 2, sink);
    }

    #[inline]
    fn advance_to(&mut self, window: u64, sink: &mut impl Sink) {
        // Beyond the second, windows are as empty as the one before them.
        for ended in (self.window..window).take(2) {
            self.report(ended, sink);
        }
        self.window = self.window.max(window);
    }

    fn report(&mut self, window: u64, sink: &mut impl Sink) {
        let interval = Interval::new(window * WINDOW_NANOS, (window + 1) * WINDOW_NANOS);
        for ((name, sum), earlier) in NAMES.into_iter().zip(self.sums).zip(self.earlier_sums) {
            if sum != 0 || earlier != 0 {
                let value = sum as f64 * WINDOWS_PER_SECOND as f64;
                sink.accept(&Event::Counter(&Counter {
                    name: Name::new(name),
                    gpu: None,
                    interval,
                    value,
                }));
            }
        }
        self.earlier_sums = std::mem::take(&mut self.sums);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_track_falls_to_zero_once_after_each_burst() {
        let mut points = Vec::new();
        let mut sink = |event: &Event<'_>| {
            if let Event::Counter(counter) = event {
                points.push((counter.interval.start.0 / 1_000_000, counter.value));
            }
        };
        let mut rates = Rates::default();
        for (millis, bytes) in [(101, 1), (109, 2), (110, 4), (105, 8), (500, 16)] {
            rates.add(Rate::Sent, Timestamp(millis * 1_000_000), bytes, &mut sink);
        }
        rates.finish(&mut sink);
        assert_eq!(points, [(100, 300.0), (110, 1200.0), (120, 0.0), (500, 1600.0), (510, 0.0)]);
    }
}
