//! Runs a script.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use roctap_simulator::{
    Backend, Communicator, Counts, DemoOptions, Direction, Function, Kernel, KernelCode, Pace,
    Runtime, Stream,
};
use serde_json::{Map, Value, json};

use crate::script::{Block, Callee, Gpu, Marker, Operation, Text};
use crate::{fail, process};

pub(crate) type Script = &'static [Operation];

pub(crate) struct Program {
    pub(crate) backend: Backend,
    pace: Pace,
    runtime: OnceLock<&'static Runtime>,
    usual_kernel: OnceLock<Kernel>,
    communicators: OnceLock<Vec<Communicator>>,
    started_ranges: Mutex<VecDeque<u64>>,
    measurements: Mutex<Map<String, Value>>,
}

/// Where one thread is.
struct Thread {
    program: &'static Program,
    gpu: u32,
    stream: Option<Stream>,
    kernel: Option<Kernel>,
    nanos: u64,
    allocations: Vec<u64>,
    operations: u64,
}

fn numbered(text: &str) -> String {
    static NUMBERS: AtomicU64 = AtomicU64::new(1);
    text.replace("{}", &NUMBERS.fetch_add(1, Ordering::Relaxed).to_string())
}

impl Text {
    fn fill(&self) -> Cow<'_, str> {
        if self.1 { numbered(&self.0).into() } else { (&self.0).into() }
    }
}

impl Callee {
    fn find(&self, runtime: &Runtime) -> &Function {
        self.1.get_or_init(|| {
            runtime
                .function(&self.0)
                .unwrap_or_else(|| fail(format!("no function is named {}", self.0)))
        })
    }
}

impl Program {
    pub(crate) fn new(backend: Backend, pace: Pace) -> &'static Self {
        Box::leak(Box::new(Self {
            backend,
            pace,
            runtime: OnceLock::new(),
            usual_kernel: OnceLock::new(),
            communicators: OnceLock::new(),
            started_ranges: Mutex::default(),
            measurements: Mutex::default(),
        }))
    }

    pub(crate) fn run(&'static self, script: Script) {
        let allocations = Vec::new();
        Thread {
            program: self,
            gpu: 0,
            stream: None,
            kernel: None,
            nanos: 5000,
            allocations,
            operations: 0,
        }
        .run(script);
    }

    pub(crate) fn note(&self, label: &str, value: Value) {
        self.measurements.lock().expect("no thread has panicked").insert(label.into(), value);
    }

    pub(crate) fn report(&self) -> Value {
        let measurements = self.measurements.lock().expect("no thread has panicked");
        json!({"counts": Counts::take(), "measurements": *measurements, "peak_rss_kib": process::memory_kib("VmHWM")})
    }

    #[inline]
    fn runtime(&self) -> &'static Runtime {
        self.runtime.get_or_init(|| {
            Runtime::start(&self.backend, self.pace).unwrap_or_else(|error| fail(error))
        })
    }
}

impl Thread {
    fn run(&mut self, script: Script) {
        for operation in script {
            self.operations += u64::from(!matches!(operation, Operation::Block(..)));
            match operation {
                Operation::Gpu(Gpu::Call(callee)) => {
                    callee.find(self.program.runtime()).call_empty()
                }
                Operation::Gpu(operation) => self.use_gpu(self.program.runtime(), operation),
                Operation::Marker(operation) => self.mark(operation),
                Operation::Block(block, body) => self.run_block(block, body),
                Operation::Process(operation) => process::perform(self.program, operation),
            }
        }
    }

    fn run_block(&mut self, block: &Block, body: Script) {
        let (program, began) = (self.program, Instant::now());
        let spawn = |_| {
            std::thread::spawn(move || {
                program.run(body);
                Counts::take()
            })
        };
        match block {
            Block::Repeat(times) => (0..*times).for_each(|_| self.run(body)),
            Block::For(time) => {
                while began.elapsed() < *time {
                    self.run(body);
                }
            }
            Block::Threads(count) => {
                let threads: Vec<_> = (0..*count).map(spawn).collect();
                threads
                    .into_iter()
                    .for_each(|thread| thread.join().expect("it has not panicked").give());
            }
            Block::Background(count) => (0..*count).map(spawn).for_each(drop),
            Block::Measure(label) => {
                let (cpu_before, before) = (process::thread_cpu_nanos(), self.operations);
                self.run(body);
                let (cpu, operations) =
                    (process::thread_cpu_nanos() - cpu_before, self.operations - before);
                let each = |nanos: f64| nanos / operations as f64;
                let (cpu, wall) = (each(cpu as f64), each(began.elapsed().as_nanos() as f64));
                program
                    .note(label, json!({"operations": operations, "cpu_ns": cpu, "wall_ns": wall}));
            }
            Block::Fork => process::in_child(|| self.run(body)),
            Block::AtExit => process::at_exit(program, body),
            Block::AtThreadExit => process::at_thread_exit(program, body),
        }
    }

