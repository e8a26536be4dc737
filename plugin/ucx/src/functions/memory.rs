//! Remote memory: puts, gets, atomics, and the flushes that complete them.

use std::ffi::{c_int, c_uint};

use roctap_ucx_report::Status;

use super::{Missing, NO_DATA};
use crate::abi::{Buffer, Callback, Handle, Parameters, StatusPointer};
use crate::call::Traced;
use crate::link::original;

interpose! {
    fn ucp_put_nbx(
        endpoint: Handle, buffer: Buffer, count: usize, remote: u64, key: Handle,
        parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        access(traced, original, endpoint, (buffer, count), (remote, key), parameters)
    };

    fn ucp_get_nbx(
        endpoint: Handle, buffer: Buffer, count: usize, remote: u64, key: Handle,
        parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        access(traced, original, endpoint, (buffer, count), (remote, key), parameters)
    };

    fn ucp_put_nbi(
        endpoint: Handle, buffer: Buffer, length: usize, remote: u64, key: Handle,
    ) -> Status = |_, traced| {
        let original = original!(
            ucp_put_nbx: fn(Handle, Buffer, usize, u64, Handle, *const Parameters) -> StatusPointer
        );
        access_without_request(traced, original, endpoint, (buffer, length), (remote, key))
    };

    fn ucp_get_nbi(
        endpoint: Handle, buffer: Buffer, length: usize, remote: u64, key: Handle,
    ) -> Status = |_, traced| {
        let original = original!(
            ucp_get_nbx: fn(Handle, Buffer, usize, u64, Handle, *const Parameters) -> StatusPointer
        );
        access_without_request(traced, original, endpoint, (buffer, length), (remote, key))
    };

    fn ucp_put_nb(
        endpoint: Handle, buffer: Buffer, length: usize, remote: u64, key: Handle,
        callback: Callback,
    ) -> StatusPointer = |original, traced| {
        traced.endpoint(endpoint).bytes(length as u64).with_callback(callback, |_, callback| {
            original(endpoint, buffer, length, remote, key, callback)
        })
    };

    fn ucp_get_nb(
        endpoint: Handle, buffer: Buffer, length: usize, remote: u64, key: Handle,
        callback: Callback,
    ) -> StatusPointer = |original, traced| {
        traced.endpoint(endpoint).bytes(length as u64).with_callback(callback, |_, callback| {
            original(endpoint, buffer, length, remote, key, callback)
        })
    };

    fn ucp_atomic_op_nbx(
        endpoint: Handle, operation: c_int, buffer: Buffer, count: usize, remote: u64, key: Handle,
        parameters: *const Parameters,
    ) -> StatusPointer = |original, traced| {
        let parameters = (parameters, &mut Parameters::read(parameters));
        traced.endpoint(endpoint).with_parameters((buffer, count), parameters, |_, parameters| {
            original(endpoint, operation, buffer, count, remote, key, parameters)
        })
    };

    fn ucp_atomic_fetch_nb(
        endpoint: Handle, operation: c_int, value: u64, result: Buffer, size: usize, remote: u64,
        key: Handle, callback: Callback,
    ) -> StatusPointer = |original, traced| {
        traced.endpoint(endpoint).bytes(size as u64).with_callback(callback, |_, callback| {
            original(endpoint, operation, value, result, size, remote, key, callback)
        })
    };

    fn ucp_ep_flush_nbx(endpoint: Handle, parameters: *const Parameters) -> StatusPointer
    = |original, traced| {
        let parameters = (parameters, &mut Parameters::read(parameters));
        let traced = traced.endpoint(endpoint);
        traced.with_parameters(NO_DATA, parameters, |_, parameters| original(endpoint, parameters))
    };

    fn ucp_worker_flush_nbx(worker: Handle, parameters: *const Parameters) -> StatusPointer
    = |original, traced| {
        let parameters = (parameters, &mut Parameters::read(parameters));
        traced.with_parameters(NO_DATA, parameters, |_, parameters| original(worker, parameters))
    };

    fn ucp_ep_flush_nb(endpoint: Handle, flags: c_uint, callback: Callback) -> StatusPointer
    = |original, traced| {
        let traced = traced.endpoint(endpoint);
        traced.with_callback(callback, |_, callback| original(endpoint, flags, callback))
    };

    fn ucp_worker_flush_nb(worker: Handle, flags: c_uint, callback: Callback) -> StatusPointer
    = |original, traced| {
        traced.with_callback(callback, |_, callback| original(worker, flags, callback))
    };

    fn ucp_worker_flush(worker: Handle) -> Status
    = |original, traced| traced.blocking(|| original(worker));

    fn ucp_worker_fence(worker: Handle) -> Status
    = |original, traced| traced.blocking(|| original(worker));
}

