//! ROCm's code object manager.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{Disassembler, Processor};
use crate::libraries::{Library, rocm_folders};

type Read = unsafe extern "C" fn(u64, *mut u8, u64, *mut c_void) -> u64;
type Print = unsafe extern "C" fn(*const c_char, *mut c_void);
type Annotate = extern "C" fn(u64, *mut c_void);
type Create = unsafe extern "C" fn(*const c_char, Read, Print, Annotate, *mut u64) -> u32;
type Disassemble = unsafe extern "C" fn(u64, u64, *mut c_void, *mut u64) -> u32;
type Destroy = unsafe extern "C" fn(u64) -> u32;

const NAMES: [&str; 3] = ["libamd_comgr.so.3", "libamd_comgr.so.2", "libamd_comgr.so"];

/// The program's own comes first: it knows the program's GPU, and costs no more memory.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    NAMES.into_iter().find_map(Library::loaded).or_else(|| {
        let folders = rocm_folders().into_iter().chain([PathBuf::new()]);
        folders
            .flat_map(|folder| NAMES.map(|name| folder.join(name)))
            .find_map(|path| Library::open(Path::new(&path)).ok())
    })
});

struct Comgr {
    handle: u64,
    disassemble: Disassemble,
    destroy: Destroy,
}

struct Request<'a> {
    code: &'a [u8],
    text: String,
}

pub(super) fn open(processor: Processor) -> Option<Box<dyn Disassembler>> {
    let library = (*LIBRARY)?;
    let isa = CString::new(format!("amdgcn-amd-amdhsa--{}", processor.name)).ok()?;
    let mut handle = 0;
    // SAFETY: the types are those of amd_comgr.h, where a handle is a struct of one integer.
    unsafe {
        let create: Create = library.function(c"amd_comgr_create_disassembly_info")?;
        let disassemble = library.function(c"amd_comgr_disassemble_instruction")?;
        let destroy = library.function(c"amd_comgr_destroy_disassembly_info")?;
        if create(isa.as_ptr(), read, print, annotate, &raw mut handle) != 0 {
            return None;
        }
        Some(Box::new(Comgr { handle, disassemble, destroy }))
    }
}

impl Disassembler for Comgr {
    fn instruction(&mut self, code: &[u8]) -> Option<(String, u8)> {
        let mut request = Request { code, text: String::new() };
        let mut bytes = 0;
        // SAFETY: the handle is live, and the callbacks get `request` only during this call.
        let status = unsafe {
            (self.disassemble)(self.handle, 0, (&raw mut request).cast(), &raw mut bytes)
        };
        (status == 0 && bytes > 0).then_some((request.text, bytes as u8))
    }
}

impl Drop for Comgr {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and not used again.
        unsafe { (self.destroy)(self.handle) };
    }
}

unsafe extern "C" fn read(from: u64, to: *mut u8, room: u64, request: *mut c_void) -> u64 {
    // SAFETY: `request` is that of `instruction`, and comgr has `room` bytes at `to`.
    unsafe {
        let Request { code, .. } = *request.cast::<Request<'_>>();
        let code = code.get(from as usize..).unwrap_or_default();
        let bytes = code.len().min(room as usize);
        to.copy_from_nonoverlapping(code.as_ptr(), bytes);
        bytes as u64
    }
}

unsafe extern "C" fn print(text: *const c_char, request: *mut c_void) {
    // SAFETY: `request` is that of `instruction`, and `text` is a C string.
    unsafe {
        (*request.cast::<Request<'_>>()).text =
            CStr::from_ptr(text).to_string_lossy().trim().into();
    }
}

extern "C" fn annotate(_address: u64, _request: *mut c_void) {}
