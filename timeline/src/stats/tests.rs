use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{
    Argument, Call, Dim3, Kernel, KernelSymbol, Launch, Notice, ThreadId, Timeline, UnixNanos,
    Value,
};

fn add(stats: &mut Stats, play: impl Fn(&mut dyn Sink)) {
    let Ok(()) = stats.add(|sink| {
        play(sink);
        Ok::<_, Infallible>(())
    });
}

fn run_kernel(sink: &mut dyn Sink, name: &str, interval: Interval) {
    let kernel = Kernel {
        symbol: Arc::new(KernelSymbol::new(1, name, None)),
        dispatch_id: 0,
        queue: 0,
        grid: Dim3::default(),
        workgroup: Dim3::default(),
        lds_bytes: 0,
        scratch_bytes: 0,
    };
    let launch = Launch::new(Work::Kernel(kernel), Some(GpuId(0)));
    sink.accept(&Event::Executed(&Execution {
        launch: &Launch { thread: Some(ThreadId(1)), ..launch },
        interval,
        oddities: Oddities::NONE,
        was_overdue: false,
        hotspots: &[],
        thread_trace: None,
    }));
}

fn call(name: &str, thread: u32, start: u64, end: u64) -> Call {
    Call::new(Category::HipApi, Name::new(name), ThreadId(thread), Interval::new(start, end))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn gpu_time_equals_counting_every_nanosecond_in_any_order(
        kernels in prop::collection::vec((1..900u64, 1..30u64, any::<bool>()), 1..10 * activity::WINDOW),
    ) {
        let mut stats = Stats::default();
        add(&mut stats, |sink| {
            for &(start, length, is_rccl) in &kernels {
                let name = if is_rccl { "ncclDevKernel_Generic" } else { "gemm" };
                run_kernel(sink, name, Interval::new(start, start + length));
            }
        });
        let [compute, rccl] = [false, true].map(|kind| {
            let of_kind = kernels.iter().filter(|kernel| kernel.2 == kind);
            of_kind.flat_map(|&(start, length, _)| start..start + length).collect::<BTreeSet<_>>()
        });
        let busy: Vec<u64> = compute.union(&rccl).copied().collect();
        let mut gaps: Vec<u64> = busy.array_windows().map(|[a, b]| b - a - 1).filter(|&gap| gap > 0).collect();
        gaps.sort_by(|a, b| b.cmp(a));

        let own = &stats.processes[0];
        let time = &own.gpus[&GpuId(0)];
        prop_assert_eq!(time.busy_nanos(), busy.len() as u64);
        prop_assert_eq!(time.idle_nanos(), gaps.iter().sum::<u64>());
        prop_assert_eq!(time.communication_nanos(), rccl.len() as u64);
        prop_assert_eq!(time.exposed_communication_nanos(), rccl.difference(&compute).count() as u64);
        gaps.truncate(activity::MOST_GAPS);
        prop_assert_eq!(own.gaps.iter().map(|gap| gap.interval.nanos()).collect::<Vec<_>>(), gaps);
    }

    #[test]
    fn percentiles_are_close_to_those_of_sorting(
        mut all in prop::collection::vec((0..3000u64, 0..3u32).prop_map(|(n, scale)| n << (scale * 9)), 1..400),
        percent in 1..=100u64,
    ) {
        let mut durations = Durations::default();
        all.iter().for_each(|&nanos| durations.add(nanos));
        all.sort_unstable();
        let exact = all[(all.len() * percent as usize).div_ceil(100) - 1];
        let given = durations.percentile(percent);
        prop_assert!(all.contains(&given) && (exact..=exact + exact / 128).contains(&given));
        prop_assert_eq!((durations.min(), durations.max()), (all[0], all[all.len() - 1]));
    }
}

