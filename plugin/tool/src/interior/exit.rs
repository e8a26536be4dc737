//! What samples and thread traces need at exit, just before the SDK finalizes.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use roctap_sdk::Error;
use roctap_sdk::abi::{CallbackRecord, ClientId, dispatch, kind, phase};

use super::{SAMPLING, THREAD_TRACING, selection};
use crate::binding::Binding;
use crate::exit::Finalizer;
use crate::gate::{self, Condition};

/// The SDK reports no end of a kernel whose times it cannot read.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(60);

static SAMPLED_KERNELS: AtomicU64 = AtomicU64::new(0);
static ENDED_KERNELS: AtomicU64 = AtomicU64::new(0);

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
pub(crate) fn await_kernels() {
    selection::close();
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

/// Has the SDK finalize us now: its own exit handler can come after the disassembler and the
/// decoder are destroyed.
///
/// # Safety
/// `finalizer` is the binding's, whose SDK is alive, and this thread is in none of its callbacks.
pub(crate) unsafe fn finalize_before_libraries(binding: &Binding, finalizer: Finalizer) {
    selection::stop(binding);
    if let Some(finalizer) = finalizer
        && (SAMPLING.load(Ordering::SeqCst) || THREAD_TRACING.load(Ordering::SeqCst))
    {
        let (size, handle) = (size_of::<ClientId>(), binding.client);
        // SAFETY: the caller's promise.
        unsafe { finalizer(ClientId { size, name: c"roctap".as_ptr(), handle }) };
    }
}
