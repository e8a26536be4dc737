//! Kernels and copies, from enqueue to completion.

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use roctap_sdk::abi::{self, CopyData, DispatchData, DispatchInfo, kind, phase};
use roctap_simulator_link::{Dispatch, Node, Ticket, Transfer};

use crate::sampling::Sampler;
use crate::thread_trace::{self, Capture};
use crate::tracing::Traced;
use crate::{agents, contexts, correlation, registration, sampling};

static DISPATCHES: AtomicU64 = AtomicU64::new(0);
static ENQUEUED: AtomicU64 = AtomicU64::new(0);
static COMPLETED: AtomicU64 = AtomicU64::new(0);

enum Work {
    Kernel { sampler: Option<&'static Sampler>, data: DispatchData, capture: Option<Capture> },
    Copy { direction: u32, data: CopyData },
}

fn into_ticket(traced: Traced, work: Work) -> Option<Ticket> {
    ENQUEUED.fetch_add(1, Ordering::Relaxed);
    Some(Ticket(NonNull::from(Box::leak(Box::new((traced, work)))).cast()))
}

pub(crate) extern "C" fn dispatch(dispatch: &Dispatch) -> Option<Ticket> {
    let listeners = |operation| contexts::tracing(kind::KERNEL_DISPATCH, operation);
    let contexts = listeners(abi::dispatch::ENQUEUE) | listeners(abi::dispatch::COMPLETE);
    // Whether a kernel is sampled is settled now, since its completion comes late.
    let sampler = sampling::running(dispatch.gpu);
    if contexts == 0 && sampler.is_none() && !thread_trace::is_on(dispatch.gpu) {
        return None;
    }
    let id = correlation::for_work();
    let mut traced = Traced::new(kind::KERNEL_DISPATCH, contexts, id, dispatch.external_id);
    let dispatch_info = DispatchInfo {
        size: offset_of!(DispatchInfo, _reserved) as u64,
        agent_id: agents::handle(Node::of(Some(dispatch.gpu))),
        queue_id: dispatch.queue,
        kernel_id: dispatch.kernel,
        dispatch_id: DISPATCHES.fetch_add(1, Ordering::Relaxed) + 1,
        private_segment_size: dispatch.scratch_bytes,
        group_segment_size: dispatch.lds_bytes,
        workgroup_size: dispatch.workgroup,
        grid_size: dispatch.grid,
        ..DispatchInfo::default()
    };
    let size = size_of::<DispatchData>() as u64;
    let data = DispatchData { size, dispatch_info, ..DispatchData::default() };
    traced.report(abi::dispatch::ENQUEUE, phase::ENTER, data);
    let capture = thread_trace::offer(dispatch.gpu, &dispatch_info, id.internal);
    traced.report(abi::dispatch::ENQUEUE, phase::EXIT, data);
    into_ticket(traced, Work::Kernel { sampler, data, capture })
}

pub(crate) extern "C" fn copy(transfer: &Transfer) -> Option<Ticket> {
    let direction = match (transfer.source, transfer.destination) {
        (Node::HOST, Node::HOST) => abi::copy::HOST_TO_HOST,
        (Node::HOST, _) => abi::copy::HOST_TO_DEVICE,
        (_, Node::HOST) => abi::copy::DEVICE_TO_HOST,
        _ => abi::copy::DEVICE_TO_DEVICE,
    };
    let contexts = Some(contexts::tracing(kind::MEMORY_COPY, direction)).filter(|&set| set != 0)?;
    let id = correlation::for_work();
    let mut traced = Traced::new(kind::MEMORY_COPY, contexts, id, transfer.external_id);
    let data = CopyData {
        size: size_of::<CopyData>() as u64,
        dst_agent_id: agents::handle(transfer.destination),
        src_agent_id: agents::handle(transfer.source),
        bytes: transfer.bytes,
        ..CopyData::default()
    };
    traced.report(direction, phase::ENTER, data);
    into_ticket(traced, Work::Copy { direction, data })
}

/// # Safety
/// The ticket is a kernel's or a copy's.
pub(crate) unsafe extern "C" fn complete(ticket: Ticket, start_timestamp: u64, end_timestamp: u64) {
    // SAFETY: `into_ticket` leaked this box.
    let (mut traced, work) = *unsafe { Box::from_raw(ticket.0.cast::<(Traced, Work)>().as_ptr()) };
    match work {
        _ if end_timestamp == 0 || registration::is_finalized() => {}
        Work::Kernel { sampler, data, capture } => {
            let data = DispatchData { start_timestamp, end_timestamp, ..data };
            sampler
                .inspect(|sampler| sampling::sample(sampler, &data, traced.correlation.internal));
            traced.report(abi::dispatch::COMPLETE, phase::NONE, data);
            capture.inspect(|capture| capture.deliver(&data));
        }
        Work::Copy { direction, data } => {
            traced.report(
                direction,
                phase::EXIT,
                CopyData { start_timestamp, end_timestamp, ..data },
            );
        }
    }
    COMPLETED.fetch_add(1, Ordering::Release);
}

/// Waits for as much work as has been enqueued so far. Like the real SDK, it never gives up.
pub(crate) fn drain() {
    let enqueued = ENQUEUED.load(Ordering::Relaxed);
    while COMPLETED.load(Ordering::Acquire) < enqueued {
        std::thread::sleep(Duration::from_micros(200));
    }
}
