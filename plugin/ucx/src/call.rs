//! One call of the program, from entry to exit.

use roctap_ucx_report::{Call, Function, Operation, Report, Status, UNKNOWN_BYTES};

use crate::abi::{Buffer, Callback, Handle, Parameters, StatusPointer};
use crate::callbacks::{Role, stand_in};
use crate::link::report;
use crate::thread::Thread;

/// A call about to be made. UCP's own function comes as a closure, which may amend the [`Call`].
pub(crate) struct Traced(Call);

impl Traced {
    #[inline]
    pub(crate) fn new(function: Function) -> Self {
        Self(Call { function, endpoint: 0, bytes: 0, tag: 0, request: 0, status: Status::OK })
    }

    #[inline]
    pub(crate) fn endpoint(self, endpoint: Handle) -> Self {
        Self(Call { endpoint: endpoint as u64, ..self.0 })
    }

    #[inline]
    pub(crate) fn bytes(self, bytes: u64) -> Self {
        Self(Call { bytes, ..self.0 })
    }

    #[inline]
    pub(crate) fn tag(self, tag: u64) -> Self {
        Self(Call { tag, ..self.0 })
    }

    /// Runs an older function that returns no request.
    #[inline]
    pub(crate) fn blocking(self, original: impl FnOnce() -> Status) -> Status {
        self.run(true, |call| {
            call.status = original();
            call.status
        })
    }

    /// Runs an older function that takes a callback.
    #[inline]
    pub(crate) fn with_callback(
        self,
        callback: Callback,
        original: impl FnOnce(&mut Call, Callback) -> StatusPointer,
    ) -> StatusPointer {
        let ours = self.stand_in(callback);
        self.submit(true, ours.is_some(), |call| original(call, ours.unwrap_or(callback)))
    }

    /// Runs an `nbx` function on `count` elements in `buffer`, with `copy` of the program's
    /// `parameters` where a stand-in can be put into it.
    ///
    /// # Safety
    /// `buffer` and `count` are as UCP requires for the parameters' datatype.
    #[inline]
    pub(crate) unsafe fn with_parameters(
        self,
        (buffer, count): (Buffer, usize),
        (parameters, copy): (*const Parameters, &mut Parameters),
        original: impl FnOnce(&mut Call, *const Parameters) -> StatusPointer,
    ) -> StatusPointer {
        let ours = self.stand_in(copy.callback()).filter(|_| copy.is_complete());
        if let Some(ours) = ours {
            copy.set_callback(ours);
        }
        // SAFETY: the caller's promise.
        let bytes = if count == 0 { 0 } else { unsafe { copy.datatype().bytes(buffer, count) } };
        let parameters = if copy.is_complete() { copy } else { parameters };
        self.bytes(bytes).submit(false, ours.is_some(), |call| original(call, parameters))
    }

    #[inline]
    fn role(&self) -> Role {
        match self.0.function.operation() {
            Operation::TagReceive => Role::TagReceived,
            Operation::Receive => Role::Received,
            _ => Role::Sent,
        }
    }

    #[inline]
    fn stand_in(&self, callback: Callback) -> Option<Callback> {
        // UCP's own call already carries the stand-in of the program's.
        if Thread::current().is_forwarding() { None } else { stand_in(self.role(), callback) }
    }

    /// `watched` says that a stand-in will tell of the request's end.
    #[inline]
    fn submit(
        self,
        older: bool,
        watched: bool,
        original: impl FnOnce(&mut Call) -> StatusPointer,
    ) -> StatusPointer {
        let (thread, role) = (Thread::current(), self.role());
        self.run(older, |call| {
            if watched {
                thread.awaited.set(Some(role));
            }
            let result = original(call);
            call.status = result.into();
            if watched {
                call.request = result.request().unwrap_or(0) as u64;
                thread.awaited.set(None);
                // A request whose callback has already run makes a call that completed at once.
                if let Some(own) = thread.held.get().filter(|held| held.request == { call.request })
                {
                    thread.held.set(None);
                    *call = call.completed(own);
                }
                thread.report_held();
            }
            result
        })
    }

    #[inline]
    fn run<R>(mut self, older: bool, original: impl FnOnce(&mut Call) -> R) -> R {
        let thread = Thread::current();
        let mut number = 0;
        if !thread.is_forwarding() {
            // From inside a callback, this call may be given the request that has just ended.
            thread.report_held();
            number = report(&Report::Enter(self.0.function));
        }
        let result = thread.run(older, || original(&mut self.0));
        if number != 0 {
            report(&Report::Exit(number, self.0));
        }
        result
    }
}

/// Runs a send, and completes its size: with what a generic datatype tells UCP meanwhile, and
/// with `header` bytes more.
#[inline]
pub(crate) fn sized_send<R>(call: &mut Call, header: usize, original: impl FnOnce() -> R) -> R {
    let packed_size = &Thread::current().packed_size;
    if call.bytes != UNKNOWN_BYTES {
        call.bytes = call.bytes.saturating_add(header as u64);
        return original();
    }
    packed_size.set(None);
    let result = original();
    call.bytes = packed_size.get().map_or(UNKNOWN_BYTES, |size| size.saturating_add(header as u64));
    result
}
