//! The `roctap` command.

mod capture;
mod convert;
mod doctor;
mod env;
mod inputs;
mod libraries;
mod merge;
mod open;
mod plugin_environment;
mod rocm;
mod run;
mod send;
mod simulate;
mod stats;
mod terminal;
mod wall_clock;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

/// Streams what AMD GPU programs do to Perfetto traces and OpenTelemetry.
#[derive(Parser)]
#[command(name = "roctap", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Trace a program
    Run(run::Run),
    /// Trace a simulated training job; needs no GPU
    Demo(simulate::Demo),
    /// Play a recording through the simulator and the plugin
    Replay(simulate::Replay),
    /// Convert recordings: rocprofv3's, HIP Record & Replay's or roctap's own
    Convert(convert::Convert),
    /// Join the traces of ranks, hosts and segments into one
    Merge(merge::Merge),
    /// Sum up traces or recordings: top kernels and calls, idle time, losses
    Stats(stats::Stats),
    /// Show traces in the Perfetto UI
    Open(open::Open),
    /// Say what works on this machine, and how to fix the rest
    Doctor(doctor::Doctor),
    /// Deliver OTLP JSON-lines files to the collector that the OTEL_* variables name
    Send(send::Send),
    /// Print the variables that load the plugin without `run`
    Env(env::Env),
    /// Trace a paused program for a while
    Capture(capture::Capture),
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Writes a line for the user. Stdout is kept for results.
fn say(message: impl std::fmt::Display) {
    message.to_string().lines().for_each(|line| eprintln!("roctap: {}", terminal::harmless(line)));
}

fn execute(command: Command, flags: &ArgMatches) -> anyhow::Result<()> {
    match command {
        Command::Run(run) => run.execute(flags),
        Command::Demo(demo) => demo.execute(flags),
        Command::Replay(replay) => replay.execute(flags),
        Command::Convert(convert) => convert.execute(),
        Command::Merge(merge) => merge.execute(),
        Command::Stats(stats) => stats.execute(),
        Command::Open(open) => open.execute(),
        Command::Doctor(doctor) => doctor.execute(),
        Command::Send(send) => send.execute(),
        Command::Env(env) => env.execute(flags),
        Command::Capture(capture) => capture.execute(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "roctap", &mut script);
            Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
        }
    }
}

fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match execute(cli.command, matches.subcommand().map_or(&matches, |(_, flags)| flags)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say(format_args!("error: {error:#}"));
            error
                .downcast_ref::<run::NotStarted>()
                .map_or(ExitCode::FAILURE, run::NotStarted::exit_code)
        }
    }
}

/// Parses a positive number of seconds.
fn seconds(text: &str) -> Result<std::time::Duration, String> {
    let length =
        text.parse().ok().and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok());
    length
        .filter(|length| !length.is_zero())
        .ok_or_else(|| "expected a number of seconds above 0".to_owned())
}