    fn mark(&self, operation: &Marker) {
        let roctx = &self.program.runtime().roctx;
        let started = || self.program.started_ranges.lock().expect("no thread has panicked");
        match operation {
            Marker::Push(text) => _ = roctx.push(&text.fill()),
            Marker::Pop => _ = roctx.pop(),
            Marker::Mark(text) => roctx.mark(&text.fill()),
            Marker::Start(text) => started().push_back(roctx.start(&text.fill())),
            Marker::Stop => _ = started().pop_front().map(|range| roctx.stop(range)),
            Marker::Level => println!("level {} {}", roctx.push("level"), roctx.pop()),
            Marker::Pause => roctx.pause(),
            Marker::Resume => roctx.resume(),
            Marker::NameThread(text) => roctx.name_thread(&text.fill()),
            Marker::NameGpu(text) => roctx.name_gpu(self.gpu, &text.fill()),
        }
    }

    fn use_gpu(&mut self, runtime: &'static Runtime, operation: &Gpu) {
        let gpu = if let Gpu::Select(gpu) = operation { *gpu } else { self.gpu };
        if gpu >= runtime.gpus() {
            fail(format!("there is no GPU {gpu}"));
        }
        let (program, nanos) = (self.program, self.nanos);
        let load = |name: &str| runtime.load(&[], &[KernelCode::named(name)]).remove(0);
        let kernel = || {
            self.kernel
                .as_ref()
                .unwrap_or_else(|| program.usual_kernel.get_or_init(|| load("_Z4worki")))
        };
        let stream = self.stream.get_or_insert_with(|| runtime.built_in_stream(gpu, 0));
        match *operation {
            Gpu::Demo(seconds) => {
                roctap_simulator::train(runtime, &DemoOptions { seconds })
                    .unwrap_or_else(|error| fail(error));
            }
            Gpu::Init => {}
            Gpu::Select(_) => {
                runtime.set_device(gpu);
                (self.gpu, self.stream) = (gpu, None);
            }
            Gpu::Stream(ref name) => {
                *stream = runtime.create_stream(gpu);
                name.iter()
                    .for_each(|name| runtime.roctx.name_stream(stream.handle(), &numbered(name)));
            }
            Gpu::StreamHandle(handle) => *stream = runtime.built_in_stream(gpu, handle),
            Gpu::DestroyStream => {
                _ = self.stream.take().map(|stream| runtime.destroy_stream(stream))
            }
            Gpu::Kernel(ref name) => self.kernel = Some(load(&numbered(name))),
            Gpu::Kernels(count, ref name) => {
                let names: Vec<String> = (0..count).map(|_| numbered(name)).collect();
                let code: Vec<_> = names.iter().map(|name| KernelCode::named(name)).collect();
                runtime
                    .load(&[], &code)
                    .iter()
                    .for_each(|kernel| runtime.launch(stream, kernel, nanos));
            }
            Gpu::Duration(nanos) => self.nanos = nanos,
            Gpu::Launch(None) => runtime.launch(stream, kernel(), nanos),
            Gpu::Launch(Some(ref callee)) => {
                runtime.launch_by(callee.find(runtime), stream, kernel(), nanos)
            }
            Gpu::Dispatch => runtime.dispatch(stream, kernel(), nanos),
            Gpu::Graph(count) => runtime.launch_graph(stream, &vec![(kernel(), nanos); count]),
            Gpu::AllReduce => {
                let communicator =
                    program.communicators.get_or_init(|| runtime.communicators())[gpu as usize];
                runtime.all_reduce(&[(communicator, stream)], kernel(), 1024, nanos);
            }
            Gpu::Copy(bytes) => runtime.copy(stream, Direction::ToDevice, bytes),
            Gpu::CopyBack(bytes) => runtime.copy(stream, Direction::ToHost, bytes),
            Gpu::CopyPeer(bytes) => {
                runtime.copy(stream, Direction::ToPeer((gpu + 1) % runtime.gpus()), bytes)
            }
            Gpu::Malloc(bytes) => self.allocations.push(runtime.malloc(gpu, bytes)),
            Gpu::Free => runtime.free(self.allocations.pop().unwrap_or(0)),
            Gpu::Scratch(bytes) => runtime.scratch(stream, bytes),
            Gpu::Sync => runtime.synchronize(stream),
            Gpu::Call(ref callee) => callee.find(runtime).call_empty(),
            Gpu::Hang(ref callee) => runtime.linger_in(callee.find(runtime), stream, Duration::MAX),
        }
    }
}
