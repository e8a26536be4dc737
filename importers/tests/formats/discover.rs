use std::path::Path;

use roctap_importers::{ImportOptions, discover};

use crate::csv::{AGENTS, HIP, KERNELS};
use crate::{folder, import, import_file, json};

/// The file names of each recording.
fn found(folder: &Path, inputs: &[&str]) -> Vec<String> {
    let inputs: Vec<_> = inputs.iter().map(|input| folder.join(input)).collect();
    let recordings = discover(&inputs, &ImportOptions::default()).unwrap();
    let name = |path: &std::path::PathBuf| path.strip_prefix(folder).unwrap().display().to_string();
    recordings
        .iter()
        .map(|recording| recording.paths().iter().map(name).collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn files_are_grouped_by_run() {
    let other_process = HIP.replace(",7,7,", ",8,8,");
    let folder = folder(&[
        ("LICENSE", b"text"),
        ("a/1_agent_info.csv", AGENTS.as_bytes()),
        ("a/1_hip_api_trace.csv", HIP.as_bytes()),
        ("a/1_kernel_stats.csv", b"Name,Calls,TotalDurationNs\nk,1,500\n"),
        ("a/1_kernel_trace.csv", KERNELS.as_bytes()),
        ("a/2_kernel_trace.csv", KERNELS.as_bytes()),
        ("b/both_hip_api_trace.csv", HIP.as_bytes()),
        ("b/both_results.json", json::document().as_bytes()),
        ("c/rerun_hip_api_trace.csv", other_process.as_bytes()),
        ("c/rerun_results.json", json::document().as_bytes()),
        ("d/hip_api_trace.csv", HIP.as_bytes()),
        ("d/hsa_api_trace.csv", other_process.as_bytes()),
    ]);
    let first = "a/1_hip_api_trace.csv a/1_kernel_trace.csv a/1_agent_info.csv";
    let all = [
        first,
        "a/2_kernel_trace.csv",
        "b/both_results.json",
        "c/rerun_results.json",
        "c/rerun_hip_api_trace.csv",
        "d/hip_api_trace.csv",
        "d/hsa_api_trace.csv",
    ];
    assert_eq!(found(folder.path(), &["", "a"]), all);
    assert_eq!(
        found(folder.path(), &["a/1_kernel_trace.csv"]),
        ["a/1_kernel_trace.csv a/1_agent_info.csv"]
    );
    let glob = [
        "a/1_agent_info.csv",
        "a/1_hip_api_trace.csv",
        "a/1_kernel_stats.csv",
        "a/1_kernel_trace.csv",
    ];
    assert_eq!(found(folder.path(), &glob), [first]);
}

#[test]
fn a_loaded_run_knows_its_span_and_progress_rises_to_its_size() {
    let run =
        folder(&[("hip_api_trace.csv", HIP.as_bytes()), ("kernel_trace.csv", KERNELS.as_bytes())]);
    let recording = &discover(&[run.path().into()], &ImportOptions::default()).unwrap()[0];
    let reports = std::cell::RefCell::new(Vec::new());
    let process = &recording.load(&|bytes| reports.borrow_mut().push(bytes)).unwrap()[0];
    assert_eq!(
        (process.span(), process.summary().events),
        (Some(roctap_timeline::Interval::new(1100, 2500)), 3)
    );
    let reports = reports.into_inner();
    assert!(reports.is_sorted() && reports.len() > 1, "{reports:?}");
    assert_eq!(reports.last(), Some(&((HIP.len() + KERNELS.len()) as u64)));
}

#[test]
fn what_is_no_recording_is_an_error() {
    assert!(import_file("a.txt", "text").unwrap_err().starts_with("a.txt: not a recording"));
    assert!(import_file("a.json", "{\"a\":1}").unwrap_err().starts_with("a.json: not a recording"));
    assert!(
        import_file("a.csv", AGENTS).unwrap_err().starts_with("a.csv: this table has no events")
    );
    assert_eq!(import_file("a.csv", "").unwrap_err(), "a.csv: the file is empty");
    let folder = folder(&[("a.txt", b"text")]);
    assert!(import(folder.path()).unwrap_err().contains("the folder has no recording"));
    assert!(import(&folder.path().join("b")).unwrap_err().starts_with("b: No such file"));
}
