//! The plugin's side of `roctap capture`; see [`roctap_options::capture`].

use std::ffi::CString;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub(crate) struct CaptureRequests(&'static AtomicU64);

impl CaptureRequests {
    /// The descriptor is never used again, so a program that closes it only ends the listening.
    pub(crate) fn listen() -> io::Result<Self> {
        let name = CString::new(roctap_options::capture::file_name(std::process::id()))?;
        let size = size_of::<AtomicU64>();
        // SAFETY: the calls get a C string and the new descriptor. The mapping is page-aligned,
        // never unmapped, and sealed against shrinking, so reading it cannot fault.
        unsafe {
            let file =
                libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING);
            let ready = file >= 0
                && libc::fchmod(file, 0o600) == 0
                && libc::ftruncate(file, size as i64) == 0
                && libc::fcntl(file, libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) == 0;
            if !ready {
                return Err(io::Error::last_os_error());
            }
            match libc::mmap(
                std::ptr::null_mut(),
                size,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED,
                file,
                0,
            ) {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                mapping => Ok(Self(AtomicU64::from_ptr(mapping.cast()))),
            }
        }
    }

    /// The length of a requested window. It stays pending until [`Self::acknowledge`].
    pub(crate) fn pending(&self) -> Option<Duration> {
        Some(self.0.load(Ordering::SeqCst)).filter(|&nanos| nanos != 0).map(Duration::from_nanos)
    }

    pub(crate) fn acknowledge(&self) {
        self.0.store(0, Ordering::SeqCst);
    }
}