#[test]
fn a_gap_names_what_the_launching_thread_did() {
    let mut stats = Stats::default();
    add(&mut stats, |sink| {
        run_kernel(sink, "first", Interval::new(10, 100));
        run_kernel(sink, "void second<int>(int)", Interval::new(1100, 1200));
        let mut timeline = Timeline::new(|event: &Event<'_>| sink.accept(event));
        timeline.call(call("hipEventSynchronize", 2, 10, 1200));
        timeline.push_range(ThreadId(1), Timestamp(10), Name::new("step"), None);
        timeline.push_range(ThreadId(1), Timestamp(40), Name::new("load batch"), None);
        timeline.call(call("hipMalloc", 1, 50, 300));
        timeline.call(call("hipFree", 1, 300, 600));
        timeline.call(call("hipMalloc", 1, 600, 800));
        timeline.pop_range(ThreadId(1), Timestamp(900));
        timeline.push_range(ThreadId(1), Timestamp(900), Name::new("forward"), None);
        timeline.pop_range(ThreadId(1), Timestamp(1150));
        timeline.pop_range(ThreadId(1), Timestamp(1200));
        drop(timeline.close());
    });
    let [gap] = &stats.processes[0].gaps[..] else { panic!("not one gap") };
    assert_eq!(gap.interval, Interval::new(100, 1100));
    assert_eq!(gap.call, Some((Name::new("hipMalloc"), 400)));
    assert_eq!(gap.range.as_deref(), Some("load batch"));
    assert_eq!(gap.next_kernel.as_deref(), Some("second<int>"));
}

#[test]
fn the_late_rank_is_found_across_boot_clocks() {
    let mut stats = Stats::default();
    // Rank 1's wall clock has stepped. Rank 2's host booted 5,000 ns earlier.
    let ranks = [("a", 9000, [100, 200]), ("a", 9900, [170, 230]), ("b", 4000, [5110, 5205])];
    for (rank, (boot, epoch, starts)) in (0..).zip(ranks) {
        add(&mut stats, |sink| {
            let process = Process { boot_id: Some(boot.into()), ..Process::default() };
            sink.accept(&Event::Process(&process));
            sink.accept(&Event::Clock(ClockPair { boot: Timestamp(0), unix: UnixNanos(epoch) }));
            for (sequence, start) in (1..).zip(starts) {
                let arguments = [("communicator", 7), ("sequence", sequence), ("rank", rank)];
                let arguments =
                    arguments.map(|(key, n)| Argument { key, value: Value::Unsigned(n) });
                sink.accept(&Event::Call(&Call {
                    category: Category::RcclApi,
                    arguments: arguments.into(),
                    ..call("ncclAllReduce", 1, start, start + 5)
                }));
            }
        });
    }
    let who = Participant { communicator: 7, process: 1, rank: Some(1) };
    let late = Lateness { count: 2, nanos: 100, worst_nanos: 70, worst_sequence: 1 };
    assert_eq!(stats.collectives.lateness(), [(who, late)].into());
}

#[test]
fn endless_names_share_one_sum() {
    let most = Tally::<Name, Remarked>::MOST_KEYS as u64;
    let mut stats = Stats::default();
    add(&mut stats, |sink| {
        for number in (0..most + 50).chain([0]) {
            let text = Name::new(&number.to_string());
            sink.accept(&Event::Notice(&Notice { time: Timestamp(1), text, lost_events: 2 }));
        }
    });
    let repeated = stats.notices.iter().filter(|(_, remarked)| remarked.count > 1);
    let repeated: Vec<_> =
        repeated.map(|(text, sum)| (text.map(Name::as_str), sum.count)).collect();
    assert_eq!(repeated, [(Some("0"), 2), (None, 50)]);
    assert_eq!(stats.lost_events, 2 * (most + 51));
}

#[test]
fn a_pause_is_not_idle_time() {
    let mut stats = Stats::default();
    add(&mut stats, |sink| {
        for start in [100, 130, 5000, 5050] {
            run_kernel(sink, "gemm", Interval::new(start, start + 10));
        }
        for (time, text) in [(150, Notice::PAUSED), (4990, Notice::RESUMED)] {
            let (time, text) = (Timestamp(time), Name::new(text));
            sink.accept(&Event::Notice(&Notice { time, text, lost_events: 0 }));
        }
    });
    let process = &stats.processes[0];
    let gaps: Vec<u64> = process.gaps.iter().map(|gap| gap.interval.nanos()).collect();
    assert_eq!((process.gpus[&GpuId(0)].idle_nanos(), gaps), (60, vec![40, 20]));
}
