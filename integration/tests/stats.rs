//! `roctap stats`, against rocprofv3's own sums and Perfetto's trace processor.

use std::fs;
use std::path::Path;

use roctap_integration::command::{roctap, run, succeed, trace, within};
use roctap_integration::{perfetto, shared};
use serde_json::{Value, json};

fn stats(input: &Path) -> Value {
    let folder = input.parent().unwrap();
    serde_json::from_str(&succeed(roctap(folder).args(["stats", "--json"]).arg(input)).stdout)
        .unwrap()
}

fn rows<'a>(stats: &'a Value, table: &str) -> &'a [Value] {
    stats[table].as_array().unwrap()
}

fn sum(stats: &Value, table: &str, key: &str) -> i64 {
    rows(stats, table).iter().filter_map(|row| row[key].as_i64()).sum()
}

#[test]
fn equals_rocprofv3s_stats_files() {
    let Some(recordings) = shared("stats of recordings", "recordings") else { return };
    for (prefix, domain, table) in [
        ("csv/causal-conv1d-with-pftrace/out", "kernel", "kernels"),
        ("csv/causal-conv1d-with-pftrace/out", "hip_api", "calls"),
        ("att/wave-gfx950-gemm/3785403", "kernel", "kernels"),
    ] {
        let ours = stats(&recordings.join(format!("{prefix}_{domain}_trace.csv")));
        let theirs =
            fs::read_to_string(recordings.join(format!("{prefix}_{domain}_stats.csv"))).unwrap();
        assert_eq!(rows(&ours, table).len(), theirs.lines().count() - 1, "{prefix}");
        assert!(rows(&ours, table).iter().rev().is_sorted_by_key(|row| row["total_ns"].as_u64()));
        for line in theirs.lines().skip(1) {
            let (name, numbers) = line[1..].rsplit_once("\",").unwrap();
            let row = rows(&ours, table).iter().find(|row| row["name"] == name).expect(name);
            let keys = ["count", "total_ns", "mean_ns", "percent", "min_ns", "max_ns", "stddev_ns"];
            for (key, number) in keys.into_iter().zip(numbers.split(',')) {
                let rounding = if key == "percent" { 0.005 } else { 1e-5 };
                let error = row[key].as_f64().unwrap() - number.parse::<f64>().unwrap();
                assert!(error.abs() <= rounding, "{name}: {key} is {}, not {number}", row[key]);
            }
        }
    }
}

#[test]
fn names_the_hottest_place_of_real_samples() {
    let path = "recordings/pc-sampling/sdk-docs/pc_sampling_stochastic_debug.csv";
    let Some(samples) = shared("stats of PC samples", path) else { return };
    let stats = stats(&samples);
    assert_eq!(sum(&stats, "samples", "samples"), 97);
    assert_eq!(stats["samples"][0]["state"], "WAITCNT");
    assert!(
        stats["samples"][0]["name"].as_str().unwrap().contains(".cpp:"),
        "{}",
        stats["samples"]
    );
}

#[test]
fn a_converted_thread_trace_has_the_stalls_of_its_recording() {
    let path = "recordings/att/wave-gfx950-gemm/ui_output_agent_32617_dispatch_3";
    let Some(recording) = shared("stats of a thread trace", path) else { return };
    let folder = tempfile::tempdir().unwrap();
    succeed(roctap(folder.path()).arg("convert").arg(&recording));
    let (original, again) = (stats(&recording), stats(&trace(folder.path())));
    assert!(!rows(&original, "stalls").is_empty());
    assert_eq!(again["stalls"], original["stalls"]);
}

#[test]
fn a_job_may_have_more_processes_than_the_limit_on_open_files() {
    let folder = tempfile::tempdir().unwrap();
    // A text of this length goes to a temporary file.
    let message = json!({"key": 1, "value": "x".repeat(300_000)});
    let process = |pid| json!({"metadata": {"pid": pid}, "strings": {"marker_api": [message]}});
    let job = json!({"rocprofiler-sdk-tool": Vec::from_iter((1..=40).map(process))});
    fs::write(folder.path().join("job.json"), job.to_string()).unwrap();
    let mut command = within(
        "prlimit --nofile=20:200",
        roctap(folder.path()).args(["stats", "--json", "job.json"]),
    );
    let stats = serde_json::from_str(&succeed(&mut command).stdout).unwrap();
    assert_eq!(rows(&stats, "processes").len(), 40);
}

#[test]
fn agrees_with_the_trace_processor_on_the_demo() {
    let folder = tempfile::tempdir().unwrap();
    succeed(roctap(folder.path()).arg("demo"));
    let trace = trace(folder.path());
    let stats = stats(&trace);
    let ours = [
        sum(&stats, "kernels", "count"),
        sum(&stats, "kernels", "total_ns"),
        sum(&stats, "copies", "bytes"),
        sum(&stats, "calls", "total_ns"),
    ];
    let theirs = perfetto::numbers(
        &trace,
        [
            "select count(*) from slice where category = 'kernel_dispatch'",
            "select sum(dur) from slice where category = 'kernel_dispatch'",
            "select sum(extract_arg(arg_set_id, 'debug.copy_bytes')) from slice where category = 'memory_copy'",
            "select sum(dur) from slice where category in ('hip_api', 'rccl_api')",
        ],
    );
    assert_eq!(ours, theirs);
    assert!(ours.iter().all(|&sum| sum > 0));
    assert_eq!((rows(&stats, "gpus").len(), &stats["lost_events"]), (2, &0.into()));
    assert!(sum(&stats, "gpus", "communication_ns") > 0 && sum(&stats, "ranges", "kernel_ns") > 0);
    assert!(sum(&stats, "late_ranks", "count") > 0);
    assert_eq!(stats["processes"][0]["gpus"], "simulated");
}

#[test]
fn a_cut_trace_is_not_called_whole_and_a_missing_one_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    succeed(roctap(folder.path()).arg("demo"));
    let stats = |input| run(roctap(folder.path()).args(["stats", input]));
    assert!(stats("roctap-out").stdout.ends_with("No loss is recorded.\n"));

    let whole = fs::read(trace(folder.path())).unwrap();
    fs::write(folder.path().join("cut.pftrace"), &whole[..whole.len() - 3]).unwrap();
    let cut = stats("cut.pftrace");
    assert!(cut.status.success() && cut.stderr.contains("cut.pftrace"), "{cut:?}");
    assert!(cut.stdout.contains("lacks its beginning or its end"), "{cut:?}");

    let missing = stats("missing.pftrace");
    assert!(!missing.status.success() && missing.stderr.contains("missing.pftrace"), "{missing:?}");
}

#[test]
fn names_fit_the_terminal_and_cannot_command_it() {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("\x1b[2Jred{}", "<long>".repeat(900));
    let csv = format!(
        "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
         MARKER_CORE_RANGE_API,\"{name}\",7,7,1,1000,3500\n"
    );
    let path = folder.path().join("7_marker_api_trace.csv");
    fs::write(&path, csv).unwrap();
    let shown = succeed(roctap(folder.path()).arg("stats").arg(&path).env("COLUMNS", "72")).stdout;
    assert!(shown.contains(r"2.50 µs  \u{1b}[2Jred") && !shown.contains('\x1b'), "{shown}");
    assert_eq!(shown.lines().map(|line| line.chars().count()).max(), Some(72));
    assert!(stats(&path)["ranges"][0]["name"].as_str().unwrap().starts_with("\x1b[2Jred<long>"));
}
