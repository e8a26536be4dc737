use std::collections::HashMap;
use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::csv::CALLS;
use crate::{folder, import};

const KERNELS: &str = "Kernel_Name,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n";

fn run(calls: &str, kernels: &str) -> Vec<String> {
    let (calls, kernels) = (format!("{CALLS}{calls}"), format!("{KERNELS}{kernels}"));
    let run = folder(&[
        ("hip_api_trace.csv", calls.as_bytes()),
        ("kernel_trace.csv", kernels.as_bytes()),
    ]);
    import(run.path()).unwrap()
}

#[test]
fn a_kernel_takes_the_range_with_its_id_where_no_calls_are_traced() {
    let lines = run("MARKER_CORE_API,step,7,7,1,10,20\n", "k,7,1,500,600\n");
    assert_eq!(lines.last().unwrap(), "kernel k 0x0x0 500..600 gpu 0 in range 1");
}

#[test]
fn a_kernel_does_not_join_a_call_long_after_it() {
    let lines =
        run("HIP_RUNTIME_API,hipLaunchKernel,7,7,1,9000000000,9000000001\n", "k,7,1,500,600\n");
    assert_eq!(lines[1], "kernel k 0x0x0 500..600 gpu 0");
}

#[test]
fn a_range_that_crosses_a_call_or_an_earlier_range_is_started_and_stopped() {
    let rows = [
        ("MARKER_CORE", 10, 20),
        ("HIP", 15, 30),
        ("MARKER_CORE", 25, 40),
        ("MARKER_CORE", 50, 60),
        ("MARKER_CORE", 55, 70),
    ];
    let rows: String =
        rows.iter().map(|(api, start, end)| format!("{api}_API,f,7,7,0,{start},{end}\n")).collect();
    assert_eq!(
        run(&rows, "")[2..],
        ["StartStop f 10..20", "StartStop f 25..40", "PushPop f 50..60", "StartStop f 55..70"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Ids repeat and are 0, and ranges cross.
    #[test]
    fn every_record_keeps_its_times_and_no_join_is_false(
        host in prop::collection::vec((any::<bool>(), 0..3_u32, 0..30_u64, 1..200_u64, 1..60_u64), 0..40),
        kernels in prop::collection::vec((0..30_u64, 1..300_u64, 0..60_u64), 0..40),
    ) {
        let (mut host_rows, mut kernel_rows, mut expected) = (String::new(), String::new(), Vec::new());
        let mut calls: HashMap<u64, Vec<u64>> = HashMap::new();
        for (is_range, thread, id, start, length) in host {
            let (domain, end) = (if is_range { "MARKER_CORE_API" } else { "HIP_RUNTIME_API" }, start + length);
            writeln!(host_rows, "{domain},f,7,{thread},{id},{start},{end}").unwrap();
            if is_range {
                expected.push(format!("range f {start}..{end}"));
            } else {
                calls.entry(id).or_default().push(start);
                expected.push(format!("hip_api f {start}..{end} thread {}", if thread == 0 { 7 } else { thread }));
            }
        }
        for (id, start, length) in kernels {
            writeln!(kernel_rows, "k,1,{id},{start},{}", start + length).unwrap();
            let from = match calls.get(&id).map(Vec::as_slice) {
                Some([only]) if id != 0 => format!(" from {only}"),
                _ => String::new(),
            };
            expected.push(format!("kernel k 0x0x0 {start}..{} gpu 0{from}", start + length));
        }
        let plain = |line: &String| {
            line.split(" in range").next().unwrap().replace("PushPop", "range").replace("StartStop", "range")
        };
        let lines = run(&host_rows, &kernel_rows);
        let mut found: Vec<String> = lines.iter().filter(|line| line.contains("..")).map(plain).collect();
        found.sort();
        expected.sort();
        prop_assert_eq!(found, expected);
    }
}

/// More than fits one sorted run, or the timeline's table of unfinished work.
#[test]
fn a_large_unsorted_run_is_whole() {
    const COUNT: u64 = 120_000;
    let (mut calls, mut kernels) = (String::new(), String::new());
    for id in (0..COUNT).map(|index| index * 7919 % COUNT + 1) {
        writeln!(calls, "HIP_RUNTIME_API,f,7,7,{id},{id}0,{id}5").unwrap();
        writeln!(kernels, "k,7,{id},{}0,{0}7", id + 2 * COUNT).unwrap();
    }
    let lines = run(&calls, &kernels);
    let expected =
        (1..=COUNT).map(|id| format!("kernel k 0x0x0 {}0..{0}7 gpu 0 from {id}0", id + 2 * COUNT));
    assert!(lines.into_iter().filter(|line| line.starts_with("kernel")).eq(expected));
}
