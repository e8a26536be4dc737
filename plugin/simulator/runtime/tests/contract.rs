//! Holds the stand-in SDK to the real one's behaviour, through the tool in `examples/probe.rs`.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_roctap-sim");
/// Code objects, scratch, dispatches, copies and allocations.
const WORK: &str = "10,11,12,13,16";
const RANGES: &str = "21";

fn built(file: &str) -> String {
    Path::new(PROGRAM).with_file_name(file).display().to_string()
}

/// Cargo builds no other package's shared library for a test, so this does.
fn stand_in() -> [String; 2] {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--package", "roctap-simulator-sdk"]);
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        assert!(cargo.status().unwrap().success());
    });
    ["--stand-in".into(), built("libroctap_sim_sdk.so")]
}

fn real() -> Option<[String; 2]> {
    let rocm = std::env::var("ROCM_PATH").unwrap_or_default();
    let is_there = PathBuf::from(&rocm).join("lib/librocprofiler-sdk.so.1").exists();
    if !is_there {
        let _ = writeln!(std::io::stderr(), "skipped: AMD's SDK (not under ROCM_PATH)");
    }
    is_there.then(|| ["--rocm".into(), rocm])
}

fn probed(backend: &[String], kinds: &str, script: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(backend).args(script.split_whitespace());
    command.env("ROCP_TOOL_LIBRARIES", built("examples/libprobe.so")).env("PROBE_KINDS", kinds);
    command
}

/// The probe's lines, and the program's report.
#[track_caller]
fn run(command: &mut Command) -> (Vec<String>, Value) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let (report, lines): (Vec<_>, Vec<_>) =
        text.lines().map(String::from).partition(|line| line.starts_with('{'));
    (lines, serde_json::from_str(&report[0]).unwrap())
}

fn count(lines: &[String], start: &str) -> usize {
    lines.iter().filter(|line| line.starts_with(start)).count()
}

#[test]
fn both_sdks_tell_a_tool_the_same() {
    let Some(real) = real() else { return };
    let work = "launch stream graph=2 copy copy-back copy-peer malloc free scratch=4096 scratch=0 \
        gpu=1 kernel=other dispatch all-reduce threads=1 launch end";
    let ranges = "launch push=a launch push=b mark=c launch pop pop pop start=d launch push=e stop launch \
        pop launch start=f threads=1 stop launch end launch level";
    for (kinds, script) in [
        (WORK, work),
        (&format!("{WORK},5,14"), work),
        (&format!("12,{RANGES}"), ranges),
        ("12", "at-exit launch mark=late end launch"),
        ("10,12", "launch fork print=child end"),
    ] {
        let [ours, theirs] = [&stand_in(), &real]
            .map(|sdk| run(&mut probed(sdk, kinds, &format!("--instant {script}"))).0);
        assert!(count(&ours, "12/2/") > 0);
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_eq!(ours, theirs, "{kinds}: {script}");
        }
        assert_eq!(ours.len(), theirs.len(), "{kinds}: {script}");
    }
}

#[test]
fn completions_come_from_another_thread_out_of_order_and_before_finalize() {
    for sdk in [Some(stand_in()), real()].into_iter().flatten() {
        let (lines, _) = run(&mut probed(&sdk, "12", "duration=50 graph=200"));
        let completions: Vec<_> = lines.iter().filter(|line| line.starts_with("12/2/")).collect();
        assert_eq!(completions.len(), 200);
        assert!(completions.iter().all(|line| line.contains("same_thread=false")));
        let dispatch =
            |line: &str| line.split("false (").nth(1)?.split(',').next()?.parse::<u32>().ok();
        assert!(!completions.iter().map(|line| dispatch(line).unwrap()).is_sorted());
        assert!(lines.last().unwrap().starts_with("finalize"));
    }
}

#[test]
fn an_id_leaks_for_each_kernel_unless_a_range_is_open() {
    for sdk in [Some(stand_in()), real()].into_iter().flatten() {
        let bytes_per_kernel = |first: &str| {
            let script =
                format!("--instant {first} launch rss=before repeat=100000 launch end rss=after");
            let (_, report) =
                run(probed(&sdk, &format!("12,{RANGES}"), &script).env("PROBE_QUIET", "1"));
            let kib = |label: &str| report["measurements"][label].as_i64().unwrap();
            (kib("after") - kib("before")) * 1024 / 100_000
        };
        let (alone, in_range) = (bytes_per_kernel("init"), bytes_per_kernel("start=held"));
        assert!((45..70).contains(&alone) && in_range < 10, "{sdk:?}: {alone} and {in_range}");
    }
}

#[test]
fn a_list_loses_its_last_tool_and_an_unloadable_one_aborts() {
    let probe = built("examples/libprobe.so");
    for sdk in [Some(stand_in()), real()].into_iter().flatten() {
        let mut command = probed(&sdk, "", "init");
        let (lines, _) = run(command.env("ROCP_TOOL_LIBRARIES", format!("{probe}:absent.so")));
        assert_eq!(count(&lines, "configure"), 1);
        let ended =
            command.env("ROCP_TOOL_LIBRARIES", format!("{probe}:absent.so:")).output().unwrap();
        assert_eq!(ended.status.signal(), Some(libc::SIGABRT));
    }
}

#[test]
fn hidden_gpus_are_listed_and_the_version_can_be_set() {
    let mut command = probed(&stand_in(), "12", "--instant gpu=1 launch");
    command.envs([
        ("ROCTAP_SIM_GPUS", "4"),
        ("HIP_VISIBLE_DEVICES", "3,2"),
        ("ROCTAP_SIM_SDK_VERSION", "0.6.0"),
    ]);
    let (lines, _) = run(&mut command);
    assert_eq!((&*lines[0], count(&lines, "agent")), ("configure 0", 5));
    // The program's GPU 1 is the machine's third, which follows the CPU.
    assert_eq!(
        lines.iter().filter(|line| line.starts_with("12/") && line.contains("Some(3)")).count(),
        3
    );
}

#[test]
fn the_demo_reports_all_that_it_counts_and_the_same_each_time() {
    let (lines, report) = run(&mut probed(&stand_in(), WORK, "demo"));
    let counts = &report["counts"];
    assert_eq!(counts["kernels"], count(&lines, "12/2/"));
    assert_eq!(counts["copies"], count(&lines, "13/") / 2);
    assert_eq!(counts["allocations"], count(&lines, "16/") / 2);
    assert_eq!(*counts, run(&mut probed(&stand_in(), "", "--instant demo")).1["counts"]);
}
