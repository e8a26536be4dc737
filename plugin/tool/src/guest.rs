//! Manners in someone else's process: no panic escapes, no signal is taken, only stderr is written.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{Builder, JoinHandle};

/// Writes to stderr in one system call, without a lock that a forked child could find taken.
pub(crate) fn say(message: impl Display) {
    let mut text = String::new();
    for line in message.to_string().lines() {
        text.extend(["roctap: ", line.trim_start_matches("roctap: "), "\n"]);
    }
    // SAFETY: `text` is valid for its length.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

/// Makes the first panic one line. This library has its own copy of std, so the program's hook is untouched.
pub(crate) fn report_panics_briefly() {
    std::panic::set_hook(Box::new(|panic| {
        static TOLD: AtomicBool = AtomicBool::new(false);
        if TOLD.swap(true, Ordering::Relaxed) {
            return;
        }
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let message = panic.payload_as_str().unwrap_or("panic");
        say(format_args!(
            "tracing has ended because of a bug in roctap ({message}, at {place}); the program goes on"
        ));
    }));
}

/// Runs code that C has called. A panic ends tracing, not the job.
#[inline]
pub(crate) fn contained<T: Default>(body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        crate::gate::end();
        T::default()
    })
}

/// Starts a thread that blocks all signals, as do the threads that it starts.
pub(crate) fn spawn(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> std::io::Result<JoinHandle<()>> {
    // SAFETY: the sets are plain data, and the calling thread gets its own mask back.
    unsafe {
        let (mut all, mut previous): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut previous);
        let thread = Builder::new().name(name.into()).spawn(|| contained(body));
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const previous, std::ptr::null_mut());
        thread
    }
}
