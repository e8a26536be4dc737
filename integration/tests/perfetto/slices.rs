//! Times and arrows are exact, whatever happens to chunks and segments.

use roctap_integration::perfetto::numbers;
use roctap_perfetto::{PerfettoExporter, Settings};
use roctap_timeline::*;

use crate::random_run::random_run;
use crate::support::{Drawing, Files, Folder, SECOND, call, kernel, process, trace};

const NOTHING: [&String; 0] = [];

/// Each run's segments, and what all should show.
fn runs(files: impl Fn(u32) -> Files) -> (Vec<Vec<Vec<u8>>>, Drawing) {
    let mut expected = Drawing::default();
    let runs = (1..=30).map(|seed| random_run(seed, files(seed), &mut expected)).collect();
    assert!(expected.slices.len() > 5000 && expected.arrows.len() > 500);
    (runs, expected)
}

/// Among the first 24 chunks, so that the last is written.
fn some_refused(seed: u32) -> u64 {
    fastrand::Rng::with_seed(seed.into()).u64(..1 << 24)
}

#[test]
fn every_slice_and_arrow_is_exact() {
    let (runs, expected) = runs(|_| Files::default());
    let found = Drawing::of(&Folder::new().save("trace", &runs.concat().concat()));
    assert_eq!(found.beyond(&expected), NOTHING);
    assert_eq!(expected.beyond(&found), NOTHING);
    assert_eq!(found.slices.len(), expected.slices.len());
}

#[test]
fn sequence_ids_suit_perfetto_52() {
    let trace = runs(|_| Files::new(1, 0)).0.concat().concat();
    let mut packets = roctap_protos::Packets::new(trace.as_slice());
    let packets = std::iter::from_fn(|| packets.next_packet().unwrap());
    let highest = packets.filter_map(|packet| packet.trusted_packet_sequence_id).max();
    assert!(highest.unwrap() < 1 << 31);
}

#[test]
fn merged_segments_show_everything_once() {
    let (runs, expected) = runs(|seed| Files::new(1 + seed % 4, 0));
    let (folder, mut segments) = (Folder::new(), runs.concat());
    segments.reverse();
    let (merged, warnings) = folder.merge(&segments);
    let found = Drawing::of(&merged);
    assert_eq!(found.beyond(&expected), NOTHING);
    assert_eq!(expected.beyond(&found), NOTHING);
    assert_eq!((found.slices.len(), warnings), (expected.slices.len(), vec![]));
}

#[test]
fn dropped_chunks_are_counted_and_spoil_nothing_else() {
    let (runs, expected) = runs(|seed| Files::new(seed % 3, some_refused(seed)));
    let found = Drawing::of(&Folder::new().merge(&runs.concat()).0);
    assert_eq!(found.beyond(&expected), NOTHING);
    assert_eq!(found.slices.iter().find(|slice| slice.ends_with("open")), None);
    assert_eq!(found.lost, expected.lost);
    let missing = expected.slices.difference(&found.slices).filter(|it| !it.starts_with("waiting"));
    // An end that was dropped is written again, so fewer are missing than were counted.
    assert!((1..=found.lost).contains(&(missing.count() as u64)));
}

#[test]
fn a_segment_opens_alone() {
    let (runs, expected) = runs(|seed| Files::new(2, some_refused(seed) * u64::from(seed % 2)));
    // Processes do not disturb one another, so one file serves for a segment of each.
    let chosen: Vec<_> =
        runs.iter().enumerate().map(|(n, run)| run[n % run.len()].clone()).collect();
    let found = Drawing::of(&Folder::new().save("trace", &chosen.concat()));
    assert_eq!(found.beyond(&expected), NOTHING);
    assert!(found.slices.len() > 300 && !found.arrows.is_empty());
}

#[test]
fn missing_segments_are_reported_and_spoil_nothing_else() {
    let (runs, expected) = runs(|_| Files::new(2, 0));
    let kept: Vec<_> = runs.iter().flat_map(|run| run.iter().step_by(2)).cloned().collect();
    let folder = Folder::new();
    let (merged, warnings) = folder.merge(&kept);
    assert_eq!(Drawing::of(&merged).beyond(&expected), NOTHING);
    assert_eq!(warnings.len(), kept.len() - runs.len());
}

#[test]
fn a_long_range_does_not_stretch_a_late_segment() {
    let segments = trace(&process(7, "train"), Files::new(1, 0), |timeline| {
        timeline.advance(Timestamp(SECOND));
        timeline.push_range(ThreadId(7), Timestamp(SECOND), Name::new("epoch"), None);
        timeline.emit(&Event::MemoryInUse { gpu: GpuId(0), time: Timestamp(SECOND), bytes: 99 });
        timeline.advance(Timestamp(3600 * SECOND));
        timeline.pop_range(ThreadId(7), Timestamp(3601 * SECOND));
    });
    let queries = [
        "select end_ts - start_ts from trace_bounds",
        "select extract_arg(arg_set_id, 'debug.began_ns') from slice where name = 'epoch'",
        "select cast(value as int) from counter",
    ];
    assert_eq!(
        numbers(&Folder::new().save(1, &segments[1]), queries),
        [3_000_000_000, 1_000_000_000, 99]
    );
}

#[test]
fn a_file_with_a_huge_graph_and_deep_ranges_is_whole() {
    let (process, thread, kernels) = (process(7, "graph"), ThreadId(7), 40_000);
    let mut timeline =
        Timeline::new(PerfettoExporter::new(&process, Files::new(5, 0), Settings::default()));
    timeline.begin_process(&process);
    for depth in 0..600 {
        timeline.push_range(thread, Timestamp(SECOND + depth), Name::new("deep"), None);
    }
    timeline.begin_call(call("hipGraphLaunch", thread, 2 * SECOND, 0));
    for id in 1..=kernels {
        let launch = Launch { thread: Some(thread), ..kernel(&format!("k{id}"), id) };
        timeline.launch(WorkKey::Dispatch(id), launch);
        timeline.finish(WorkKey::Dispatch(id), Interval::new(2 * SECOND + id, 2 * SECOND + id + 3));
    }
    timeline.end_call(thread, Timestamp(2 * SECOND + 30_000), []);
    let (files, report) = timeline.close().finish();
    assert!(files.segments.len() > 1);
    let queries = [
        "select count(*) from slice where category != 'gpu_range' and dur >= 0",
        "select sum(dur) from slice where category = 'kernel_dispatch'",
        "select count(distinct slice_in) from flow join slice on slice.id = slice_out
         where name = 'hipGraphLaunch'",
    ];
    let found = numbers(&Folder::new().merge(&files.segments).0, queries).map(|n| n as u64);
    assert_eq!((found, report.written), ([kernels + 601, 3 * kernels, kernels], kernels + 601));
}

#[test]
fn a_call_that_outlasts_the_range_around_it_is_drawn_in_two_parts() {
    let (thread, folder) = (ThreadId(7), Folder::new());
    let segments = trace(&process(7, "odd"), Files::default(), |timeline| {
        timeline.push_range(thread, Timestamp(10), Name::new("range"), None);
        timeline.begin_call(call("call", thread, 20, 0));
        timeline.pop_range(thread, Timestamp(30));
        timeline.end_call(thread, Timestamp(40), []);
    });
    let found = Drawing::of(&folder.save("trace", &segments[0]));
    assert_eq!(Vec::from_iter(found.slices), ["call 20 30", "call 30 40", "range 10 30"]);
}
