//! What became of the spans.

use std::fmt;
use std::ops::AddAssign;

/// The fate of every span: `produced = delivered + rejected + saved + dropped`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The spans that were made.
    pub produced: u64,
    /// Those that the collector accepted.
    pub delivered: u64,
    /// Those that it rejected in a partial success.
    pub rejected: u64,
    /// Those that are only in a file.
    pub saved: u64,
    /// Those that are lost.
    pub dropped: u64,
    /// The metric data points that the collector did not accept.
    pub undelivered_points: u64,
    /// What the user should know, one line each, without repeats.
    pub messages: Vec<String>,
}

impl Report {
    /// Whether the collector accepted every span and data point.
    pub fn is_delivered(&self) -> bool {
        self.delivered == self.produced && self.undelivered_points == 0
    }
}

impl AddAssign for Report {
    fn add_assign(&mut self, other: Self) {
        self.produced += other.produced;
        self.delivered += other.delivered;
        self.rejected += other.rejected;
        self.saved += other.saved;
        self.dropped += other.dropped;
        self.undelivered_points += other.undelivered_points;
        for message in other.messages {
            if !self.messages.contains(&message) {
                self.messages.push(message);
            }
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { produced, delivered, rejected, saved, dropped, .. } = self;
        write!(
            formatter,
            "{produced} spans: {delivered} delivered, {rejected} rejected, {saved} saved, \
             {dropped} dropped"
        )
    }
}
