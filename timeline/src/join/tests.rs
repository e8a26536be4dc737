use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

const MAIN: ThreadId = ThreadId(1);

fn kernel(thread: ThreadId, time: u64) -> Launch {
    let symbol = Arc::new(KernelSymbol::new(1, "kernel", None));
    let size = Dim3([1; 3]);
    let kernel = Kernel {
        symbol,
        dispatch_id: time,
        queue: 0,
        grid: size,
        workgroup: size,
        lds_bytes: 0,
        scratch_bytes: 0,
    };
    Launch {
        thread: Some(thread),
        time: Some(Timestamp(time)),
        ..Launch::new(Work::Kernel(kernel), Some(GpuId(0)))
    }
}

fn call(thread: ThreadId, time: u64) -> Call {
    Call::new(Category::HipApi, Name::new("call"), thread, Interval::at(Timestamp(time)))
}

fn timeline<S: Sink>(sink: S) -> Timeline<S> {
    let mut timeline = Timeline::new(sink);
    timeline.begin_process(&Process { pid: MAIN.0, traces_calls: true, ..Process::default() });
    timeline
}

#[test]
fn work_belongs_to_the_range_that_launched_it_whenever_it_ran() {
    let mut seen = Vec::new();
    let mut timeline = timeline(|event: &Event<'_>| match event {
        Event::Executed(ran) => {
            seen.push(format!("kernel, inferred {}", ran.launch.parent.unwrap().inferred))
        }
        Event::RangeDone(range, work) => {
            seen.push(format!("{}: {} in {} ns", range.name, work.kernels, work.kernel_nanos))
        }
        _ => {}
    });
    timeline.push_range(MAIN, Timestamp(10), Name::new("step"), None);
    timeline.launch(WorkKey::Dispatch(1), kernel(MAIN, 11));
    timeline.push_range(MAIN, Timestamp(12), Name::new("backward"), None);
    timeline.launch(WorkKey::Dispatch(2), kernel(ThreadId(2), 13));
    timeline.pop_range(MAIN, Timestamp(14));
    timeline.pop_range(MAIN, Timestamp(15));
    timeline.finish(WorkKey::Dispatch(2), Interval::new(50, 70));
    timeline.finish(WorkKey::Dispatch(1), Interval::new(45, 40));
    drop(timeline.close());
    assert_eq!(
        seen,
        [
            "kernel, inferred true",
            "backward: 1 in 20 ns",
            "kernel, inferred false",
            "step: 2 in 25 ns"
        ]
    );
}

/// Checks the order that [`Event`] promises.
#[derive(Default)]
struct Order {
    live_ranges: HashSet<RangeId>,
    open_calls: HashSet<CallId>,
    arrows: HashMap<CallId, u32>,
    launched: HashSet<LaunchId>,
    calls: usize,
    executed: usize,
}

impl Sink for Order {
    fn accept(&mut self, event: &Event<'_>) {
        let is_live = |parent: Option<Parent>| {
            parent.is_none_or(|parent| self.live_ranges.contains(&parent.range))
        };
        match *event {
            Event::RangeBegin(range) => assert!(
                range.parent.is_none_or(|id| self.live_ranges.contains(&id))
                    && self.live_ranges.insert(range.id)
            ),
            Event::RangeEnd { range, .. } => assert!(self.live_ranges.contains(&range.id)),
            Event::RangeDone(range, _) => assert!(self.live_ranges.remove(&range.id)),
            Event::Call(call) | Event::CallBegin(call) => {
                assert!(
                    is_live(call.parent) && self.arrows.insert(call.id, call.launches).is_none()
                );
                self.open_calls.extend(matches!(event, Event::CallBegin(_)).then_some(call.id));
                self.calls += 1;
            }
            Event::CallEnd(call) => {
                assert!(is_live(call.parent) && self.open_calls.remove(&call.id))
            }
            Event::Launched(launch) => {
                assert!(
                    launch
                        .call
                        .is_none_or(|call| call.late == (call.index >= self.arrows[&call.id]))
                );
                assert!(is_live(launch.parent) && self.launched.insert(launch.id));
            }
            Event::Executed(ran) => {
                assert!(is_live(ran.launch.parent) && self.launched.remove(&ran.launch.id));
                assert_eq!(ran.launch.call.is_none(), ran.oddities.contains(Oddity::LaunchNotSeen));
                self.executed += 1;
            }
            _ => {}
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn any_input_keeps_the_promised_order_and_loses_nothing(steps in prop::collection::vec((0..12u8, 1..3u32, 0..4u64), 0..80)) {
        let mut timeline = timeline(Order::default());
        let (mut calls, mut launches) = (0, 0);
        for (index, (step, thread, key)) in (1..).zip(steps) {
            let (thread, time) = (ThreadId(thread), Timestamp(index * 20_000_000));
            match step {
                0 => timeline.push_range(thread, time, Name::new("pushed"), None),
                1 => timeline.pop_range(thread, time),
                2 => timeline.start_range(key, thread, time, Name::new("started"), None),
                3 => _ = timeline.stop_range(key, time),
                4 => timeline.call(call(thread, time.0)),
                5 => timeline.begin_call(call(thread, time.0)),
                6 => timeline.end_call(thread, time, []),
                7 | 8 => timeline.launch(WorkKey::Dispatch(key), kernel(thread, time.0)),
                9 => _ = timeline.finish(WorkKey::Dispatch(key), Interval::at(time)),
                10 => timeline.advance(time),
                _ => timeline.end_thread(thread, time),
            }
            calls += usize::from(matches!(step, 4 | 5));
            launches += usize::from(matches!(step, 7 | 8));
        }
        let order = timeline.close();
        prop_assert_eq!((order.calls, order.executed), (calls, launches));
        prop_assert!(order.live_ranges.is_empty() && order.open_calls.is_empty() && order.launched.is_empty());
    }
}
