//! What programs do with HIP.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use roctap_sdk::abi::{allocation, kind, scratch};
use roctap_sdk::boot_nanos;
use roctap_simulator_link::{CodeObject, Dispatch, Memory, Node, Slice, Symbol, Ticket, Transfer};

use crate::engine::{self, Scheduled};
use crate::runtime::QUEUES_PER_GPU;
use crate::{Counts, Function, Pace, Runtime};

/// What a launch costs its thread, and what passes before an idle GPU starts on it.
const LAUNCH_NANOS: u64 = 2_500;
const LATENCY_NANOS: u64 = 6_000;
/// Between two kernels of a stream.
const GAP_NANOS: u64 = 900;
const COPY_BYTES_PER_NANO: u64 = 50;
const NEVER: u64 = u64::MAX;

macro_rules! functions {
    ($($field:ident: $name:literal,)*) => {
        /// The functions that the methods call.
        pub(crate) struct Hip { $(pub(crate) $field: Function,)* }

        impl Hip {
            pub(crate) fn new(functions: &HashMap<&str, Function>) -> Self {
                Self { $($field: functions[$name],)* }
            }
        }
    };
}

functions! {
    launch: "hipLaunchKernel",
    launch_module: "hipExtModuleLaunchKernel",
    launch_graph: "hipGraphLaunch",
    copy: "hipMemcpyAsync",
    malloc: "hipMalloc",
    free: "hipFree",
    create_stream: "hipStreamCreate",
    destroy_stream: "hipStreamDestroy",
    record_event: "hipEventRecord",
    wait_event: "hipStreamWaitEvent",
    synchronize: "hipStreamSynchronize",
    set_device: "hipSetDevice",
    init_communicators: "ncclCommInitAll",
    all_reduce: "ncclAllReduce",
}

/// A kernel, before it is loaded.
#[derive(Clone, Copy)]
pub struct KernelCode<'a> {
    pub(crate) symbol: Symbol<'a>,
    /// How it is launched, but for GPU, queue and kernel.
    pub(crate) dispatch: Dispatch,
}

impl<'a> KernelCode<'a> {
    /// One with nothing but a mangled name.
    pub fn named(name: &'a str) -> Self {
        Self {
            symbol: Symbol {
                name: Slice::new(name.as_bytes()),
                vgprs: 24,
                accum_vgprs: 0,
                sgprs: 32,
            },
            dispatch: Dispatch {
                grid: [65_536, 1, 1],
                workgroup: [256, 1, 1],
                ..Dispatch::default()
            },
        }
    }
}

/// A kernel that is loaded on every GPU.
#[derive(Clone)]
pub struct Kernel {
    ids: Vec<u64>,
    pub(crate) dispatch: Dispatch,
}

/// A stream.
pub struct Stream {
    handle: u64,
    gpu: u32,
    queue: u64,
    busy_until: AtomicU64,
}

impl Stream {
    /// Its `hipStream_t`.
    pub fn handle(&self) -> u64 {
        self.handle
    }

    pub(crate) fn busy_until(&self) -> u64 {
        self.busy_until.load(Ordering::Relaxed)
    }
}

/// Where a copy reads and writes, besides its stream's GPU.
#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// From the host.
    ToDevice,
    /// To the host.
    ToHost,
    /// To this GPU.
    ToPeer(u32),
}

/// Stands for a pointer that a tool may read through.
static SOMETHING: [u64; 8] = [0; 8];

fn something() -> u64 {
    SOMETHING.as_ptr() as u64
}

/// An address that has not been handed out before. Nothing is there.
fn new_address(bytes: u64) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0x6000_0000_0000);
    NEXT.fetch_add(bytes.max(1).next_multiple_of(64), Ordering::Relaxed)
}

