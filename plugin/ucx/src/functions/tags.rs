//! Tagged messages.

use std::ffi::{c_int, c_uint};
use std::sync::atomic::{AtomicU32, Ordering};

use roctap_ucx_report::{Call, Status, UNKNOWN_BYTES};

use super::Missing;
use crate::abi::{Buffer, Callback, Datatype, Handle, Parameters, StatusPointer, TagInfo};
use crate::call::{Traced, sized_send};
use crate::link::original;
use crate::thread::Thread;

interpose! {
    fn ucp_tag_send_nbx(
        endpoint: Handle, buffer: Buffer, count: usize, tag: u64, parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        send(traced, original, endpoint, (buffer, count), tag, parameters)
    };

    fn ucp_tag_send_sync_nbx(
        endpoint: Handle, buffer: Buffer, count: usize, tag: u64, parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        send(traced, original, endpoint, (buffer, count), tag, parameters)
    };

    fn ucp_tag_send_nb(
        endpoint: Handle, buffer: Buffer, count: usize, datatype: Datatype, tag: u64,
        callback: Callback,
    ) -> StatusPointer = |original, traced| {
        let traced = traced.endpoint(endpoint).tag(tag).bytes(datatype.bytes(buffer, count));
        traced.with_callback(callback, |call, callback| {
            sized_send(call, 0, || original(endpoint, buffer, count, datatype, tag, callback))
        })
    };

    fn ucp_tag_send_sync_nb(
        endpoint: Handle, buffer: Buffer, count: usize, datatype: Datatype, tag: u64,
        callback: Callback,
    ) -> StatusPointer = |original, traced| {
        let traced = traced.endpoint(endpoint).tag(tag).bytes(datatype.bytes(buffer, count));
        traced.with_callback(callback, |call, callback| {
            sized_send(call, 0, || original(endpoint, buffer, count, datatype, tag, callback))
        })
    };

    // The `nbr` functions take no callback. So they go the way that UCP itself sends them.
    fn ucp_tag_send_nbr(
        endpoint: Handle, buffer: Buffer, count: usize, datatype: Datatype, tag: u64,
        request: Handle,
    ) -> Status = |_, traced| {
        let parameters = Parameters::with_request(request, datatype, Parameters::FAST_COMPLETION);
        original!(ucp_tag_send_nbx: fn(Handle, Buffer, usize, u64, *const Parameters) -> StatusPointer)
            .map_or(Status::MISSING, |original| {
                send(traced, original, endpoint, (buffer, count), tag, &parameters).into()
            })
    };

    fn ucp_tag_recv_nbr(
        worker: Handle, buffer: Buffer, count: usize, datatype: Datatype, tag: u64, mask: u64,
        request: Handle,
    ) -> Status = |_, traced| {
        let Some(original) = original!(
            ucp_tag_recv_nbx: fn(Handle, Buffer, usize, u64, u64, *const Parameters) -> StatusPointer
        ) else {
            return Status::MISSING;
        };
        let parameters =
            Parameters::with_request(request, datatype, Parameters::NO_IMMEDIATE_COMPLETION);
        let result = receive(traced.tag(tag), (buffer, count), &parameters, || None, |parameters| {
            original(worker, buffer, count, tag, mask, parameters)
        });
        if result.request().is_some() { Status::OK } else { result.into() }
    };

    fn ucp_tag_recv_nbx(
        worker: Handle, buffer: Buffer, count: usize, tag: u64, mask: u64,
        parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        let waiting = || waiting_message(worker, tag, mask);
        receive(traced.tag(tag), (buffer, count), parameters, waiting, |parameters| {
            original(worker, buffer, count, tag, mask, parameters)
        })
    };

    fn ucp_tag_msg_recv_nbx(
        worker: Handle, buffer: Buffer, count: usize, message: Handle,
        parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        let probed = probed(message);
        let traced = traced.tag(probed.map_or(0, |info| info.sender_tag));
        receive(traced, (buffer, count), parameters, || probed, |parameters| {
            original(worker, buffer, count, message, parameters)
        })
    };

    // These two never complete without their callback.
    fn ucp_tag_recv_nb(
        worker: Handle, buffer: Buffer, count: usize, datatype: Datatype, tag: u64, mask: u64,
        callback: Callback,
    ) -> StatusPointer = |original, traced| {
        traced.tag(tag).bytes(datatype.bytes(buffer, count)).with_callback(callback, |_, callback| {
            original(worker, buffer, count, datatype, tag, mask, callback)
        })
    };

    fn ucp_tag_msg_recv_nb(
        worker: Handle, buffer: Buffer, count: usize, datatype: Datatype, message: Handle,
        callback: Callback,
    ) -> StatusPointer = |original, traced| {
        let traced = traced.tag(probed(message).map_or(0, |info| info.sender_tag));
        traced.bytes(datatype.bytes(buffer, count)).with_callback(callback, |_, callback| {
            original(worker, buffer, count, datatype, message, callback)
        })
    };

    fn ucp_tag_probe_nb(
        worker: Handle, tag: u64, mask: u64, remove: c_int, info: *mut TagInfo,
    ) -> Handle = |original| {
        let thread = Thread::current();
        thread.count_poll();
        let message = original(worker, tag, mask, remove, info);
        if message != 0 && remove != 0 {
            thread.probed.set(Some((message, *info)));
        }
        message
    };
}

