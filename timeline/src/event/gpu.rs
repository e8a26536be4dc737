//! What the GPUs do.

use std::fmt;
use std::sync::Arc;

use crate::{
    CallId, Category, CorrelationId, GpuId, Hotspot, Interval, LaunchId, Name, Oddities, Parent,
    StreamId, ThreadId, ThreadTraceSummary, Timestamp, short_name,
};

/// A kernel or copy, as it was handed to a GPU.
#[derive(Clone, Debug)]
pub struct Launch {
    /// What is to run.
    pub work: Work,
    /// Where; `None` for a copy from host to host.
    pub gpu: Option<GpuId>,
    /// The stream. The timeline takes the launching call's if the source gives none.
    pub stream: Option<StreamId>,
    /// The launching thread.
    pub thread: Option<ThreadId>,
    /// When it was handed over. The timeline takes the launching call's start if the source gives none.
    pub time: Option<Timestamp>,
    /// The source's id. The timeline takes the launching call's if the source gives none.
    pub correlation: Option<CorrelationId>,
    /// Set by the timeline: its id.
    pub id: LaunchId,
    /// Set by the timeline: the call that launched it. Only this may become an arrow.
    pub call: Option<LaunchingCall>,
    /// Set by the timeline: the range that launched it, whenever it ran.
    pub parent: Option<Parent>,
}

impl Launch {
    /// A launch of which nothing else is known.
    pub fn new(work: Work, gpu: Option<GpuId>) -> Self {
        Self {
            work,
            gpu,
            stream: None,
            thread: None,
            time: None,
            correlation: None,
            id: LaunchId(0),
            call: None,
            parent: None,
        }
    }
}

/// The call that launched some work: of nested calls, the one that the program itself made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchingCall {
    /// The call.
    pub id: CallId,
    /// Which of its launches this is, from 0.
    pub index: u32,
    /// Whether it was launched after the call's `CallBegin`, which therefore did not count it.
    pub late: bool,
}

/// What a GPU is given to do.
#[derive(Clone, Debug)]
pub enum Work {
    /// A kernel dispatch.
    Kernel(Kernel),
    /// A memory copy.
    Copy(MemoryCopy),
}

impl Work {
    /// Its category.
    pub fn category(&self) -> Category {
        match self {
            Self::Kernel(_) => Category::KernelDispatch,
            Self::Copy(_) => Category::MemoryCopy,
        }
    }
}

/// A kernel dispatch.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its code.
    pub symbol: Arc<KernelSymbol>,
    /// The SDK's number for the dispatch.
    pub dispatch_id: u64,
    /// The hardware queue, which streams share.
    pub queue: u64,
    /// In work-items, not workgroups.
    pub grid: Dim3,
    /// In work-items.
    pub workgroup: Dim3,
    /// Local data share per workgroup.
    pub lds_bytes: u32,
    /// Scratch per work-item.
    pub scratch_bytes: u32,
}

/// A kernel's code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelSymbol {
    /// The SDK's id, per load and GPU.
    pub kernel_id: u64,
    /// The demangled name, which can be thousands of characters long.
    pub name: Name,
    /// The name for a slice. Two kernels may share it.
    pub short_name: Name,
    /// Its registers, if the source tells.
    pub registers: Option<Registers>,
}

impl KernelSymbol {
    /// From a demangled name.
    pub fn new(kernel_id: u64, name: &str, registers: Option<Registers>) -> Self {
        Self {
            kernel_id,
            name: Name::new(name),
            short_name: Name::new(&short_name(name)),
            registers,
        }
    }
}

/// The registers that a kernel takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Registers {
    /// Architectural vector registers.
    pub vgprs: u32,
    /// Accumulation vector registers.
    pub accum_vgprs: u32,
    /// Scalar registers.
    pub sgprs: u32,
}

/// Sizes along x, y and z; displays as `256x1x1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    /// The product, which is what rocprofv3 calls `grid_size` and `workgroup_size`.
    pub fn total(self) -> u64 {
        self.0.iter().fold(1, |product: u64, &size| product.saturating_mul(size.into()))
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(formatter, "{x}x{y}x{z}")
    }
}

/// A memory copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryCopy {
    /// Its direction.
    pub direction: CopyDirection,
    /// Its size; rocprofv3's CSV has none.
    pub bytes: Option<u64>,
    /// The GPU that is read.
    pub source: Option<GpuId>,
    /// The GPU that is written.
    pub destination: Option<GpuId>,
}

