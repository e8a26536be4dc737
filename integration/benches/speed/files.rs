//! The size of traces, and the commands that read and write files.

use std::path::Path;
use std::process::Command;

use roctap_integration::command::{command, roctap, trace};
use roctap_integration::simulation::Sdk;
use roctap_integration::{install, shared, tool};

use crate::measure::{self, best, of_command};
use crate::program::{CALLS, Run, Tool, paced, rocprofv3, run, size};
use crate::recordings::{write_csv, write_json};
use crate::table::{Goal, alone, beside};

const PARSE_CSV: &str = "import csv, glob, sys
for path in glob.glob(sys.argv[1] + '/*.csv'):
    for row in csv.reader(open(path, newline='')): pass";
const PARSE_JSON: &str = "import json, os, sys
json.load(open(sys.argv[1]))
os._exit(0)";

pub(crate) fn traces(sdk: &Sdk) {
    let script = format!("stream {}", paced(400, 100, &format!("{CALLS} launch")));
    let ours = run(sdk, Tool::Roctap("--hip-trace"), &script);
    let peer = rocprofv3(sdk, "--hip-trace --kernel-trace", &script);
    install("tpq");
    let empty = ours.folder.path().join("empty.pftrace");
    std::fs::write(&empty, []).expect("the folder takes a file");
    let load = |trace: &Path| {
        best(3, || of_command(Command::new(tool("tpq")).arg(trace).arg("select 1"), "")).wall_nanos
    };
    let start_up = load(&empty);
    let millis = |run: &Run| (load(&run.traces()[0]) - start_up) / 1e6;
    let measure = "Trace processor's load of 200,000 calls and 40,000 kernels, ms";
    beside(measure, millis(&ours), "rocprofv3", peer.as_ref().map(millis), Goal::RatioAtMost(0.5));

    // rocprofv3's traces take 152 bytes for a call, and 375 for a launch with its kernel.
    for (name, recording, calls, kernels) in [
        ("MI350X, 43,915 kernels", "json/tracelens-mi350x-pytorch", 0.0, 43_915.0),
        ("llama.cpp, 920 calls", "csv/llamacpp-trimmed/decode_hip_api_trace.csv", 920.0, 0.0),
    ] {
        let Some(recording) = shared("real bytes", &format!("recordings/{recording}")) else {
            break;
        };
        let (folder, whole) = (measure::folder(), format!("wrote {} events", calls + kernels));
        of_command(roctap(folder.path()).arg("convert").arg(recording), &whole);
        let (ours, theirs) = (size(&trace(folder.path())), calls * 152.0 + kernels * 375.0);
        let measure = format!("A real recording ({name}), kB");
        beside(
            &measure,
            ours / 1e3,
            "rocprofv3's usual sizes",
            Some(theirs / 1e3),
            Goal::RatioAtMost(0.1),
        );
    }

    let traced = run(sdk, Tool::Roctap("--hip-trace"), &format!("repeat=5000000 {CALLS} end"));
    let folder = traced.folder.path();
    let millis = |command: &mut Command| best(3, || of_command(command, "")).wall_nanos / 1e6;
    let merge = millis(roctap(folder).args(["merge", "roctap-out", "-o", "all.pftrace"]));
    let cat = millis(command("sh", folder).args(["-c", "cat roctap-out/* > cat$$"]));
    let measure = format!("`merge` of {:.0} MB, ms", traced.bytes() / 1e6);
    beside(&measure, merge, "`cat`", Some(cat), Goal::RatioAtMost(3.0));
}

pub(crate) fn convert() {
    let (csv, json) = (measure::folder(), measure::folder());
    let json = json.path().join("results.json");
    // Python holds all of a JSON file in memory.
    write_csv(csv.path(), 20_400_000).and(write_json(&json, 600_000)).expect("the disk has room");
    for (format, input, events, parse) in
        [("CSV", csv.path(), 20_400_000, PARSE_CSV), ("JSON", &json, 600_000, PARSE_JSON)]
    {
        let (folder, whole) = (measure::folder(), format!("wrote {events} events"));
        let ours = best(2, || of_command(roctap(folder.path()).arg("convert").arg(input), &whole));
        let python =
            best(2, || of_command(Command::new("python3").args(["-c", parse]).arg(input), ""));
        let [rate, theirs] = [ours, python].map(|cost| f64::from(events) / cost.wall_nanos * 1e6);
        let measure = format!("`convert` of {events} events in {format}, thousand/s");
        beside(&measure, rate, "Python, only parsing", Some(theirs), Goal::RatioAtLeast(2.0));
        alone("Its peak memory, MiB", ours.peak_mib, Goal::AtMost(256.0));
    }
}
