//! `roctap convert`.

use anyhow::Result;
use clap::Args;
use roctap_output::{Mode, Output, OutputOptions};

use crate::inputs::{self, Inputs};
use crate::say;
use crate::wall_clock::WallClock;

#[derive(Args)]
pub(crate) struct Convert {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    wall_clock: WallClock,
}

impl Convert {
    pub(crate) fn execute(mut self) -> Result<()> {
        let mut output = Output::open(&self.output, Mode::Convert)?;
        for recording in self.inputs.discover()? {
            for process in inputs::load(&recording)? {
                if self.output.wants_otlp() {
                    output.set_otlp_clock(self.wall_clock.of(&recording, &process));
                }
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
