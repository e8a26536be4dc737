//! What the plugin costs the traced program.

use std::process::Command;

use roctap_integration::command::{command, roctap, succeed};
use roctap_integration::simulation::Sdk;

use crate::measure::{self, least};
use crate::program::{CALLS, Run, Tool, paced, rocprofv3, run};
use crate::table::{Goal, alone, beside};

const ROCTAP: Tool<'_> = Tool::Roctap("--hip-trace");
/// Noise only adds, so a time per operation is the least of this many runs.
const RUNS: usize = 11;

/// The tools take turns, so that a slow minute of the machine does not fall on one of them.
fn per_operation<const N: usize>(sdk: &Sdk, tools: [Tool<'_>; N], script: &str) -> [f64; N] {
    (0..RUNS).fold([f64::MAX; N], |least, _| {
        std::array::from_fn(|nth| least[nth].min(run(sdk, tools[nth], script).per_operation()))
    })
}

pub(crate) fn calls(sdk: &Sdk) {
    let script = paced(400, 1250, CALLS);
    let [untraced, empty, traced] = per_operation(sdk, [Tool::None, Tool::Empty, ROCTAP], &script);
    let runs: Vec<Run> = (0..3).map(|_| run(sdk, ROCTAP, &script)).collect();
    let peer = rocprofv3(sdk, "--hip-trace", &script);
    let ours = |figure: &dyn Fn(&Run) -> f64| runs.iter().map(figure).fold(f64::MAX, f64::min);
    let row = |measure: &str, figure: &dyn Fn(&Run) -> f64, most: f64| {
        let theirs = peer.as_ref().map(figure);
        beside(measure, ours(figure), "rocprofv3", theirs, Goal::RatioAtMost(most));
    };
    // It takes minutes to write that many calls, so its other runs are shorter.
    let theirs = peer.as_ref().map(|run| {
        let [shorter] =
            per_operation(sdk, [Tool::Rocprofv3("--hip-trace")], &paced(20, 1250, CALLS));
        shorter.min(run.per_operation()) - untraced
    });
    let (measure, added) = ("Added to the program per HIP call, ns", traced - untraced);
    beside(measure, added, "rocprofv3", theirs, Goal::RatioAtMost(1.0 / 15.0));
    let read_twice = |_| roctap_sdk::boot_nanos() ^ roctap_sdk::boot_nanos();
    let clock =
        least(RUNS, || measure::of(|| (0..1_000_000).map(read_twice).max()).cpu_nanos / 1e6);
    beside("The same", added, "Reading the clock twice", Some(clock), Goal::RatioAtMost(1.5));
    alone("Of that, what the SDK adds under any tool", empty - untraced, Goal::None);
    let all_cpu = |run: &Run| run.cost.cpu_nanos / run.count("hip_calls") - untraced;
    row("All CPU per call until it is on disk, ns", &all_cpu, 1.0 / 200.0);
    row("End of `main` to exit after 2 million calls, ms", &|run| run.exit_nanos / 1e6, 1e-3);
    row("Bytes per call", &|run| run.bytes() / run.count("hip_calls"), 0.1);
    let empty = run(sdk, Tool::Empty, &script).cost.peak_mib;
    let peak = ours(&|run| run.cost.peak_mib);
    beside("Peak memory of the process, MiB", peak, "An empty tool", Some(empty), Goal::None);

    let rate = |run: &Run| run.count("hip_calls") / run.cost.wall_nanos * 1e3;
    alone("Rate of those runs, million calls/s", ours(&rate), Goal::None);
    let flat_out = format!("measure=loop repeat=2500000 {CALLS} end end");
    let fastest = rate(&run(sdk, ROCTAP, &flat_out));
    alone("Flat out with none lost, million calls/s", fastest, Goal::AtLeast(3.0));
    let paused = Tool::Roctap("--hip-trace --paused");
    let [untraced, empty, paused] =
        per_operation(sdk, [Tool::None, Tool::Empty, paused], &flat_out);
    alone("Added per call while paused, ns", paused - untraced, Goal::AtMost(5.0));
    alone("Of that, beyond what the SDK adds under any tool", paused - empty, Goal::AtMost(5.0));
}

pub(crate) fn threads(sdk: &Sdk) {
    let added = |threads: u64| {
        // Each thread makes as many calls, and all of them as many a second.
        let batches = format!("repeat=40 repeat=128 {CALLS} end sleep={threads} end");
        let script = format!("threads={threads} measure=loop {batches} end end");
        let [untraced, traced] = per_operation(sdk, [Tool::None, ROCTAP], &script);
        traced - untraced
    };
    let one = added(1);
    for threads in [2, 8, 64] {
        let measure = format!("Added per call with {threads} threads, ns");
        beside(&measure, added(threads), "One thread", Some(one), Goal::RatioAtMost(1.25));
    }
}

pub(crate) fn ranges(sdk: &Sdk) {
    let script = paced(100, 1500, "push=step_{} pop");
    let [untraced, traced] = per_operation(sdk, [Tool::None, ROCTAP], &script);
    let added = |per_operation: f64| 2.0 * (per_operation - untraced);
    let peer = rocprofv3(sdk, "--marker-trace", &script).map(|run| added(run.per_operation()));
    let ours = added(traced);
    let measure = "Added per ROCTx range, each with another text, ns";
    beside(measure, ours, "rocprofv3", peer, Goal::RatioAtMost(1.0 / 6.0));
}

pub(crate) fn kernels(sdk: &Sdk) {
    for (measure, script, kernels) in [
        ("A launch, the SDK's work included, ns", paced(1000, 250, "launch"), 1.0),
        ("A kernel of a 1,000-kernel graph, likewise", paced(250, 1, "graph=1000"), 1000.0),
    ] {
        let [ours, empty] =
            per_operation(sdk, [ROCTAP, Tool::Empty], &script).map(|nanos| nanos / kernels);
        beside(measure, ours, "An empty tool", Some(empty), Goal::RatioAtMost(1.05));
    }
}

pub(crate) fn at_rest(sdk: &Sdk) {
    let folder = measure::folder();
    let millis =
        |command: &mut Command| least(100, || measure::of(|| command.status()).wall_nanos) / 1e6;
    if let Sdk::Real(rocm) = sdk {
        let untraced = millis(&mut command("/bin/true", folder.path()));
        let mut traced = roctap(folder.path());
        traced.env("ROCM_PATH", rocm).args(["run", "--"]);
        let added = millis(traced.arg("/bin/true")) - untraced;
        alone("Start-up added by `roctap run`, ms", added, Goal::AtMost(2.0));
        let mut printer = roctap(folder.path());
        let variables =
            succeed(printer.env("ROCM_PATH", rocm).args(["run", "--", "env", "-0"])).stdout;
        let mut child = command("/bin/true", folder.path());
        child.envs(variables.split('\0').filter_map(|pair| pair.split_once('=')));
        let added = millis(&mut child) - untraced;
        alone("Start-up added to a child that uses no GPU, ms", added, Goal::AtMost(2.0));
    }
    let idle =
        |millis: u32| run(sdk, ROCTAP, &format!("call=hipGetDevice sleep={millis}")).cost.cpu_nanos;
    let percent = (idle(21_000) - idle(1000)).max(0.0) / 2e8;
    alone("An idle traced process, % of a core", percent, Goal::AtMost(0.5));
}
