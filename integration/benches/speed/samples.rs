//! PC samples on one thread: from program counters to source lines, kernels and a live trace.

use roctap_decode::{CodeObject, CodeObjects};
use roctap_timeline::{
    GpuId, Interval, Launch, Process, Sample, Sink, Timeline, Timestamp, WaveState, WorkKey,
};

use crate::events::{START, launch};
use crate::measure::{self, best};
use crate::perfetto::live_exporter;
use crate::table::{Goal, alone};

pub(crate) const CODE: &[u8] = include_bytes!("../../../decode/fixtures/training.gfx942.hsaco");
pub(crate) const KERNELS: [&str; 5] = ["gemm", "attention", "layer_norm", "softmax", "adam_step"];
const GPUS: u64 = 8;
const SAMPLES: u64 = 20_000_000;

/// Each GPU runs kernels of random length. Their samples come unsorted, and mostly where waves stall.
fn play<S: Sink>(samples: u64, objects: &mut CodeObjects, sink: S) -> S {
    let kernels = KERNELS.map(|name| {
        let steps = roctap_wave_model::Kernel::of(CODE, name).expect("a kernel").steps;
        let weighted = steps.iter().flat_map(|step| {
            let stalled = (0..step.stall_cycles / 16).map(|_| (step.address, WaveState::Waitcnt));
            stalled.chain([(step.address, WaveState::Issued)])
        });
        (launch(steps.len() as u64), weighted.collect::<Vec<_>>())
    });
    let mut timeline = Timeline::new(sink);
    timeline.begin_process(&Process { pid: 1, ..Process::default() });
    let mut random = fastrand::Rng::with_seed(1);
    let (mut left, mut now) = (samples, START);
    for dispatch_id in 1.. {
        let count = random.u64(1..4000).min(left);
        if count == 0 {
            break;
        }
        let (kernel, places) = &kernels[random.usize(..kernels.len())];
        let (gpu, key) = (dispatch_id % GPUS, WorkKey::Dispatch(dispatch_id));
        timeline.launch(key, Launch { gpu: Some(GpuId(gpu as u32)), ..kernel.clone() });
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

pub(crate) fn on_one_thread() {
    let mut objects = CodeObjects::default();
    for id in 1..=GPUS {
        objects.insert(CodeObject::new(id, CODE, id << 32, 1 << 16, (id << 32) as i64));
    }
    let mut export = |samples: u64| {
        let exporter = live_exporter(tempfile::tempfile().expect("a temporary file"));
        measure::of(|| assert!(play(samples, &mut objects, exporter).finish().1.written > samples))
    };
    // The first use loads the disassembler.
    export(100_000);
    let cost = best(2, || export(SAMPLES));
    let measure = "PC samples located, joined and written by one thread, million/s";
    alone(measure, SAMPLES as f64 / cost.cpu_nanos * 1e3, Goal::AtLeast(5.0));
    alone("Memory that 20 million of them add, MiB", cost.peak_mib, Goal::None);
}
