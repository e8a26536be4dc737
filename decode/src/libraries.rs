//! Finds shared libraries at run time. None is ever closed: it may have registered exit handlers.

use std::ffi::CStr;
use std::path::{Path, PathBuf};

use libloading::os::unix as dl;

#[derive(Clone, Copy)]
pub(crate) struct Library(&'static dl::Library);

impl Library {
    /// Opens a path, or a bare name on the loader's search path.
    pub(crate) fn open(path: &Path) -> Result<Self, libloading::Error> {
        Self::open_with(path, 0)
    }

    /// The library of this name that the process already has.
    pub(crate) fn loaded(name: &str) -> Option<Self> {
        Self::open_with(Path::new(name), libc::RTLD_NOLOAD).ok()
    }

    #[expect(unsafe_code)]
    fn open_with(path: &Path, flags: i32) -> Result<Self, libloading::Error> {
        // SAFETY: only comgr, LLVM and AMD's decoder are opened, whose initialisers need nothing.
        let library = unsafe { dl::Library::open(Some(path), flags | dl::RTLD_LAZY)? };
        Ok(Self(Box::leak(Box::new(library))))
    }

    /// # Safety
    /// `F` is the function's pointer type.
    #[expect(unsafe_code)]
    pub(crate) unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the library stays open, and the caller vouches for the type.
        unsafe { self.0.get::<F>(name).ok().map(|symbol| *symbol) }
    }
}

/// The library folders of the ROCm that the user names, and of the default one.
pub(crate) fn rocm_folders() -> Vec<PathBuf> {
    let named = std::env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    named.into_iter().chain(["/opt/rocm".into()]).map(|root| root.join("lib")).collect()
}
