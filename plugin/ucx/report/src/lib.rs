//! What `libroctap_ucx.so` tells `libroctap.so`. It is a crate of its own so that the latter does
//! not link the interposers.

#![forbid(unsafe_code)]

mod function;
mod status;

use std::ffi::CStr;

pub use function::{Function, Operation};
pub use status::Status;

/// The variable that holds the path of `libroctap.so`.
pub const LIBRARY_VARIABLE: &str = "ROCTAP_LIBRARY";

/// The symbol of the [`Entry`].
pub const ENTRY_SYMBOL: &CStr = c"roctap_ucx_report";

/// Takes a report, at the moment and on the thread where it happens, and reads the clock for it.
/// For [`Report::Enter`] it returns a number for the call, or 0 if it wants no exit reported.
pub type Entry = extern "C" fn(&Report) -> u64;

/// A number of bytes that UCX did not reveal.
pub const UNKNOWN_BYTES: u64 = u64::MAX;

/// One thing that happened.
#[derive(Clone, Copy, Debug)]
#[repr(C, u8)]
pub enum Report {
    /// A call begins. Calls nest, because UCX runs the program's callbacks inside them.
    Enter(Function),
    /// The call with this number has returned.
    Exit(u64, Call),
    /// A request has ended. This can precede the `Exit` that returns the request.
    Completed(Completion),
    /// The thread has made this many more polling calls.
    Polled(u32),
}

/// A call that has returned. It is packed to fit, with its two times, into one record of a channel.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed)]
pub struct Call {
    /// The size asked for; for a receive that is already complete, the size received.
    pub bytes: u64,
    /// The tag, or the id of an active message.
    pub tag: u64,
    /// The endpoint's handle; 0 for a call on a worker.
    pub endpoint: u64,
    /// The request whose [`Completion`] will follow, or 0. UCX reuses it once it has ended.
    pub request: u64,
    /// What was called.
    pub function: Function,
    /// Its result. In progress without a request, its completion cannot be seen.
    pub status: Status,
}

impl Call {
    /// The call as it would be had it ended with `completion`. A receive's size and tag are the
    /// sender's, and so are known only if it succeeded.
    #[must_use]
    pub fn completed(self, completion: Completion) -> Self {
        let (bytes, tag) = match (self.function.operation(), completion.status) {
            (Operation::TagReceive, Status::OK) => (completion.bytes, completion.tag),
            // For an active message UCX gives the buffer's size, which the call may know better.
            (Operation::Receive, Status::OK) => (completion.bytes.min(self.bytes), self.tag),
            (Operation::TagReceive | Operation::Receive, _) => (0, self.tag),
            _ => (self.bytes, self.tag),
        };
        Self { bytes, tag, request: 0, status: completion.status, ..self }
    }
}

/// The end of a request.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Completion {
    /// The request.
    pub request: u64,
    /// For a receive that succeeded, the size received.
    pub bytes: u64,
    /// For a tag receive that succeeded, the sender's tag.
    pub tag: u64,
    /// How it ended; in progress if the program freed it first, which silences its callback.
    pub status: Status,
}
