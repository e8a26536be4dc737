//! `libroctap_roctx.so`: preloaded, it leads ROCTx calls to rocprofiler-sdk's ROCTx, also those of
//! programs that are linked to the older `libroctx64`, which no tool sees.
//!
//! That library is loaded at the first call. Preloading it instead would put the system's libstdc++
//! into every process, ahead of the newer one that a conda environment needs.

#![expect(unsafe_code, reason = "every function here is a C boundary")]

use std::ffi::{CStr, c_void};
use std::io::Write;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

/// Each ROCTx function takes at most two integer registers, and returns at most one.
type Function = unsafe extern "C-unwind" fn(usize, usize) -> usize;

/// The SDK's ROCTx: the program's own if it has loaded one, or else the one that `roctap run` found.
fn open_roctx() -> Option<NonNull<c_void>> {
    // SAFETY: the names end in a nul, and only ROCTx's own initialisers run.
    let open = |name, flags| NonNull::new(unsafe { libc::dlopen(name, libc::RTLD_LAZY | flags) });
    let loaded = [c"librocprofiler-sdk-roctx.so.1", c"librocprofiler-sdk-roctx.so"]
        .into_iter()
        .find_map(|name| open(name.as_ptr(), libc::RTLD_NOLOAD));
    loaded.or_else(|| {
        // SAFETY: the name ends in a nul, and the value is used at once.
        let path = NonNull::new(unsafe { libc::getenv(c"ROCTAP_ROCTX_LIBRARY".as_ptr()) })?;
        open(path.as_ptr(), libc::RTLD_LOCAL)
    })
}

/// Threads that race find the same address, so there is no lock for a fork to inherit.
#[cold]
fn find(name: &CStr) -> *mut c_void {
    extern "C-unwind" fn ignore(_: usize, _: usize) -> usize {
        0
    }
    static TOLD: AtomicBool = AtomicBool::new(false);
    let library = open_roctx().map(NonNull::as_ptr);
    if library.is_none() && !TOLD.swap(true, Ordering::Relaxed) {
        // A closed stderr is no reason to disturb the program.
        let _ = std::io::stderr().write_all(
            b"roctap: ranges are not traced: cannot load the library in ROCTAP_ROCTX_LIBRARY\n",
        );
    }
    // SAFETY: the handle is open, and is never closed.
    let found = unsafe { libc::dlsym(library.unwrap_or(libc::RTLD_NEXT), name.as_ptr()) };
    if found.is_null() { ignore as *mut c_void } else { found }
}

macro_rules! forward {
    ($($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(first: usize, second: usize) -> usize {
            const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();
            static TARGET: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
            let mut target = TARGET.load(Ordering::Acquire);
            if target.is_null() {
                target = find(CStr::from_bytes_with_nul(NAME).unwrap_or_default());
                TARGET.store(target, Ordering::Release);
            }
            // SAFETY: the target has the caller's signature, and ignores a surplus register.
            unsafe { std::mem::transmute::<*mut c_void, Function>(target)(first, second) }
        }
    )+};
}

forward! {
    roctxGetThreadId roctxMarkA roctxNameHipDevice roctxNameHipStream roctxNameHsaAgent
    roctxNameOsThread roctxProfilerPause roctxProfilerResume roctxRangePop roctxRangePushA
    roctxRangeStartA roctxRangeStop
}
