//! `roctap capture`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::say;

/// Within this time, what was traced is in the file.
const FLUSH: Duration = Duration::from_millis(300);

#[derive(Args)]
pub(crate) struct Capture {
    /// A process of yours that was started with --paused or --collection-period
    pid: u32,
    /// How long to trace
    #[arg(long, value_name = "N", value_parser = crate::seconds)]
    seconds: Duration,
}

impl Capture {
    pub(crate) fn execute(self) -> Result<()> {
        roctap_options::capture::request_capture(self.pid, self.seconds)?;
        say(format_args!("tracing process {} for {:?}", self.pid, self.seconds));
        std::thread::sleep(self.seconds + FLUSH);
        say("done; the trace is in that process's output folder");
        Ok(())
    }
}
