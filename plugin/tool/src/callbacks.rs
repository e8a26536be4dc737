//! The SDK's tracing callbacks. Work is sent twice, when it is launched and when it has run; the
//! first, on the launching thread, is what ties it to its call, stream and range.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};

use roctap_sdk::abi::{self, CallbackRecord, phase, read_sized};
use roctap_timeline::{AllocationOperation, CopyDirection, Registers, WorkKey};

use crate::binding::Binding;
use crate::gate::{self, Condition};
use crate::guest::contained;
use crate::record::{NO_STREAM, Site, What};
use crate::{plugin, producer, shared_ids, symbols};

/// No kernel name comes near this.
const LONGEST_NAME: usize = 1 << 20;

/// Runs `body` with the binding and a copy of the payload, unless tracing has ended.
///
/// # Safety
/// `record` and `binding` are as the SDK passed them to a callback whose payload is a `T`.
#[inline]
pub(crate) unsafe fn with_payload<T: Default>(
    record: &CallbackRecord,
    binding: *mut c_void,
    body: impl FnOnce(&'static Binding, T),
) {
    if !gate::holds(Condition::Ended) && !record.payload.is_null() {
        // SAFETY: the caller vouches for both.
        let (binding, payload) = unsafe { (&*binding.cast(), read_sized(record.payload)) };
        contained(|| body(binding, payload));
    }
}

pub(crate) unsafe extern "C" fn kernel_symbol(
    record: CallbackRecord,
    _: *mut u64,
    binding: *mut c_void,
) {
    let register = |_: &'static Binding, symbol: abi::KernelSymbolData| {
        if record.phase == phase::UNLOAD {
            return symbols::unload(symbol.kernel_id);
        }
        let registers = Registers {
            vgprs: symbol.arch_vgpr_count,
            accum_vgprs: symbol.accum_vgpr_count,
            sgprs: symbol.sgpr_count,
        };
        // SAFETY: the name is null or lives until the callback returns.
        symbols::load(
            symbol.kernel_id,
            unsafe { roctap_sdk::c_bytes(symbol.kernel_name, LONGEST_NAME) },
            registers,
        );
    };
    // SAFETY: this callback is subscribed to kernel symbols only.
    unsafe { with_payload(&record, binding, register) }
}

pub(crate) unsafe extern "C" fn dispatch(
    record: CallbackRecord,
    _: *mut u64,
    binding: *mut c_void,
) {
    let send = |binding: &'static Binding, data: abi::DispatchData| {
        let info = &data.dispatch_info;
        if record.operation == abi::dispatch::COMPLETE {
            let key = WorkKey::Dispatch(info.dispatch_id);
            return producer::send(
                data.end_timestamp,
                What::Finished { key, start: data.start_timestamp },
            );
        }
        shared_ids::note_work(binding, record.correlation_id.internal);
        let dispatch = What::Dispatch {
            id: info.dispatch_id,
            kernel: info.kernel_id as u32,
            queue: info.queue_id as u32,
            gpu: binding.gpu(info.agent_id),
            grid: info.grid_size,
            // A dispatch packet has 16 bits for each.
            workgroup: info.workgroup_size.map(|size| size as u16),
            lds: info.group_segment_size,
            scratch: info.private_segment_size,
        };
        producer::with(|producer| producer.send_launch(record.correlation_id.external, dispatch));
    };
    if matches!(
        (record.operation, record.phase),
        (abi::dispatch::ENQUEUE, phase::ENTER) | (abi::dispatch::COMPLETE, _)
    ) {
        // SAFETY: this callback is subscribed to dispatches only.
        unsafe { with_payload(&record, binding, send) }
    }
}

