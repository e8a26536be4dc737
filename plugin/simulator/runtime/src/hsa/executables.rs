//! Executables, each of one code object, and the loader extension.

use std::ffi::c_void;

use roctap_simulator_link::{CodeObject, LOAD_BASE, Node, Slice, Symbol};

use super::tables::{CORE, core};
use super::{INVALID_ARGUMENT, SUCCESS, Status, agents, answer};

/// Its address is the handle of the executable and of its loaded code object.
#[repr(C)]
pub(super) struct Executable {
    agent: u64,
    image: Slice<'static, u8>,
    uri: String,
    kernels: Vec<Kernel>,
}

/// Its address is the symbol's handle, and the kernel object.
#[repr(C)]
pub(super) struct Kernel {
    descriptor: [u32; 16],
    name: Vec<u8>,
}

impl Kernel {
    /// The descriptor encodes the registers as gfx942 does.
    fn new(symbol: &Symbol<'_>) -> Self {
        const RSRC3: usize = 11;
        const RSRC1: usize = 12;
        let granules = |count: u32, size| count.div_ceil(size).saturating_sub(1);
        let mut descriptor = [0; 16];
        descriptor[RSRC3] = granules(symbol.vgprs, 4);
        descriptor[RSRC1] =
            granules(symbol.vgprs + symbol.accum_vgprs, 8) | granules(symbol.sgprs, 8) << 6;
        Self { descriptor, name: [&symbol.name[..], b".kd"].concat() }
    }
}

pub(super) fn load(gpu: u32, object: &CodeObject<'_>) -> Vec<u64> {
    let (image, process) = (object.image, std::process::id());
    let executable: &Executable = Box::leak(Box::new(Executable {
        agent: agents::handle(Node::of(Some(gpu))),
        image,
        uri: format!("memory://{process}#offset={:p}&size={}", image.as_ptr(), image.len()),
        kernels: object.symbols.iter().map(Kernel::new).collect(),
    }));
    // SAFETY: the word is this function's argument.
    unsafe { CORE.call(core::EXECUTABLE_FREEZE, [std::ptr::from_ref(executable) as u64]) };
    executable.kernels.iter().map(|kernel| std::ptr::from_ref(kernel) as u64).collect()
}

/// # Safety
/// `place` has room for the text, whose length was asked for first.
unsafe fn answer_text(place: *mut c_void, text: &[u8]) -> Status {
    // SAFETY: the caller's promise.
    unsafe { place.cast::<u8>().copy_from_nonoverlapping(text.as_ptr(), text.len()) };
    SUCCESS
}

pub(super) extern "C" fn iterate_agent_symbols(
    executable: &Executable,
    agent: u64,
    visit: extern "C" fn(&Executable, u64, &Kernel, *mut c_void) -> Status,
    data: *mut c_void,
) -> Status {
    let mut answers =
        executable.kernels.iter().map(|kernel| visit(executable, agent, kernel, data));
    answers.find(|&status| status != SUCCESS).unwrap_or(SUCCESS)
}

pub(super) unsafe extern "C" fn symbol_get_info(
    kernel: &Kernel,
    attribute: u32,
    place: *mut c_void,
) -> Status {
    const TYPE: u32 = 0;
    const NAME_LENGTH: u32 = 1;
    const NAME: u32 = 2;
    const FIRST_SEGMENT: u32 = 11;
    const LAST_SEGMENT: u32 = 14;
    const KERNEL_OBJECT: u32 = 22;
    // SAFETY: each attribute has the type of its value.
    unsafe {
        match attribute {
            TYPE => answer(place, 1_u32),
            NAME_LENGTH => answer(place, kernel.name.len() as u32),
            NAME => answer_text(place, &kernel.name),
            FIRST_SEGMENT..=LAST_SEGMENT => answer(place, 0_u32),
            KERNEL_OBJECT => answer(place, kernel),
            _ => INVALID_ARGUMENT,
        }
    }
}

extern "C" fn query_host_address(address: usize, host_address: &mut usize) -> Status {
    *host_address = address;
    SUCCESS
}

extern "C" fn iterate_loaded_code_objects(
    executable: &Executable,
    visit: extern "C" fn(&Executable, &Executable, *mut c_void) -> Status,
    data: *mut c_void,
) -> Status {
    visit(executable, executable, data)
}

unsafe extern "C" fn loaded_code_object_get_info(
    object: &Executable,
    attribute: u32,
    place: *mut c_void,
) -> Status {
    const AGENT: u32 = 3;
    const STORAGE_TYPE: u32 = 4;
    const MEMORY_BASE: u32 = 5;
    const MEMORY_SIZE: u32 = 6;
    const LOAD_DELTA: u32 = 8;
    const BASE: u32 = 9;
    const LOAD_SIZE: u32 = 10;
    const URI_LENGTH: u32 = 11;
    const URI: u32 = 12;
    // SAFETY: each attribute has the type of its value.
    unsafe {
        match attribute {
            AGENT => answer(place, object.agent),
            STORAGE_TYPE => answer(place, roctap_sdk::abi::storage::MEMORY),
            MEMORY_BASE => answer(place, object.image.as_ptr()),
            MEMORY_SIZE => answer(place, object.image.len()),
            LOAD_DELTA | BASE => answer(place, LOAD_BASE),
            LOAD_SIZE => answer(place, object.image.len().next_multiple_of(0x10000)),
            URI_LENGTH => answer(place, object.uri.len() as u32),
            URI => answer_text(place, object.uri.as_bytes()),
            _ => INVALID_ARGUMENT,
        }
    }
}

pub(super) unsafe extern "C" fn get_major_extension_table(
    extension: u16,
    _major: u16,
    size: usize,
    table: *mut c_void,
) -> Status {
    const AMD_LOADER: u16 = 0x201;
    let unused = std::ptr::null::<()>();
    let functions = [
        query_host_address as _,
        unused,
        unused,
        iterate_loaded_code_objects as _,
        loaded_code_object_get_info as _,
    ];
    if extension != AMD_LOADER || size < size_of_val(&functions) {
        return INVALID_ARGUMENT;
    }
    // SAFETY: the table is large enough.
    unsafe { answer(table, functions) }
}
