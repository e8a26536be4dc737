//! Agents and their memory pools.

use std::ffi::{CString, c_void};

use roctap_simulator_link::{Gpu, Node};

use super::{INVALID_ARGUMENT, SUCCESS, Status, answer};
use crate::Error;

const FIRST_HANDLE: u64 = 0xa6e0;

type Visitor = extern "C" fn(u64, *mut c_void) -> Status;

pub(super) fn handle(node: Node) -> u64 {
    FIRST_HANDLE + u64::from(node.0)
}

/// The SDK would abort over an agent that the driver's topology lacks.
pub(super) fn check_topology(gpus: usize) -> Result<(), Error> {
    let node = format!("/sys/class/kfd/kfd/topology/nodes/{gpus}");
    let path = CString::new(&*node).unwrap_or_default();
    // SAFETY: the path is a C string, and zero is valid for the result. Unlike Rust's own file
    // functions, `stat` is one that `roctap-sim` answers itself.
    match unsafe { libc::stat(path.as_ptr(), &mut std::mem::zeroed()) } {
        0 => Ok(()),
        _ => Err(Error(format!("AMD's SDK needs {node}; `roctap-sim --rocm` provides it"))),
    }
}

pub(super) unsafe extern "C" fn system_get_info(attribute: u32, place: *mut c_void) -> Status {
    const TIMESTAMP_FREQUENCY: u32 = 3;
    match attribute {
        // SAFETY: the attribute has this type.
        TIMESTAMP_FREQUENCY => unsafe { answer(place, 1_000_000_000_u64) },
        _ => INVALID_ARGUMENT,
    }
}

pub(super) extern "C" fn iterate_agents(visit: Visitor, data: *mut c_void) -> Status {
    let mut answers = (0..=Gpu::machine().len() as u32).map(|node| visit(handle(Node(node)), data));
    answers.find(|&status| status != SUCCESS).unwrap_or(SUCCESS)
}

pub(super) unsafe extern "C" fn agent_get_info(
    agent: u64,
    attribute: u32,
    place: *mut c_void,
) -> Status {
    const DEVICE: u32 = 0x11;
    const DRIVER_NODE_ID: u32 = 0xa004;
    const NEAREST_CPU: u32 = 0xa113;
    let node = Node(agent.wrapping_sub(FIRST_HANDLE) as u32);
    // SAFETY: each attribute has the type of its value.
    unsafe {
        match attribute {
            DEVICE => answer(place, u32::from(node != Node::HOST)),
            DRIVER_NODE_ID => answer(place, node.0),
            NEAREST_CPU => answer(place, handle(Node::HOST)),
            _ => INVALID_ARGUMENT,
        }
    }
}

pub(super) extern "C" fn iterate_memory_pools(
    agent: u64,
    visit: Visitor,
    data: *mut c_void,
) -> Status {
    visit(agent, data)
}

/// The SDK asks for the segment and the flags, and 0 is a plain global pool.
pub(super) unsafe extern "C" fn memory_pool_get_info(
    _pool: u64,
    _attribute: u32,
    place: *mut c_void,
) -> Status {
    // SAFETY: no attribute is smaller.
    unsafe { answer(place, 0_u32) }
}
