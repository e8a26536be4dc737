//! The tools' life cycle: load, configure, initialize, tables, finalize.

use std::ffi::{CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, Once, OnceLock, PoisonError};

use roctap_sdk::abi::{
    ClientId, Configure, ConfigureResult, Finalize, Status, TableCallback, kind, status, table,
};
use roctap_sdk::{Library, tables};

use crate::{answer, calls, code_objects, contexts, require, work};

struct Tool {
    finalize: Option<Finalize>,
    data: usize,
    finalized: AtomicBool,
}

static TOOLS: OnceLock<Vec<Tool>> = OnceLock::new();
/// The index of the tool that is in its `initialize`, or one of the phases below.
static PHASE: AtomicUsize = AtomicUsize::new(CONFIGURING);
const CONFIGURING: usize = usize::MAX;
const RUNNING: usize = usize::MAX - 1;
const FINALIZED: usize = usize::MAX - 2;
static PROCESS: AtomicU32 = AtomicU32::new(0);
static FINALIZING_EARLY: AtomicBool = AtomicBool::new(false);
/// Who is told of which tables.
static INTERCEPTORS: Mutex<Vec<(TableCallback, u32, usize)>> = Mutex::new(Vec::new());

pub(crate) fn fatal(words: &str) -> ! {
    eprintln!("stand-in SDK: {words}");
    std::process::abort()
}

pub(crate) fn is_configuring() -> bool {
    PHASE.load(Ordering::Acquire) == CONFIGURING
}

pub(crate) fn is_finalized() -> bool {
    PHASE.load(Ordering::Acquire) == FINALIZED
}

pub(crate) fn is_finalizing_early() -> bool {
    FINALIZING_EARLY.load(Ordering::Acquire)
}

pub(crate) fn is_forked_child() -> bool {
    PROCESS.load(Ordering::Relaxed) != std::process::id()
}

pub(crate) fn initializing_tool() -> Result<usize, Status> {
    let phase = PHASE.load(Ordering::Acquire);
    require(phase < FINALIZED, status::ERROR_CONFIGURATION_LOCKED).map(|()| phase)
}

/// The `configure` of each listed tool, and then the global one.
fn find_tools() -> Vec<Configure> {
    let list = std::env::var_os("ROCP_TOOL_LIBRARIES").unwrap_or_default();
    let mut paths: Vec<&[u8]> = list.as_bytes().split(|&byte| byte == b':').collect();
    // The real SDK loses what follows the last colon.
    paths.truncate(paths.len().max(2) - 1);
    let open = |path: &[u8]| {
        let path = Path::new(OsStr::from_bytes(path));
        // SAFETY: the user listed it as a tool, and this is its entry point's type.
        let found =
            unsafe { Library::open(path).map(|tool| tool.function(c"rocprofiler_configure")) };
        match found {
            Ok(Some(configure)) => configure,
            Ok(None) => fatal(&format!("{} has no rocprofiler_configure", path.display())),
            Err(error) => fatal(&error),
        }
    };
    // SAFETY: the symbol is null or has this type.
    let global: Option<Configure> = unsafe {
        std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"rocprofiler_configure".as_ptr()))
    };
    let mut found: Vec<Configure> = Vec::new();
    for configure in paths.into_iter().filter(|path| !path.is_empty()).map(open).chain(global) {
        if !found.iter().any(|&known| std::ptr::fn_addr_eq(known, configure)) {
            found.push(configure);
        }
    }
    found
}

fn configure_tools() -> Vec<ConfigureResult> {
    let text = std::env::var("ROCTAP_SIM_SDK_VERSION").unwrap_or_else(|_| "1.1.0".into());
    let parts = text.split('.').map(|part| part.parse::<u32>().unwrap_or(0));
    let version = parts.zip([10_000, 100, 1]).map(|(part, weight)| part * weight).sum();
    let text = CString::new(text).unwrap_or_default();
    let mut results = Vec::new();
    for (priority, configure) in (0..).zip(find_tools()) {
        let (size, handle) = (size_of::<ClientId>(), results.len() as u32);
        let id = Box::leak(Box::new(ClientId { size, handle, ..ClientId::default() }));
        // SAFETY: the tool's entry point, which returns null or a result.
        results.extend(unsafe { configure(version, text.as_ptr(), priority, id).as_ref() });
    }
    results
}