type Send =
    unsafe extern "C-unwind" fn(Handle, Buffer, usize, u64, *const Parameters) -> StatusPointer;

/// # Safety
/// The arguments are as `original` requires.
#[inline]
unsafe fn send(
    traced: Traced,
    original: Send,
    endpoint: Handle,
    (buffer, count): (Buffer, usize),
    tag: u64,
    parameters: *const Parameters,
) -> StatusPointer {
    // SAFETY: the caller's promise.
    unsafe {
        let parameters = (parameters, &mut Parameters::read(parameters));
        let traced = traced.endpoint(endpoint).tag(tag);
        traced.with_parameters((buffer, count), parameters, |call, parameters| {
            sized_send(call, 0, || original(endpoint, buffer, count, tag, parameters))
        })
    }
}

/// Runs a receive that may complete at once, without a callback. `waiting` describes the message
/// that it will take, for a UCX that does not.
///
/// # Safety
/// The arguments are as UCP requires.
#[inline]
unsafe fn receive(
    traced: Traced,
    data: (Buffer, usize),
    parameters: *const Parameters,
    waiting: impl FnOnce() -> Option<TagInfo>,
    original: impl FnOnce(*const Parameters) -> StatusPointer,
) -> StatusPointer {
    // SAFETY: the caller's promise.
    let mut copy = unsafe { Parameters::read(parameters) };
    let mut ours = TagInfo { sender_tag: 0, length: UNKNOWN_BYTES };
    let described = describes_immediate_receives();
    if !described && copy.allows_immediate_completion() {
        ours = waiting().unwrap_or(ours);
    }
    let info = if described { copy.receive_info_or(&raw mut ours) } else { &raw mut ours };
    let original = |call: &mut Call, parameters| {
        let result = original(parameters);
        if Status::from(result) == Status::OK {
            // SAFETY: it is ours, or UCP has just filled it.
            let info = unsafe { *info };
            call.bytes = info.length;
            call.tag = if info.length == UNKNOWN_BYTES { call.tag } else { info.sender_tag };
        }
        result
    };
    // SAFETY: the caller's promise.
    unsafe { traced.with_parameters(data, (parameters, &mut copy), original) }
}

/// Before 1.16, UCX leaves `recv_info` of a tag receive unfilled.
#[inline]
fn describes_immediate_receives() -> bool {
    static VERSION: AtomicU32 = AtomicU32::new(0);
    if VERSION.load(Ordering::Relaxed) == 0 {
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: it fills three integers.
        unsafe {
            if let Some(get) = original!(ucp_get_version: fn(*mut c_uint, *mut c_uint, *mut c_uint))
            {
                get(&raw mut major, &raw mut minor, &raw mut patch);
            }
        }
        VERSION.store(major * 1000 + minor, Ordering::Relaxed);
    }
    VERSION.load(Ordering::Relaxed) >= 1016
}

/// The message that a receive would take now. Looking makes no progress and removes nothing.
///
/// # Safety
/// `worker` is a worker that the thread may use.
unsafe fn waiting_message(worker: Handle, tag: u64, mask: u64) -> Option<TagInfo> {
    let mut info = TagInfo { sender_tag: 0, length: 0 };
    // SAFETY: the caller's promise.
    let message = unsafe {
        let probe =
            original!(ucp_tag_probe_nb: fn(Handle, u64, u64, c_int, *mut TagInfo) -> Handle)?;
        probe(worker, tag, mask, 0, &raw mut info)
    };
    (message != 0).then_some(info)
}

fn probed(message: Handle) -> Option<TagInfo> {
    let taken = Thread::current().probed.take();
    taken.filter(|(probed, _)| *probed == message).map(|(_, info)| info)
}
