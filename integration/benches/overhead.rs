//! What the plugin costs, beside its peers in the same run. It prints a Markdown table.
//!
//! With an SDK under `ROCM_PATH` everything runs on it, and rocprofv3 is measured too. No row runs
//! on a GPU: the runtime is `roctap-sim --instant`, whose functions are empty.

use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use roctap_integration::command::{command, outputs, roctap, succeed};
use roctap_integration::simulation::Sdk;
use roctap_integration::{install, rocm, shared, tool, workspace};
use serde_json::Value;

const CALLS: &str =
    "call=hipGetDevice call=hipGetLastError call=hipSetDevice call=hipStreamIsCapturing";
const RANGE: &str = "push=step_{} pop";
/// rocprofv3 takes minutes for millions of events, so it gets this many batches.
const PEER_BATCHES: u64 = 50;

#[derive(Clone, Copy)]
enum Tool<'a> {
    None,
    Roctap(&'a str),
    Rocprofv3(&'a str),
    /// Subscribes to kernels and does nothing.
    Empty,
}

struct Run {
    folder: tempfile::TempDir,
    report: Value,
    cpu_nanos: f64,
    exit_nanos: f64,
    wall_nanos: f64,
}

impl Run {
    /// The measured thread's CPU time per operation.
    fn per_operation(&self) -> f64 {
        self.report["measurements"]["loop"]["cpu_ns"].as_f64().expect("a measurement")
    }

    fn count(&self, what: &str) -> f64 {
        self.report["counts"][what].as_f64().expect("a count")
    }

    fn bytes(&self) -> f64 {
        outputs(self.folder.path(), ".pftrace").iter().map(|file| size(file)).sum()
    }
}

fn size(file: &Path) -> f64 {
    file.metadata().expect("the file exists").len() as f64
}

/// The CPU time of all finished children, which the kernel counts in hundredths of a second.
fn children_cpu_nanos() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").expect("procfs");
    let fields = stat.rsplit_once(") ").expect("a name in brackets").1.split(' ');
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().expect("ticks") * 1e7).sum()
}

fn nanos<T>(body: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    black_box(body());
    started.elapsed().as_nanos() as f64
}

fn least(times: usize, mut measure: impl FnMut() -> f64) -> f64 {
    (0..times).map(|_| measure()).fold(f64::MAX, f64::min)
}

fn empty_tool() -> PathBuf {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libempty_tool.so");
    succeed(
        Command::new("cc")
            .args(["-O2", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"])
            .arg(&library)
            .arg(workspace().join("integration/benches/empty_tool.c")),
    );
    library
}

fn run(sdk: &Sdk, tool: Tool<'_>, script: &str) -> Run {
    let folder = tempfile::tempdir().expect("a temporary folder");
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
            alone
                .args(&program[1..])
                .envs(matches!(tool, Tool::Empty).then(|| ("ROCP_TOOL_LIBRARIES", empty_tool())));
            alone
        }
    };
    let (cpu_before, started) = (children_cpu_nanos(), Instant::now());
    let log = folder.path().join("log");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(std::fs::File::create(&log).expect("a log"))
        .spawn()
        .expect("the program starts");
    let mut lines =
        BufReader::new(child.stdout.take().expect("a pipe")).lines().map_while(Result::ok);
    let report: Value =
        lines.find_map(|line| serde_json::from_str(&line).ok()).expect("roctap-sim reports");
    let exit_nanos = nanos(|| assert!(child.wait().expect("it ends").success()));
    let run = Run {
        folder,
        report,
        cpu_nanos: children_cpu_nanos() - cpu_before,
        exit_nanos,
        wall_nanos: started.elapsed().as_nanos() as f64,
    };
    // A fast run that lost events does not count.
    if let Tool::Roctap(flags) = tool
        && !flags.contains("--paused")
    {
        let events: f64 =
            ["hip_calls", "kernels", "ranges"].iter().map(|what| run.count(what)).sum();
        let log = std::fs::read_to_string(log).expect("the log");
        assert!(
            log.contains(&format!("wrote {events} events")) && log.contains("none lost"),
            "{events}: {log}"
        );
    }
    run
}

/// Batches of `body`, a millisecond apart.
fn paced(batches: u64, repeats: u64, body: &str) -> String {
    format!("measure=loop repeat={batches} repeat={repeats} {body} end sleep=1 end end")
}

