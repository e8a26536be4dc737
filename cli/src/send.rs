//! `roctap send`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use crate::say;

#[derive(Args)]
pub(crate) struct Send {
    /// Files such as roctap-out/*.otlp.jsonl; they are left as they are
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Send {
    pub(crate) fn execute(self) -> Result<()> {
        let report = roctap_otlp::send(&self.files, &roctap_otlp::process_variable)?;
        report.messages.iter().for_each(say);
        say(format_args!("OTLP: {report}"));
        ensure!(
            report.is_delivered(),
            "the collector did not take everything; the files are unchanged"
        );
        Ok(())
    }
}