pub(crate) unsafe extern "C" fn copy(record: CallbackRecord, slot: *mut u64, binding: *mut c_void) {
    static COPIES: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the SDK keeps this slot for us from the copy's start to its end.
    let Some(id) = (unsafe { slot.as_mut() }) else { return };
    let send = |binding: &'static Binding, data: abi::CopyData| {
        if record.phase != phase::ENTER {
            return producer::send(
                data.end_timestamp,
                What::Finished { key: WorkKey::Other(*id), start: data.start_timestamp },
            );
        }
        shared_ids::note_work(binding, record.correlation_id.internal);
        *id = COPIES.fetch_add(1, Ordering::Relaxed);
        let direction = match record.operation {
            abi::copy::HOST_TO_HOST => CopyDirection::HostToHost,
            abi::copy::HOST_TO_DEVICE => CopyDirection::HostToDevice,
            abi::copy::DEVICE_TO_HOST => CopyDirection::DeviceToHost,
            abi::copy::DEVICE_TO_DEVICE => CopyDirection::DeviceToDevice,
            _ => CopyDirection::Unknown,
        };
        let (source, destination) =
            (binding.gpu(data.src_agent_id), binding.gpu(data.dst_agent_id));
        producer::with(|producer| {
            producer.send_launch(
                record.correlation_id.external,
                What::Copy { id: *id, direction, bytes: data.bytes, source, destination },
            )
        });
    };
    // SAFETY: this callback is subscribed to copies only.
    unsafe { with_payload(&record, binding, send) }
}

pub(crate) unsafe extern "C" fn allocation(
    record: CallbackRecord,
    _: *mut u64,
    binding: *mut c_void,
) {
    let operation = match (record.phase, record.operation) {
        (phase::EXIT, abi::allocation::ALLOCATE) => AllocationOperation::Allocate,
        (phase::EXIT, abi::allocation::VMEM_ALLOCATE) => AllocationOperation::VmemAllocate,
        (phase::EXIT, abi::allocation::FREE) => AllocationOperation::Free,
        (phase::EXIT, abi::allocation::VMEM_FREE) => AllocationOperation::VmemFree,
        _ => return,
    };
    let send = |binding: &'static Binding, data: abi::AllocationData| {
        shared_ids::note_work(binding, record.correlation_id.internal);
        let (gpu, end, address, bytes) =
            (binding.gpu(data.agent_id), data.end_timestamp, data.address, data.allocation_size);
        producer::send(
            data.start_timestamp,
            What::Allocation { operation, gpu, end, address, bytes, shown: gate::is_open() },
        );
    };
    // SAFETY: this callback is subscribed to allocations only.
    unsafe { with_payload(&record, binding, send) }
}

pub(crate) unsafe extern "C" fn scratch(
    record: CallbackRecord,
    slot: *mut u64,
    binding: *mut c_void,
) {
    let operation = match record.operation {
        abi::scratch::ALLOC => AllocationOperation::ScratchAllocate,
        abi::scratch::FREE => AllocationOperation::ScratchFree,
        abi::scratch::ASYNC_RECLAIM => AllocationOperation::ScratchReclaim,
        _ => return,
    };
    // SAFETY: the SDK keeps this slot for us from ENTER to EXIT.
    let Some(start) = (unsafe { slot.as_mut() }) else { return };
    let send = |binding: &'static Binding, data: abi::ScratchData| {
        if record.phase == phase::ENTER {
            *start = plugin::now();
            return;
        }
        let [_dispatch, size, _slots] = data.args;
        let bytes = if operation == AllocationOperation::ScratchAllocate { size } else { 0 };
        let (gpu, end) = (binding.gpu(data.agent_id), plugin::now());
        producer::send(
            *start,
            What::Allocation { operation, gpu, end, address: 0, bytes, shown: true },
        );
    };
    // SAFETY: this callback is subscribed to scratch memory only.
    unsafe { with_payload(&record, binding, send) }
}

/// An API call that no wrapper sees.
pub(crate) unsafe extern "C" fn call(record: CallbackRecord, slot: *mut u64, _: *mut c_void) {
    // SAFETY: the SDK keeps this slot for us from ENTER to EXIT.
    let Some(serial) = (unsafe { slot.as_mut() }) else { return };
    contained(|| {
        producer::with(|producer| {
            if record.phase == phase::ENTER {
                shared_ids::note_call();
                *serial = producer
                    .enter_call(Site::new(record.kind, record.operation as usize), NO_STREAM);
            } else {
                producer.exit_call(*serial, 0);
            }
        })
    });
}