fn row(measure: &str, unit: &str, ours: f64, peer: &str, theirs: Option<f64>) {
    let against =
        theirs.map_or((if peer.is_empty() { " | " } else { "not run | " }).to_owned(), |theirs| {
            match ours / theirs {
                ratio if ratio < 0.5 => format!("{theirs:.1} | 1/{:.1}", 1.0 / ratio),
                ratio => format!("{theirs:.1} | {ratio:.2}×"),
            }
        });
    println!("| {measure} ({unit}) | {ours:.1} | {peer} | {against} |");
}

fn calls(sdk: &Sdk, has_peer: bool) {
    let script = paced(500, 1000, CALLS);
    let (alone, ours) =
        (run(sdk, Tool::None, &script), run(sdk, Tool::Roctap("--hip-trace"), &script));
    let peer = has_peer
        .then(|| run(sdk, Tool::Rocprofv3("--hip-trace"), &paced(PEER_BATCHES, 1000, CALLS)));
    let of_peer = |figure: &dyn Fn(&Run) -> f64| peer.as_ref().map(figure);
    let added = |run: &Run| run.per_operation() - alone.per_operation();
    let clock = least(5, || {
        nanos(|| (0..1_000_000).map(|_| roctap_sdk::boot_nanos() ^ roctap_sdk::boot_nanos()).max())
            / 1e6
    });
    row("Added to the program per HIP call", "ns", added(&ours), "rocprofv3", of_peer(&added));
    row("The same", "ns", added(&ours), "reading the clock twice", Some(clock));
    let all_cpu = |run: &Run| run.cpu_nanos / run.count("hip_calls") - alone.per_operation();
    row("CPU of roctap's threads per call", "ns", all_cpu(&ours) - added(&ours), "", None);
    row(
        "All CPU per call, until it is on disk",
        "ns",
        all_cpu(&ours),
        "rocprofv3",
        of_peer(&all_cpu),
    );
    let bytes = |run: &Run| run.bytes() / run.count("hip_calls");
    row("Per call", "bytes", bytes(&ours), "rocprofv3", of_peer(&bytes));
    let exit = |run: &Run| run.exit_nanos / 1e6;
    row(
        "End of main to exit: ours after 2 million calls, theirs after 200,000",
        "ms",
        exit(&ours),
        "rocprofv3",
        of_peer(&exit),
    );
    let peak = |run: &Run| run.report["peak_rss_kib"].as_f64().expect("a size") / 1024.0;
    row(
        "Peak memory of the process",
        "MiB",
        peak(&ours),
        "an empty tool",
        Some(peak(&run(sdk, Tool::Empty, ""))),
    );
    let rate = |run: &Run| run.count("hip_calls") / run.wall_nanos * 1e3;
    row("Rate of that run", "million calls/s", rate(&ours), "no tool", Some(rate(&alone)));
    let flat_out = format!("measure=loop repeat=2000000 {CALLS} end end");
    row(
        "Flat out, none lost",
        "million calls/s",
        rate(&run(sdk, Tool::Roctap("--hip-trace"), &flat_out)),
        "",
        None,
    );
    let paused = run(sdk, Tool::Roctap("--hip-trace --paused"), &flat_out).per_operation();
    row(
        "A call while paused, the call included",
        "ns",
        paused,
        "an empty tool",
        Some(run(sdk, Tool::Empty, &flat_out).per_operation()),
    );

    let on_threads = |threads: u64| {
        let script = format!("threads={threads} {} end", paced(200, 512 / threads, CALLS));
        run(sdk, Tool::Roctap("--hip-trace"), &script).per_operation()
            - run(sdk, Tool::None, &script).per_operation()
    };
    let one = on_threads(1);
    for threads in [2, 8, 64] {
        row(
            &format!("Added per call with {threads} threads"),
            "ns",
            on_threads(threads),
            "one thread",
            Some(one),
        );
    }
    if let Some(peer) = &peer {
        let ours = run(sdk, Tool::Roctap("--hip-trace"), &paced(PEER_BATCHES, 1000, CALLS));
        // Not through `perfetto::query`, which would refuse the import error in rocprofv3's trace.
        let load = |run: &Run| {
            let trace = &outputs(run.folder.path(), ".pftrace")[0];
            nanos(|| succeed(Command::new(tool("tpq")).arg(trace).arg("select 1"))) / 1e6
        };
        install("tpq");
        row(
            "Trace processor's load of 200,000 calls",
            "ms",
            load(&ours),
            "rocprofv3",
            Some(load(peer)),
        );
    }
}

