//! Active messages and streams, and the generic datatypes that any message can have.

use std::ffi::c_uint;

use roctap_ucx_report::{Call, Status, UNKNOWN_BYTES};

use crate::abi::{
    Buffer, Callback, Datatype, GenericOperations, Handle, HandlerParameters, Parameters,
    StatusPointer,
};
use crate::call::sized_send;
use crate::callbacks::{Role, stand_in};
use crate::thread::Thread;

interpose! {
    fn ucp_am_send_nbx(
        endpoint: Handle, id: c_uint, header: Buffer, header_length: usize, buffer: Buffer,
        count: usize, parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        let parameters = (parameters, &mut Parameters::read(parameters));
        let traced = traced.endpoint(endpoint).tag(id.into());
        traced.with_parameters((buffer, count), parameters, |call, parameters| {
            sized_send(call, header_length, || {
                original(endpoint, id, header, header_length, buffer, count, parameters)
            })
        })
    };

    fn ucp_am_send_nb(
        endpoint: Handle, id: u16, buffer: Buffer, count: usize, datatype: Datatype,
        callback: Callback, flags: c_uint,
    ) -> StatusPointer = |original, traced| {
        let traced = traced.endpoint(endpoint).tag(id.into()).bytes(datatype.bytes(buffer, count));
        traced.with_callback(callback, |call, callback| {
            sized_send(call, 0, || original(endpoint, id, buffer, count, datatype, callback, flags))
        })
    };

    // Only the handler is told the length of a message that is then fetched into a larger buffer.
    fn ucp_worker_set_am_recv_handler(worker: Handle, parameters: *const HandlerParameters) -> Status
    = |original| {
        let copy = (*parameters).with_handler(|handler| stand_in(Role::Handler, handler));
        original(worker, copy.as_ref().map_or(parameters, std::ptr::from_ref))
    };

    fn ucp_am_recv_data_nbx(
        worker: Handle, descriptor: Handle, buffer: Buffer, count: usize,
        parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        let mut copy = Parameters::read(parameters);
        let mut ours = UNKNOWN_BYTES;
        let length = copy.receive_info_or(&raw mut ours);
        traced.with_parameters((buffer, count), (parameters, &mut copy), |call, parameters| {
            let (announced, announced_length) = Thread::current().announced.take();
            if announced == descriptor {
                call.bytes = announced_length.min(call.bytes);
            }
            received(call, original(worker, descriptor, buffer, count, parameters), length)
        })
    };

    fn ucp_stream_send_nbx(
        endpoint: Handle, buffer: Buffer, count: usize, parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        let parameters = (parameters, &mut Parameters::read(parameters));
        traced.endpoint(endpoint).with_parameters((buffer, count), parameters, |call, parameters| {
            sized_send(call, 0, || original(endpoint, buffer, count, parameters))
        })
    };

    fn ucp_stream_send_nb(
        endpoint: Handle, buffer: Buffer, count: usize, datatype: Datatype, callback: Callback,
        flags: c_uint,
    ) -> StatusPointer = |original, traced| {
        let traced = traced.endpoint(endpoint).bytes(datatype.bytes(buffer, count));
        traced.with_callback(callback, |call, callback| {
            sized_send(call, 0, || original(endpoint, buffer, count, datatype, callback, flags))
        })
    };

    fn ucp_stream_recv_nbx(
        endpoint: Handle, buffer: Buffer, count: usize, length: *mut u64,
        parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        let parameters = (parameters, &mut Parameters::read(parameters));
        traced.endpoint(endpoint).with_parameters((buffer, count), parameters, |call, parameters| {
            received(call, original(endpoint, buffer, count, length, parameters), length)
        })
    };

    fn ucp_stream_recv_nb(
        endpoint: Handle, buffer: Buffer, count: usize, datatype: Datatype, callback: Callback,
        length: *mut u64, flags: c_uint,
    ) -> StatusPointer = |original, traced| {
        let traced = traced.endpoint(endpoint).bytes(datatype.bytes(buffer, count));
        traced.with_callback(callback, |call, callback| {
            let result = original(endpoint, buffer, count, datatype, callback, length, flags);
            received(call, result, length)
        })
    };

    // A poll, unless it finds data. That is known only afterwards, so its slice has no real length.
    fn ucp_stream_recv_data_nb(endpoint: Handle, length: *mut u64) -> StatusPointer
    = |original, traced| {
        let data = original(endpoint, length);
        if data.request().is_some() {
            traced.endpoint(endpoint).bytes(*length).blocking(|| Status::OK);
        } else {
            Thread::current().count_poll();
        }
        data
    };

    // Listening to UCP's own question tells a size without running the program's code again.
    fn ucp_dt_create_generic(
        operations: *const GenericOperations, context: Handle, datatype: *mut Datatype,
    ) -> Status = |original| {
        let mut copy = *operations;
        copy.packed_size = stand_in(Role::PackedSize, copy.packed_size).unwrap_or(copy.packed_size);
        original(&copy, context, datatype)
    };
}

/// Notes the length of a receive that completed at once.
///
/// # Safety
/// `length` is where UCP was asked to write it.
#[inline]
unsafe fn received(call: &mut Call, result: StatusPointer, length: *const u64) -> StatusPointer {
    if Status::from(result) == Status::OK {
        // SAFETY: the caller's promise.
        call.bytes = unsafe { *length };
    }
    result
}
