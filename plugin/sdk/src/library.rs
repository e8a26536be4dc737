//! Shared libraries. None is ever closed: code of theirs may run until the process ends.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

/// A loaded shared library.
#[derive(Debug)]
pub struct Library {
    handle: NonNull<c_void>,
    path: PathBuf,
}

// SAFETY: a dlopen handle may be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above; dlsym is thread-safe.
unsafe impl Sync for Library {}

impl Library {
    /// Loads a library, keeping its symbols to itself. The error is the loader's message.
    ///
    /// # Safety
    /// The library's initialisers run.
    pub unsafe fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: passed on to the caller.
        unsafe { Self::open_with(path, libc::RTLD_LAZY | libc::RTLD_LOCAL) }
    }

    /// The loaded library that `address` lies in.
    pub fn containing(address: usize) -> Option<Self> {
        // SAFETY: dladdr only compares the address, and fills `info` with a name that lives as long
        // as the library. RTLD_NOLOAD runs no initialiser.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(address as *const c_void, &raw mut info) == 0 {
                return None;
            }
            let path = Path::new(OsStr::from_bytes(crate::c_bytes(
                info.dli_fname,
                libc::PATH_MAX as usize,
            )));
            Self::open_with(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()
        }
    }

    /// Whether a library of this name has been loaded.
    pub fn is_loaded(name: &CStr) -> bool {
        // SAFETY: RTLD_NOLOAD runs no initialiser.
        unsafe {
            Self::open_with(
                Path::new(OsStr::from_bytes(name.to_bytes())),
                libc::RTLD_LAZY | libc::RTLD_NOLOAD,
            )
        }
        .is_ok()
    }

    unsafe fn open_with(path: &Path, flags: i32) -> Result<Self, String> {
        let c_path =
            CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: `c_path` is a C string; dlerror's message lives until this thread's next dl call.
        unsafe {
            match NonNull::new(libc::dlopen(c_path.as_ptr(), flags)) {
                Some(handle) => Ok(Self { handle, path: path.to_owned() }),
                None => {
                    Err(String::from_utf8_lossy(crate::c_bytes(libc::dlerror(), 4096)).into_owned())
                }
            }
        }
    }

    /// The path that it was loaded from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// One of its functions, or of the libraries that it needs.
    ///
    /// # Safety
    /// `F` is the function's pointer type.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: the handle is open for ever, and the caller vouches for the type.
        unsafe {
            NonNull::new(libc::dlsym(self.handle.as_ptr(), name.as_ptr()))
                .map(|found| std::mem::transmute_copy(&found))
        }
    }
}
