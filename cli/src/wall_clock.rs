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
    /// The last clock that was chosen, and the process that it was chosen for.
    #[arg(skip)]
    last: Option<(ClockPair, Interval)>,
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
        let span = process.span().unwrap_or_default();
        // Ranks whose boot times overlap ran together, and must stay aligned.
        if let Some((clock, other)) = self.last
            && span.start <= other.end
            && other.start <= span.end
        {
            return Some(clock);
        }
        let clock = match self.start_time {
            Some(unix) => ClockPair { boot: span.start, unix },
            None => ClockPair { boot: span.end, unix: file_time(recording) },
        };
        self.last = Some((clock, span));
        Some(clock)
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
