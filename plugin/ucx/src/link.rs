//! Finds UCP's own functions and roctap's entry, on first use. Threads that race find the same
//! address, so there is no lock for a fork to inherit.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

use roctap_ucx_report::{ENTRY_SYMBOL, Entry, LIBRARY_VARIABLE, Report};

/// A function of UCP.
pub(crate) struct Symbol {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    pub(crate) const fn new(name_with_nul: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_with_nul.as_bytes()) else { panic!() };
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    #[inline]
    pub(crate) fn address(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Ordering::Acquire)).or_else(|| self.find())
    }

    #[cold]
    fn find(&self) -> Option<NonNull<c_void>> {
        // `RTLD_NEXT` misses a UCX that was opened `RTLD_LOCAL`, as Open MPI's is.
        let address = look_up(libc::RTLD_NEXT, self.name).or_else(|| {
            loaded_libraries().iter().find_map(|path| {
                let library = reopen(path)?;
                let reaches_ucp = look_up(library, c"ucp_init_version").is_some();
                let address = look_up(library, self.name).filter(|_| reaches_ucp);
                // SAFETY: the handle is ours, and not used again.
                unsafe { libc::dlclose(library) };
                address
            })
        })?;
        keep_loaded(address);
        self.address.store(address.as_ptr(), Ordering::Release);
        Some(address)
    }
}

fn look_up(library: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: every caller passes an open handle or `RTLD_NEXT`.
    NonNull::new(unsafe { libc::dlsym(library, name.as_ptr()) })
}

fn reopen(path: &CStr) -> Option<*mut c_void> {
    // SAFETY: nothing new is loaded, so no code runs.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    (!library.is_null()).then_some(library)
}

/// Lets `address` outlive the program's own handle: Open MPI closes components and opens them again.
fn keep_loaded(address: NonNull<c_void>) {
    let mut info = MaybeUninit::uninit();
    // SAFETY: on success the loader has filled `info`, with a path that ends in a nul.
    unsafe {
        if libc::dladdr(address.as_ptr(), info.as_mut_ptr()) != 0 {
            reopen(CStr::from_ptr(info.assume_init().dli_fname));
        }
    }
}

/// The paths of the loaded libraries, in the order of their loading.
fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader describes a loaded object, and `paths` is the vector below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `add` uses the vector only during this call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    // The program has no path, and a search from it would find the interposers.
    paths.retain(|path| !path.is_empty());
    paths
}

/// UCP's own function of this name and type, if it has one. For use inside an `unsafe` block.
macro_rules! original {
    ($name:ident: fn($($parameter:ty),*) $(-> $result:ty)?) => {{
        static SYMBOL: $crate::link::Symbol =
            $crate::link::Symbol::new(concat!(stringify!($name), "\0"));
        std::mem::transmute::<
            Option<std::ptr::NonNull<std::ffi::c_void>>,
            Option<unsafe extern "C-unwind" fn($($parameter),*) $(-> $result)?>,
        >(SYMBOL.address())
    }};
}
pub(crate) use original;

static ENTRY: AtomicPtr<c_void> = AtomicPtr::new(load_and_report as *mut c_void);

/// Hands a report to `libroctap.so`.
#[inline]
pub(crate) fn report(report: &Report) -> u64 {
    // SAFETY: only an `Entry` is ever stored.
    let entry = unsafe { std::mem::transmute::<*mut c_void, Entry>(ENTRY.load(Ordering::Acquire)) };
    entry(report)
}

extern "C" fn load_and_report(first: &Report) -> u64 {
    extern "C" fn ignore(_: &Report) -> u64 {
        0
    }
    let entry = load_entry().unwrap_or_else(|cause| {
        // A closed stderr is no reason to disturb the program.
        let _ = writeln!(std::io::stderr(), "roctap: UCX is not traced: {cause}");
        ignore as *mut c_void
    });
    ENTRY.store(entry, Ordering::Release);
    report(first)
}

fn load_entry() -> Result<*mut c_void, String> {
    let path = std::env::var_os(LIBRARY_VARIABLE)
        .and_then(|path| CString::new(path.into_vec()).ok())
        .ok_or_else(|| format!("set {LIBRARY_VARIABLE} to the path of libroctap.so"))?;
    // SAFETY: the strings end in a nul, and the loader's message is copied at once.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
        let entry =
            if library.is_null() { library } else { libc::dlsym(library, ENTRY_SYMBOL.as_ptr()) };
        if !entry.is_null() {
            return Ok(entry);
        }
        let cause = NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr()));
        Err(cause.unwrap_or(&path).to_string_lossy().into_owned())
    }
}
