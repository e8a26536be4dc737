//! The system's LLVM, for converting a capture on a machine without the ROCm that took it.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::ptr::{NonNull, null};
use std::sync::LazyLock;

use super::{Disassembler, Processor};
use crate::libraries::Library;

type Unused = *const c_void;
type Create =
    unsafe extern "C" fn(*const c_char, *const c_char, Unused, i32, Unused, Unused) -> *mut c_void;
type Disassemble = unsafe extern "C" fn(*mut c_void, *const u8, u64, u64, *mut u8, usize) -> usize;
type Dispose = unsafe extern "C" fn(*mut c_void);

/// The newest LLVM with the AMDGPU target, and its major version.
static LIBRARY: LazyLock<Option<(Library, u32)>> = LazyLock::new(|| {
    (16..=30).rev().find_map(|major| {
        let names = [format!("libLLVM.so.{major}.1"), format!("libLLVM-{major}.so")];
        let library = names.iter().find_map(|name| Library::open(Path::new(name)).ok())?;
        for name in [
            c"LLVMInitializeAMDGPUTargetInfo",
            c"LLVMInitializeAMDGPUTargetMC",
            c"LLVMInitializeAMDGPUDisassembler",
        ] {
            // SAFETY: these take nothing, return nothing, and may be called more than once.
            unsafe { library.function::<unsafe extern "C" fn()>(name)?() };
        }
        Some((library, major))
    })
});

struct Llvm {
    context: NonNull<c_void>,
    disassemble: Disassemble,
    dispose: Dispose,
}

// SAFETY: a disassembler context is tied to no thread.
unsafe impl Send for Llvm {}

pub(super) fn open(processor: Processor) -> Option<Box<dyn Disassembler>> {
    let (library, _) = LIBRARY.filter(|(_, major)| *major >= processor.first_llvm)?;
    let name = CString::new(processor.name).ok()?;
    // SAFETY: the types are those of llvm-c/Disassembler.h, and this LLVM knows the processor.
    unsafe {
        let create: Create = library.function(c"LLVMCreateDisasmCPU")?;
        let disassemble = library.function(c"LLVMDisasmInstruction")?;
        let dispose = library.function(c"LLVMDisasmDispose")?;
        let context =
            create(c"amdgcn-amd-amdhsa".as_ptr(), name.as_ptr(), null(), 0, null(), null());
        Some(Box::new(Llvm { context: NonNull::new(context)?, disassemble, dispose }))
    }
}

impl Disassembler for Llvm {
    fn instruction(&mut self, code: &[u8]) -> Option<(String, u8)> {
        let mut text = [0; 512];
        let (context, length) = (self.context.as_ptr(), code.len() as u64);
        // SAFETY: the context is live, and both buffers have the lengths given.
        let bytes = unsafe {
            (self.disassemble)(context, code.as_ptr(), length, 0, text.as_mut_ptr(), text.len())
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy();
        (bytes > 0).then(|| (text.trim().into(), bytes as u8))
    }
}

impl Drop for Llvm {
    fn drop(&mut self) {
        // SAFETY: the context is live, and not used again.
        unsafe { (self.dispose)(self.context.as_ptr()) };
    }
}
