//! Contexts, and the callback services in them. A set of contexts is a mask of their indices.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use roctap_sdk::abi::{Status, TracingCallback, status};

use crate::{ERROR, answer, random_base, registration, require};

const MOST_CONTEXTS: usize = u64::BITS as usize;
/// `ROCPROFILER_CALLBACK_TRACING_LAST`.
pub(crate) const KINDS: usize = 22;

pub(crate) struct Service {
    /// All if empty.
    operations: Vec<u32>,
    pub(crate) callback: TracingCallback,
    pub(crate) data: usize,
}

struct Context {
    tool: usize,
    services: [OnceLock<Service>; KINDS],
}

static CONTEXTS: [OnceLock<Context>; MOST_CONTEXTS] = [const { OnceLock::new() }; _];
static CREATED: AtomicUsize = AtomicUsize::new(0);
static ACTIVE: AtomicU64 = AtomicU64::new(0);
static SUBSCRIBED: [AtomicU64; KINDS] = [const { AtomicU64::new(0) }; _];
static BASE: LazyLock<u64> = LazyLock::new(random_base);

pub(crate) fn handle(index: usize) -> u64 {
    *BASE + index as u64
}

pub(crate) fn index(handle: u64) -> Result<usize, Status> {
    let index = handle.wrapping_sub(*BASE) as usize;
    CONTEXTS
        .get(index)
        .and_then(OnceLock::get)
        .map(|_| index)
        .ok_or(status::ERROR_CONTEXT_NOT_FOUND)
}

pub(crate) fn is_active(index: usize) -> bool {
    ACTIVE.load(Ordering::Acquire) >> index & 1 != 0
}

pub(crate) fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(index)
    })
}

pub(crate) fn service(index: usize, kind: u32, operation: u32) -> Option<&'static Service> {
    let service = CONTEXTS[index].get()?.services[kind as usize].get()?;
    (service.operations.is_empty() || service.operations.contains(&operation)).then_some(service)
}

/// The contexts that have subscribed to an operation, running or not.
pub(crate) fn subscribed(kind: u32, operation: u32) -> u64 {
    members(SUBSCRIBED[kind as usize].load(Ordering::Acquire))
        .filter(|&index| service(index, kind, operation).is_some())
        .fold(0, |set, index| set | 1 << index)
}

/// The running contexts that have subscribed to an operation.
#[inline]
pub(crate) fn tracing(kind: u32, operation: u32) -> u64 {
    match ACTIVE.load(Ordering::Acquire) & SUBSCRIBED[kind as usize].load(Ordering::Acquire) {
        0 => 0,
        running => running & subscribed(kind, operation),
    }
}

pub(crate) fn stop_those_of(tool: usize) {
    let is_its = |index: &usize| CONTEXTS[*index].get().is_some_and(|context| context.tool == tool);
    for index in (0..MOST_CONTEXTS).filter(is_its) {
        ACTIVE.fetch_and(!(1 << index), Ordering::AcqRel);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_create_context(context: *mut u64) -> Status {
    answer(|| {
        if registration::is_configuring() {
            registration::fatal("a tool created a context in rocprofiler_configure");
        }
        let tool = registration::initializing_tool()?;
        // SAFETY: the tool passes a place for the handle, which it must have zeroed.
        require(unsafe { context.read() } == 0, status::ERROR_INVALID_ARGUMENT)?;
        let index = CREATED.fetch_add(1, Ordering::Relaxed);
        let services = [const { OnceLock::new() }; _];
        CONTEXTS.get(index).ok_or(ERROR)?.get_or_init(|| Context { tool, services });
        // SAFETY: as above.
        unsafe { context.write(handle(index)) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_start_context(context: u64) -> Status {
    answer(|| index(context).map(|index| _ = ACTIVE.fetch_or(1 << index, Ordering::AcqRel)))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_stop_context(context: u64) -> Status {
    answer(|| {
        let bit = 1 << index(context)?;
        require(
            ACTIVE.fetch_and(!bit, Ordering::AcqRel) & bit != 0,
            status::ERROR_CONTEXT_NOT_FOUND,
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_context_is_active(context: u64, active: *mut c_int) -> Status {
    // SAFETY: the tool passes a place for the answer.
    unsafe { active.write(index(context).is_ok_and(is_active).into()) };
    answer(|| index(context).map(drop))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_callback_tracing_service(
    context: u64,
    kind: u32,
    operations: *const u32,
    count: usize,
    callback: TracingCallback,
    data: *mut c_void,
) -> Status {
    answer(|| {
        registration::initializing_tool()?;
        let index = index(context)?;
        let place = CONTEXTS[index].wait().services.get(kind as usize).filter(|_| kind != 0);
        // SAFETY: the tool passes `count` operations.
        let operations = (0..count).map(|nth| unsafe { operations.add(nth).read() }).collect();
        let service = Service { operations, callback, data: data as usize };
        let stored = place.ok_or(status::ERROR_KIND_NOT_FOUND)?.set(service);
        require(stored.is_ok(), status::ERROR_SERVICE_ALREADY_CONFIGURED)?;
        SUBSCRIBED[kind as usize].fetch_or(1 << index, Ordering::AcqRel);
        Ok(())
    })
}
