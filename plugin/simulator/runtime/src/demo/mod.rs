//! A data-parallel training job on two GPUs, on the real clock.

mod kernels;

use std::cell::RefCell;
use std::sync::mpsc;
use std::time::Instant;

use roctap_simulator_link::{Gpu, visible_gpus};

use crate::runtime::show_all_gpus;
use crate::{
    Backend, Communicator, Counts, Direction, Error, Function, Kernel, Pace, Runtime, Stream,
};
use kernels::Kernels;

const GPUS: u32 = 2;
const LAYERS: u32 = 24;
const LAYERS_PER_BUCKET: u32 = 6;
const SHORT_RUN_STEPS: u32 = 20;
/// In this step, attention on the second GPU takes `SLOWDOWN` times as long.
const SLOW_STEP: u32 = 13;
const SLOWDOWN: u64 = 30;
const MIB: u64 = 1 << 20;

/// How long the demo runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct DemoOptions {
    /// Without it, a short run that always does the same.
    pub seconds: Option<f64>,
}

/// Starts the runtime (see [`Runtime::start`]) and runs the job.
pub fn demo(backend: &Backend, options: &DemoOptions) -> Result<Counts, Error> {
    if visible_gpus(&Gpu::machine()).len() < GPUS as usize {
        show_all_gpus();
    }
    train(Runtime::start(backend, Pace::Lifelike)?, options)?;
    Ok(Counts::take())
}

/// Runs the job on a runtime that has been started.
pub fn train(runtime: &Runtime, options: &DemoOptions) -> Result<(), Error> {
    if runtime.gpus() < GPUS {
        return Err(Error(format!("the demo needs {GPUS} GPUs, and sees {}", runtime.gpus())));
    }
    let began = Instant::now();
    let goes_on = |step: &u32| match options.seconds {
        Some(seconds) => began.elapsed().as_secs_f64() < seconds,
        None => *step <= SHORT_RUN_STEPS,
    };
    let job = &runtime.roctx.range("set up", || Job::new(runtime));
    std::thread::scope(|scope| {
        let ((ask, requests), (reply, replies)) = (mpsc::channel(), mpsc::channel());
        let autograd =
            move || requests.into_iter().try_for_each(|step| reply.send(job.backward(step)));
        let thread = std::thread::Builder::new().name("autograd".into());
        thread.spawn_scoped(scope, autograd).expect("a thread can be started");
        let backward =
            |step| ask.send(step).ok().and_then(|()| replies.recv().ok()).map(Counts::give);
        for step in (1..).take_while(goes_on) {
            runtime.roctx.range(&format!("step {step}"), || job.step(step, || _ = backward(step)));
        }
    });
    for replica in &job.replicas {
        runtime.scratch(&replica.gradients, 0);
        replica.memory.iter().for_each(|&address| runtime.free(address));
    }
    Ok(())
}

/// One GPU's copy of the model.
struct Replica {
    gpu: u32,
    compute: Stream,
    gradients: Stream,
    input: Stream,
    communicator: Communicator,
    memory: [u64; 3],
}

struct Job<'a> {
    runtime: &'a Runtime,
    kernels: Kernels,
    replicas: Vec<Replica>,
    /// What a framework asks around each launch.
    queries: Vec<Function>,
}

thread_local! {
    static JITTER: RefCell<fastrand::Rng> = const { RefCell::new(fastrand::Rng::with_seed(7)) };
}

fn about(micros: u64) -> u64 {
    micros * JITTER.with_borrow_mut(|random| random.u64(900..1100))
}

