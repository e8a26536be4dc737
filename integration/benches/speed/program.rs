//! Runs a `roctap-sim` script under one tool or another.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Instant;

use roctap_integration::command::{command, outputs, succeed};
use roctap_integration::simulation::Sdk;
use roctap_integration::workspace;
use serde_json::Value;

use crate::measure::{self, Cost};

pub(crate) const CALLS: &str =
    "call=hipGetDevice call=hipGetLastError call=hipSetDevice call=hipStreamIsCapturing";

static EMPTY_TOOL: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libempty_tool.so");
    let source = workspace().join("integration/benches/speed/empty_tool.c");
    succeed(Command::new("cc").args(["-O2", "-shared", "-fPIC", "-o"]).arg(&library).arg(source));
    library
});

#[derive(Clone, Copy)]
pub(crate) enum Tool<'a> {
    None,
    Roctap(&'a str),
    Rocprofv3(&'a str),
    /// Subscribes to kernels and does nothing.
    Empty,
}

pub(crate) struct Run {
    pub(crate) folder: tempfile::TempDir,
    pub(crate) cost: Cost,
    /// From the end of the script to the end of the process.
    pub(crate) exit_nanos: f64,
    report: Value,
}

impl Run {
    /// The measured threads' CPU time per operation.
    pub(crate) fn per_operation(&self) -> f64 {
        self.report["measurements"]["loop"]["cpu_ns"].as_f64().expect("a measurement")
    }

    pub(crate) fn count(&self, what: &str) -> f64 {
        self.report["counts"][what].as_f64().expect("a count")
    }

    pub(crate) fn traces(&self) -> Vec<PathBuf> {
        outputs(self.folder.path(), ".pftrace")
    }

    pub(crate) fn bytes(&self) -> f64 {
        self.traces().iter().map(|file| size(file)).sum()
    }
}

pub(crate) fn size(file: &Path) -> f64 {
    file.metadata().expect("the file exists").len() as f64
}

/// Batches of `body`, a millisecond apart.
pub(crate) fn paced(batches: u64, repeats: u64, body: &str) -> String {
    format!("measure=loop repeat={batches} repeat={repeats} {body} end sleep=1 end end")
}

/// `None` without AMD's SDK.
pub(crate) fn rocprofv3(sdk: &Sdk, flags: &str, script: &str) -> Option<Run> {
    matches!(sdk, Sdk::Real(_)).then(|| run(sdk, Tool::Rocprofv3(flags), script))
}

pub(crate) fn run(sdk: &Sdk, tool: Tool<'_>, script: &str) -> Run {
    let folder = measure::folder();
    let script = format!("--instant init {script}");
    let program = sdk.program(&script);
    let mut command = match (tool, sdk) {
        (Tool::Roctap(flags), _) => sdk.traced(folder.path(), flags, &script),
        (Tool::Rocprofv3(flags), Sdk::Real(rocm)) => {
            let mut peer = command(rocm.join("bin/rocprofv3"), folder.path());
            peer.args(flags.split(' '))
                .args("-f pftrace -d roctap-out -o peer --".split(' '))
                .args(&program);
            peer
        }
        _ => {
            let mut alone = command(&program[0], folder.path());
            let empty = matches!(tool, Tool::Empty).then(|| ("ROCP_TOOL_LIBRARIES", &*EMPTY_TOOL));
            alone.args(&program[1..]).envs(empty);
            alone
        }
    };
    let mut reported = None;
    let (cost, said) = measure::of_child(command.stdout(Stdio::piped()), |child| {
        let lines = BufReader::new(child.stdout.as_mut().expect("a pipe")).lines();
        let report = lines.map_while(Result::ok).find_map(|line| serde_json::from_str(&line).ok());
        reported = report.map(|report| (report, Instant::now()));
    });
    let (report, ended) = reported.expect("roctap-sim reports");
    let run = Run { folder, cost, exit_nanos: ended.elapsed().as_nanos() as f64, report };
    if let Tool::Roctap(flags) = tool
        && !flags.contains("--paused")
    {
        let events: f64 =
            ["hip_calls", "kernels", "ranges"].map(|what| run.count(what)).iter().sum();
        let whole = said.contains(&format!("wrote {events} events")) && said.contains("none lost");
        assert!(whole, "{events} events were made: {said}");
    }
    run
}
