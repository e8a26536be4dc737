//! What the simulator's runtime and its stand-in SDK say to each other. AMD's SDK learns the same
//! things from the driver and by intercepting HSA. No tool sees any of this.

#![expect(unsafe_code, reason = "the two are separate shared objects")]

mod gpu;
mod slice;

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

pub use gpu::{Gpu, visible_gpus};
pub use slice::Slice;

/// The name under which the stand-in SDK exports a function that returns its [`Link`].
pub const LINK_SYMBOL: &CStr = c"roctap_simulator_link";

/// The stand-in SDK's entry points for the runtime. GPUs are given by their index in the machine.
#[repr(C)]
pub struct Link {
    /// Sets the machine's GPUs, before the first table is registered.
    pub describe: extern "C" fn(Slice<'_, Gpu>),
    /// Names the operations of a tracing kind that follow those in roctap's tables, likewise.
    pub name_operations: extern "C" fn(u32, Slice<'_, Slice<'_, u8>>),
    /// Hands a dispatch table of the given kind to the tools. The first one loads them.
    pub register: unsafe extern "C" fn(u32, *mut usize),
    /// Loads a code object on a GPU, and returns the first of its consecutive kernel ids.
    pub load: extern "C" fn(u32, &CodeObject<'_>) -> u64,
    /// Reports that a call which goes through no table, of this kind and operation, begins.
    pub enter: extern "C" fn(u32, u32) -> Option<Ticket>,
    /// Reports that it ends.
    pub exit: unsafe extern "C" fn(Ticket),
    /// Enqueues a kernel. There is no ticket if nobody is tracing.
    pub dispatch: extern "C" fn(&Dispatch) -> Option<Ticket>,
    /// Enqueues a copy, likewise.
    pub copy: extern "C" fn(&Transfer) -> Option<Ticket>,
    /// Reports when a kernel or copy ran. An end of 0 is a failed time query, which drops it.
    pub complete: unsafe extern "C" fn(Ticket, u64, u64),
    /// Reports an allocation or release.
    pub memory: extern "C" fn(&Memory),
    /// Stops the calling thread's clock at this time.
    pub set_thread_time: extern "C" fn(u64),
    /// Stops the clock of all other threads at this time, unless it is already later.
    pub advance_time: extern "C" fn(u64),
    /// Gives the calling thread this id.
    pub set_thread_id: extern "C" fn(u64),
}

/// Something that has begun, to be handed back once.
#[repr(transparent)]
#[derive(Debug)]
pub struct Ticket(pub NonNull<c_void>);

// SAFETY: what it points to belongs to the ticket alone, or to the SDK, which does its own locking.
unsafe impl Send for Ticket {}

/// Kernels that are loaded together.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CodeObject<'a> {
    /// The ELF file; empty if the kernels have no code.
    pub image: Slice<'static, u8>,
    /// Its kernels.
    pub symbols: Slice<'a, Symbol<'a>>,
}

/// Where every code object is said to lie in its GPU's memory.
pub const LOAD_BASE: u64 = 0x7f00_0000_0000;

/// A kernel of a code object.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    /// Its name, without `.kd`.
    pub name: Slice<'a, u8>,
    /// Architectural vector registers.
    pub vgprs: u32,
    /// Accumulation vector registers.
    pub accum_vgprs: u32,
    /// Scalar registers.
    pub sgprs: u32,
}

/// A kernel dispatch.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Dispatch {
    /// Where it runs.
    pub gpu: u32,
    /// The hardware queue.
    pub queue: u64,
    /// What loading the kernel returned.
    pub kernel: u64,
    /// In work-items.
    pub grid: [u32; 3],
    /// In work-items.
    pub workgroup: [u32; 3],
    /// Per workgroup.
    pub lds_bytes: u32,
    /// Per work-item.
    pub scratch_bytes: u32,
    /// The external correlation id of its records.
    pub external_id: u64,
}

/// A GPU or the host.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(pub u32);

impl Node {
    /// The host, which the driver lists first.
    pub const HOST: Self = Self(0);

    /// The GPU with this index, or else the host.
    pub fn of(gpu: Option<u32>) -> Self {
        gpu.map_or(Self::HOST, |index| Self(index + 1))
    }
}

/// A memory copy.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Transfer {
    /// What is read.
    pub source: Node,
    /// What is written.
    pub destination: Node,
    /// Its size.
    pub bytes: u64,
    /// The external correlation id of its records.
    pub external_id: u64,
}

/// An allocation or release of memory or scratch.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Memory {
    /// The SDK's tracing kind.
    pub kind: u32,
    /// The SDK's operation.
    pub operation: u32,
    /// Whose memory it is. The SDK does not say so for a release.
    pub node: Node,
    /// The queue that the scratch is for.
    pub queue: u64,
    /// The address, except of scratch.
    pub address: u64,
    /// The size.
    pub bytes: u64,
    /// The thread's time afterwards, if its clock is stopped; else 0.
    pub end: u64,
}
