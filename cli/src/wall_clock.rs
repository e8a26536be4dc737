//! When a recording's spans took place. Most recordings only have times since boot.

use std::time::SystemTime;

use clap::Args;
use roctap_importers::{Loaded, Recording};
use roctap_timeline::{ClockPair, Interval, UnixNanos};

use crate::say;

#[derive(Args)]
pub(crate) struct WallClock {
    /// When the recording began, for its spans, such as 2027-01-05T09:30:00Z [default: by its own clock, or else so that it ends at its file's time]
    #[arg(long, value_name = "TIME", value_parser = unix_time)]
    start_time: Option<UnixNanos>,
    /// The clocks so far, each with the boot times of the processes that use it.
    #[arg(skip)]
    chosen: Vec<(ClockPair, Interval)>,
}

fn unix_time(text: &str) -> Result<UnixNanos, String> {
    let time: jiff::Timestamp = text.parse().map_err(|error: jiff::Error| error.to_string())?;
    let nanos = i64::try_from(time.as_nanosecond()).ok().and_then(|nanos| nanos.try_into().ok());
    nanos.map(UnixNanos).ok_or_else(|| "expected a time from 1970 to 2262".to_owned())
}

impl WallClock {
    /// `None` if the process's own clock holds.
    pub(crate) fn of(&mut self, recording: &Recording, process: &Loaded) -> Option<ClockPair> {
        if self.start_time.is_none() && process.anchor().is_some() {
            return None;
        }
        Some(self.choose(process.span().unwrap_or_default(), || file_time(recording)))
    }

    fn choose(&mut self, span: Interval, file_time: impl FnOnce() -> UnixNanos) -> ClockPair {
        // Ranks whose boot times overlap ran together, and must stay aligned.
        for (clock, others) in &mut self.chosen {
            if span.start <= others.end && others.start <= span.end {
                *others = others.hull(span);
                return *clock;
            }
        }
        let clock = match self.start_time {
            Some(unix) => ClockPair { boot: span.start, unix },
            None => ClockPair { boot: span.end, unix: file_time() },
        };
        self.chosen.push((clock, span));
        clock
    }
}

fn file_time(recording: &Recording) -> UnixNanos {
    let time = recording.modified().unwrap_or_else(SystemTime::now);
    let time = jiff::Timestamp::try_from(time).unwrap_or_default();
    say(format_args!(
        "{} has no wall clock, so its spans end at its file's time, {time:.0}; see --start-time",
        recording.paths()[0].display()
    ));
    UnixNanos(time.as_nanosecond().try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_processes_share_a_clock_with_other_hosts_between_them() {
        let mut clocks = WallClock { start_time: None, chosen: Vec::new() };
        let spans = [(10, 20), (500, 600), (15, 30), (510, 590), (25, 40)];
        let ends = spans
            .map(|(start, end)| clocks.choose(Interval::new(start, end), || UnixNanos(7)).boot.0);
        assert_eq!(ends, [20, 600, 20, 600, 20]);
    }
}
