//! ROCTx, and the tracing of its ranges. Its tables are registered at its first call.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use roctap_sdk::abi::{PROCESS_RANGE_OPERATION, kind, table};

use crate::calls::Call;
use crate::{clock, registration};

const MARK_OPERATION: u32 = 0;
const THREAD_RANGE_OPERATION: u32 = 1;

thread_local! {
    static DEPTH: Cell<c_int> = const { Cell::new(0) };
    static PUSHED: RefCell<Vec<Call>> = const { RefCell::new(Vec::new()) };
}

/// How many ranges of either sort are being traced; spares the others a lookup.
static TRACED: AtomicUsize = AtomicUsize::new(0);

fn started() -> MutexGuard<'static, BTreeMap<u64, Call>> {
    static STARTED: Mutex<BTreeMap<u64, Call>> = Mutex::new(BTreeMap::new());
    STARTED.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
fn open(operation: u32, text: *const c_char) -> Option<Call> {
    let word = |nth| if nth == 0 { text as u64 } else { 0 };
    let range = Call::enter(kind::MARKER_CORE_RANGE_API, operation, word)?;
    TRACED.fetch_add(1, Ordering::Relaxed);
    Some(range)
}

#[inline]
fn close(find: impl FnOnce() -> Option<Call>) {
    if TRACED.load(Ordering::Relaxed) != 0
        && let Some(range) = find()
    {
        TRACED.fetch_sub(1, Ordering::Relaxed);
        range.exit();
    }
}

extern "C" fn mark(text: *const c_char) {
    let mark = open(MARK_OPERATION, text);
    close(|| mark);
}

extern "C" fn push(text: *const c_char) -> c_int {
    if let Some(range) = open(THREAD_RANGE_OPERATION, text) {
        let _ = PUSHED.try_with(|pushed| pushed.borrow_mut().push(range));
    }
    DEPTH.replace(DEPTH.get() + 1)
}

extern "C" fn pop() -> c_int {
    close(|| PUSHED.try_with(|pushed| pushed.borrow_mut().pop()).ok()?);
    let level = DEPTH.get() - 1;
    DEPTH.set(level.max(0));
    level
}

extern "C" fn start(text: *const c_char) -> u64 {
    static RANGES: AtomicU64 = AtomicU64::new(1);
    let id = RANGES.fetch_add(1, Ordering::Relaxed);
    if let Some(range) = open(PROCESS_RANGE_OPERATION, text) {
        started().insert(id, range);
    }
    id
}

extern "C" fn stop(id: u64) {
    close(|| started().remove(&id));
}

extern "C" fn get_thread_id(id: Option<&mut u64>) -> c_int {
    id.map_or(-1, |id| {
        *id = clock::thread_id();
        0
    })
}

/// Pausing and naming are only notifications.
extern "C" fn nothing() -> c_int {
    0
}

/// The core, control and name tables, each led by its size.
static TABLES: LazyLock<[&[AtomicUsize]; 3]> = LazyLock::new(|| {
    registration::ensure_tools();
    let register = |which, functions: &[*const ()]| {
        let size = (functions.len() + 1) * size_of::<usize>();
        let words = std::iter::once(size).chain(functions.iter().map(|&each| each as usize));
        let table: &[AtomicUsize] = words.map(AtomicUsize::new).collect::<Vec<_>>().leak();
        // SAFETY: the table is of this kind, and not yet in use.
        unsafe { registration::register(which, table.as_ptr().cast_mut().cast()) };
        table
    };
    let core = [mark as _, push as _, pop as _, start as _, stop as _, get_thread_id as _];
    [
        register(table::MARKER_CORE_TABLE, &core),
        register(table::MARKER_CONTROL_TABLE, &[nothing as _; 2]),
        register(table::MARKER_NAME_TABLE, &[nothing as _; 4]),
    ]
});

macro_rules! export {
    ($($table:literal $slot:literal $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            let function = TABLES[$table][$slot + 1].load(Ordering::Relaxed);
            // SAFETY: the slot holds this function, or a tool's wrapper of it.
            unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(function)($($argument),*)
            }
        }
    )*};
}

export! {
    0 0 roctxMarkA(text: *const c_char) -> ();
    0 1 roctxRangePushA(text: *const c_char) -> c_int;
    0 2 roctxRangePop() -> c_int;
    0 3 roctxRangeStartA(text: *const c_char) -> u64;
    0 4 roctxRangeStop(id: u64) -> ();
    0 5 roctxGetThreadId(id: *mut u64) -> c_int;
    1 0 roctxProfilerPause(thread: u64) -> c_int;
    1 1 roctxProfilerResume(thread: u64) -> c_int;
    2 0 roctxNameOsThread(name: *const c_char) -> c_int;
    2 1 roctxNameHsaAgent(name: *const c_char, agent: *const c_void) -> c_int;
    2 2 roctxNameHipDevice(name: *const c_char, device: c_int) -> c_int;
    2 3 roctxNameHipStream(name: *const c_char, stream: *const c_void) -> c_int;
}
