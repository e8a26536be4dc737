//! `roctap doctor`: what makes tracing fail in silence, and how to mend it.

mod driver;
mod finding;
mod probe;
mod self_test;
mod settings;
mod software;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use roctap_output::DEFAULT_FOLDER;

use crate::rocm;
use finding::{Finding, Verdict};

/// The program whose environment is searched for a bundled ROCm.
const PYTHON: &str = "python3";

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub(crate) struct Doctor {
    /// Also trace a little work on the first GPU, and check the trace
    #[arg(long)]
    gpu: bool,
    /// The output folder to check
    #[arg(
        short = 'd',
        long,
        env = "ROCTAP_OUTPUT_DIRECTORY",
        value_name = "DIR",
        default_value = DEFAULT_FOLDER
    )]
    output_directory: PathBuf,
    #[command(subcommand)]
    probe: Option<probe::Probe>,
}

impl Doctor {
    pub(crate) fn execute(self) -> Result<()> {
        if let Some(probe) = self.probe {
            return probe.run();
        }
        let mut failures = 0;
        let mut report = |findings: Vec<Finding>| {
            failures += findings.iter().filter(|finding| finding.verdict == Verdict::Fails).count();
            findings.iter().try_for_each(|finding| write!(std::io::stdout(), "{finding}"))
        };
        let folders: Vec<PathBuf> = rocm::folders(Some(PYTHON.as_ref())).collect();
        let runtimes = software::hip_runtimes(&folders);
        report(vec![software::system(), software::plugin(), software::sdk()])?;
        report(software::check_runtimes(&runtimes))?;
        report(driver::check("/".as_ref()))?;
        report(vec![software::comgr(&folders), software::decoder()])?;
        report(settings::variables())?;
        report(vec![settings::output_folder(&self.output_directory)])?;
        report(settings::collector())?;
        if let Some(hip) = runtimes.first().filter(|_| self.gpu) {
            report(self_test::check(hip))?;
        } else if self.gpu {
            report(vec![Finding::fails(
                "self-test",
                "not run, for want of a HIP runtime",
                "install ROCm 7.0 or later",
            )])?;
        }
        ensure!(failures == 0, "{failures} of the checks failed");
        Ok(())
    }
}
