//! Queues. Our kernels use no ring buffer: the doorbell is given the packet's address. The SDK's own
//! packets all land in one slot, since the write index stays 0, and complete at once.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use roctap_simulator_link::{Dispatch, Node, Ticket};

use super::signals::{self, Signal};
use super::tables::{CORE, core};
use super::{SUCCESS, Status, agents};

const KERNEL_DISPATCH: u16 = 2;
/// The low byte of `setup` in the packet that announces a kernel to PC sampling. It has no signal.
const INTERCEPT_MARKER: u8 = 0xfe;

type Writer = unsafe extern "C" fn(*const Packet, usize);
type Interceptor = extern "C" fn(*const Packet, u64, u64, *mut c_void, Writer);

/// `hsa_kernel_dispatch_packet_t`.
#[repr(C)]
#[derive(Default)]
pub(super) struct Packet {
    header: u16,
    setup: u16,
    workgroup: [u16; 4],
    grid: [u32; 3],
    private_segment_size: u32,
    group_segment_size: u32,
    kernel_object: u64,
    arguments: [u64; 2],
    completion: Option<NonNull<Signal>>,
}

/// Starts with `hsa_queue_t`.
#[repr(C)]
#[derive(Default)]
pub(super) struct Queue {
    type_and_features: u64,
    ring: *mut Packet,
    doorbell: *mut Signal,
    size: u64,
    id: u64,
    interceptor: Option<(Interceptor, *mut c_void)>,
}

pub(super) fn create(gpu: u32) -> u64 {
    let mut queue = 0_u64;
    let words =
        [agents::handle(Node::of(Some(gpu))), 16_384, 0, 0, 0, 0, 0, (&raw mut queue) as u64];
    // SAFETY: the words are this function's arguments.
    unsafe { CORE.call(core::QUEUE_CREATE, words) };
    queue
}

pub(super) fn submit(dispatch: &Dispatch) -> Option<Ticket> {
    let [x, y, z] = dispatch.workgroup.map(|size| size as u16);
    let packet = Packet {
        header: KERNEL_DISPATCH,
        setup: 3,
        workgroup: [x, y, z, 0],
        grid: dispatch.grid,
        private_segment_size: dispatch.scratch_bytes,
        group_segment_size: dispatch.lds_bytes,
        kernel_object: dispatch.kernel,
        ..Packet::default()
    };
    // SAFETY: the queue is from `create`, and never freed.
    signals::submitted_by(|| unsafe {
        let doorbell = (*(dispatch.queue as *const Queue)).doorbell;
        CORE.call(core::SIGNAL_STORE_SCRELEASE, [doorbell as u64, (&raw const packet) as u64]);
    })
}

/// # Safety
/// The queue is valid, and so is the packet unless it is null.
pub(super) unsafe fn ring(queue: *const Queue, packet: *const Packet) {
    unsafe extern "C" fn write(packets: *const Packet, count: usize) {
        // SAFETY: the SDK passes that many.
        let packets = unsafe { std::slice::from_raw_parts(packets, count) };
        let for_gpu = packets.iter().filter(|packet| packet.setup as u8 != INTERCEPT_MARKER);
        signals::note_submitted(for_gpu.filter_map(|packet| packet.completion));
    }
    // SAFETY: the caller's promise; the SDK waits for the signal of the packet in the slot.
    unsafe {
        if packet.is_null() {
            (*(*queue).ring).completion.inspect(|signal| signals::subtract(signal.as_ref(), 1));
        } else if let Some((intercept, data)) = (*queue).interceptor {
            intercept(packet, 1, 0, data, write);
        }
    }
}

pub(super) extern "C" fn queue_create(
    _agent: u64,
    size: u32,
    _type: u32,
    _callback: usize,
    _data: usize,
    _private_bytes: u32,
    _group_bytes: u32,
    created: &mut *mut Queue,
) -> Status {
    static QUEUES: AtomicU64 = AtomicU64::new(1);
    let id = QUEUES.fetch_add(1, Ordering::Relaxed);
    let ring = Box::into_raw(Box::default());
    *created = Box::into_raw(Box::new(Queue { ring, size: size.into(), id, ..Queue::default() }));
    // SAFETY: the queue was just made, and is never freed.
    unsafe { (**created).doorbell = Box::into_raw(Box::new(Signal::doorbell(created.cast()))) };
    SUCCESS
}

pub(super) extern "C" fn intercept_register(
    queue: &mut Queue,
    interceptor: Interceptor,
    data: *mut c_void,
) -> Status {
    queue.interceptor = Some((interceptor, data));
    SUCCESS
}
