//! Keeps threads that still launch from hanging or aborting the program's exit.
//!
//! At exit the SDK waits until no traced kernel is in flight, which may be never, and it aborts if
//! one ends later. So just before that, kernels are no longer traced and launches under way end.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use roctap_sdk::abi::ClientId;

use crate::binding::Binding;
use crate::gate::{self, Condition};
use crate::guest::contained;
use crate::{interior, plugin, wrappers};

pub(crate) type Finalizer = Option<unsafe extern "C" fn(ClientId)>;

/// A launch that takes longer is blocked, and not about to hand the SDK a kernel.
const PATIENCE: Duration = Duration::from_secs(1);
/// A thread that is held may have a lock that an exit handler needs.
const LONGEST_HOLD: Duration = Duration::from_secs(10);

/// Whether launches wait until the SDK has finalized.
static HOLDING: AtomicBool = AtomicBool::new(false);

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
    static EXITS: Cell<bool> = const { Cell::new(false) };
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
    if HOLDING.load(Ordering::SeqCst) {
        wait_for_the_sdk();
    }
}

#[cold]
fn wait_for_the_sdk() {
    end_launch();
    let since = Instant::now();
    let is_finalizing = |binding: &Binding| binding.is_sampling() && !binding.sdk.is_finalized();
    while !EXITS.get() && plugin::bindings().any(is_finalizing) && since.elapsed() < LONGEST_HOLD {
        std::thread::sleep(Duration::from_millis(1));
    }
    own().begun.fetch_add(1, Ordering::SeqCst);
}

#[inline]
pub(crate) fn end_launch() {
    own().ended.fetch_add(1, Ordering::Release);
}

/// The threads that were launching do not exist in a child.
pub(crate) fn after_fork() {
    HOLDING.store(false, Ordering::Relaxed);
    for launches in &LAUNCHES {
        launches.ended.store(launches.begun.load(Ordering::Relaxed), Ordering::Relaxed);
    }
}

/// Once it samples, the SDK handles every kernel whether or not a context runs.
fn hold_launches() {
    EXITS.set(true);
    HOLDING.store(true, Ordering::SeqCst);
    await_launches();
}

fn stop_tracing_launches(binding: &Binding) {
    binding.set_exiting();
    gate::apply();
    await_launches();
}

fn await_launches() {
    let (begun, since) =
        (LAUNCHES.each_ref().map(|it| it.begun.load(Ordering::SeqCst)), Instant::now());
    for (launches, begun) in LAUNCHES.iter().zip(begun) {
        while launches.ended.load(Ordering::Acquire) < begun && since.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

/// Exit handlers run last first, and the SDK registers its last between the tools' `initialize`
/// and the first table.
///
/// # Safety
/// `finalizer` is what the SDK passed to `initialize`.
pub(crate) unsafe fn precede_the_sdk(binding: &'static Binding, finalizer: *const c_void) {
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
            contained(|| {
                if binding.is_sampling() {
                    hold_launches();
                }
                interior::await_kernels();
                stop_tracing_launches(binding);
                // SAFETY: the SDK's own handler has not run, and `exit` is no callback of its.
                unsafe { interior::finalize_before_libraries(binding, finalizer) };
            });
        }
    }
    // SAFETY: the caller vouches for the type.
    let finalizer = unsafe { std::mem::transmute::<*const c_void, Finalizer>(finalizer) };
    wrappers::at_first_table(binding, wrappers::TABLES, move || {
        let data = Box::into_raw(Box::new((binding, finalizer)));
        // SAFETY: bindings and this library are never freed.
        unsafe { __cxa_atexit(at_exit, data.cast(), std::ptr::null_mut()) };
    });
}
