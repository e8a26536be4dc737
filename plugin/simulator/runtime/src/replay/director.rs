//! Turns a recording's events back into what its threads did.

use std::collections::HashMap;
use std::sync::Arc;

use roctap_sdk::abi::{allocation, kind, scratch};
use roctap_simulator_link::{CodeObject, Dispatch, Memory, Node, Slice, Symbol, Transfer};
use roctap_timeline::{
    Allocation, AllocationOperation, Call, Category, CopyDirection, Event, Execution, GpuId,
    KernelSymbol, Launch, LaunchId, Name, Oddity, RangeKind, Sink, StreamId,
};

use super::Replayed;
use super::action::{Action, Callee, Stage, Work};
use super::survey::MOST_GPUS;
use super::threads::Threads;
use crate::Function;
use crate::driver::Driver;

/// `hipStreamLegacy`: the null stream, by a handle that is not 0.
const NULL_STREAM: u64 = 1;

/// A call whose launches are still coming.
struct OpenCall {
    call: Call,
    callee: Callee,
    launches: Vec<(LaunchId, Work)>,
}

pub(super) struct Director<'a> {
    stage: &'static Stage,
    functions: &'a HashMap<&'static str, Function>,
    hsa: HashMap<&'a str, u32>,
    threads: Threads,
    open_call: Option<OpenCall>,
    kernels: HashMap<(u32, Arc<KernelSymbol>), u64>,
    /// The latest time at which a thread did something.
    now: u64,
    replayed: Replayed,
}

fn handle(stream: StreamId) -> u64 {
    if stream.0 == 0 { NULL_STREAM } else { stream.0.wrapping_add(1).wrapping_mul(64) }
}

/// Work that no call or range launched has no launch time, so it is launched as it starts.
fn is_launched_at_start(launch: &Launch) -> bool {
    launch.call.is_none() && launch.parent.is_none()
}

impl Sink for Director<'_> {
    fn accept(&mut self, event: &Event<'_>) {
        match *event {
            Event::Call(call) | Event::CallBegin(call) => self.begin_call(call),
            Event::CallEnd(ended) => {
                if let Some(open) = self.open_call.as_mut().filter(|open| open.call.id == ended.id)
                {
                    open.call.interval = ended.interval;
                }
            }
            Event::Launched(launch) if !is_launched_at_start(launch) => {
                self.launch(launch, launch.time.map_or(self.now, |time| time.0));
            }
            Event::Executed(execution) => self.execute(execution),
            Event::RangeBegin(range) => {
                let action = match range.kind {
                    RangeKind::PushPop => Action::Push(range.name.clone()),
                    RangeKind::StartStop => Action::Start(range.id, range.name.clone()),
                };
                self.replayed.events += 1;
                self.act(range.thread, range.start.0, action);
            }
            Event::RangeEnd { range, end, oddities, .. }
                if !oddities.contains(Oddity::Unfinished) =>
            {
                let action = if range.kind == RangeKind::PushPop {
                    Action::Pop
                } else {
                    Action::Stop(range.id)
                };
                self.act(range.thread, end.0, action);
            }
            Event::Mark(mark) => {
                self.replayed.events += 1;
                self.act(mark.thread, mark.time.0, Action::Mark(mark.name.clone()));
            }
            Event::Allocation(allocation) => self.allocate(allocation),
            Event::ThreadName(thread, name) => {
                self.act(thread, self.now, Action::NameThread(name.clone()))
            }
            Event::StreamName(stream, name) => {
                self.act(
                    Threads::UNKNOWN,
                    self.now,
                    Action::NameStream(handle(stream), name.clone()),
                );
            }
            Event::Gpu(gpu) => {
                if let Some(name) = &gpu.name {
                    self.act(
                        Threads::UNKNOWN,
                        self.now,
                        Action::NameGpu(gpu.id.0, Name::new(name)),
                    );
                }
            }
            Event::Progress(time) => self.threads.advance(time.0),
            Event::Counter(_) => self.leave_out("counter values"),
            Event::Transfer(_) => self.leave_out("network transfers"),
            Event::Sample(..) => self.leave_out("PC samples"),
            Event::Wave(_) => self.leave_out("waves"),
            _ => {}
        }
    }
}

impl<'a> Director<'a> {
    pub(super) fn new(
        stage: &'static Stage,
        functions: &'a HashMap<&'static str, Function>,
        hsa: &'a [String],
        now: u64,
    ) -> Self {
        Self {
            stage,
            functions,
            hsa: hsa.iter().map(String::as_str).zip(0..).collect(),
            threads: Threads::new(stage),
            open_call: None,
            kernels: HashMap::new(),
            now,
            replayed: Replayed::default(),
        }
    }

    pub(super) fn finish(mut self) -> Replayed {
        self.end_call();
        self.threads.finish();
        self.replayed
    }

    fn leave_out(&mut self, sort: &'static str) {
        *self.replayed.left_out.entry(sort).or_default() += 1;
    }

    fn act(&mut self, thread: roctap_timeline::ThreadId, time: u64, action: Action) {
        self.end_call();
        self.now = self.now.max(time);
        self.threads.act(thread, time, action);
    }

    fn begin_call(&mut self, call: &Call) {
        self.end_call();
        let callee = match call.category {
            Category::HipApi | Category::RcclApi => {
                self.functions.get(&*call.name).copied().map(Callee::Table)
            }
            Category::HsaApi => self.hsa.get(&*call.name).copied().map(Callee::Hsa),
            _ => None,
        };
        let Some(callee) = callee else { return self.leave_out("calls of other libraries") };
        self.replayed.events += 1;
        self.open_call = Some(OpenCall { call: call.clone(), callee, launches: Vec::new() });
    }

