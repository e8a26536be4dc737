//! Marks for records that are kept although something is wrong with them.

use std::ops::BitOrAssign;

/// One thing that is wrong with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    /// GPU work that carries no correlation id.
    NoId,
    /// GPU work whose launching call is not in the trace, although other calls are.
    LaunchNotSeen,
    /// It ended before it started; the times are swapped.
    ReversedTimes,
    /// A time was zero; the record has no length.
    MissingTimes,
    /// It had not ended when its thread, the process or the recording did.
    Unfinished,
    /// The end of a range whose beginning is not in the trace.
    Unmatched,
}

impl Oddity {
    const ALL: [Self; 6] = [
        Self::NoId,
        Self::LaunchNotSeen,
        Self::ReversedTimes,
        Self::MissingTimes,
        Self::Unfinished,
        Self::Unmatched,
    ];

    /// The words that users see.
    pub fn label(self) -> &'static str {
        match self {
            Self::NoId => "no correlation id",
            Self::LaunchNotSeen => "launch not seen",
            Self::ReversedTimes => "reversed times",
            Self::MissingTimes => "missing times",
            Self::Unfinished => "unfinished",
            Self::Unmatched => "never begun",
        }
    }
}

/// A set of [`Oddity`]; displays as their labels, comma-separated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Oddities(u8);

impl Oddities {
    /// Nothing is wrong.
    pub const NONE: Self = Self(0);

    /// Whether nothing is wrong.
    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    /// Whether `oddity` is in the set.
    pub fn contains(self, oddity: Oddity) -> bool {
        self.0 & Self::from(oddity).0 != 0
    }
}

impl From<Oddity> for Oddities {
    fn from(oddity: Oddity) -> Self {
        Self(1 << oddity as u8)
    }
}

impl<T: Into<Oddities>> BitOrAssign<T> for Oddities {
    fn bitor_assign(&mut self, other: T) {
        self.0 |= other.into().0;
    }
}

impl std::fmt::Display for Oddities {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let present = Oddity::ALL.into_iter().filter(|oddity| self.contains(*oddity));
        formatter.write_str(&present.map(Oddity::label).collect::<Vec<_>>().join(", "))
    }
}
