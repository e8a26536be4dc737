//! However a job or its children end, the job is unharmed and the trace opens.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use roctap_integration::command::{
    command, outputs, roctap, run, start, succeed, trace, wait_until, within,
};
use roctap_integration::perfetto::{column, numbers, query};
use roctap_integration::simulation::{on_each_sdk, report};
use roctap_integration::workspace;
use serde_json::json;

const KERNELS: &str = "select count(*) from slice where category = 'kernel_dispatch'";

fn is_whole(folder: &Path) -> bool {
    !succeed(roctap(folder).args(["merge", "roctap-out", "-o", "merged.pftrace"]))
        .stderr
        .contains("warning")
}

#[test]
fn a_killed_job_shows_what_it_was_stuck_in() {
    for (signal, number) in [("KILL", 9), ("TERM", 15), ("INT", 2)] {
        on_each_sdk("a killed job", |sdk, folder| {
            let script = "push=step repeat=10 launch end sync kernel=stuck duration=never all-reduce system=touch${IFS}hung hang=hipStreamSynchronize";
            // A test that runs in the background inherits an ignored SIGINT.
            let job = start(&mut within("env --default-signal", &sdk.traced(folder, "", script)));
            wait_until("the hang", || folder.join("hung").exists());
            // Twice the promised half second, since other tests share the machine.
            std::thread::sleep(std::time::Duration::from_secs(1));
            job.signal(signal);
            assert_eq!(job.wait().status.signal(), Some(number));
            let [open, kernels] = query(
                &trace(folder),
                ["select name from slice where dur = -1 order by 1", KERNELS],
            );
            assert_eq!(
                json!(column(&open)),
                json!(["hipStreamSynchronize", "step", "waiting for stuck"])
            );
            assert_eq!(column(&kernels), [10]);
            assert!(!is_whole(folder));
            let [hung] = numbers(
                &trace(folder),
                [
                    "select trace_end() - ts from slice where name = 'hipStreamSynchronize' and dur = -1",
                ],
            );
            assert!(hung >= 250_000_000, "{hung}");
            succeed(roctap(folder).args(["convert", "-d", "copy", "roctap-out"]));
            assert!(
                succeed(roctap(folder).args(["stats", "copy"]))
                    .stdout
                    .contains("lacks its beginning or its end")
            );
            let stats = succeed(roctap(folder).args(["stats", "roctap-out"])).stdout;
            assert!(
                stats.contains("unfinished: stuck")
                    && stats.contains("unfinished: hipStreamSynchronize"),
                "{stats}"
            );
        });
    }
}

#[test]
fn a_crash_keeps_its_status_and_the_trace() {
    for (end, code, signal) in [
        ("abort", None, Some(6)),
        ("segfault", None, Some(11)),
        ("_exit=3", Some(3), None),
        ("exec exit=4", Some(4), None),
    ] {
        on_each_sdk("a crash", |sdk, folder| {
            let status = run(&mut sdk.traced(
                folder,
                "",
                &format!("repeat=10 launch end sync sleep=1000 {end}"),
            ))
            .status;
            assert_eq!((status.code(), status.signal()), (code, signal), "{end}");
            assert_eq!(numbers(&trace(folder), [KERNELS]), [10], "{end}");
        });
    }
}

#[test]
fn calls_during_and_after_exit_are_harmless() {
    on_each_sdk("exit under load", |sdk, folder| {
        let script = "at-exit push=finalized call=hipGetDevice pop end init threads=2 at-thread-exit mark=late end mark=early end background=3 repeat push=busy call=hipGetDevice pop end end sleep=50 exit=5";
        assert_eq!(run(&mut sdk.traced(folder, "--hip-trace", script)).status.code(), Some(5));
        assert_eq!(
            numbers(&trace(folder), ["select count(*) from slice where name in ('early', 'late')"]),
            [4]
        );
        assert!(is_whole(folder));
    });
}

#[test]
fn threads_that_still_launch_neither_hang_nor_abort_the_exit() {
    on_each_sdk("exit during launches", |sdk, folder| {
        // It is a race, which about every other run would lose.
        for work in ["launch", "launch sync", "launch copy malloc free"].repeat(3) {
            let script = format!("init background=4 repeat {work} end end sleep=30 exit=5");
            let ran = run(&mut sdk.traced(folder, "", &script));
            assert_eq!(ran.status.code(), Some(5), "{work}: {}", ran.stderr);
        }
    });
}

