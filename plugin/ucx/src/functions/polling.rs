//! Polling, which is only counted: stand-ins tell of completions, also to a program that polls.

use roctap_ucx_report::{Completion, Report, Status, UNKNOWN_BYTES};

use crate::abi::{Buffer, Handle};
use crate::link::{original, report};
use crate::thread::Thread;

/// Functions that look at a request, some by way of another.
macro_rules! tests {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {
        interpose! {$(
            fn $name($($argument: $type),*) -> $result = |original| {
                let thread = Thread::current();
                thread.count_poll();
                thread.run(true, || original($($argument),*))
            };
        )+}
    };
}

tests! {
    ucp_request_check_status(request: Handle) -> Status;
    ucp_request_is_completed(request: Handle) -> u32;
    ucp_request_test(request: Handle, info: Buffer) -> Status;
    ucp_tag_recv_request_test(request: Handle, info: Buffer) -> Status;
    ucp_stream_recv_request_test(request: Handle, length: Buffer) -> Status;
}

interpose! {
    // The program's handlers run in here, also when a blocking function of UCP is the caller.
    fn ucp_worker_progress(worker: Handle) -> u32 = |original| {
        let thread = Thread::current();
        thread.count_poll();
        thread.run(false, || original(worker))
    };

    fn ucp_request_free(request: Handle) -> () = |original| {
        let status = original!(ucp_request_check_status: fn(Handle) -> Status)
            .map_or(Status::OK, |check| check(request));
        if status == Status::IN_PROGRESS {
            let completion =
                Completion { request: request as u64, bytes: UNKNOWN_BYTES, tag: 0, status };
            report(&Report::Completed(completion));
        }
        original(request);
    };

    fn ucp_worker_destroy(worker: Handle) -> () = |original| {
        Thread::current().report_polls();
        original(worker);
    };
}
