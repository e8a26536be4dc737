//! The SDK's structures. A field whose name starts with `_` stands for fields that are not used.

use std::ffi::{c_char, c_void};
use std::mem::{MaybeUninit, offset_of};

use super::{Finalize, Initialize};

/// A structure's size and the offsets of its fields, under the SDK's names.
pub struct Layout {
    pub name: &'static str,
    pub size: usize,
    pub fields: &'static [(&'static str, usize)],
}

macro_rules! records {
    ($($name:ident = $c_name:literal { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug)]
            pub struct $name { $(pub $field: $type),* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: every field is an integer, a raw pointer or an optional function.
                    unsafe { MaybeUninit::zeroed().assume_init() }
                }
            }
        )*

        /// Every structure, for the layout test.
        pub const LAYOUTS: &[Layout] = &[$(Layout {
            name: concat!("rocprofiler_", $c_name, "_t"),
            size: size_of::<$name>(),
            fields: &[$((stringify!($field), offset_of!($name, $field))),*],
        }),*];
    };
}

records! {
    ClientId = "client_id" { size: usize, name: *const c_char, handle: u32 }
    ConfigureResult = "tool_configure_result" {
        size: usize, initialize: Option<Initialize>, finalize: Option<Finalize>, tool_data: *mut c_void,
    }
    RawAgent = "agent_v0" {
        size: u64, id: u64, r#type: u32, _counts: [u32; 15], num_shader_banks: u32, _per_engine: [u32; 4],
        gfx_target_version: u32, _ids: u32, location_id: u32, domain: u32, _limits: [u32; 33], name: *const c_char, _vendor: usize,
        product_name: *const c_char, _model: usize, node_id: u32, logical_node_id: i32,
        logical_node_type_id: i32, runtime_visibility: u32, uuid: [u64; 2],
    }
    CorrelationId = "correlation_id" { internal: u64, external: u64, ancestor: u64 }
    CallbackRecord = "callback_tracing_record" {
        context_id: u64, thread_id: u64, correlation_id: CorrelationId, kind: u32, operation: u32, phase: u32,
        payload: *const c_void,
    }
    DispatchInfo = "kernel_dispatch_info" {
        size: u64, agent_id: u64, queue_id: u64, kernel_id: u64, dispatch_id: u64, private_segment_size: u32,
        group_segment_size: u32, workgroup_size: [u32; 3], grid_size: [u32; 3], _reserved: [u64; 7],
    }
    DispatchData = "callback_tracing_kernel_dispatch_data" {
        size: u64, start_timestamp: u64, end_timestamp: u64, dispatch_info: DispatchInfo,
    }
    CopyData = "callback_tracing_memory_copy_data" {
        size: u64, start_timestamp: u64, end_timestamp: u64, dst_agent_id: u64, src_agent_id: u64, bytes: u64,
        _addresses: [u64; 2],
    }
    AllocationData = "callback_tracing_memory_allocation_data" {
        size: u64, start_timestamp: u64, end_timestamp: u64, agent_id: u64, address: u64, allocation_size: u64,
    }
    ScratchData = "callback_tracing_scratch_memory_data" {
        size: u64, agent_id: u64, queue_id: u64, flags: u32, args_kind: u32, args: [u64; 3],
    }
    KernelSymbolData = "callback_tracing_code_object_kernel_symbol_register_data" {
        size: u64, kernel_id: u64, code_object_id: u64, kernel_name: *const c_char, kernel_object: u64,
        _segments: [u32; 4], sgpr_count: u32, arch_vgpr_count: u32, accum_vgpr_count: u32, _entry: [u64; 2],
    }
    CodeObjectData = "callback_tracing_code_object_load_data" {
        size: u64, code_object_id: u64, agent_id: u64, _hsa_agent: u64, uri: *const c_char, load_base: u64,
        load_size: u64, load_delta: i64, storage_type: u32, memory_base: u64, memory_size: u64,
    }
    RecordHeader = "record_header" { category: u32, kind: u32, payload: *const c_void }
    AsyncCorrelationId = "async_correlation_id" { internal: u64, external: u64 }
    Pc = "pc" { code_object_id: u64, code_object_offset: u64 }
    SamplingConfiguration = "pc_sampling_configuration" {
        size: u64, method: u32, unit: u32, min_interval: u64, max_interval: u64, flags: u64,
    }
    HostTrapSample = "pc_sampling_record_host_trap_v0" {
        size: u64, _hardware: u64, pc: Pc, _exec_mask: u64, timestamp: u64, dispatch_id: u64,
        correlation_id: AsyncCorrelationId, _workgroup: [u32; 4],
    }
    StochasticSample = "pc_sampling_record_stochastic_v0" {
        size: u64, _flags: [u8; 2], wave_issued: u8, _hardware: u64, pc: Pc, _wave: [u64; 3], timestamp: u64,
        dispatch_id: u64, correlation_id: AsyncCorrelationId, snapshot: u32, _memory_counters: u32,
    }
    TraceParameter = "thread_trace_parameter" { r#type: u32, value: u64, simd_mask: u64 }
    CounterInfo = "counter_info_v0" { id: u64, name: *const c_char, _texts: [usize; 3], is_derived: u8 }
}

impl From<(u32, u64)> for TraceParameter {
    fn from((r#type, value): (u32, u64)) -> Self {
        Self { r#type, value, simd_mask: 0 }
    }
}

impl CounterInfo {
    /// The bit of `is_derived` that says so.
    pub const DERIVED_MASK: u8 = 0b10;
}

impl StochasticSample {
    /// The bit of `wave_issued` that says so; the others give the instruction's type.
    pub const ISSUED_MASK: u8 = 0b1;
    /// The bits of `snapshot` that say why the wave issued nothing.
    pub const REASON_MASK: u32 = 0b1111;
}

/// `rocprofiler_thread_trace_shader_data_t`, which SDKs from mid-2026 on pass by value.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawShaderData {
    pub size: u64,
    pub data: *const u8,
    pub data_size: u64,
    pub shader_engine_id: u64,
    pub chunk_index: u64,
    pub read_offset: u64,
    pub agent: u64,
    pub flags: u32,
}

impl RawShaderData {
    /// The bits of `flags` that say that the GPU's or the CPU's buffer was full.
    pub const BUFFER_FULL_MASK: u32 = 0b110;
}

/// Copies a structure that starts with its size. Fields that an older SDK lacks are zero.
///
/// # Safety
/// `source` points to such a structure, and `T` is the one of this module that describes it.
#[inline]
pub unsafe fn read_sized<T: Default>(source: *const c_void) -> T {
    // SAFETY: the caller vouches for the size field, and no more than that many bytes are read.
    unsafe {
        let size = source.cast::<u64>().read() as usize;
        if size >= size_of::<T>() {
            return source.cast::<T>().read();
        }
        let mut value = T::default();
        std::ptr::copy_nonoverlapping(source.cast::<u8>(), (&raw mut value).cast(), size);
        value
    }
}
