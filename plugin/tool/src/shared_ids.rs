//! Keeps the SDK from leaking.
//!
//! The SDK never frees a correlation id, and makes one for each kernel, copy or allocation whose
//! thread has none open. So a busy thread holds one open, as a start/stop range that only we trace.
//! Such a range shifts no nesting level, and its context runs only while it is being started, so
//! the program's own ranges get no id. No range is held while another tool is tracing.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use roctap_sdk::abi::{self, CallbackRecord, kind, phase};
use roctap_sdk::{Error, Library};

use crate::binding::Binding;
use crate::gate::{self, Condition};
use crate::guest::contained;

/// What the SDK keeps per id.
pub(crate) const BYTES_PER_ID: u64 = 53;
/// A short run is left entirely alone.
const IDS_BEFORE_SHARING: u64 = 16_384;

/// The SDK's ROCTx functions, below our wrappers.
struct Ranges {
    binding: &'static Binding,
    start: unsafe extern "C" fn(*const c_char) -> u64,
    stop: unsafe extern "C" fn(u64),
}

static RANGES: OnceLock<Ranges> = OnceLock::new();
/// The binding whose SDK sees the GPU work.
static WORKING_BINDING: OnceLock<&'static Binding> = OnceLock::new();
static SHARING: AtomicBool = AtomicBool::new(false);
static IDS_FOR_WORK: AtomicU64 = AtomicU64::new(0);
static IDS_FOR_CALLS: AtomicU64 = AtomicU64::new(0);
/// The program's threads that are inside `roctxRangeStart`, and whether our context is running.
static PROGRAM_STARTS: AtomicU32 = AtomicU32::new(0);
static TAKING: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Default)]
struct Held {
    range: u64,
    id: u64,
}

thread_local! {
    static HELD: Cell<Held> = const { Cell::new(Held { range: 0, id: 0 }) };
    /// The id that this thread's latest work had.
    static LATEST_ID: Cell<u64> = const { Cell::new(0) };
    static CALLS: Cell<u8> = const { Cell::new(0) };
    static EXITING: Cell<bool> = const { Cell::new(false) };
    static RELEASE_AT_EXIT: ReleaseAtExit = const { ReleaseAtExit };
}

/// First touched after the SDK's own thread-locals, and so destroyed before them.
struct ReleaseAtExit;

impl Drop for ReleaseAtExit {
    fn drop(&mut self) {
        EXITING.set(true);
        contained(release);
    }
}

pub(crate) fn subscribe(binding: &'static Binding, context: u64) -> Result<(), Error> {
    unsafe extern "C" fn started(record: CallbackRecord, _: *mut u64, _: *mut c_void) {
        if record.phase == phase::ENTER {
            HELD.set(Held { range: 0, id: record.correlation_id.internal });
        }
    }
    binding.sdk.trace(
        context,
        kind::MARKER_CORE_RANGE_API,
        &[abi::PROCESS_RANGE_OPERATION],
        started,
        binding,
    )
}

/// Keeps the start and stop functions of a ROCTx table, as the SDK left them.
///
/// # Safety
/// They are `roctxRangeStartA` and `roctxRangeStop`.
pub(crate) unsafe fn offer_ranges(binding: &'static Binding, start: usize, stop: usize) {
    // SAFETY: the caller vouches for the types.
    let ranges = unsafe {
        let start = std::mem::transmute::<usize, unsafe extern "C" fn(*const c_char) -> u64>(start);
        Ranges {
            binding,
            start,
            stop: std::mem::transmute::<usize, unsafe extern "C" fn(u64)>(stop),
        }
    };
    let _ = RANGES.set(ranges);
}

/// Counts the id of a kernel, copy or allocation, if it is a new one.
#[inline]
pub(crate) fn note_work(binding: &'static Binding, id: u64) {
    if LATEST_ID.replace(id) != id {
        IDS_FOR_WORK.fetch_add(1, Ordering::Relaxed);
        WORKING_BINDING.get_or_init(|| binding);
    }
}

/// Counts the id of a call that is traced through the SDK, in batches, so that threads do not contend.
#[inline]
pub(crate) fn note_call() {
    if CALLS.replace(CALLS.get().wrapping_add(1)) == 0 {
        IDS_FOR_CALLS.fetch_add(256, Ordering::Relaxed);
    }
}

/// The ids that GPU work has cost, and those that calls have.
pub(crate) fn ids_leaked() -> (u64, u64) {
    (IDS_FOR_WORK.load(Ordering::Relaxed), IDS_FOR_CALLS.load(Ordering::Relaxed))
}

/// Decides whether threads should hold a range. The worker calls this now and then.
pub(crate) fn reconsider() {
    let binding = WORKING_BINDING.get().copied().filter(|_| ids_leaked().0 >= IDS_BEFORE_SHARING);
    let alone = binding.is_some_and(|binding| {
        gate::between_changes(|| !binding.is_finalized() && !another_tool_is_tracing(binding))
    });
    SHARING.store(alone, Ordering::Relaxed);
}

