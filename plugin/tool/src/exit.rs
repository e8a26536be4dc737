//! Keeps threads that still launch from hanging or aborting the program's exit.
//!
//! At exit the SDK waits until no traced kernel is in flight, which may be never, and it aborts if
//! one ends later. So just before that, kernels are no longer traced and launches under way end.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::binding::Binding;
use crate::gate::{self, Condition};
use crate::guest::contained;

/// A launch that takes longer is blocked, and not about to hand the SDK a kernel.
const PATIENCE: Duration = Duration::from_secs(1);

/// The launching calls of a few threads, most often of one.
#[repr(align(64))]
struct Launches {
    begun: AtomicU64,
    ended: AtomicU64,
}

static LAUNCHES: [Launches; 256] =
    [const { Launches { begun: AtomicU64::new(0), ended: AtomicU64::new(0) } }; 256];

thread_local! {
    static OWN: Cell<Option<&'static Launches>> = const { Cell::new(None) };
}

#[inline]
fn own() -> &'static Launches {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    let next = || &LAUNCHES[THREADS.fetch_add(1, Ordering::Relaxed) % LAUNCHES.len()];
    let own = OWN.get().unwrap_or_else(next);
    OWN.set(Some(own));
    own
}

#[inline]
pub(crate) fn begin_launch() {
    own().begun.fetch_add(1, Ordering::SeqCst);
}

#[inline]
pub(crate) fn end_launch() {
    own().ended.fetch_add(1, Ordering::Release);
}

/// The threads that were launching do not exist in a child.
pub(crate) fn after_fork() {
    for launches in &LAUNCHES {
        launches.ended.store(launches.begun.load(Ordering::Relaxed), Ordering::Relaxed);
    }
}

/// Has `handler` called at exit, before all that have been registered so far.
pub(crate) fn at_exit(handler: impl FnOnce() + 'static) {
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: unsafe extern "C" fn(*mut c_void),
            data: *mut c_void,
            library: *mut c_void,
        ) -> i32;
    }
    unsafe extern "C" fn call(handler: *mut c_void) {
        // SAFETY: this is the box that is leaked below, and libc calls a handler once.
        contained(unsafe { *Box::from_raw(handler.cast::<Box<dyn FnOnce()>>()) });
    }
    let handler: Box<Box<dyn FnOnce()>> = Box::new(Box::new(handler));
    // SAFETY: this library is never unloaded.
    unsafe { __cxa_atexit(call, Box::into_raw(handler).cast(), std::ptr::null_mut()) };
}

/// The SDK registers its own handler just before it initializes a tool.
pub(crate) fn stop_launches_before(binding: &'static Binding) {
    at_exit(|| {
        if gate::holds(Condition::Ended) || binding.is_finalized() {
            return;
        }
        binding.set_exiting();
        gate::apply();
        let (begun, since) = (LAUNCHES.each_ref().map(|it| it.begun.load(Ordering::SeqCst)), Instant::now());
        for (launches, begun) in LAUNCHES.iter().zip(begun) {
            while launches.ended.load(Ordering::Acquire) < begun && since.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
    });
}
