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
mod exit;
mod findings;
mod methods;
mod numbering;
mod samples;
mod selection;
mod waves;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::binding::Binding;
use crate::gate::{self, Condition};
use crate::guest::say;
pub(crate) use exit::{await_kernels, finalize_before_libraries};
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

/// A context for `feature`, unless there is a `refusal` or another reason, which a line then gives.
fn context_for(binding: &Binding, feature: &str, refusal: Option<&str>) -> Option<u64> {
    let refusal = refusal.or(binding.agents().is_empty().then_some("rocprofiler-sdk sees no GPU"));
    let context = match refusal {
        Some(reason) => Err(reason.to_owned()),
        None => binding.sdk.create_context().map_err(|error| error.to_string()),
    };
    context.inspect_err(|reason| say(format_args!("no {feature}: {reason}; tracing goes on"))).ok()
}

/// Whether rocprofv3 has set one of its variables.
fn rocprofv3_has(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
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