/// Functions on an endpoint that are done when they return, each with its size.
macro_rules! blocking {
    ($($name:ident($($argument:ident: $type:ty),*): $bytes:expr;)+) => {
        interpose! {$(
            fn $name(endpoint: Handle $(, $argument: $type)*) -> Status = |original, traced| {
                let traced = traced.endpoint(endpoint).bytes($bytes);
                traced.blocking(|| original(endpoint $(, $argument)*))
            };
        )+}
    };
}

blocking! {
    ucp_put(buffer: Buffer, length: u64, remote: u64, key: Handle): length;
    ucp_get(buffer: Buffer, length: u64, remote: u64, key: Handle): length;
    ucp_atomic_post(operation: c_int, value: u64, size: u64, remote: u64, key: Handle): size;
    ucp_atomic_add32(value: u32, remote: u64, key: Handle): 4;
    ucp_atomic_add64(value: u64, remote: u64, key: Handle): 8;
    ucp_atomic_fadd32(value: u32, remote: u64, key: Handle, result: Buffer): 4;
    ucp_atomic_fadd64(value: u64, remote: u64, key: Handle, result: Buffer): 8;
    ucp_atomic_swap32(value: u32, remote: u64, key: Handle, result: Buffer): 4;
    ucp_atomic_swap64(value: u64, remote: u64, key: Handle, result: Buffer): 8;
    ucp_atomic_cswap32(compare: u32, value: u32, remote: u64, key: Handle, result: Buffer): 4;
    ucp_atomic_cswap64(compare: u64, value: u64, remote: u64, key: Handle, result: Buffer): 8;
    ucp_ep_flush(): 0;
}

type Access = unsafe extern "C-unwind" fn(
    Handle,
    Buffer,
    usize,
    u64,
    Handle,
    *const Parameters,
) -> StatusPointer;

/// Runs a put or a get.
///
/// # Safety
/// The arguments are as `original` requires.
#[inline]
unsafe fn access(
    traced: Traced,
    original: Access,
    endpoint: Handle,
    (buffer, count): (Buffer, usize),
    (remote, key): (u64, Handle),
    parameters: *const Parameters,
) -> StatusPointer {
    // SAFETY: the caller's promise.
    unsafe {
        let parameters = (parameters, &mut Parameters::read(parameters));
        traced.endpoint(endpoint).with_parameters((buffer, count), parameters, |_, parameters| {
            original(endpoint, buffer, count, remote, key, parameters)
        })
    }
}

/// Runs an `nbi` function as UCP does, on its `nbx` form. Only the request is released instead of
/// freed, which lets its stand-in tell of the completion.
///
/// # Safety
/// The arguments are as `original` requires.
#[inline]
unsafe fn access_without_request(
    traced: Traced,
    original: Option<Access>,
    endpoint: Handle,
    data: (Buffer, usize),
    target: (u64, Handle),
) -> Status {
    // SAFETY: the caller's promise, and the request is no one else's.
    unsafe {
        let release = original!(ucp_request_release: fn(Handle));
        let Some((original, release)) = original.zip(release) else { return Status::MISSING };
        let result = access(traced, original, endpoint, data, target, &Parameters::EMPTY);
        if let Some(request) = result.request() {
            release(request);
        }
        result.into()
    }
}
