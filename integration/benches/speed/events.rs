//! Events with the mix and the jitter of a PyTorch job.

use std::sync::Arc;

use fastrand::Rng;
use roctap_timeline::*;

pub(crate) const START: u64 = 342_331_487_543_011;
pub(crate) const THREAD: ThreadId = ThreadId(4242);
const KERNELS_PER_RANGE: u64 = 250;

/// Each function with its longest time. Queries are four calls in five.
const FUNCTIONS: [(&str, u64); 7] = [
    ("hipGetDevice", 250),
    ("hipGetLastError", 120),
    ("hipGetDevice", 250),
    ("__hipPushCallConfiguration", 200),
    ("__hipPopCallConfiguration", 150),
    ("hipLaunchKernel", 6000),
    ("hipStreamIsCapturing", 400),
];

fn after(random: &mut Rng, previous: u64, longest: u64) -> Interval {
    let start = previous + random.u64(50..2000);
    Interval::new(start, start + random.u64(longest / 3..longest))
}

pub(crate) fn calls(count: usize) -> Vec<Call> {
    let names = FUNCTIONS.map(|(name, _)| Name::new(name));
    let (mut random, mut now, mut function) = (Rng::with_seed(1), START, 0);
    let call = |id| {
        function = (function + 1 + usize::from(random.u8(..) < 30)) % FUNCTIONS.len();
        let interval = after(&mut random, now, FUNCTIONS[function].1);
        now = interval.end.0;
        let call = Call::new(Category::HipApi, names[function].clone(), THREAD, interval);
        Call { id: CallId(id), correlation: CorrelationId::new(id), ..call }
    };
    (1..=count as u64).map(call).collect()
}

/// Ranges of launches of 300 kernels, with jittered times, at `rate` events a traced second.
pub(crate) fn launches(events: u64, rate: u64, sink: &mut impl Sink) {
    let mut random = Rng::with_seed(1);
    let mut launches: Vec<Launch> = (0..300).map(launch).collect();
    let name = Name::new("hipLaunchKernel");
    let mut call = Call::new(Category::HipApi, name, THREAD, Interval::default());
    let (mut now, mut range) = (START, range());
    for id in 1..=events / 2 / KERNELS_PER_RANGE {
        sink.accept(&Event::Progress(Timestamp(now)));
        (range.id, range.start) = (RangeId(id), Timestamp(now));
        sink.accept(&Event::RangeBegin(&range));
        let parent = Some(Parent { range: range.id, inferred: false });
        for index in 0..KERNELS_PER_RANGE {
            now += random.u64(..4_000_000_000 / rate);
            let kernel = random.usize(..launches.len());
            let (number, launch) = (id * KERNELS_PER_RANGE + index, &mut launches[kernel]);
            call.interval = Interval::new(now, now + random.u64(2000..9000));
            (call.parent, call.correlation) = (parent, CorrelationId::new(number));
            (launch.parent, launch.correlation) = (parent, call.correlation);
            (launch.id, launch.time) = (LaunchId(number), Some(call.interval.start));
            let start = now + random.u64(10_000..40_000);
            let interval =
                Interval::new(start, start + random.u64(2000..4000) * (1 + kernel as u64 / 16));
            sink.accept(&Event::Call(&call));
            sink.accept(&Event::Launched(launch));
            sink.accept(&Event::Executed(&Execution {
                launch,
                interval,
                oddities: Oddities::NONE,
                was_overdue: false,
                hotspots: &[],
                thread_trace: None,
            }));
        }
        let (end, oddities) = (Timestamp(now), Oddities::NONE);
        sink.accept(&Event::RangeEnd { range: &range, end, oddities, trace_id: None });
        sink.accept(&Event::RangeDone(&range, &RangeWork::default()));
    }
}

pub(crate) fn launch(index: u64) -> Launch {
    let arguments = "c10::BFloat16, std::array<char*, 3ul>, ".repeat(index as usize % 6);
    let name = format!("void at::native::elementwise_kernel<{arguments}{index}>(int)");
    let kernel = Kernel {
        symbol: Arc::new(KernelSymbol::new(index, &name, None)),
        dispatch_id: index,
        queue: 1,
        grid: Dim3([65_536, 1, 1]),
        workgroup: Dim3([256, 1, 1]),
        lds_bytes: 0,
        scratch_bytes: 0,
    };
    let launch = Launch::new(Work::Kernel(kernel), Some(GpuId(0)));
    Launch { thread: Some(THREAD), stream: Some(StreamId(1)), ..launch }
}

fn range() -> Range {
    Range {
        id: RangeId(0),
        parent: None,
        depth: 0,
        kind: RangeKind::PushPop,
        thread: THREAD,
        start: Timestamp(0),
        name: Name::new("step"),
        contexts: Vec::new(),
        correlation: None,
    }
}
