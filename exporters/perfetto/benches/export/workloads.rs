//! Events with the mix and the jitter of a PyTorch job.

use std::sync::Arc;

use fastrand::Rng;
use roctap_timeline::*;

const START: u64 = 342_331_487_543_011;
const THREAD: ThreadId = ThreadId(4242);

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

fn kernels() -> Vec<Launch> {
    let launch = |id: u32| {
        let name = format!("void kernel_{id}<float>({}int)", "float*, ".repeat(id as usize % 40));
        let kernel = Kernel {
            symbol: Arc::new(KernelSymbol::new(id.into(), &name, Some(Registers::default()))),
            dispatch_id: 0,
            queue: 1,
            grid: Dim3([id * 256, 1, 1]),
            workgroup: Dim3([256, 1, 1]),
            lds_bytes: 0,
            scratch_bytes: 0,
        };
        let launch = Launch::new(Work::Kernel(kernel), Some(GpuId(0)));
        Launch { stream: Some(StreamId(1)), thread: Some(THREAD), ..launch }
    };
    (1..=200).map(launch).collect()
}

/// A launch is its call, its kernel, the arrow and the counter of kernels in flight.
pub(crate) fn launches(count: usize, sink: &mut impl Sink) {
    let (mut random, mut kernels, mut gpu_time) = (Rng::with_seed(1), kernels(), START);
    let name = Name::new("hipLaunchKernel");
    let mut call = Call::new(Category::HipApi, name, THREAD, Interval::new(START, START));
    (call.launches, call.stream) = (1, Some(StreamId(1)));
    for id in 1..=count as u64 {
        (call.id, call.correlation) = (CallId(id), CorrelationId::new(id));
        call.interval = after(&mut random, call.interval.end.0, 9000);
        let launch = &mut kernels[id as usize % 200];
        launch.call = Some(LaunchingCall { id: call.id, index: 0, late: false });
        (launch.time, launch.correlation) = (Some(call.interval.start), call.correlation);
        if let Work::Kernel(kernel) = &mut launch.work {
            kernel.dispatch_id = id;
        }
        let interval = after(&mut random, gpu_time.max(call.interval.end.0), 8000);
        gpu_time = interval.end.0;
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
        if id % 1000 == 0 {
            sink.accept(&Event::Progress(call.interval.end));
        }
    }
}

pub(crate) fn ranges(count: usize, sink: &mut impl Sink) {
    let names: Vec<Name> = (0..5000).map(|n| Name::new(&format!("aten::mul, seq = {n}"))).collect();
    let (mut random, mut now) = (Rng::with_seed(1), START);
    for (id, name) in (1..=count as u64).zip(names.iter().cycle()) {
        let Interval { start, end } = after(&mut random, now, 20_000);
        now = end.0;
        let range = &Range {
            id: RangeId(id),
            parent: None,
            depth: 0,
            kind: RangeKind::PushPop,
            thread: THREAD,
            start,
            name: name.clone(),
            contexts: Vec::new(),
            correlation: None,
        };
        sink.accept(&Event::RangeBegin(range));
        sink.accept(&Event::RangeEnd { range, end, oddities: Oddities::NONE, trace_id: None });
    }
}

pub(crate) fn samples(count: usize, sink: &mut impl Sink) {
    let (mut random, kernels) = (Rng::with_seed(1), kernels());
    let place = |n: u64| Location::new(Place { address: Some((1, n * 4)), ..Place::default() });
    let locations: Vec<Location> = (0..8000).map(place).collect();
    for index in 0..count {
        let kernel = index / 500 % 200;
        let sample = Sample {
            time: Timestamp(START + index as u64 * 200 + random.u64(..300)),
            gpu: Some(GpuId(0)),
            dispatch_id: 1,
            correlation: None,
            location: locations[kernel * 40 + random.usize(..40)].clone(),
            state: WaveState::STALLS[random.usize(..2)],
        };
        sink.accept(&Event::Sample(&sample, Some(&kernels[kernel])));
    }
}