#[test]
fn forks_under_load_leave_the_parents_trace_alone() {
    on_each_sdk("forks under load", |sdk, folder| {
        let script = "init background=1 for=300 mark=busy end end repeat=20 repeat=50 launch end fork push=child call=hipFree pop end end sync system=true sleep=400";
        let ran = succeed(&mut sdk.traced(folder, "", script));
        assert_eq!(
            numbers(&trace(folder), [KERNELS, "select count(*) from slice where name = 'child'"]),
            [1000, 0]
        );
        assert_eq!(ran.stderr.matches("roctap:").count(), 1, "{}", ran.stderr);
    });
}

#[test]
fn a_child_that_uses_the_gpu_gets_its_own_trace() {
    on_each_sdk("children with GPU work", |sdk, folder| {
        succeed(&mut sdk.traced(
            folder,
            "-o same",
            "fork launch launch sync end launch sync sleep=1000 exec launch launch launch sync",
        ));
        let mut kernels: Vec<_> =
            outputs(folder, ".pftrace").iter().map(|trace| numbers(trace, [KERNELS])[0]).collect();
        kernels.sort_unstable();
        assert_eq!(kernels, [1, 2, 3]);
    });
}

#[test]
fn a_process_without_events_leaves_nothing() {
    on_each_sdk("a process without events", |sdk, folder| {
        let ran = succeed(&mut sdk.traced(
            folder,
            "",
            "init call=hipGetDevice system=ls${IFS}/proc/$PPID/task/*/comm|xargs${IFS}cat",
        ));
        assert!(
            ran.stdout.contains("roctap-sim") && !ran.stdout.contains("roctap-worker"),
            "{}",
            ran.stdout
        );
        assert_eq!((ran.stderr.as_str(), folder.join("roctap-out").exists()), ("", false));
    });
}

#[test]
fn the_programs_signal_handlers_are_untouched() {
    on_each_sdk("signal handlers", |sdk, folder| {
        // glibc installs a handler of its own when a process starts its first thread.
        let script = "threads=1 launch sync end sleep=300 system=grep${IFS}-E${IFS}Sig[CI]${IFS}/proc/$PPID/status";
        let program = sdk.program(script);
        let handlers = |stdout: String| {
            stdout.lines().filter(|line| line.starts_with("Sig")).collect::<String>()
        };
        let untraced = handlers(succeed(command(&program[0], folder).args(&program[1..])).stdout);
        assert!(untraced.contains("SigCgt"));
        assert_eq!(handlers(succeed(&mut sdk.traced(folder, "", script)).stdout), untraced);
    });
}

#[test]
fn a_program_that_moves_and_reuses_descriptors_gets_none_of_our_bytes() {
    on_each_sdk("reused descriptors", |sdk, folder| {
        let script =
            "launch sync sleep=300 reopen=theirs chdir=/ repeat=3 launch sync sleep=150 end";
        let kernels = report(&succeed(&mut sdk.traced(folder, "", script)))["counts"]["kernels"]
            .as_i64()
            .unwrap();
        assert_eq!(numbers(&trace(folder), [KERNELS]), [kernels]);
        assert_eq!(std::fs::read(folder.join("theirs")).unwrap(), b"");
    });
}

#[test]
fn launches_without_kernels_are_reported() {
    on_each_sdk("launches without kernels", |sdk, folder| {
        let ran = succeed(&mut sdk.traced(folder, "", "repeat=3 call=hipLaunchKernel end"));
        assert!(ran.stderr.contains("launched 3 kernels, but"), "{}", ran.stderr);
    });
}

#[test]
fn a_panic_of_ours_ends_tracing_and_not_the_job() {
    // The program's threads first read that clock when they join.
    for thread in ["roctap-worker", "roctap-sim"] {
        on_each_sdk("a panic", |sdk, folder| {
            let source = workspace().join("integration/tests/ends/broken_clock.c");
            succeed(
                command("cc", folder).args(["-shared", "-fPIC", "-o", "broken.so"]).arg(source),
            );
            let work = "threads=2 repeat=20000 push=step launch pop end sync end sleep=200";
            let script = format!(
                "--instant mark=before sleep=1000 system=touch${{IFS}}{thread} {work} exit=6"
            );
            let mut job = within("env LD_PRELOAD=./broken.so", &sdk.traced(folder, "", &script));
            let ran = run(&mut job);
            assert_eq!(ran.status.code(), Some(6), "{}", ran.stderr);
            assert_eq!(ran.stderr.matches("a bug in roctap").count(), 1, "{}", ran.stderr);
            assert_eq!(
                numbers(&trace(folder), ["select count(*) from slice where name = 'before'"]),
                [1]
            );
        });
    }
}