impl Runtime {
    /// Loads kernels as one code object.
    pub fn load(&self, image: &'static [u8], kernels: &[KernelCode<'_>]) -> Vec<Kernel> {
        let symbols: Vec<_> = kernels.iter().map(|kernel| kernel.symbol).collect();
        let object = CodeObject { image: Slice::new(image), symbols: Slice::new(&symbols) };
        let ids: Vec<_> =
            self.devices.iter().map(|gpu| self.driver.load(gpu.index, &object)).collect();
        let loaded = |(nth, code): (usize, &KernelCode<'_>)| Kernel {
            ids: ids.iter().map(|on_gpu| on_gpu[nth]).collect(),
            dispatch: code.dispatch,
        };
        kernels.iter().enumerate().map(loaded).collect()
    }

    /// `hipSetDevice`.
    pub fn set_device(&self, gpu: u32) {
        self.hip.set_device.call(&[gpu.into()], 0, || {});
    }

    fn stream(&self, gpu: u32, handle: u64, nth: u64) -> Stream {
        let device = &self.devices[gpu as usize];
        let queue = &device.queues[nth as usize % QUEUES_PER_GPU];
        let queue = *queue.get_or_init(|| self.driver.create_queue(device.index));
        Stream { handle, gpu, queue, busy_until: AtomicU64::new(0) }
    }

    /// A GPU's null stream (handle 0), `hipStreamLegacy` (1) or `hipStreamPerThread` (2).
    pub fn built_in_stream(&self, gpu: u32, handle: u64) -> Stream {
        self.stream(gpu, handle, 0)
    }

    /// `hipStreamCreate`.
    pub fn create_stream(&self, gpu: u32) -> Stream {
        let handle = std::cell::Cell::new(0);
        self.hip.create_stream.call(&[handle.as_ptr() as u64], 0, || handle.set(new_address(1)));
        let nth = self.devices[gpu as usize].streams.fetch_add(1, Ordering::Relaxed) + 1;
        self.stream(gpu, handle.get(), nth)
    }

    /// `hipStreamDestroy`.
    pub fn destroy_stream(&self, stream: Stream) {
        self.hip.destroy_stream.call(&[], stream.handle, || {});
    }

    /// `hipLaunchKernel`, of a kernel that runs this long. One of `u64::MAX` never finishes.
    #[inline]
    pub fn launch(&self, stream: &Stream, kernel: &Kernel, nanos: u64) {
        self.launch_by(&self.hip.launch, stream, kernel, nanos);
    }

    /// A launch inside any function.
    #[inline]
    pub fn launch_by(&self, function: &Function, stream: &Stream, kernel: &Kernel, nanos: u64) {
        function.call(&[something()], stream.handle, || {
            self.spend(LAUNCH_NANOS);
            self.dispatch(stream, kernel, nanos);
        });
    }

    /// `hipGraphLaunch`, of kernels with their durations.
    pub fn launch_graph(&self, stream: &Stream, kernels: &[(&Kernel, u64)]) {
        self.hip.launch_graph.call(&[something()], stream.handle, || {
            self.spend(4 * LAUNCH_NANOS);
            kernels.iter().for_each(|(kernel, nanos)| self.dispatch(stream, kernel, *nanos));
        });
    }

    /// A kernel that no call launches.
    #[inline]
    pub fn dispatch(&self, stream: &Stream, kernel: &Kernel, nanos: u64) {
        Counts::update(|counts| counts.kernels += 1);
        let (gpu, id) = (self.devices[stream.gpu as usize].index, kernel.ids[stream.gpu as usize]);
        let dispatch = Dispatch { gpu, queue: stream.queue, kernel: id, ..kernel.dispatch };
        self.schedule(stream, self.driver.dispatch(&dispatch), nanos);
    }

    /// `hipMemcpyAsync`.
    pub fn copy(&self, stream: &Stream, direction: Direction, bytes: u64) {
        Counts::update(|counts| counts.copies += 1);
        let own = self.node(stream.gpu);
        let (source, destination, sort) = match direction {
            Direction::ToDevice => (Node::HOST, own, 1),
            Direction::ToHost => (own, Node::HOST, 2),
            Direction::ToPeer(peer) => (own, self.node(peer), 3),
        };
        self.hip.copy.call(&[something(), something(), bytes, sort], stream.handle, || {
            self.spend(2 * LAUNCH_NANOS);
            let ticket = self.driver.copy(&Transfer { source, destination, bytes, external_id: 0 });
            self.schedule(stream, ticket, LATENCY_NANOS + bytes / COPY_BYTES_PER_NANO);
        });
    }

    /// `hipMalloc`; returns the address.
    pub fn malloc(&self, gpu: u32, bytes: u64) -> u64 {
        let address = new_address(bytes);
        let words = [std::ptr::from_ref(&address) as u64, bytes];
        self.hip.malloc.call(&words, 0, || {
            self.allocate(allocation::ALLOCATE, self.node(gpu), address, bytes)
        });
        address
    }

    /// `hipFree`.
    pub fn free(&self, address: u64) {
        self.hip
            .free
            .call(&[address], 0, || self.allocate(allocation::FREE, Node::HOST, address, 0));
    }

    fn allocate(&self, operation: u32, node: Node, address: u64, bytes: u64) {
        Counts::update(|counts| counts.allocations += 1);
        self.spend(8 * LAUNCH_NANOS);
        let kind = kind::MEMORY_ALLOCATION;
        self.driver.memory(&Memory { kind, operation, node, queue: 0, address, bytes, end: 0 });
    }

    /// Gives the stream's queue this much scratch, or with 0 takes it back.
    pub fn scratch(&self, stream: &Stream, bytes: u64) {
        self.driver.memory(&Memory {
            kind: kind::SCRATCH_MEMORY,
            operation: if bytes == 0 { scratch::FREE } else { scratch::ALLOC },
            node: self.node(stream.gpu),
            queue: stream.queue,
            address: 0,
            bytes,
            end: 0,
        });
    }

    /// Has `stream` wait for what `other` has been given so far, through an event.
    pub fn wait(&self, stream: &Stream, other: &Stream) {
        self.hip.record_event.call(&[something()], other.handle, || {});
        self.hip.wait_event.call(&[0, something()], stream.handle, || {
            _ = stream.busy_until.fetch_max(other.busy_until(), Ordering::Relaxed)
        });
    }

    /// `hipStreamSynchronize`. Completions may be reported after it has returned.
    pub fn synchronize(&self, stream: &Stream) {
        self.hip.synchronize.call(&[], stream.handle, || {
            std::thread::sleep(Duration::from_nanos(
                stream.busy_until().saturating_sub(boot_nanos()),
            ));
        });
    }

    /// Calls a function that takes this long.
    pub fn linger_in(&self, function: &Function, stream: &Stream, time: Duration) {
        function.call(&[], stream.handle, || std::thread::sleep(time));
    }

    fn node(&self, gpu: u32) -> Node {
        Node::of(Some(self.devices[gpu as usize].index))
    }

    /// Keeps the calling thread busy.
    #[inline]
    pub(crate) fn spend(&self, nanos: u64) {
        if self.pace == Pace::Lifelike {
            let until = boot_nanos() + nanos;
            while boot_nanos() < until {
                std::hint::spin_loop();
            }
        }
    }

    #[inline]
    fn schedule(&self, stream: &Stream, ticket: Option<Ticket>, nanos: u64) {
        if self.pace == Pace::Instant && nanos != NEVER {
            if let Some(ticket) = ticket {
                let start = boot_nanos();
                Scheduled { ticket, start, end: start + 1 }.complete(self.driver);
            }
            return;
        }
        let earliest = boot_nanos() + LATENCY_NANOS;
        let start_after = |busy: u64| busy.saturating_add(GAP_NANOS).max(earliest);
        let end_after = |busy| start_after(busy).saturating_add(nanos);
        let busy = stream.busy_until.update(Ordering::Relaxed, Ordering::Relaxed, end_after);
        if let Some(ticket) = ticket.filter(|_| end_after(busy) != NEVER) {
            let work = Scheduled { ticket, start: start_after(busy), end: end_after(busy) };
            // The engine runs for ever.
            let _ = self.engine.get_or_init(|| engine::start(self.driver)).send(work);
        }
    }
}
