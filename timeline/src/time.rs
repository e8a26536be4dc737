//! Boot time and Unix time, as separate types.

use crate::{Oddities, Oddity};

/// Nanoseconds of `CLOCK_BOOTTIME`, the SDK's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Nanoseconds from `earlier` to this time; 0 if `earlier` is later.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// Nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnixNanos(pub u64);

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockPair {
    /// The moment in boot time.
    pub boot: Timestamp,
    /// The moment in wall-clock time.
    pub unix: UnixNanos,
}

impl ClockPair {
    /// The wall-clock time of `time`.
    pub fn unix_at(self, time: Timestamp) -> UnixNanos {
        UnixNanos(self.unix.0.saturating_add(time.0).saturating_sub(self.boot.0))
    }
}

/// A stretch of boot time. In an event, `start <= end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval {
    /// The first moment.
    pub start: Timestamp,
    /// The last moment.
    pub end: Timestamp,
}

impl Interval {
    /// From boot-time nanoseconds.
    pub fn new(start: u64, end: u64) -> Self {
        Self { start: Timestamp(start), end: Timestamp(end) }
    }

    /// An interval of no length.
    pub fn at(time: Timestamp) -> Self {
        Self { start: time, end: time }
    }

    /// The length in nanoseconds.
    pub fn nanos(self) -> u64 {
        self.end.since(self.start)
    }

    /// The shortest interval that covers both.
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// Makes reported times drawable and says what was wrong with them. A zero would stretch the
    /// trace back to boot, so the record shrinks to its other time, or to `fallback`.
    pub fn repaired(self, fallback: Timestamp) -> (Self, Oddities) {
        match (self.start.0, self.end.0) {
            (0, 0) => (Self::at(fallback), Oddity::MissingTimes.into()),
            (0, time) | (time, 0) => (Self::at(Timestamp(time)), Oddity::MissingTimes.into()),
            (start, end) if end < start => (Self::new(end, start), Oddity::ReversedTimes.into()),
            _ => (self, Oddities::NONE),
        }
    }
}
