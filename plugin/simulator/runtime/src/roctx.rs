//! ROCTx, from AMD's library or the stand-in SDK.

use std::ffi::{c_char, c_int};

use roctap_sdk::Library;

use crate::driver::find;
use crate::{Counts, Error};

type WithText<T> = unsafe extern "C" fn(*const c_char) -> T;

/// The ROCTx functions.
pub struct Roctx {
    mark: WithText<()>,
    push: WithText<c_int>,
    pop: extern "C" fn() -> c_int,
    start: WithText<u64>,
    stop: extern "C" fn(u64),
    pause: extern "C" fn(u64) -> c_int,
    resume: extern "C" fn(u64) -> c_int,
    thread_id: extern "C" fn(&mut u64) -> c_int,
    name_thread: WithText<c_int>,
    name_gpu: unsafe extern "C" fn(*const c_char, c_int) -> c_int,
    name_stream: unsafe extern "C" fn(*const c_char, u64) -> c_int,
}

/// Lends `text` as a C string, and overwrites that afterwards.
#[inline]
fn lend<T>(text: &str, call: impl FnOnce(*const c_char) -> T) -> T {
    let (mut short, mut long) = ([0; 64], Vec::new());
    let bytes = short.get_mut(..=text.len()).unwrap_or_else(|| {
        long.resize(text.len() + 1, 0);
        &mut long
    });
    bytes[..text.len()].copy_from_slice(text.as_bytes());
    let result = call(bytes.as_ptr().cast());
    bytes[..text.len()].fill(b'?');
    std::hint::black_box(bytes);
    result
}

impl Roctx {
    /// # Safety
    /// `library` implements ROCTx.
    pub(crate) unsafe fn new(library: &Library) -> Result<Self, Error> {
        // SAFETY: the fields have the types in ROCTx's header.
        unsafe {
            Ok(Self {
                mark: find(library, c"roctxMarkA")?,
                push: find(library, c"roctxRangePushA")?,
                pop: find(library, c"roctxRangePop")?,
                start: find(library, c"roctxRangeStartA")?,
                stop: find(library, c"roctxRangeStop")?,
                pause: find(library, c"roctxProfilerPause")?,
                resume: find(library, c"roctxProfilerResume")?,
                thread_id: find(library, c"roctxGetThreadId")?,
                name_thread: find(library, c"roctxNameOsThread")?,
                name_gpu: find(library, c"roctxNameHipDevice")?,
                name_stream: find(library, c"roctxNameHipStream")?,
            })
        }
    }

    /// Makes ROCTx register its tables now.
    pub(crate) fn wake(&self) {
        (self.thread_id)(&mut 0);
    }

    /// `roctxMarkA`.
    pub fn mark(&self, text: &str) {
        Counts::update(|counts| counts.marks += 1);
        // SAFETY: the text is a C string.
        lend(text, |text| unsafe { (self.mark)(text) });
    }

    /// `roctxRangePushA`; returns the range's level.
    pub fn push(&self, text: &str) -> i32 {
        Counts::update(|counts| counts.ranges += 1);
        // SAFETY: the text is a C string.
        lend(text, |text| unsafe { (self.push)(text) })
    }

    /// `roctxRangePop`; returns the range's level.
    pub fn pop(&self) -> i32 {
        (self.pop)()
    }

    /// Runs `body` inside a pushed range.
    pub fn range<T>(&self, text: &str, body: impl FnOnce() -> T) -> T {
        self.push(text);
        let result = body();
        self.pop();
        result
    }

    /// `roctxRangeStartA`.
    pub fn start(&self, text: &str) -> u64 {
        Counts::update(|counts| counts.ranges += 1);
        // SAFETY: the text is a C string.
        lend(text, |text| unsafe { (self.start)(text) })
    }

    /// `roctxRangeStop`.
    pub fn stop(&self, range: u64) {
        (self.stop)(range);
    }

    /// `roctxProfilerPause`, for all threads.
    pub fn pause(&self) {
        (self.pause)(0);
    }

    /// `roctxProfilerResume`, for all threads.
    pub fn resume(&self) {
        (self.resume)(0);
    }

    /// `roctxNameOsThread`.
    pub fn name_thread(&self, name: &str) {
        // SAFETY: the name is a C string.
        lend(name, |name| unsafe { (self.name_thread)(name) });
    }

    /// `roctxNameHipDevice`.
    pub fn name_gpu(&self, number: u32, name: &str) {
        // SAFETY: the name is a C string.
        lend(name, |name| unsafe { (self.name_gpu)(name, number as c_int) });
    }

    /// `roctxNameHipStream`.
    pub fn name_stream(&self, handle: u64, name: &str) {
        // SAFETY: the name is a C string, and the handle is never followed.
        lend(name, |name| unsafe { (self.name_stream)(name, handle) });
    }
}