fn start_tools() {
    PROCESS.store(std::process::id(), Ordering::Relaxed);
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(finalize_all) };
    let results = configure_tools();
    let tool = |result: &ConfigureResult| Tool {
        finalize: result.finalize,
        data: result.tool_data as usize,
        finalized: AtomicBool::new(false),
    };
    TOOLS.get_or_init(|| results.iter().map(tool).collect());
    for (index, result) in results.iter().enumerate() {
        PHASE.store(index, Ordering::Release);
        if let Some(initialize) = result.initialize {
            // SAFETY: the tool's function, with its data. The real SDK ignores the result too.
            unsafe { initialize(finalize_early as *const c_void, result.tool_data) };
        }
    }
    PHASE.store(RUNNING, Ordering::Release);
}

fn finalize(index: usize) {
    let Some(tool) = TOOLS.get().and_then(|tools| tools.get(index)) else { return };
    if !tool.finalized.swap(true, Ordering::AcqRel) {
        contexts::stop_those_of(index);
        // SAFETY: the tool's function, with its data.
        tool.finalize.inspect(|finalize| unsafe { finalize(tool.data as *mut c_void) });
    }
}

/// As in the real SDK, the tool's contexts stop while kernels may still be running.
extern "C" fn finalize_early(id: ClientId) {
    contexts::stop_those_of(id.handle as usize);
    FINALIZING_EARLY.store(true, Ordering::Release);
    work::drain();
    finalize(id.handle as usize);
}

/// Flushes no buffer. A forked child runs it too.
extern "C" fn finalize_all() {
    if !is_forked_child() {
        work::drain();
    }
    code_objects::unload_all();
    (0..TOOLS.get().map_or(0, Vec::len)).for_each(finalize);
    PHASE.store(FINALIZED, Ordering::Release);
}

/// Loads the tools, on the thread of the first runtime that registers.
pub(crate) fn ensure_tools() {
    static STARTED: Once = Once::new();
    STARTED.call_once(start_tools);
}

/// # Safety
/// `dispatch_table` is of the kind `which`, and nothing calls through it yet.
pub(crate) unsafe extern "C" fn register(which: u32, mut dispatch_table: *mut usize) {
    ensure_tools();
    let traced_as = match which {
        table::HIP_RUNTIME_TABLE => Some(kind::HIP_RUNTIME_API),
        table::HIP_COMPILER_TABLE => Some(kind::HIP_COMPILER_API),
        table::RCCL_TABLE => Some(kind::RCCL_API),
        _ => None,
    };
    // SAFETY: the caller's promise.
    traced_as.inspect(|&kind| unsafe { calls::wrap(kind, tables::slots(dispatch_table)) });
    let interceptors = INTERCEPTORS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    for (callback, _, data) in interceptors.into_iter().filter(|(_, set, _)| set & which != 0) {
        // SAFETY: the tool's callback, with its data and a list of one table.
        unsafe { callback(which, 70_100, 0, &raw mut dispatch_table, 1, data as *mut c_void) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_at_intercept_table_registration(
    callback: TableCallback,
    tables: c_int,
    data: *mut c_void,
) -> Status {
    answer(|| {
        require(
            is_configuring() || initializing_tool().is_ok(),
            status::ERROR_CONFIGURATION_LOCKED,
        )?;
        let interceptor = (callback, tables as u32, data as usize);
        INTERCEPTORS.lock().unwrap_or_else(PoisonError::into_inner).push(interceptor);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_finalized(status: &mut c_int) -> Status {
    *status = is_finalized().into();
    status::SUCCESS
}
