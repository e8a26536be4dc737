//! What a week-long job needs: flat memory, segments, capture windows and a disk that may fail.

use std::os::unix::fs::PermissionsExt;

use roctap_integration::command::{
    outputs, roctap, run, start, succeed, trace, wait_until, within,
};
use roctap_integration::perfetto::numbers;
use roctap_integration::simulation::{Sdk, on_each_sdk, report};

const MARKERS: &str = "select count(*) from slice where category = 'marker_api'";

/// The KiB by which the process grew between the measurements `before` and `after`.
fn growth(sdk: &Sdk, folder: &std::path::Path, flags: &str, script: &str) -> (i64, String) {
    let ran = succeed(&mut sdk.traced(folder, flags, script));
    let kib = |label: &str| report(&ran)["measurements"][label].as_i64().unwrap();
    (kib("after") - kib("before"), ran.stderr)
}

/// The losses in a closing line.
fn lost(stderr: &str) -> i64 {
    stderr.split_once(" events LOST").unwrap().0.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn launches_do_not_make_the_sdk_leak() {
    on_each_sdk("the SDK's leak", |sdk, folder| {
        // Unshared, the second part would leak 15 MiB. A range stays at its level.
        let script = "--instant repeat=60 repeat=1000 launch end sleep=2 end rss=before repeat=300 repeat=1000 launch end sleep=1 end rss=after";
        let (kib, stderr) = growth(sdk, folder, "", script);
        assert!(kib < 8 << 10 && stderr.lines().count() == 1, "{kib} KiB; {stderr}");
        let ran = succeed(&mut sdk.traced(folder, "-o level", "--instant repeat=20000 launch end sleep=100 launch level start=theirs threads=1 stop end"));
        assert!(ran.stdout.starts_with("level 0 0"), "{}", ran.stdout);
        assert_eq!(numbers(&folder.join("roctap-out/level.pftrace"), [MARKERS]), [2]);
    });
}

#[test]
fn tracing_stops_before_an_unavoidable_leak_endangers_the_job() {
    on_each_sdk("the leak limit", |sdk, folder| {
        let ran = succeed(&mut sdk.traced(
            folder,
            "--sdk-leak-limit 1",
            "--instant repeat=100 repeat=1000 dispatch end sleep=5 end",
        ));
        assert!(ran.stderr.contains("no longer traced"), "{}", ran.stderr);
        let [kernels] = numbers(
            &trace(folder),
            ["select count(*) from slice where category = 'kernel_dispatch'"],
        );
        assert!((19_000..100_000).contains(&kernels), "{kernels}");
    });
}

#[test]
fn endless_names_streams_and_threads_take_no_more_memory() {
    on_each_sdk("endless names", |sdk, folder| {
        let work =
            "threads=4 stream=s{} repeat=20 push=range{} launch pop end sync destroy-stream end";
        let script =
            format!("--instant repeat=5000 {work} end rss=before repeat=5000 {work} end rss=after");
        let (kib, stderr) = growth(sdk, folder, "", &script);
        assert!(kib < 12 << 10 && stderr.contains("none lost"), "{kib} KiB; {stderr}");
    });
}

#[test]
fn segments_open_alone_and_merge_whole() {
    on_each_sdk("segments", |sdk, folder| {
        let script =
            "--instant name-thread=main push=epoch repeat=30000 push=step{} launch pop end pop";
        succeed(&mut sdk.traced(folder, "--segment-size 300KB", script));
        let segments = outputs(folder, ".pftrace");
        assert!(segments.len() > 2);
        let named = "select count(*) from slice join thread_track t on t.id = track_id join thread using (utid) where slice.name = 'epoch' and thread.name = 'main'";
        assert_eq!(
            numbers(&segments[1], [named, "select count(*) from slice where name is null"]),
            [1, 0]
        );
        succeed(roctap(folder).args(["merge", "roctap-out", "-o", "all.pftrace"]));
        let merged = numbers(
            &folder.join("all.pftrace"),
            [MARKERS, "select count(*) from flow", "select count(*) from slice where dur < 0"],
        );
        assert_eq!(merged, [30_001, 30_000, 0]);
    });
}

#[test]
fn keep_holds_the_newest_and_deletes_only_its_own() {
    on_each_sdk("--keep", |sdk, folder| {
        succeed(&mut sdk.traced(folder, "-o run", "mark=earlier"));
        succeed(&mut sdk.traced(
            folder,
            "-o run --keep 400KB",
            "--instant repeat=150000 mark=m{} end mark=last",
        ));
        let files = outputs(folder, ".pftrace");
        let bytes: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!((200_000..410_000).contains(&bytes), "{bytes}");
        assert!(
            files.iter().all(|file| file.metadata().unwrap().permissions().mode() & 0o007 == 0)
        );
        assert!(
            succeed(roctap(folder).arg("stats")).stderr.contains("the segment before it is not")
        );
        let [.., newest, earlier] = &files[..] else { panic!("{files:?}") };
        assert_eq!(numbers(earlier, ["select count(*) from slice where name = 'earlier'"]), [1]);
        assert_eq!(numbers(newest, ["select count(*) from slice where name = 'last'"]), [1]);
    });
}

#[test]
fn a_disk_that_fails_is_one_line_and_every_loss_is_counted() {
    let script = "--instant repeat=100000 mark=m{} end sleep=500 mark=last";
    on_each_sdk("a failing disk", |sdk, folder| {
        std::fs::write(folder.join("file"), "").unwrap();
        for (flags, words) in
            [("-d file/out", "cannot write"), ("--min-free 1000PB", "stopped writing")]
        {
            let stderr = succeed(&mut sdk.traced(folder, flags, script)).stderr;
            assert_eq!(
                (stderr.lines().count(), stderr.matches(words).count(), lost(&stderr)),
                (2, 1, 100_001),
                "{stderr}"
            );
        }
        // A limit on the size of files stands for a disk that fills up midway.
        let stderr =
            succeed(&mut within("prlimit --fsize=200000", &sdk.traced(folder, "", script))).stderr;
        let [written] = numbers(&trace(folder), [MARKERS]);
        assert!(written > 0 && written + lost(&stderr) == 100_001, "{written}; {stderr}");
    });
}

#[test]
fn a_stalled_disk_is_one_line_and_holds_up_neither_the_job_nor_its_exit() {
    on_each_sdk("a stalled disk", |sdk, folder| {
        // Opening a pipe that nobody reads hangs, as a stalled disk would.
        let stall =
            "until mv roctap-out/t.pftrace .; do sleep 0.1; done 2>&-; mkfifo roctap-out/t.pftrace";
        std::fs::write(folder.join("stall"), stall).unwrap();
        // Texts that neither compress nor repeat within deflate's window.
        let mut random = fastrand::Rng::with_seed(1);
        let mut mark =
            || format!("mark={} ", (0..20_000).map(|_| random.alphanumeric()).collect::<String>());
        let marks = mark() + &mark() + &mark();
        let script = format!("--instant mark=first system=sh${{IFS}}stall repeat=500 {marks} end");
        let stderr = succeed(&mut sdk.traced(folder, "-o t", &script)).stderr;
        assert_eq!(
            (stderr.lines().count(), stderr.matches("does not keep up").count()),
            (2, 1),
            "{stderr}"
        );
        assert_eq!((numbers(&folder.join("t.pftrace"), [MARKERS]), lost(&stderr)), ([1], 1500));
    });
}

#[test]
fn capture_opens_a_window_in_a_paused_job() {
    on_each_sdk("roctap capture", |sdk, folder| {
        let job = start(&mut sdk.traced(
            folder,
            "--paused",
            "launch sync repeat push=step launch sync pop sleep=5 end",
        ));
        let capture =
            |pid: u32| run(roctap(folder).args(["capture", &pid.to_string(), "--seconds", "0.5"]));
        assert!(capture(std::process::id()).stderr.contains("--paused"));
        assert!(!folder.join("roctap-out").exists());
        wait_until("the job to listen", || capture(job.id()).status.success());
        std::thread::sleep(std::time::Duration::from_secs(1));
        job.signal("KILL");
        let [kernels, span] = numbers(
            &trace(folder),
            [
                "select count(*) from slice where category = 'kernel_dispatch'",
                "select max(ts) - min(ts) from slice where category = 'kernel_dispatch'",
            ],
        );
        assert!(kernels > 0 && span < 1_000_000_000, "{kernels} kernels in {span} ns");
    });
}

#[test]
fn collection_periods_leave_gaps() {
    on_each_sdk("collection periods", |sdk, folder| {
        succeed(&mut sdk.traced(folder, "-P 0.5:0.4:2", "init for=2200 mark=tick sleep=2 end"));
        let gaps = "select count(*) from (select ts - lag(ts) over (order by ts) as gap from slice where name = 'tick') where gap > 350e6";
        assert_eq!(numbers(&trace(folder), [gaps]), [1]);
    });
}

#[test]
fn ranks_of_mpirun_get_their_own_files_and_merge() {
    on_each_sdk("ranks under mpirun", |sdk, folder| {
        if std::process::Command::new("mpirun").arg("--version").output().is_err() {
            return roctap_integration::skip("ranks under mpirun", "no mpirun");
        }
        let traced = sdk.traced(folder, "-o job", "all-reduce sync");
        succeed(&mut within(
            "mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n 3",
            &traced,
        ));
        assert_eq!(outputs(folder, ".pftrace").len(), 3);
        succeed(roctap(folder).args(["merge", "roctap-out", "-o", "all.pftrace"]));
        let seen = numbers(
            &folder.join("all.pftrace"),
            [
                "select count(distinct name) from process where name like 'rank _:%'",
                "select count(*) from flow join slice on slice.id = slice_out where name = 'ncclAllReduce'",
            ],
        );
        assert_eq!(seen, [3, 3]);
    });
}
