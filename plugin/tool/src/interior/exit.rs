//! What must happen at exit just before the SDK finalizes.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use roctap_sdk::Error;
use roctap_sdk::abi::{CallbackRecord, ClientId, dispatch, kind, phase};

use super::{SAMPLING, THREAD_TRACING, at_first_table, selection};
use crate::binding::{Binding, Running};
use crate::gate::{self, Condition};
use crate::guest::contained;
use crate::wrappers;

/// The SDK reports no end of a kernel whose times it cannot read.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(60);

static SAMPLED_KERNELS: AtomicU64 = AtomicU64::new(0);
static ENDED_KERNELS: AtomicU64 = AtomicU64::new(0);

type Finalizer = Option<unsafe extern "C" fn(ClientId)>;

/// Has the exit wait for the kernels that are launched while `context` runs.
pub(super) fn count_kernels(binding: &'static Binding, context: u64) -> Result<(), Error> {
    unsafe extern "C" fn count(record: CallbackRecord, _: *mut u64, _: *mut c_void) {
        let counter = match (record.operation, record.phase) {
            (dispatch::ENQUEUE, phase::ENTER) => &SAMPLED_KERNELS,
            (dispatch::COMPLETE, _) => &ENDED_KERNELS,
            _ => return,
        };
        counter.fetch_add(1, Ordering::Relaxed);
    }
    binding.sdk.trace(context, kind::KERNEL_DISPATCH, &[], count, binding)
}

/// A kernel loses its samples and its thread trace if their context stops while it runs.
fn wait_for_kernels() {
    let launched = SAMPLED_KERNELS.load(Ordering::Relaxed);
    let (mut before, mut since) = (0, Instant::now());
    while !gate::holds(Condition::Ended) {
        let running = launched.saturating_sub(ENDED_KERNELS.load(Ordering::Relaxed));
        match running + selection::awaited() as u64 {
            0 => return,
            left if left != before => (before, since) = (left, Instant::now()),
            _ if since.elapsed() > LONGEST_STANDSTILL => return,
            _ => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

fn before_the_sdk(binding: &Binding, finalizer: Finalizer) {
    selection::close();
    wait_for_kernels();
    // The SDK aborts the program over a traced kernel that a thread launches while it finalizes.
    gate::between_changes(|| binding.run(Running::default()));
    selection::stop(binding);
    // The SDK's own exit handler can come after the disassembler and the decoder are destroyed.
    if let Some(finalizer) = finalizer
        && (SAMPLING.load(Ordering::SeqCst) || THREAD_TRACING.load(Ordering::SeqCst))
    {
        let (size, handle) = (size_of::<ClientId>(), binding.client);
        // SAFETY: the SDK is still alive, and this thread is in none of its callbacks.
        unsafe { finalizer(ClientId { size, name: c"roctap".as_ptr(), handle }) };
    }
}

/// Arranges for [`before_the_sdk`]. Exit handlers run last first, and the SDK registers its last
/// between the tools' `initialize` and the first table.
///
/// # Safety
/// `finalizer` is what the SDK passed to `initialize`.
pub(crate) unsafe fn finalize_before_libraries(
    binding: &'static Binding,
    finalizer: *const c_void,
) {
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: unsafe extern "C" fn(*mut c_void),
            data: *mut c_void,
            library: *mut c_void,
        ) -> i32;
    }
    unsafe extern "C" fn at_exit(data: *mut c_void) {
        // SAFETY: this is the box that is leaked below.
        let (binding, finalizer) = unsafe { *data.cast::<(&Binding, Finalizer)>() };
        if !gate::holds(Condition::Ended) && !binding.is_finalized() {
            contained(|| before_the_sdk(binding, finalizer));
        }
    }
    // SAFETY: the caller vouches for the type.
    let finalizer = unsafe { std::mem::transmute::<*const c_void, Finalizer>(finalizer) };
    at_first_table(binding, wrappers::TABLES, move || {
        let data = Box::into_raw(Box::new((binding, finalizer)));
        // SAFETY: bindings and this library are never freed.
        unsafe { __cxa_atexit(at_exit, data.cast(), std::ptr::null_mut()) };
    });
}
