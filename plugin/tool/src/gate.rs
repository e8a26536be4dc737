//! Whether tracing is on, and the reasons why it may not be.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use roctap_options::WindowOptions;
use roctap_sdk::hook;

use crate::binding::Running;
use crate::plugin;

/// Wrappers that are skipped during a pause.
pub(crate) const PAUSABLE: u8 = 1;
/// Wrappers that keep track of something, and are skipped only once tracing has ended.
pub(crate) const TRACKING: u8 = 2;

/// One thing that bears on whether tracing is on.
#[derive(Clone, Copy)]
pub(crate) enum Condition {
    /// By the program, or by `--paused`.
    Paused = 1,
    /// Between two collection periods.
    OutsidePeriod = 2,
    /// `roctap capture` overrides the two above.
    Capturing = 4,
    /// The SDK has leaked too much through traced calls.
    CallsLeaked = 8,
    /// It has leaked too much through GPU work.
    WorkLeaked = 16,
    /// For good.
    Ended = 32,
}

static CONDITIONS: AtomicU8 = AtomicU8::new(0);
static OPEN: AtomicBool = AtomicBool::new(true);
/// Not a `Mutex`, because a forked child must be able to clear it.
static CHANGING: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_up(windows: &WindowOptions) {
    set(Condition::Paused, windows.paused);
    set(
        Condition::OutsidePeriod,
        windows.is_periodic() && !windows.period_is_open(std::time::Duration::ZERO),
    );
}

#[inline]
pub(crate) fn is_open() -> bool {
    OPEN.load(Ordering::Relaxed)
}

pub(crate) fn holds(condition: Condition) -> bool {
    CONDITIONS.load(Ordering::SeqCst) & condition as u8 != 0
}

pub(crate) fn set(condition: Condition, value: bool) {
    let bit = condition as u8;
    let before = if value {
        CONDITIONS.fetch_or(bit, Ordering::SeqCst)
    } else {
        CONDITIONS.fetch_and(!bit, Ordering::SeqCst)
    };
    if (before & bit != 0) != value {
        apply();
    }
}

/// Ends tracing without a call into the SDK, which may be finalizing or be a dead parent's.
pub(crate) fn end() {
    CONDITIONS.fetch_or(Condition::Ended as u8, Ordering::SeqCst);
    OPEN.store(false, Ordering::Relaxed);
    hook::set_bypassed(PAUSABLE | TRACKING);
}

/// Brings the wrappers and the SDK's contexts in line with the conditions.
pub(crate) fn apply() {
    between_changes(|| {
        let alive = !holds(Condition::Ended);
        let open = alive
            && (holds(Condition::Capturing)
                || !(holds(Condition::Paused) || holds(Condition::OutsidePeriod)));
        OPEN.store(open, Ordering::Relaxed);
        hook::set_bypassed(if open { 0 } else { PAUSABLE } | if alive { 0 } else { TRACKING });
        let work = alive && !holds(Condition::WorkLeaked);
        let running = Running {
            allocations: work,
            work: open && work,
            calls: open && !holds(Condition::CallsLeaked),
        };
        plugin::bindings().for_each(|binding| binding.run(running));
    });
}

/// Runs `body` while no other thread starts or stops a context.
pub(crate) fn between_changes<T>(body: impl FnOnce() -> T) -> T {
    struct Unlock;
    impl Drop for Unlock {
        fn drop(&mut self) {
            CHANGING.store(false, Ordering::Release);
        }
    }
    while CHANGING.swap(true, Ordering::Acquire) {
        std::thread::yield_now();
    }
    let _unlock = Unlock;
    body()
}

/// The thread that may have been changing something does not exist in a child.
pub(crate) fn after_fork() {
    CHANGING.store(false, Ordering::Release);
}