impl<'a> Job<'a> {
    fn new(runtime: &'a Runtime) -> Self {
        runtime.roctx.name_thread("trainer");
        let kernels = Kernels::load(runtime);
        let replica = |(gpu, communicator)| {
            runtime.set_device(gpu);
            let [compute, gradients, input] = ["compute", "gradients", "input"].map(|name| {
                let stream = runtime.create_stream(gpu);
                runtime.roctx.name_stream(stream.handle(), name);
                stream
            });
            let memory = [256, 256, 512].map(|mib| runtime.malloc(gpu, mib * MIB));
            runtime.scratch(&gradients, 88 * MIB);
            runtime.copy(&input, Direction::ToDevice, 256 * MIB);
            Replica { gpu, compute, gradients, input, communicator, memory }
        };
        let replicas: Vec<_> = (0..GPUS).zip(runtime.communicators()).map(replica).collect();
        replicas.iter().for_each(|replica| runtime.synchronize(&replica.input));
        let queries = ["hipGetDevice", "hipGetDevice", "hipGetLastError", "hipPeekAtLastError"];
        let queries = queries.into_iter().filter_map(|name| runtime.function(name)).collect();
        Self { runtime, kernels, replicas, queries }
    }

    /// Launches kernels, with their microseconds, on each GPU.
    fn run(&self, step: u32, kernels: &[(&Kernel, u64)]) {
        for replica in &self.replicas {
            self.runtime.set_device(replica.gpu);
            for &(kernel, micros) in kernels {
                let slow = (step, replica.gpu) == (SLOW_STEP, 1)
                    && std::ptr::eq(kernel, &self.kernels.attention);
                self.queries.iter().for_each(Function::call_empty);
                self.runtime.launch(
                    &replica.compute,
                    kernel,
                    about(micros * if slow { SLOWDOWN } else { 1 }),
                );
            }
        }
    }

    fn step(&self, step: u32, backward: impl FnOnce()) {
        let (runtime, Kernels { gemm, attention, layer_norm, softmax, gelu, add, sum, .. }) =
            (self.runtime, &self.kernels);
        let activations: Vec<u64> = runtime.roctx.range("load batch", || {
            let load = |replica: &Replica| {
                runtime.copy(&replica.input, Direction::ToDevice, 4 * MIB);
                runtime.wait(&replica.compute, &replica.input);
                runtime.malloc(replica.gpu, 384 * MIB)
            };
            self.replicas.iter().map(load).collect()
        });
        runtime.roctx.range("forward", || {
            let layer =
                [(layer_norm, 5), (gemm, 24), (attention, 20), (add, 4), (gemm, 32), (gelu, 6)];
            (0..LAYERS).for_each(|_| self.run(step, &layer));
            self.run(step, &[(gemm, 70), (softmax, 18), (sum, 6)]);
        });
        runtime.roctx.range("backward", backward);
        runtime.roctx.range("optimizer", || self.optimize());
        runtime.roctx.range("read loss", || {
            for Replica { compute, .. } in &self.replicas {
                runtime.copy(compute, Direction::ToHost, 4);
                runtime.synchronize(compute);
            }
        });
        activations.into_iter().for_each(|address| runtime.free(address));
        if step.is_multiple_of(10) {
            runtime.roctx.mark("metrics logged");
        }
    }

    /// Runs on a thread of its own that opens no range, as in PyTorch.
    fn backward(&self, step: u32) -> Counts {
        let Kernels { gemm, attention, layer_norm, gelu, add, sum, collective, .. } = &self.kernels;
        let layer = [
            (gelu, 7),
            (gemm, 30),
            (gemm, 26),
            (sum, 4),
            (attention, 32),
            (gemm, 22),
            (layer_norm, 6),
            (add, 4),
        ];
        let ranks: Vec<_> =
            self.replicas.iter().map(|each| (each.communicator, &each.gradients)).collect();
        for _ in 0..LAYERS / LAYERS_PER_BUCKET {
            (0..LAYERS_PER_BUCKET).for_each(|_| self.run(step, &layer));
            self.replicas.iter().for_each(|each| self.runtime.wait(&each.gradients, &each.compute));
            self.runtime.all_reduce(&ranks, collective, 16 * MIB, about(260));
        }
        Counts::take()
    }

    fn optimize(&self) {
        let Kernels { adam_step, fill, .. } = &self.kernels;
        for Replica { compute, gradients, .. } in &self.replicas {
            self.runtime.wait(compute, gradients);
            let graph: Vec<_> =
                (0..LAYERS).flat_map(|_| [(adam_step, about(7)), (fill, about(2))]).collect();
            self.runtime.launch_graph(compute, &graph);
        }
    }
}
