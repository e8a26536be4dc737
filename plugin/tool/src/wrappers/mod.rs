//! Wrappers in the runtimes' dispatch tables. They cost a fraction of the SDK's API callbacks, and
//! make it allocate no correlation id.

pub(crate) mod hip;
mod rccl;
mod roctx;

use std::ffi::c_void;
use std::sync::Mutex;

use roctap_sdk::abi::{kind, table};
use roctap_sdk::tables;

use crate::binding::Binding;
use crate::gate::{self, Condition};
use crate::guest::{contained, say};
use crate::session;

/// The tables that we are told of.
pub(crate) const TABLES: u32 = table::HSA_TABLE
    | table::HIP_RUNTIME_TABLE
    | table::HIP_COMPILER_TABLE
    | table::MARKER_CORE_TABLE
    | table::MARKER_CONTROL_TABLE
    | table::MARKER_NAME_TABLE
    | table::RCCL_TABLE;

/// A runtime has registered a table, perhaps not for the first time.
pub(crate) unsafe extern "C" fn table_registered(
    which: u32,
    _: u64,
    _: u64,
    list: *mut *mut usize,
    count: u64,
    binding: *mut c_void,
) {
    if count == 0 || gate::holds(Condition::Ended) {
        return;
    }
    // SAFETY: the SDK passes back our leaked binding, and a list of `count` tables.
    let (binding, first): (&'static Binding, _) = unsafe { (&*binding.cast(), list.read()) };
    let (domains, windows) = (binding.plugin.domains, &binding.plugin.options.windows);
    contained(|| {
        // SAFETY: each table is of the kind that `which` names, all but HSA's start with their size,
        // and the runtime does not use one until its registration returns.
        unsafe {
            match which {
                table::HSA_TABLE => {
                    session::note_gpu_started();
                    binding.settle_gpu_numbers();
                }
                table::HIP_RUNTIME_TABLE => hip::wrap(
                    tables::slots(first),
                    &tables::HIP_RUNTIME,
                    kind::HIP_RUNTIME_API,
                    domains,
                ),
                table::HIP_COMPILER_TABLE => hip::wrap(
                    tables::slots(first),
                    &tables::HIP_COMPILER,
                    kind::HIP_COMPILER_API,
                    domains,
                ),
                table::MARKER_CORE_TABLE => roctx::wrap_core(tables::slots(first), binding),
                table::MARKER_CONTROL_TABLE => roctx::wrap_control(tables::slots(first)),
                table::MARKER_NAME_TABLE => roctx::wrap_names(tables::slots(first)),
                table::RCCL_TABLE if domains.rccl => {
                    rccl::wrap(tables::slots(first), domains.hip_queries)
                }
                _ => {}
            }
        }
        // Only the worker can open a window. Any program with GPU code registers the compiler's table.
        if (windows.paused || windows.is_periodic()) && which != table::HIP_COMPILER_TABLE {
            session::current();
        }
    });
}

/// Does `work` once, when a runtime registers one of these `tables`.
pub(crate) fn at_first_table(binding: &Binding, tables: u32, work: impl FnOnce() + Send + 'static) {
    type Deferred = Mutex<Option<Box<dyn FnOnce() + Send>>>;
    unsafe extern "C" fn registered(
        _: u32,
        _: u64,
        _: u64,
        _: *mut *mut usize,
        _: u64,
        deferred: *mut c_void,
    ) {
        // SAFETY: the SDK passes back what is leaked below.
        let work =
            unsafe { &*deferred.cast::<Deferred>() }.lock().ok().and_then(|mut work| work.take());
        contained(|| work.map(|work| work()));
    }
    let deferred: &Deferred = Box::leak(Box::new(Deferred::new(Some(Box::new(work)))));
    if let Err(error) = binding.sdk.intercept_tables(tables, registered, deferred) {
        say(format_args!("cannot tell when the GPU's runtime starts: {error}"));
    }
}
