//! `roctap-sim`: a scripted GPU program, for tests and benchmarks of tools.

#![expect(unsafe_code, reason = "it misbehaves on purpose, and stands in for parts of libc")]

mod interpreter;
mod process;
mod script;
mod topology;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use roctap_simulator::{Backend, Pace};

use interpreter::Program;

/// A scripted program on simulated GPUs. Tools are loaded from ROCP_TOOL_LIBRARIES.
/// Its last line of output is JSON: what it did, its measurements and its peak memory.
#[derive(Parser)]
#[command(after_help = include_str!("operations.txt"))]
struct Arguments {
    /// The stand-in SDK [default: libroctap_sim_sdk.so beside this program]
    #[arg(long, value_name = "LIBRARY")]
    stand_in: Option<PathBuf>,
    /// Run on AMD's SDK in this ROCm folder instead
    #[arg(long, value_name = "FOLDER", conflicts_with = "stand_in")]
    rocm: Option<PathBuf>,
    /// Calls and kernels take no time, and complete on the launching thread
    #[arg(long)]
    instant: bool,
    /// The script, one operation per argument
    #[arg(value_name = "OPERATION", required = true)]
    script: Vec<String>,
}

fn run(arguments: Arguments) -> Result<(), Box<dyn std::error::Error>> {
    let script = script::parse(&arguments.script)?.leak();
    let this = std::env::current_exe()?;
    // rocprofv3 has the tools configured before `main`, too early to be told of the simulation.
    if std::env::var_os("ROCPROFILER_LIBRARY_CTOR").is_some()
        && std::env::var_os("ROCTAP_SIMULATED").is_none()
    {
        return Err(Command::new(this)
            .args(std::env::args_os().skip(1))
            .env("ROCTAP_SIMULATED", "1")
            .exec()
            .into());
    }
    let stand_in =
        arguments.stand_in.unwrap_or_else(|| this.with_file_name("libroctap_sim_sdk.so"));
    let backend = arguments.rocm.map_or(Backend::StandIn(stand_in), Backend::Real);
    let program =
        Program::new(backend, if arguments.instant { Pace::Instant } else { Pace::Lifelike });
    program.run(script);
    println!("{}", program.report());
    Ok(())
}

fn fail(error: impl std::fmt::Display) -> ! {
    eprintln!("roctap-sim: {error}");
    std::process::exit(2)
}

fn main() -> ExitCode {
    run(Arguments::parse()).map_or_else(|error| fail(error), |()| ExitCode::SUCCESS)
}