    fn end_call(&mut self) {
        if let Some(OpenCall { call, callee, launches }) = self.open_call.take() {
            let (stream, end) = (call.stream.map_or(0, handle), call.interval.end.0);
            self.act(
                call.thread,
                call.interval.start.0,
                Action::Call { callee, stream, end, launches },
            );
        }
    }

    fn launch(&mut self, launch: &Launch, time: u64) {
        let Some(work) = self.work(launch) else {
            return self.leave_out("kernels and copies of further GPUs");
        };
        self.replayed.events += 1;
        let is_its_call =
            |open: &&mut OpenCall| launch.call.is_some_and(|call| call.id == open.call.id);
        if let Some(open) = self.open_call.as_mut().filter(is_its_call) {
            open.call.stream = open.call.stream.or(launch.stream);
            return open.launches.push((launch.id, work));
        }
        // On its own thread, it would seem to belong to a range that happens to be open.
        let thread = launch
            .thread
            .filter(|&thread| launch.parent.is_some() || !self.threads.has_open_range(thread));
        self.act(thread.unwrap_or(Threads::UNKNOWN), time, Action::Launch(launch.id, work));
    }

    fn execute(&mut self, execution: &Execution<'_>) {
        let (launch, interval) = (execution.launch, execution.interval);
        if is_launched_at_start(launch) {
            self.launch(launch, interval.start.0);
        }
        let end = if execution.oddities.contains(Oddity::Unfinished) { 0 } else { interval.end.0 };
        self.threads.complete(launch.id, interval.start.0, end);
    }

    /// The stream travels in the external correlation id too: there may be no call to name it.
    fn work(&mut self, launch: &Launch) -> Option<Work> {
        let external_id = launch.stream.map_or(0, handle);
        let gpu =
            |gpu: Option<GpuId>| Some(gpu.map_or(0, |gpu| gpu.0)).filter(|&gpu| gpu < MOST_GPUS);
        match &launch.work {
            roctap_timeline::Work::Kernel(kernel) => Some(Work::Kernel(Dispatch {
                gpu: gpu(launch.gpu)?,
                queue: kernel.queue,
                kernel: self.load(gpu(launch.gpu)?, &kernel.symbol),
                grid: kernel.grid.0,
                workgroup: kernel.workgroup.0,
                lds_bytes: kernel.lds_bytes,
                scratch_bytes: kernel.scratch_bytes,
                external_id,
            })),
            roctap_timeline::Work::Copy(copy) => {
                let (from, to) =
                    (Node::of(Some(gpu(copy.source)?)), Node::of(Some(gpu(copy.destination)?)));
                let (source, destination) = match copy.direction {
                    CopyDirection::HostToHost => (Node::HOST, Node::HOST),
                    CopyDirection::HostToDevice => (Node::HOST, to),
                    CopyDirection::DeviceToHost => (from, Node::HOST),
                    CopyDirection::DeviceToDevice | CopyDirection::Unknown => (from, to),
                };
                Some(Work::Copy(Transfer {
                    source,
                    destination,
                    bytes: copy.bytes.unwrap_or(0),
                    external_id,
                }))
            }
        }
    }

    fn load(&mut self, gpu: u32, kernel: &Arc<KernelSymbol>) -> u64 {
        *self.kernels.entry((gpu, Arc::clone(kernel))).or_insert_with(|| {
            let registers = kernel.registers.unwrap_or_default();
            let symbols = [Symbol {
                name: Slice::new(kernel.name.as_bytes()),
                vgprs: registers.vgprs,
                accum_vgprs: registers.accum_vgprs,
                sgprs: registers.sgprs,
            }];
            self.stage
                .driver
                .load(gpu, &CodeObject { image: Slice::default(), symbols: Slice::new(&symbols) })
                [0]
        })
    }

    fn allocate(&mut self, recorded: &Allocation) {
        let (kind, operation) = match recorded.operation {
            AllocationOperation::Allocate => (kind::MEMORY_ALLOCATION, allocation::ALLOCATE),
            AllocationOperation::VmemAllocate => {
                (kind::MEMORY_ALLOCATION, allocation::VMEM_ALLOCATE)
            }
            AllocationOperation::Free => (kind::MEMORY_ALLOCATION, allocation::FREE),
            AllocationOperation::VmemFree => (kind::MEMORY_ALLOCATION, allocation::VMEM_FREE),
            AllocationOperation::ScratchAllocate => (kind::SCRATCH_MEMORY, scratch::ALLOC),
            AllocationOperation::ScratchFree => (kind::SCRATCH_MEMORY, scratch::FREE),
            AllocationOperation::ScratchReclaim => (kind::SCRATCH_MEMORY, scratch::ASYNC_RECLAIM),
        };
        let memory = Memory {
            kind,
            operation,
            node: Node::of(recorded.gpu.map(|gpu| gpu.0).filter(|&gpu| gpu < MOST_GPUS)),
            queue: 0,
            address: recorded.address,
            bytes: recorded.bytes.unwrap_or(0),
            end: recorded.interval.end.0,
        };
        self.replayed.events += 1;
        self.act(
            recorded.thread.unwrap_or(Threads::UNKNOWN),
            recorded.interval.start.0,
            Action::Memory(memory),
        );
    }
}