fn ranges_and_kernels(sdk: &Sdk, has_peer: bool) {
    let per_range = |tool: Tool<'_>, batches: u64| {
        2.0 * run(sdk, tool, &paced(batches, 1500, RANGE)).per_operation()
    };
    let alone = per_range(Tool::None, 300);
    let peer = has_peer.then(|| per_range(Tool::Rocprofv3("--marker-trace"), PEER_BATCHES) - alone);
    row(
        "Added per ROCTx range, each with another text",
        "ns",
        per_range(Tool::Roctap("--hip-trace"), 300) - alone,
        "rocprofv3",
        peer,
    );
    for (measure, script, kernels) in [
        ("A launch", paced(400, 250, "launch"), 1.0),
        (
            "A kernel of a 1,000-kernel graph",
            "measure=loop repeat=100 graph=1000 end end".to_owned(),
            1000.0,
        ),
    ] {
        let per_kernel =
            |tool: Tool<'_>| least(3, || run(sdk, tool, &script).per_operation()) / kernels;
        row(
            &format!("{measure}, the SDK's work included"),
            "ns",
            per_kernel(Tool::Roctap("--hip-trace")),
            "an empty tool",
            Some(per_kernel(Tool::Empty)),
        );
    }
}

fn at_rest(sdk: &Sdk) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let start_up = |mut command: Command| least(30, || nanos(|| command.status())) / 1e6;
    if let Sdk::Real(rocm) = sdk {
        let mut traced = roctap(folder.path());
        traced.env("ROCM_PATH", rocm).args(["run", "--", "true"]);
        row(
            "`roctap run -- true`",
            "ms",
            start_up(traced),
            "no tool",
            Some(start_up(Command::new("true"))),
        );
    }
    let idle = |seconds: u32| {
        run(
            sdk,
            Tool::Roctap("--hip-trace"),
            &format!("call=hipGetDevice sleep={}", seconds * 1000),
        )
        .cpu_nanos
    };
    row("An idle traced process", "‰ of a core", (idle(11) - idle(1)).max(0.0) / 1e7, "", None);
}

fn files(sdk: &Sdk) {
    let traced = run(
        sdk,
        Tool::Roctap("--hip-trace --segment-size 4MiB"),
        &format!("repeat=3000000 {CALLS} end"),
    );
    let folder = traced.folder.path();
    let merge = least(3, || {
        nanos(|| roctap(folder).args(["merge", "roctap-out", "-o", "all.pftrace"]).output())
    }) / 1e6;
    let cat = least(3, || {
        nanos(|| command("sh", folder).args(["-c", "cat roctap-out/* > cat$$"]).output())
    }) / 1e6;
    row(&format!("Merge of {:.0} MB", traced.bytes() / 1e6), "ms", merge, "cat", Some(cat));
    if let Some(recording) =
        shared("bytes of a real recording", "recordings/json/tracelens-mi350x-pytorch")
    {
        succeed(roctap(folder).args(["convert", "-d", "real"]).arg(recording));
        row(
            "Per kernel of a real MI350X recording",
            "bytes",
            size(&folder.join("real/trace.pftrace")) / 43_915.0,
            "",
            None,
        );
    }
    let job = run(sdk, Tool::Roctap("--hip-trace"), "stream repeat=100000 launch end");
    let peer = matches!(sdk, Sdk::Real(_)).then(|| {
        run(sdk, Tool::Rocprofv3("--hip-trace --kernel-trace"), "stream repeat=20000 launch end")
    });
    let per_launch = |run: &Run| run.bytes() / run.count("kernels");
    row(
        "Per launch and its kernel",
        "bytes",
        per_launch(&job),
        "rocprofv3",
        peer.as_ref().map(per_launch),
    );
}

fn main() {
    let sdk = rocm("rocprofv3's figures").map_or(Sdk::StandIn, Sdk::Real);
    let has_peer = matches!(sdk, Sdk::Real(_));
    println!("On {} SDK, with no GPU.\n", if has_peer { "AMD's" } else { "the stand-in" });
    println!("| Measure | roctap | Peer | Peer's | Ratio |\n|---|---|---|---|---|");
    calls(&sdk, has_peer);
    ranges_and_kernels(&sdk, has_peer);
    at_rest(&sdk);
    files(&sdk);
}
