//! A stand-in for rocprofiler-sdk and its ROCTx library. It keeps the awkward parts of the real
//! ones, so that a tool which works here has a chance there.
//!
//! Each exported function takes pointers on the terms of the SDK's header for it.

#![expect(unsafe_code, reason = "the whole library is a C interface")]

mod agents;
mod buffers;
mod calls;
mod clock;
mod code_objects;
mod contexts;
mod correlation;
mod counters;
mod memory;
mod registration;
mod roctx;
mod sampling;
mod thread_trace;
mod tracing;
mod work;

use std::ffi::c_char;

use roctap_sdk::abi::{Status, status};
use roctap_simulator_link::Link;

/// Statuses that roctap never tells apart.
const ERROR: Status = 1;
const ERROR_BUFFER_NOT_FOUND: Status = 3;
const ERROR_AGENT_NOT_FOUND: Status = 7;
const ERROR_FINALIZED: Status = 21;

#[unsafe(no_mangle)]
extern "C" fn roctap_simulator_link() -> &'static Link {
    &Link {
        describe: agents::describe,
        name_operations: calls::name_operations,
        register: registration::register,
        load: code_objects::load,
        enter: calls::enter,
        exit: calls::exit,
        dispatch: work::dispatch,
        copy: work::copy,
        complete: work::complete,
        memory: memory::report,
        set_thread_time: clock::set_thread_time,
        advance_time: clock::advance_time,
        set_thread_id: clock::set_thread_id,
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_status_string(status: Status) -> *const c_char {
    let words = match status {
        status::SUCCESS => c"success",
        ERROR_BUFFER_NOT_FOUND => c"no such buffer",
        ERROR_AGENT_NOT_FOUND => c"no such agent",
        ERROR_FINALIZED => c"the SDK has been finalized",
        status::ERROR_CONTEXT_NOT_FOUND => c"no such context",
        status::ERROR_KIND_NOT_FOUND => c"no such kind",
        status::ERROR_OPERATION_NOT_FOUND => c"no such operation",
        status::ERROR_SERVICE_ALREADY_CONFIGURED => c"the service is already configured",
        status::ERROR_CONFIGURATION_LOCKED => c"only a tool's initialize may do this",
        status::ERROR_NOT_IMPLEMENTED => c"not implemented",
        status::ERROR_INCOMPATIBLE_ABI => c"incompatible ABI",
        status::ERROR_INVALID_ARGUMENT => c"invalid argument",
        status::ERROR_NOT_AVAILABLE => c"not available",
        _ => c"error",
    };
    words.as_ptr()
}

/// Lets the body of an exported function use `?`.
fn answer(body: impl FnOnce() -> Result<(), Status>) -> Status {
    body().err().unwrap_or(status::SUCCESS)
}

fn require(condition: bool, otherwise: Status) -> Result<(), Status> {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// Overwrites what a tool was lent, so that one which kept a pointer reads rubbish.
fn poison<T: Copy>(lent: &mut [T]) {
    // SAFETY: the bytes are ours, and every caller passes plain C data that it no longer reads.
    unsafe { lent.as_mut_ptr().write_bytes(0xdd, lent.len()) };
    std::hint::black_box(lent);
}

/// Where the handles of one type start; it differs from run to run.
fn random_base() -> u64 {
    fastrand::Rng::with_seed(roctap_sdk::boot_nanos()).u64(255..65_535)
}
