//! `roctap demo` and `roctap replay`. Each starts this command again with the plugin's variables
//! set, as `run` would start a program, and the second run plays the simulation.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, Args};
use roctap_importers::ImportOptions;
use roctap_options::PluginOptions;
use roctap_simulator::{Backend, DemoOptions};

use crate::{inputs, libraries, plugin_environment, say};

/// Set in the second run: which recording, and which of its processes.
const STAGE: &str = "ROCTAP_SIMULATION";

#[derive(Args)]
pub(crate) struct Demo {
    /// Keep the job going this long, at about 200,000 events a second
    #[arg(long, value_name = "N", value_parser = crate::seconds)]
    seconds: Option<Duration>,
    #[command(flatten)]
    options: PluginOptions,
}

#[derive(Args)]
pub(crate) struct Replay {
    /// Files or folders, of a kind recognised by their content
    #[arg(required = true, value_name = "RECORDING")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    options: PluginOptions,
}

fn stage() -> Option<(usize, usize)> {
    let stage = std::env::var(STAGE).ok()?;
    let (recording, process) = stage.split_once(':')?;
    Some((recording.parse().ok()?, process.parse().ok()?))
}

fn again(
    options: &PluginOptions,
    flags: &ArgMatches,
    recording: usize,
    process: usize,
) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(std::env::args_os().skip(1))
        .envs(plugin_environment::variables(options, flags, None)?);
    command.env(STAGE, format!("{recording}:{process}"));
    Ok(command)
}

impl Demo {
    pub(crate) fn execute(self, flags: &ArgMatches) -> Result<()> {
        if stage().is_none() {
            return Err(again(&self.options, flags, 0, 0)?.exec())
                .context("cannot start the simulation");
        }
        say("tracing a training job on 2 simulated GPUs; no real GPU is used");
        let options = DemoOptions { seconds: self.seconds.map(|length| length.as_secs_f64()) };
        roctap_simulator::demo(&Backend::StandIn(libraries::STAND_IN_SDK.path()?), &options)?;
        if self.options.output.output_format.contains(&roctap_output::Format::Pftrace) {
            say(
                "to see the trace, open its file at https://ui.perfetto.dev, or pass it to `roctap open`",
            );
        }
        Ok(())
    }
}

impl Replay {
    pub(crate) fn execute(self, flags: &ArgMatches) -> Result<()> {
        let recordings = roctap_importers::discover(&self.inputs, &ImportOptions::default())?;
        let play_apart = |recording: usize, process: usize| -> Result<()> {
            let status = again(&self.options, flags, recording, process)?.status()?;
            ensure!(
                status.success(),
                "the replay of {} failed ({status})",
                recordings[recording].paths()[0].display()
            );
            Ok(())
        };
        let Some((recording, process)) = stage() else {
            say("replaying on a simulated GPU; no real GPU is used");
            return (0..recordings.len()).try_for_each(|recording| play_apart(recording, 0));
        };
        let processes =
            inputs::load(recordings.get(recording).context("the recordings have changed")?)?;
        if process == 0 {
            (1..processes.len()).try_for_each(|other| play_apart(recording, other))?;
        }
        let process = processes.get(process).context("the recording has changed")?;
        let replayed =
            roctap_simulator::replay(&libraries::STAND_IN_SDK.path()?, |sink| process.play(sink))?;
        replayed.warnings().for_each(|warning| say(format_args!("warning: {warning}")));
        Ok(())
    }
}
