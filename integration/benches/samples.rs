//! PC samples on one thread: from program counters to source lines, kernels and a live trace.
//!
//! `cargo bench -p roctap-integration --bench samples -- [SAMPLES]`. It counts the thread's CPU time.

use std::hint::black_box;
use std::sync::Arc;

use roctap_decode::{CodeObject, CodeObjects};
use roctap_perfetto::{Chunk, Destination, PerfettoExporter, Settings};
use roctap_timeline::{
    Dim3, Event, GpuId, Interval, Kernel, KernelSymbol, Launch, Process, Sample, Sink, Timeline,
    Timestamp, WaveState, Work, WorkKey,
};

const CODE: &[u8] = include_bytes!("../../decode/fixtures/training.gfx942.hsaco");
const KERNELS: [&str; 5] = ["gemm", "attention", "layer_norm", "softmax", "adam_step"];
const GPUS: u64 = 8;
const TARGET_PER_SECOND: f64 = 5e6;

#[derive(Default)]
struct Discard(u64);

impl Destination for Discard {
    fn write(&mut self, chunk: Chunk) -> bool {
        self.0 += chunk.bytes.len() as u64;
        true
    }
}

fn first_number(path: &str, after: &str) -> f64 {
    let text = std::fs::read_to_string(path).expect("Linux has this file");
    let rest = text.split_once(after).map_or("", |(_, rest)| rest);
    rest.split_whitespace().next().and_then(|word| word.parse().ok()).expect("a number")
}

fn thread_seconds() -> f64 {
    first_number("/proc/thread-self/schedstat", "") / 1e9
}

/// Each GPU runs kernels of random length. Their samples come unsorted, and mostly where waves stall.
fn play<S: Sink>(samples: u64, objects: &mut CodeObjects, sink: S) -> S {
    let kernels = KERNELS.map(|name| {
        let steps = roctap_wave_model::Kernel::of(CODE, name).expect("a kernel").steps;
        let weighted = steps.iter().flat_map(|step| {
            let stalled = (0..step.stall_cycles / 16).map(|_| (step.address, WaveState::Waitcnt));
            stalled.chain([(step.address, WaveState::Issued)])
        });
        (Arc::new(KernelSymbol::new(1, name, None)), weighted.collect::<Vec<_>>())
    });
    let mut timeline = Timeline::new(sink);
    timeline.begin_process(&Process { pid: 1, ..Process::default() });
    let mut random = fastrand::Rng::with_seed(1);
    let (mut left, mut now) = (samples, 342_331_487_543_011);
    for dispatch_id in 1.. {
        let count = random.u64(1..4000).min(left);
        if count == 0 {
            break;
        }
        let (symbol, places) = &kernels[random.usize(..kernels.len())];
        let (gpu, key) = (dispatch_id % GPUS, WorkKey::Dispatch(dispatch_id));
        let (grid, workgroup) = (Dim3([65_536, 1, 1]), Dim3([256, 1, 1]));
        let symbol = Arc::clone(symbol);
        let kernel = Kernel {
            symbol,
            dispatch_id,
            queue: gpu,
            grid,
            workgroup,
            lds_bytes: 0,
            scratch_bytes: 0,
        };
        timeline.launch(key, Launch::new(Work::Kernel(kernel), Some(GpuId(gpu as u32))));
        let ran = Interval::new(now, now + count * 1600);
        for nth in 0..count {
            let (address, state) = places[random.usize(..places.len())];
            let time = Timestamp(now + nth / 304 * 499_321 + random.u64(..4000));
            let location = objects.locate(gpu + 1, address, time);
            let gpu = Some(GpuId(gpu as u32));
            timeline.sample(&Sample { time, gpu, dispatch_id, correlation: None, location, state });
        }
        timeline.finish(key, ran);
        (left, now) = (left - count, now + ran.nanos() / GPUS);
        timeline.advance(Timestamp(now));
    }
    timeline.close()
}

fn measure(label: &str, samples: u64, body: impl FnOnce()) {
    let began = thread_seconds();
    body();
    let rate = samples as f64 / (thread_seconds() - began);
    println!(
        "{label:<26} {samples:>10} samples  {:5.1} million a second ({:.1}x the target)  peak {:.0} MiB",
        rate / 1e6,
        rate / TARGET_PER_SECOND,
        first_number("/proc/self/status", "VmHWM:") / 1024.0,
    );
}

fn main() {
    let most = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(50_000_000_u64);
    let mut objects = CodeObjects::default();
    for id in 1..=GPUS {
        objects.insert(CodeObject::new(id, CODE, id << 32, 1 << 16, (id << 32) as i64));
    }
    let ignore = |event: &Event<'_>| _ = black_box(event);
    // The first use loads the disassembler.
    let _ = play(100_000, &mut objects, ignore);
    for samples in [most / 10, most] {
        measure("located and joined", samples, || _ = play(samples, &mut objects, ignore));
        let process = Process { pid: 1, ..Process::default() };
        let settings = Settings { live: true, id_offset: 0 };
        let exporter = PerfettoExporter::new(&process, Discard::default(), settings);
        let mut bytes = 0;
        measure("and written to Perfetto", samples, || {
            bytes = play(samples, &mut objects, exporter).finish().0.0;
        });
        println!("{:26} {:.1} bytes a sample", "", bytes as f64 / samples as f64);
    }
}
