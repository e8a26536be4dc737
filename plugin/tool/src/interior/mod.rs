//! Inside kernels: PC samples and thread traces.
//!
//! ```text
//! SDK ─▶ samples::Source ──▶ roctap-samples (symbolises, flushes) ─────────▶ ┐
//!                                                                            ├─▶ Findings, in the worker
//! SDK ─▶ selection::Tracer ─▶ roctap-att (saves) ─▶ roctap-waves (decodes) ─▶ ┘
//! ```
//!
//! A callback only copies, and never waits: what exceeds its [`budget`] is dropped and counted.

mod accounts;
mod budget;
mod captures;
mod code_objects;
mod findings;
mod methods;
mod samples;
mod selection;
mod waves;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use roctap_sdk::abi::ClientId;

use crate::binding::Binding;
use crate::gate::{self, Condition};
use crate::guest::{contained, say};
pub(crate) use findings::Findings;

static SAMPLING: AtomicBool = AtomicBool::new(false);
static THREAD_TRACING: AtomicBool = AtomicBool::new(false);

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sets up what the options ask for, and says why not where that fails. Returns the context that
/// samples, which is left stopped.
pub(crate) fn subscribe(binding: &'static Binding) -> Option<u64> {
    let options = &binding.plugin.options;
    let sampling = options.sampling.is_on().then(|| methods::subscribe(binding)).flatten();
    let tracing = options.thread_trace.att && selection::subscribe(binding);
    if sampling.is_none() && !tracing {
        return None;
    }
    SAMPLING.fetch_or(sampling.is_some(), Ordering::SeqCst);
    THREAD_TRACING.fetch_or(tracing, Ordering::SeqCst);
    if let Err(error) = code_objects::subscribe(binding) {
        say(format_args!("GPU code has no names or source lines: {error}"));
    }
    let mut architectures: Vec<_> =
        binding.describe_gpus().into_iter().filter_map(|gpu| gpu.architecture).collect();
    architectures.dedup();
    for name in architectures.iter().filter(|name| !roctap_decode::load_disassembler(name)) {
        say(format_args!(
            "instructions have no text: no comgr or LLVM that knows {name} was found"
        ));
    }
    sampling
}

/// Sets `feature` up on each GPU, and says in one line on which it failed and why. Returns the
/// context that `set_up` was given if it succeeded on any.
fn on_each_gpu(
    binding: &Binding,
    feature: &str,
    refusal: Option<&str>,
    gpus: impl Iterator<Item = usize>,
    mut set_up: impl FnMut(u64, usize) -> Result<(), String>,
) -> Option<u64> {
    let refuse = |reason: &str| say(format_args!("no {feature}{reason}; tracing goes on"));
    let refusal = refusal.or(binding.agents().is_empty().then_some("rocprofiler-sdk sees no GPU"));
    let context = match refusal {
        Some(reason) => Err(reason.to_owned()),
        None => binding.sdk.create_context().map_err(|error| error.to_string()),
    };
    let context = context.inspect_err(|reason| refuse(&format!(": {reason}"))).ok()?;
    let (mut failures, mut succeeded) = (BTreeMap::<String, Vec<String>>::new(), false);
    for gpu in gpus {
        match set_up(context, gpu) {
            Ok(()) => succeeded = true,
            Err(reason) => failures.entry(reason).or_default().push(gpu.to_string()),
        }
    }
    for (reason, gpus) in failures {
        refuse(&format!(" on GPU {}: {reason}", gpus.join(", ")));
    }
    succeeded.then_some(context)
}

/// Whether rocprofv3 has set one of its variables.
fn rocprofv3_has(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}

/// Has the SDK finalize us at exit before the disassembler and the decoder are destroyed. They were
/// loaded after the SDK had registered its own exit handler, which therefore comes too late.
///
/// # Safety
/// `finalizer` is what the SDK passed to `initialize`.
pub(crate) unsafe fn finalize_before_libraries(binding: &Binding, finalizer: *const c_void) {
    type Finalizer = Option<unsafe extern "C" fn(ClientId)>;
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: unsafe extern "C" fn(*mut c_void),
            data: *mut c_void,
            library: *mut c_void,
        ) -> i32;
    }
    unsafe extern "C" fn at_exit(data: *mut c_void) {
        // SAFETY: this is the box that is leaked below.
        let (finalizer, binding) = unsafe { *data.cast::<(Finalizer, &Binding)>() };
        let (size, handle) = (size_of::<ClientId>(), binding.client);
        if let Some(finalizer) = finalizer
            && !gate::holds(Condition::Ended)
            && !binding.is_finalized()
        {
            // SAFETY: the SDK is still alive, and this thread is in none of its callbacks.
            contained(|| unsafe { finalizer(ClientId { size, name: c"roctap".as_ptr(), handle }) });
        }
    }
    if SAMPLING.load(Ordering::SeqCst) || THREAD_TRACING.load(Ordering::SeqCst) {
        // SAFETY: the caller vouches for the type; bindings and this library are never freed.
        unsafe {
            let finalizer = std::mem::transmute::<*const c_void, Finalizer>(finalizer);
            let data = Box::into_raw(Box::new((finalizer, binding)));
            __cxa_atexit(at_exit, data.cast(), std::ptr::null_mut());
        }
    }
}

/// In a forked child, tracing has ended.
fn is_running() -> bool {
    code_objects::any_loaded() && !gate::holds(Condition::Ended)
}

/// Takes the last samples of an SDK that is finalizing, which it would not deliver by itself.
pub(crate) fn flush(binding: &Binding) {
    if is_running() {
        samples::flush_for_the_last_time(binding);
    }
}

/// Waits until the worker has all samples and thread traces.
pub(crate) fn finish() {
    if is_running() {
        findings::wait_for_the_rest();
    }
}
