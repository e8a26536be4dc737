//! rocprofiler-sdk as a tool sees it. Every function is resolved at run time, so building needs no ROCm.

#![expect(unsafe_code, reason = "this crate is the C boundary")]

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("ROCm, and so roctap's plugin, exists only for Linux on x86-64");

pub mod abi;
mod agents;
mod functions;
pub mod hook;
mod library;
mod sampling;
pub mod tables;
mod thread_trace;

pub use agents::{Agent, program_gpu_numbers};
pub use functions::{Error, Sdk};
pub use library::Library;
pub use sampling::{Issue, PcSample, SampleBuffer, SampleReceiver, Samples};
pub use thread_trace::{ShaderData, ThreadTracer};

/// The bytes of a C string, at most `limit` of them; none for null.
///
/// # Safety
/// `text` is null or a C string that lives for `'a`.
#[inline]
pub unsafe fn c_bytes<'a>(text: *const std::ffi::c_char, limit: usize) -> &'a [u8] {
    if text.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for the string, and strnlen stops at its end.
    unsafe { std::slice::from_raw_parts(text.cast(), libc::strnlen(text, limit)) }
}

/// `CLOCK_BOOTTIME` in nanoseconds: what the SDK's clock reads.
#[inline]
pub fn boot_nanos() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The operating system's id of the calling thread.
pub fn os_thread_id() -> u32 {
    // SAFETY: gettid takes no argument and cannot fail. glibc wraps it only from 2.30 on.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}