/// Where a copy reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum CopyDirection {
    Unknown,
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
}

impl CopyDirection {
    /// Every direction, by its number here and in the SDK.
    pub const ALL: [Self; 5] = [
        Self::Unknown,
        Self::HostToHost,
        Self::HostToDevice,
        Self::DeviceToHost,
        Self::DeviceToDevice,
    ];

    /// rocprofv3's name for such a copy.
    pub fn label(self) -> &'static str {
        match self {
            Self::Unknown => "MEMORY_COPY_NONE",
            Self::HostToHost => "MEMORY_COPY_HOST_TO_HOST",
            Self::HostToDevice => "MEMORY_COPY_HOST_TO_DEVICE",
            Self::DeviceToHost => "MEMORY_COPY_DEVICE_TO_HOST",
            Self::DeviceToDevice => "MEMORY_COPY_DEVICE_TO_DEVICE",
        }
    }
}

/// A kernel or copy that has run.
#[derive(Clone, Copy, Debug)]
pub struct Execution<'a> {
    /// What ran, and who launched it.
    pub launch: &'a Launch,
    /// When it ran. Unfinished work has no length and stands at its launch.
    pub interval: Interval,
    /// What is wrong with it.
    pub oddities: Oddities,
    /// Whether it was reported as `Overdue`.
    pub was_overdue: bool,
    /// Its PC samples, counted by place and state, most frequent first.
    pub hotspots: &'a [Hotspot],
    /// Its thread trace in brief.
    pub thread_trace: Option<&'a ThreadTraceSummary>,
}

impl Execution<'_> {
    /// Nanoseconds from launch to start.
    pub fn launch_delay(&self) -> Option<u64> {
        self.launch.time.map(|launched| self.interval.start.since(launched))
    }
}

/// An allocation or release of memory or scratch.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// What was done.
    pub operation: AllocationOperation,
    /// The GPU; `None` for host memory. The timeline finds a release's by its address.
    pub gpu: Option<GpuId>,
    /// The thread.
    pub thread: Option<ThreadId>,
    /// When.
    pub interval: Interval,
    /// The address; 0 for scratch.
    pub address: u64,
    /// The size. The timeline finds a release's by its address.
    pub bytes: Option<u64>,
    /// The source's id.
    pub correlation: Option<CorrelationId>,
    /// Set by the timeline: what is wrong with it.
    pub oddities: Oddities,
}

/// What an [`Allocation`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the labels below say it all")]
pub enum AllocationOperation {
    Allocate,
    VmemAllocate,
    Free,
    VmemFree,
    ScratchAllocate,
    ScratchFree,
    ScratchReclaim,
}

impl AllocationOperation {
    /// Every operation.
    pub const ALL: [Self; 7] = [
        Self::Allocate,
        Self::VmemAllocate,
        Self::Free,
        Self::VmemFree,
        Self::ScratchAllocate,
        Self::ScratchFree,
        Self::ScratchReclaim,
    ];

    /// rocprofv3's name for it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Allocate => "MEMORY_ALLOCATION_ALLOCATE",
            Self::VmemAllocate => "MEMORY_ALLOCATION_VMEM_ALLOCATE",
            Self::Free => "MEMORY_ALLOCATION_FREE",
            Self::VmemFree => "MEMORY_ALLOCATION_VMEM_FREE",
            Self::ScratchAllocate => "SCRATCH_MEMORY_ALLOC",
            Self::ScratchFree => "SCRATCH_MEMORY_FREE",
            Self::ScratchReclaim => "SCRATCH_MEMORY_ASYNC_RECLAIM",
        }
    }

    /// Its category.
    pub fn category(self) -> Category {
        match self {
            Self::Allocate | Self::VmemAllocate | Self::Free | Self::VmemFree => {
                Category::MemoryAllocation
            }
            Self::ScratchAllocate | Self::ScratchFree | Self::ScratchReclaim => {
                Category::ScratchMemory
            }
        }
    }
}

/// The value that a counter had over an interval, such as a hardware counter during a kernel.
#[derive(Clone, Debug)]
pub struct Counter {
    /// Such as `SQ_WAVES`.
    pub name: Name,
    /// The GPU; `None` for a counter of the process.
    pub gpu: Option<GpuId>,
    /// When it held.
    pub interval: Interval,
    /// The value.
    pub value: f64,
}