/// All tools' contexts are numbered in one sequence, so the others' lie on either side of ours.
fn another_tool_is_tracing(binding: &Binding) -> bool {
    let Some(ours) = binding.contexts.get() else { return true };
    // The sampler tells dispatches apart by their ids, so it counts as a tool that needs them.
    if ours.samples.is_some() {
        return true;
    }
    let active = |context: u64| binding.sdk.is_active(context);
    let before = (0..ours.symbols).rev().map_while(active);
    let after = (ours.ranges + 1..).map_while(active);
    // PyTorch always runs one context, which only collects kernel names.
    before.chain(after).filter(|&active| active).count() > usize::from(pytorch_is_a_tool())
}

fn pytorch_is_a_tool() -> bool {
    static IS_A_TOOL: OnceLock<bool> = OnceLock::new();
    *IS_A_TOOL.get_or_init(|| Library::is_loaded(c"libtorch_cpu.so"))
}

/// Takes or gives back the calling thread's range. Called before a HIP call that does work, while
/// the thread is inside no other.
#[inline]
pub(crate) fn before_work() {
    let (held, sharing) = (HELD.get(), SHARING.load(Ordering::Relaxed));
    if sharing && held.range == 0 {
        take();
    } else if !sharing && held.range != 0 && LATEST_ID.get() == held.id {
        // Only while work does get our id: otherwise another tool's lies on top, and must go first.
        release();
    }
}

#[cold]
fn take() {
    let Some(binding) = WORKING_BINDING.get().copied() else { return };
    static LOADED: AtomicBool = AtomicBool::new(false);
    if RANGES.get().is_none() && !LOADED.swap(true, Ordering::Relaxed) {
        register_roctx(binding);
    }
    let Some((ranges, contexts)) = RANGES
        .get()
        .filter(|ranges| std::ptr::eq(ranges.binding, binding))
        .zip(binding.contexts.get())
    else {
        return;
    };
    // A thread whose destructors have run could not give the range back.
    if LATEST_ID.get() == 0 || EXITING.get() {
        return;
    }
    gate::between_changes(|| {
        TAKING.store(true, Ordering::SeqCst);
        if PROGRAM_STARTS.load(Ordering::SeqCst) == 0
            && !binding.is_finalized()
            && binding.sdk.set_active(contexts.ranges, true).is_ok()
        {
            // SAFETY: ROCTx is loaded for good, and the text is a C string.
            let range = unsafe { (ranges.start)(c"roctap: shared correlation id".as_ptr()) };
            let _ = binding.sdk.set_active(contexts.ranges, false);
            HELD.set(Held { range, ..HELD.get() });
            let _ = RELEASE_AT_EXIT.try_with(|_| {});
        }
        TAKING.store(false, Ordering::SeqCst);
    });
}

/// ROCTx registers its tables at its first call, which the program may never make.
fn register_roctx(binding: &Binding) {
    let beside_sdk = binding.sdk.library().path().with_file_name("librocprofiler-sdk-roctx.so.1");
    // SAFETY: the library is the SDK's own ROCTx, and the function has this type.
    unsafe {
        let get_thread_id = |library: &Library| {
            library.function::<unsafe extern "C" fn(*mut u64) -> i32>(c"roctxGetThreadId")
        };
        if let Some(call) = Library::open(&beside_sdk).ok().as_ref().and_then(get_thread_id) {
            call(&mut 0);
        }
    }
}

fn release() {
    let held = HELD.take();
    if let Some(ranges) = RANGES.get().filter(|ranges| {
        held.range != 0 && !ranges.binding.is_finalized() && !gate::holds(Condition::Ended)
    }) {
        // SAFETY: ROCTx is loaded for good, and the SDK has not been finalized.
        unsafe { (ranges.stop)(held.range) };
    }
}

/// Keeps a range of the program from starting while our context runs: it would get an id, and
/// stopping it from another thread would corrupt the SDK's stack of those.
pub(crate) fn enter_program_start() {
    PROGRAM_STARTS.fetch_add(1, Ordering::SeqCst);
    while TAKING.load(Ordering::SeqCst) {
        std::thread::yield_now();
    }
}

pub(crate) fn exit_program_start() {
    PROGRAM_STARTS.fetch_sub(1, Ordering::SeqCst);
}

pub(crate) fn after_fork() {
    HELD.take();
    TAKING.store(false, Ordering::SeqCst);
    PROGRAM_STARTS.store(0, Ordering::SeqCst);
}

/// Once calls are no longer traced through the SDK, the ids that work took from them are no leak of its own.
pub(crate) fn restart_work_count() {
    IDS_FOR_WORK.fetch_min(IDS_BEFORE_SHARING, Ordering::Relaxed);
}
