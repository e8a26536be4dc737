//! Merging ranks and hosts, and files that are torn.

use roctap_integration::perfetto::numbers;
use roctap_timeline::*;

use crate::layout::run_kernel;
use crate::support::{Files, Folder, SECOND, process, texts, trace};

const NOON: u64 = 1_800_000_000 * SECOND;

/// Pid 7 runs a kernel in each of `seconds` from `uptime` on, which its wall clock calls `wall`.
fn rank(index: u32, boot: &str, uptime: u64, wall: u64, seconds: u64) -> Vec<u8> {
    let rank = Some(Rank { index, world_size: None });
    let process = Process { rank, boot_id: Some(boot.into()), ..process(7, "train") };
    let segments = trace(&process, Files::default(), |timeline| {
        timeline.emit(&Event::ThreadName(ThreadId(7), &Name::new("main")));
        timeline.emit(&Event::Clock(ClockPair { boot: Timestamp(uptime), unix: UnixNanos(wall) }));
        for time in (0..seconds).map(|second| uptime + second * SECOND) {
            timeline.advance(Timestamp(time));
            run_kernel(timeline, &format!("k{index}"), time, Interval::new(time + 5, time + 9));
        }
    });
    segments.concat()
}

#[test]
fn equal_pids_stay_apart_and_boot_clocks_are_aligned() {
    // The wall clock of host b stepped between its two ranks.
    let ranks = [
        rank(0, "a", 5000 * SECOND, NOON, 1),
        rank(1, "b", 3 * SECOND, NOON + 100, 1),
        rank(2, "b", 3 * SECOND + 1, NOON + 777, 1),
    ];
    let folder = Folder::new();
    let once = std::fs::read(folder.merge(&ranks).0).unwrap();
    let (twice, warnings) = folder.merge(&[once, rank(3, "c", 9000 * SECOND, NOON + 200, 1)]);
    let queries = [
        "select p.name || ' ' || s.name || ' ' || (ts - 9000000000000) t from slice s
         join process_track on process_track.id = track_id join process p using (upid) order by 1",
        "select p.name || ' ' || s.name || ' ' || (s.ts - 9000000000000) t from perf_sample
         join thread using (utid) join process p using (upid) join slice s using (ts) order by 1",
        "select p.name || ' ' || b.name t from flow join slice a on a.id = slice_out
         join slice b on b.id = slice_in join thread_track on thread_track.id = a.track_id
         join thread using (utid) join process p using (upid) order by 1",
    ];
    let [kernels, samples, arrows] = texts(&twice, queries);
    let starts = [-195, -95, -94, 5].into_iter().enumerate();
    let expected: Vec<_> =
        starts.map(|(n, start)| format!("rank {n}: train k{n} {start}")).collect();
    assert_eq!((&kernels, &samples), (&expected, &expected));
    assert_eq!(arrows, [0, 1, 2, 3].map(|n| format!("rank {n}: train k{n}")));
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_torn_file_gives_what_is_whole_and_is_reported() {
    let traces = (0..200).map(|index| {
        let mut trace = rank(index, "a", SECOND, NOON, 4);
        let cut = trace.len() * (index as usize + 1) / 202;
        trace.truncate(cut);
        // A machine that goes down leaves zeros.
        trace.resize(cut + 4096 * (index as usize % 2), 0);
        trace
    });
    let folder = Folder::new();
    let (merged, warnings) = folder.merge(&traces.collect::<Vec<_>>());
    let count = |rank| format!("select count(*) from slice where name = 'k{rank}' and dur = 4");
    assert_eq!(numbers(&merged, [&count(0), &count(198), &count(199)]), [0, 4, 4]);
    let is_named = |index| warnings.iter().any(|line| line.contains(&format!("/{index}: ")));
    assert!((0..200).all(is_named));
}

#[test]
fn a_file_given_twice_counts_once() {
    let whole = rank(0, "a", SECOND, NOON, 4);
    let folder = Folder::new();
    let (merged, warnings) = folder.merge(&[whole[..whole.len() / 2].into(), whole]);
    assert_eq!(numbers(&merged, ["select count(*) from slice"]), [8]);
    assert!(warnings.concat().contains("/0: repeats "), "{warnings:?}");
}

#[test]
fn another_kind_of_file_is_refused_by_name() {
    let folder = Folder::new();
    for content in [&b"Domain,Function\n"[..], b"\x0a\x02\x40\x01"] {
        let error = roctap_perfetto::merge(&[folder.save("other", content)], &mut Vec::new());
        assert!(error.unwrap_err().to_string().contains("/other: not a trace of roctap's"));
    }
}
