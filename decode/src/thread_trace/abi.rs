//! The C interface of AMD's rocprof-trace-decoder. These layouts are the same in its 0.1 releases
//! and in the later ones that come with ROCm.

use std::ffi::c_void;

pub(super) type Status = u32;
pub(super) const SUCCESS: Status = 0;
pub(super) const ERROR: Status = 1;
pub(super) const OUT_OF_RESOURCES: Status = 2;
pub(super) const INVALID_ARGUMENT: Status = 3;

/// Its value is the pointer itself.
pub(super) const RECORD_GFXIP: u32 = 0;
pub(super) const RECORD_OCCUPANCY: u32 = 1;
pub(super) const RECORD_PERFEVENT: u32 = 2;
pub(super) const RECORD_WAVE: u32 = 3;
pub(super) const RECORD_INFO: u32 = 4;
pub(super) const RECORD_REALTIME: u32 = 7;
pub(super) const RECORD_RT_FREQUENCY: u32 = 8;

pub(super) const INFO_DATA_LOST: u32 = 1;
pub(super) const INFO_WAVE_INCOMPLETE: u32 = 3;

/// The names of the instruction categories, by number.
pub(super) const CATEGORIES: [&str; 13] = [
    "NONE", "SMEM", "SALU", "VMEM", "FLAT", "LDS", "VALU", "JUMP", "NEXT", "IMMED", "CONTEXT",
    "MESSAGE", "BVH",
];
/// A context switch, which is no instruction and has no address.
pub(super) const CATEGORY_CONTEXT: u8 = 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub(super) struct Pc {
    /// An ELF address, or an absolute one if `code_object_id` is 0.
    pub(super) address: u64,
    pub(super) code_object_id: u64,
}

#[repr(C)]
pub(super) struct Occupancy {
    pub(super) pc: Pc,
    pub(super) time: u64,
    place: [u8; 4],
    /// Bit 0 is set if a wave starts, and clear if one ends.
    pub(super) flags: u32,
}

/// Bank 0 has the first four counters that were asked for, and bank 1 the others.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct CounterReading {
    pub(super) time: i64,
    pub(super) counts: [u16; 4],
    pub(super) cu: u8,
    pub(super) bank: u8,
}

#[repr(C)]
pub(super) struct Instruction {
    /// The category in 8 bits, then the stall cycles in 24.
    pub(super) category_and_stall: u32,
    pub(super) duration: i32,
    pub(super) time: i64,
    pub(super) pc: Pc,
}

#[repr(C)]
pub(super) struct Wave {
    pub(super) cu: u8,
    pub(super) simd: u8,
    pub(super) wave_id: u8,
    unused: [u8; 13],
    pub(super) begin_time: i64,
    pub(super) end_time: i64,
    timeline_size: u64,
    pub(super) instructions_size: u64,
    timeline_array: *const c_void,
    pub(super) instructions_array: *const Instruction,
}

#[repr(C)]
pub(super) struct Realtime {
    pub(super) shader_clock: i64,
    pub(super) realtime_clock: u64,
    reserved: u64,
}

const _: () = assert!(
    size_of::<Occupancy>() == 32
        && size_of::<CounterReading>() == 24
        && size_of::<Instruction>() == 32
        && size_of::<Wave>() == 64
        && size_of::<Realtime>() == 24
);

pub(super) type DataCallback = unsafe extern "C" fn(*mut *const u8, *mut u64, *mut c_void) -> u64;
pub(super) type RecordCallback =
    unsafe extern "C" fn(u32, *const c_void, u64, *mut c_void) -> Status;
pub(super) type IsaCallback =
    unsafe extern "C" fn(*mut u8, *mut u64, *mut u64, Pc, *mut c_void) -> Status;

pub(super) type ParseData =
    unsafe extern "C" fn(DataCallback, RecordCallback, IsaCallback, *mut c_void) -> Status;

/// The later interface. A handle is a struct of one integer, which is passed as that integer.
#[derive(Clone, Copy)]
pub(super) struct HandleFunctions {
    pub(super) create: unsafe extern "C" fn(*mut u64) -> Status,
    pub(super) destroy: unsafe extern "C" fn(u64) -> Status,
    pub(super) set_isa_callback: unsafe extern "C" fn(u64, IsaCallback, *mut c_void) -> Status,
    pub(super) parse:
        unsafe extern "C" fn(u64, *const u8, u64, RecordCallback, *mut c_void) -> Status,
}
