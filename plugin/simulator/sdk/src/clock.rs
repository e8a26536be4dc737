//! Time and thread ids, which a replay takes over.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use roctap_sdk::abi::{Status, status};

/// 0 while the real clock runs.
static STOPPED_AT: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static THREAD_TIME: Cell<u64> = const { Cell::new(0) };
    static THREAD_ID: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn now() -> u64 {
    match STOPPED_AT.load(Ordering::Relaxed) {
        0 => roctap_sdk::boot_nanos(),
        shared => Some(THREAD_TIME.get()).filter(|&own| own != 0).unwrap_or(shared),
    }
}

/// Cached as in the real SDK, so a forked child has the id of the thread that forked.
pub(crate) fn thread_id() -> u64 {
    if THREAD_ID.get() == 0 {
        THREAD_ID.set(roctap_sdk::os_thread_id().into());
    }
    THREAD_ID.get()
}

pub(crate) extern "C" fn set_thread_time(time: u64) {
    THREAD_TIME.set(time);
}

pub(crate) extern "C" fn advance_time(time: u64) {
    STOPPED_AT.fetch_max(time, Ordering::Relaxed);
}

pub(crate) extern "C" fn set_thread_id(id: u64) {
    THREAD_ID.set(id);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_get_timestamp(time: *mut u64) -> Status {
    // SAFETY: the tool passes a place for it.
    unsafe { time.write(now()) };
    status::SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_get_thread_id(id: *mut u64) -> Status {
    // SAFETY: the tool passes a place for it.
    unsafe { id.write(thread_id()) };
    status::SUCCESS
}
