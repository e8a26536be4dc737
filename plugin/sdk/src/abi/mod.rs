//! The structures and constants in use, as SDK 1.0 and later lay them out. Names follow the SDK's.

#![expect(missing_docs, reason = "the SDK's headers document each field")]

mod records;

use std::ffi::{c_char, c_int, c_void};

pub use records::*;

pub type Status = u32;

/// Declares modules of constants, and lists them with the SDK's names for the layout test.
macro_rules! constants {
    ($($module:ident $prefix:literal { $($name:ident = $value:literal),* $(,)? })*) => {
        $(pub mod $module { $(pub const $name: u32 = $value;)* })*

        /// Every constant, as (prefix, rest of the SDK's name, value).
        pub const CONSTANTS: &[(&str, &str, u32)] = &[$($(($prefix, stringify!($name), $value),)*)*];
    };
}

constants! {
    status "ROCPROFILER_STATUS_" {
        SUCCESS = 0, ERROR_CONTEXT_NOT_FOUND = 2, ERROR_KIND_NOT_FOUND = 4, ERROR_OPERATION_NOT_FOUND = 5,
        ERROR_SERVICE_ALREADY_CONFIGURED = 15, ERROR_CONFIGURATION_LOCKED = 16, ERROR_INCOMPATIBLE_ABI = 18,
        ERROR_CONTEXT_CONFLICT = 12, ERROR_NOT_IMPLEMENTED = 17, ERROR_INVALID_ARGUMENT = 19,
        ERROR_INCOMPATIBLE_KERNEL = 28, ERROR_NOT_AVAILABLE = 37,
    }
    agent_type "ROCPROFILER_AGENT_TYPE_" { CPU = 1, GPU = 2 }
    agent_info "ROCPROFILER_AGENT_INFO_" { VERSION_0 = 1 }
    phase "ROCPROFILER_CALLBACK_PHASE_" { NONE = 0, ENTER = 1, EXIT = 2, LOAD = 1, UNLOAD = 2 }
    kind "ROCPROFILER_CALLBACK_TRACING_" {
        HSA_CORE_API = 1, HSA_AMD_EXT_API = 2, HSA_IMAGE_EXT_API = 3, HSA_FINALIZE_EXT_API = 4,
        HIP_RUNTIME_API = 5, HIP_COMPILER_API = 6, CODE_OBJECT = 10, SCRATCH_MEMORY = 11, KERNEL_DISPATCH = 12,
        MEMORY_COPY = 13, RCCL_API = 14, MEMORY_ALLOCATION = 16, MARKER_CORE_RANGE_API = 21,
    }
    table "ROCPROFILER_" {
        HSA_TABLE = 1, HIP_RUNTIME_TABLE = 2, HIP_COMPILER_TABLE = 4, MARKER_CORE_TABLE = 8,
        MARKER_CONTROL_TABLE = 16, MARKER_NAME_TABLE = 32, RCCL_TABLE = 64,
    }
    code_object "ROCPROFILER_CODE_OBJECT_" { LOAD = 1, DEVICE_KERNEL_SYMBOL_REGISTER = 2 }
    dispatch "ROCPROFILER_KERNEL_DISPATCH_" { ENQUEUE = 1, COMPLETE = 2 }
    copy "ROCPROFILER_MEMORY_COPY_" { HOST_TO_HOST = 1, HOST_TO_DEVICE = 2, DEVICE_TO_HOST = 3, DEVICE_TO_DEVICE = 4 }
    allocation "ROCPROFILER_MEMORY_ALLOCATION_" { ALLOCATE = 1, VMEM_ALLOCATE = 2, FREE = 3, VMEM_FREE = 4 }
    scratch "ROCPROFILER_SCRATCH_MEMORY_" { ALLOC = 1, FREE = 2, ASYNC_RECLAIM = 3 }
    storage "ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_" { FILE = 1, MEMORY = 2 }
    buffer "ROCPROFILER_BUFFER_" { POLICY_LOSSLESS = 2, CATEGORY_PC_SAMPLING = 2 }
    sampling_method "ROCPROFILER_PC_SAMPLING_METHOD_" { STOCHASTIC = 1, HOST_TRAP = 2 }
    sampling_unit "ROCPROFILER_PC_SAMPLING_UNIT_" { INSTRUCTIONS = 1, CYCLES = 2, TIME = 3 }
    sampling_flag "ROCPROFILER_PC_SAMPLING_CONFIGURATION_FLAGS_" { INTERVAL_POW2 = 1 }
    sample_kind "ROCPROFILER_PC_SAMPLING_RECORD_" {
        INVALID_SAMPLE = 1, HOST_TRAP_V0_SAMPLE = 2, STOCHASTIC_V0_SAMPLE = 3,
    }
    trace_parameter "ROCPROFILER_THREAD_TRACE_PARAMETER_" {
        TARGET_CU = 0, SHADER_ENGINE_MASK = 1, BUFFER_SIZE = 2, SIMD_SELECT = 3, PERFCOUNTERS_CTRL = 4,
        PERFCOUNTER = 5, SERIALIZE_ALL = 6,
    }
    counter_info "ROCPROFILER_COUNTER_INFO_" { VERSION_0 = 1 }
    trace_control "ROCPROFILER_THREAD_TRACE_CONTROL_" { NONE = 0, START_AND_STOP = 3 }
}

/// `ROCPROFILER_MARKER_CORE_RANGE_API_ID_roctxProcessRangeA`: start/stop ranges.
pub const PROCESS_RANGE_OPERATION: u32 = 2;
/// The smallest agent of any SDK from 1.0 on; the SDK refuses a size above its own.
pub const SMALLEST_AGENT: usize = 304;

pub type Configure =
    unsafe extern "C" fn(u32, *const c_char, u32, *mut ClientId) -> *const ConfigureResult;
pub type Initialize = unsafe extern "C" fn(*const c_void, *mut c_void) -> c_int;
pub type Finalize = unsafe extern "C" fn(*mut c_void);
pub type TracingCallback = unsafe extern "C" fn(CallbackRecord, *mut u64, *mut c_void);
pub type TableCallback = unsafe extern "C" fn(u32, u64, u64, *mut *mut usize, u64, *mut c_void);
pub type AgentsCallback =
    unsafe extern "C" fn(u32, *const *const RawAgent, usize, *mut c_void) -> Status;
pub type OperationCallback = unsafe extern "C" fn(u32, u32, *mut c_void) -> c_int;
pub type BufferCallback =
    unsafe extern "C" fn(u64, u64, *const *const RecordHeader, usize, *mut c_void, u64);
pub type ConfigurationsCallback =
    unsafe extern "C" fn(*const SamplingConfiguration, usize, *mut c_void) -> Status;
pub type CountersCallback = unsafe extern "C" fn(u64, *const u64, usize, *mut c_void) -> Status;
/// Takes agent, queue, correlation, kernel and dispatch, and fills the data callback's user data.
pub type TraceDispatchCallback =
    unsafe extern "C" fn(u64, u64, AsyncCorrelationId, u64, u64, *mut c_void, *mut u64) -> u32;
