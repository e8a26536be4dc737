//! The driver for AMD's SDK: as much of an HSA runtime as that needs in order to trace.

mod agents;
mod executables;
mod queues;
mod signals;
mod tables;

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;

use roctap_sdk::abi::{allocation, kind, scratch, table};
use roctap_simulator_link::{CodeObject, Dispatch, Memory, Node, Ticket, Transfer};

use crate::Error;
use crate::driver::{self, Driver};
pub(crate) use tables::root_table;
use tables::{AMD, CORE, TOOLS, amd, core};

type Status = u32;
const SUCCESS: Status = 0;
const INVALID_ARGUMENT: Status = 0x1001;

type Register =
    unsafe extern "C" fn(*const c_char, *const c_void, u32, *mut *mut usize, u64, *mut u64) -> u32;

pub(crate) struct Hsa {
    register: Register,
}

impl Hsa {
    /// # Safety
    /// `rocm` holds AMD's libraries.
    pub(crate) unsafe fn new(rocm: &Path, gpus: usize) -> Result<Self, Error> {
        agents::check_topology(gpus)?;
        // SAFETY: the caller's promise, and the type in rocprofiler-register's header.
        let register = unsafe {
            let library = driver::open(&rocm.join("lib/librocprofiler-register.so.0"))?;
            driver::find(&library, c"rocprofiler_register_library_api_table")?
        };
        Ok(Self { register })
    }

    pub(crate) fn start(&self) -> Result<(), Error> {
        // SAFETY: the table is HSA's, and the slot is `hsa_init`.
        unsafe {
            self.register(table::HSA_TABLE, root_table())?;
            CORE.call(core::INIT, []);
        }
        Ok(())
    }
}

impl Driver for Hsa {
    unsafe fn register(&self, which: u32, mut table: *mut usize) -> Result<(), Error> {
        const NO_TOOLS: u32 = 1;
        let (name, version): (&CStr, _) = match which {
            table::HSA_TABLE => (c"hsa", 11_800),
            table::HIP_RUNTIME_TABLE => (c"hip", 70_100),
            table::HIP_COMPILER_TABLE => (c"hip_compiler", 70_100),
            _ => (c"rccl", 22_600),
        };
        // SAFETY: the caller's promise.
        match unsafe {
            (self.register)(name.as_ptr(), std::ptr::null(), version, &raw mut table, 1, &mut 0)
        } {
            SUCCESS | NO_TOOLS => Ok(()),
            status => {
                Err(Error(format!("rocprofiler-register refused {name:?} (status {status})")))
            }
        }
    }

    fn load(&self, gpu: u32, object: &CodeObject<'_>) -> Vec<u64> {
        executables::load(gpu, object)
    }

    fn create_queue(&self, gpu: u32) -> u64 {
        queues::create(gpu)
    }

    fn dispatch(&self, dispatch: &Dispatch) -> Option<Ticket> {
        queues::submit(dispatch)
    }

    fn copy(&self, transfer: &Transfer) -> Option<Ticket> {
        let (to, from) = (agents::handle(transfer.destination), agents::handle(transfer.source));
        // SAFETY: the words are this function's arguments, with no signal of our own.
        signals::submitted_by(|| unsafe {
            AMD.call(amd::MEMORY_ASYNC_COPY, [0x1000, to, 0x2000, from, transfer.bytes]);
        })
    }

    unsafe fn complete(&self, ticket: Ticket, start: u64, end: u64) {
        // SAFETY: the caller's promise.
        unsafe { signals::complete(ticket, start, end) };
    }

    fn memory(&self, memory: &Memory) {
        // SAFETY: the words are each function's arguments.
        unsafe {
            match (memory.kind, memory.operation) {
                (kind::SCRATCH_MEMORY, operation) => {
                    let first = if operation == scratch::ALLOC { 0 } else { 2 };
                    for slot in [first, first + 1] {
                        let event = [slot as u64 + 1, memory.queue, 0, 0, memory.bytes, 1];
                        TOOLS.call(slot, [event.as_ptr() as u64]);
                    }
                }
                (_, allocation::ALLOCATE) => {
                    // The pool's function leaves the address as it finds it.
                    let mut address = memory.address;
                    let words = [pool(memory.node), memory.bytes, 0, (&raw mut address) as u64];
                    AMD.call(amd::MEMORY_POOL_ALLOCATE, words);
                }
                _ => AMD.call(amd::MEMORY_POOL_FREE, [memory.address]),
            }
        }
    }
}

/// Each agent has one memory pool, with the agent's handle.
fn pool(node: Node) -> u64 {
    agents::handle(node)
}

/// Answers a `get_info` query.
///
/// # Safety
/// `place` is for an attribute of this type.
unsafe fn answer<T>(place: *mut c_void, value: T) -> Status {
    // SAFETY: the caller's promise.
    unsafe { place.cast::<T>().write_unaligned(value) };
    SUCCESS
}
