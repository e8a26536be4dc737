//! `roctap capture`.

use std::path::Path;
use std::time::{Duration, Instant};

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
        let started = Instant::now();
        while started.elapsed() < self.seconds + FLUSH {
            if !Path::new(&format!("/proc/{}", self.pid)).exists() {
                say("the process has ended");
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        say("done; the trace is in that process's output folder");
        Ok(())
    }
}
