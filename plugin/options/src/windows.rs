//! When to trace: from the start, in set periods, or on request.

use std::str::FromStr;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{Args, ValueEnum};

/// The options that open and close capture windows.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "When to trace")]
pub struct WindowOptions {
    /// Start paused, until roctxProfilerResume or `roctap capture`
    #[arg(long, env = "ROCTAP_PAUSED", value_parser = FalseyValueParser::new())]
    pub paused: bool,
    /// Wait DELAY, trace for TIME, and do so REPEAT times (0: for ever); several run in turn
    #[arg(short = 'P', long, env = "ROCTAP_COLLECTION_PERIOD", value_name = "DELAY:TIME:REPEAT", num_args = 1.., value_delimiter = ',')]
    collection_period: Vec<Period>,
    /// The unit of --collection-period
    #[arg(long, env = "ROCTAP_COLLECTION_PERIOD_UNIT", value_name = "UNIT", default_value = "sec")]
    collection_period_unit: Unit,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Unit {
    Hour,
    Min,
    Sec,
    Msec,
    Usec,
    Nsec,
}

impl Unit {
    fn seconds(self) -> f64 {
        match self {
            Self::Hour => 3600.0,
            Self::Min => 60.0,
            Self::Sec => 1.0,
            Self::Msec => 1e-3,
            Self::Usec => 1e-6,
            Self::Nsec => 1e-9,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Period {
    delay: f64,
    time: f64,
    repeat: u32,
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let length = |field: &str| {
            field.parse::<f64>().ok().filter(|length| length.is_finite() && *length >= 0.0)
        };
        let parse = || {
            let [delay, time, repeat] = *text.split(':').collect::<Vec<_>>() else { return None };
            Some(Self {
                delay: length(delay)?,
                time: length(time).filter(|time| *time > 0.0)?,
                repeat: repeat.parse().ok()?,
            })
        };
        parse().ok_or("expected DELAY:TIME:REPEAT with a TIME above 0, such as 60:5:0")
    }
}

impl WindowOptions {
    /// Whether there are periods, between which nothing is traced.
    pub fn is_periodic(&self) -> bool {
        !self.collection_period.is_empty()
    }

    /// Whether a period is open `elapsed` after the start.
    pub fn period_is_open(&self, elapsed: Duration) -> bool {
        let mut left = elapsed.as_secs_f64() / self.collection_period_unit.seconds();
        for period in &self.collection_period {
            let cycle = period.delay + period.time;
            let whole = cycle * f64::from(period.repeat);
            if period.repeat == 0 || left < whole {
                return left % cycle >= period.delay;
            }
            left -= whole;
        }
        false
    }
}
