//! `roctap convert`.

use anyhow::Result;
use clap::Args;
use roctap_output::{Mode, Output, OutputOptions};

use crate::inputs::{self, Inputs};
use crate::say;

#[derive(Args)]
pub(crate) struct Convert {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    output: OutputOptions,
}

impl Convert {
    pub(crate) fn execute(self) -> Result<()> {
        let mut output = Output::open(&self.output, Mode::Convert)?;
        for recording in self.inputs.discover()? {
            for process in inputs::load(&recording)? {
                inputs::play(&process, "writing", &mut output)?;
            }
        }
        let mut summary = output.finish();
        if let Some(error) = summary.errors.pop() {
            return Err(error.into());
        }
        say(summary);
        Ok(())
    }
}
