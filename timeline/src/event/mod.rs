//! The events that a sink receives.

mod gpu;
mod host;
mod kernel_interior;
mod process;

pub use gpu::*;
pub use host::*;
pub use kernel_interior::*;
pub use process::*;

use crate::{ClockPair, GpuId, Name, Oddities, StreamId, ThreadId, Timestamp, TraceId};

/// Receives the events of one process.
pub trait Sink {
    /// Takes the next event. A sink keeps its own errors until it is finished.
    fn accept(&mut self, event: &Event<'_>);

    /// Whether it reads [`Execution::hotspots`]. Counting them is a good part of a sample's cost.
    fn wants_hotspots(&self) -> bool {
        true
    }
}

impl<F: FnMut(&Event<'_>)> Sink for F {
    #[inline]
    fn accept(&mut self, event: &Event<'_>) {
        self(event);
    }
}

/// One thing that happened.
///
/// A sink can rely on this order:
/// - `Process` comes first. `Gpu` precedes that GPU's work, if the source knows the GPU at all.
/// - A thread's calls and ranges come in the order of their beginnings, outer before inner.
/// - A range's `RangeBegin` precedes, and its `RangeDone` follows, all that names the range.
/// - A launch's `Call` or `CallBegin` precedes its `Launched`, which precedes its `Executed`.
/// - Whatever begins also ends before the last event, marked unfinished if need be.
///
/// Nothing else is sorted: GPU work comes late, out of order and overlapping.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Who is traced.
    Process(&'a Process),
    /// A GPU that the process can use; repeated when the program names it.
    Gpu(&'a Gpu),
    /// Ties boot time to the wall clock; repeated in a long run.
    Clock(ClockPair),
    /// A thread's name, which may change.
    ThreadName(ThreadId, &'a Name),
    /// A thread has ended. Its id may be used again.
    ThreadEnd(ThreadId),
    /// A stream's name, which may change.
    StreamName(StreamId, &'a Name),
    /// A range was opened.
    RangeBegin(&'a Range),
    /// A range was closed; its GPU work may still be running.
    RangeEnd {
        /// The range.
        range: &'a Range,
        /// When it was closed.
        end: Timestamp,
        /// What is wrong with it.
        oddities: Oddities,
        /// The OTLP trace that holds its span. Only an output that writes both formats sets it.
        trace_id: Option<TraceId>,
    },
    /// A range is closed, and all the work that it launched has been reported.
    RangeDone(&'a Range, &'a RangeWork),
    /// A ROCTx mark.
    Mark(&'a Mark),
    /// A whole call.
    Call(&'a Call),
    /// A call that is still running, reported early so that a hung or killed job shows it. Its
    /// end is not yet known, and `launches` counts only those so far.
    CallBegin(&'a Call),
    /// The whole of a call that came as `CallBegin`.
    CallEnd(&'a Call),
    /// Work was handed to a GPU.
    Launched(&'a Launch),
    /// The oldest unfinished work of a stream has kept it waiting. Its `Executed` says so too.
    Overdue(&'a Launch),
    /// A kernel or copy has run.
    Executed(&'a Execution<'a>),
    /// Memory or scratch was allocated or freed.
    Allocation(&'a Allocation),
    /// The allocated bytes of a GPU have changed.
    MemoryInUse {
        /// The GPU.
        gpu: GpuId,
        /// When.
        time: Timestamp,
        /// The new total.
        bytes: u64,
    },
    /// A counter's value.
    Counter(&'a Counter),
    /// A network transfer, from submission to completion.
    Transfer(&'a Transfer),
    /// A PC sample, with the launch of its kernel where that is known.
    Sample(&'a Sample, Option<&'a Launch>),
    /// A wave of a thread trace.
    Wave(&'a Wave),
    /// The waves resident on a shader engine have changed, by a thread trace.
    Occupancy(&'a Occupancy),
    /// Something the reader should know about the trace itself.
    Notice(&'a Notice),
    /// The source's clock has reached this time. A live source says so at least every 50 ms, also
    /// when idle; a sink that buffers flushes by it.
    Progress(Timestamp),
}

/// What a slice or span is. The labels are rocprofv3's where it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the labels below say it all")]
pub enum Category {
    HipApi,
    HsaApi,
    MarkerApi,
    RcclApi,
    RocDecodeApi,
    RocJpegApi,
    UcxApi,
    KernelDispatch,
    MemoryCopy,
    MemoryAllocation,
    ScratchMemory,
    UcxTransfer,
    Wave,
    Instruction,
}

impl Category {
    /// Every category.
    pub const ALL: [Self; 14] = [
        Self::HipApi,
        Self::HsaApi,
        Self::MarkerApi,
        Self::RcclApi,
        Self::RocDecodeApi,
        Self::RocJpegApi,
        Self::UcxApi,
        Self::KernelDispatch,
        Self::MemoryCopy,
        Self::MemoryAllocation,
        Self::ScratchMemory,
        Self::UcxTransfer,
        Self::Wave,
        Self::Instruction,
    ];

    /// The slice category, and the value of `roctap.kind`.
    pub fn label(self) -> &'static str {
        match self {
            Self::HipApi => "hip_api",
            Self::HsaApi => "hsa_api",
            Self::MarkerApi => "marker_api",
            Self::RcclApi => "rccl_api",
            Self::RocDecodeApi => "rocdecode_api",
            Self::RocJpegApi => "rocjpeg_api",
            Self::UcxApi => "ucx_api",
            Self::KernelDispatch => "kernel_dispatch",
            Self::MemoryCopy => "memory_copy",
            Self::MemoryAllocation => "memory_allocation",
            Self::ScratchMemory => "scratch_memory",
            Self::UcxTransfer => "ucx_transfer",
            Self::Wave => "wave",
            Self::Instruction => "instruction",
        }
    }
}
