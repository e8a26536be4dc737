//! Signals, which carry the completion of kernels and copies to the SDK.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use roctap_simulator_link::Ticket;

use super::{SUCCESS, Status};

type Handler = extern "C" fn(i64, *mut c_void) -> bool;

/// Those of a kernel or copy and of the packets around it, in order.
type Signals = Vec<NonNull<Signal>>;

/// `amd_signal_t`, whose times the SDK touches itself. The handler takes its unused words, and is
/// set before the work is submitted.
#[repr(C)]
#[derive(Default)]
pub(super) struct Signal {
    kind: i64,
    value: AtomicI64,
    /// When the handler is called: a condition, and the value to compare with.
    trigger: Cell<(u32, i64)>,
    times: Cell<[u64; 2]>,
    handler: Cell<Option<Handler>>,
    data: Cell<*mut c_void>,
}

/// `AMD_SIGNAL_KIND_DOORBELL`.
const DOORBELL: i64 = -1;

impl Signal {
    pub(super) fn doorbell(queue: *mut c_void) -> Self {
        Self { kind: DOORBELL, data: Cell::new(queue), ..Self::default() }
    }
}

thread_local! {
    /// Empty between submissions. It has no destructor, since exit handlers submit work too.
    static SUBMITTED: ManuallyDrop<RefCell<Signals>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

static PROCESS: LazyLock<u32> = LazyLock::new(std::process::id);

/// The signals of the work that `submit` hands to the GPU, if the SDK gave it any.
pub(super) fn submitted_by(submit: impl FnOnce()) -> Option<Ticket> {
    submit();
    let signals =
        Some(SUBMITTED.with(|signals| signals.take())).filter(|signals| !signals.is_empty())?;
    Some(Ticket(NonNull::from(Box::leak(Box::new(signals))).cast()))
}

pub(super) fn note_submitted(signals: impl IntoIterator<Item = NonNull<Signal>>) {
    SUBMITTED.with(|submitted| submitted.borrow_mut().extend(signals));
}

/// # Safety
/// The ticket is from `submitted_by`.
pub(super) unsafe fn complete(ticket: Ticket, start: u64, end: u64) {
    // SAFETY: `submitted_by` leaked this box.
    for signal in *unsafe { Box::from_raw(ticket.0.cast::<Signals>().as_ptr()) } {
        // SAFETY: a signal lives until the handler of the last destroys it.
        let signal = unsafe { signal.as_ref() };
        signal.times.set([start, end]);
        let (value, data) = (signal.value.fetch_sub(1, Ordering::AcqRel) - 1, signal.data.get());
        let (condition, other) = signal.trigger.get();
        // A handler that answers `true` stays.
        if holds(value, condition, other)
            && let Some(handler) = signal.handler.take()
            && handler(value, data)
        {
            signal.handler.set(Some(handler));
        }
    }
}

fn holds(value: i64, condition: u32, other: i64) -> bool {
    [value == other, value != other, value < other, value >= other][condition as usize % 4]
}

pub(super) extern "C" fn create(value: i64, _: u32, _: usize, signal: &mut *mut Signal) -> Status {
    LazyLock::force(&PROCESS);
    *signal = Box::into_raw(Box::new(Signal { value: value.into(), ..Signal::default() }));
    SUCCESS
}

pub(super) extern "C" fn create_with_attributes(
    value: i64,
    _: u32,
    _: usize,
    _: u64,
    signal: &mut *mut Signal,
) -> Status {
    create(value, 0, 0, signal)
}

pub(super) extern "C" fn destroy(_: Option<Box<Signal>>) -> Status {
    SUCCESS
}

pub(super) extern "C" fn load(signal: Option<&Signal>) -> i64 {
    signal.map_or(0, |signal| signal.value.load(Ordering::Acquire))
}

pub(super) extern "C" fn store(signal: &Signal, value: i64) {
    if signal.kind == DOORBELL {
        // SAFETY: only a queue has a doorbell, and the value is a packet or null.
        return unsafe { super::queues::ring(signal.data.get().cast(), value as *const _) };
    }
    signal.value.store(value, Ordering::Release);
}

pub(super) extern "C" fn add(signal: &Signal, value: i64) {
    signal.value.fetch_add(value, Ordering::AcqRel);
}

pub(super) extern "C" fn subtract(signal: &Signal, value: i64) {
    add(signal, -value);
}

/// A forked child, in which nothing completes, does not wait.
pub(super) extern "C" fn wait(
    signal: &Signal,
    condition: u32,
    other: i64,
    timeout_nanos: u64,
) -> i64 {
    let began = Instant::now();
    loop {
        let value = load(Some(signal));
        if holds(value, condition, other)
            || began.elapsed().as_nanos() >= timeout_nanos.into()
            || *PROCESS != std::process::id()
        {
            return value;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
}

pub(super) extern "C" fn async_handler(
    signal: &Signal,
    condition: u32,
    other: i64,
    handler: Handler,
    data: *mut c_void,
) -> Status {
    signal.handler.set(Some(handler));
    signal.data.set(data);
    signal.trigger.set((condition, other));
    SUCCESS
}

pub(super) extern "C" fn get_async_copy_time(signal: &Signal, times: &mut [u64; 2]) -> Status {
    *times = signal.times.get();
    SUCCESS
}

pub(super) extern "C" fn get_dispatch_time(
    _agent: u64,
    signal: &Signal,
    times: &mut [u64; 2],
) -> Status {
    get_async_copy_time(signal, times)
}

pub(super) extern "C" fn memory_async_copy(
    _to: usize,
    _to_agent: u64,
    _from: usize,
    _from_agent: u64,
    _bytes: u64,
    _dependency_count: u32,
    _dependencies: usize,
    completion: Option<NonNull<Signal>>,
) -> Status {
    note_submitted(completion);
    SUCCESS
}
