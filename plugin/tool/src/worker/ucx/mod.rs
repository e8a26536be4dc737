//! UCX: the arguments of calls, transfers from submission to completion, and rates.

mod rates;
mod requests;

use roctap_timeline::{
    Argument, CorrelationId, Event, Interval, Name, Oddities, Oddity, Sink, ThreadId, Timestamp,
    Transfer, Value,
};
use roctap_ucx_report::{Call, Completion, Function, Operation, Status, UNKNOWN_BYTES};

use rates::{Rate, Rates};
use requests::{Ending, Requests};

/// A call that has returned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Submission {
    pub(super) call: Call,
    pub(super) thread: ThreadId,
    pub(super) interval: Interval,
    pub(super) correlation: Option<CorrelationId>,
}

/// The arguments of a `ucx_api` slice.
pub(super) fn call_arguments(call: Call) -> Vec<Argument> {
    let moves_data = !matches!(call.function.operation(), Operation::Flush | Operation::Fence);
    let mut arguments = Vec::with_capacity(4);
    if moves_data && call.bytes != UNKNOWN_BYTES {
        arguments.push(Argument { key: "bytes", value: Value::Unsigned(call.bytes) });
    }
    add_common_arguments(&mut arguments, call);
    arguments
}

fn add_common_arguments(arguments: &mut Vec<Argument>, call: Call) {
    let mut add = |key, value| arguments.push(Argument { key, value });
    match call.function.operation() {
        Operation::TagSend | Operation::TagReceive => add("tag", Value::Pointer(call.tag)),
        Operation::MessageSend => add("am_id", Value::Unsigned(call.tag)),
        _ => {}
    }
    if call.endpoint != 0 {
        add("endpoint", Value::Pointer(call.endpoint));
    }
    if call.status.is_error() {
        add("result", Value::Signed(call.status.0.into()));
    }
}

#[derive(Default)]
pub(super) struct Transfers {
    requests: Requests,
    writer: Writer,
}

impl Transfers {
    #[inline]
    pub(super) fn submit(&mut self, submission: Submission, sink: &mut impl Sink) {
        let Submission { call, interval, .. } = submission;
        if call.status.is_error() || call.function.operation() == Operation::Fence {
            return;
        }
        if call.request != 0 {
            self.requests.submit(submission);
        } else {
            let Call { bytes, tag, status, .. } = call;
            let completion = Completion { request: 0, bytes, tag, status };
            self.writer.write(submission, Ending { time: interval.end, completion }, sink);
        }
    }

    #[inline]
    pub(super) fn complete(&mut self, time: Timestamp, completion: Completion) {
        self.requests.complete(Ending { time, completion });
    }

    pub(super) fn count_polls(&mut self, time: Timestamp, polls: u32, sink: &mut impl Sink) {
        self.writer.rates.add(Rate::Polls, time, polls.into(), sink);
    }

    /// Everything before `now` has been delivered.
    pub(super) fn advance(&mut self, now: Timestamp, sink: &mut impl Sink) {
        self.requests.pair(now, |submission, ending| self.writer.write(submission, ending, sink));
        self.writer.rates.advance(now, sink);
    }

    /// Ends the transfers in progress as unfinished.
    pub(super) fn finish(&mut self, now: Timestamp, sink: &mut impl Sink) {
        self.requests
            .abandon(now, |submission, ending| self.writer.write(submission, ending, sink));
        self.writer.rates.finish(sink);
    }
}

struct Writer {
    /// One for each function, filled anew for each of its transfers.
    transfers: Vec<Transfer>,
    rates: Rates,
}

impl Default for Writer {
    fn default() -> Self {
        let blank = |function: &Function| Transfer {
            name: Name::new(function.name()),
            thread: ThreadId(0),
            interval: Interval::default(),
            bytes: 0,
            correlation: None,
            arguments: Vec::new(),
            oddities: Oddities::NONE,
        };
        Self { transfers: Function::ALL.iter().map(blank).collect(), rates: Rates::default() }
    }
}

impl Writer {
    fn write(&mut self, submission: Submission, ending: Ending, sink: &mut impl Sink) {
        let call = submission.call.completed(ending.completion);
        let start = submission.interval.start;
        let unfinished = call.status == Status::IN_PROGRESS;
        let transfer = &mut self.transfers[call.function as usize];
        transfer.thread = submission.thread;
        transfer.interval = Interval { start, end: ending.time.max(start) };
        transfer.bytes =
            if call.status.is_error() || call.bytes == UNKNOWN_BYTES { 0 } else { call.bytes };
        transfer.correlation = submission.correlation;
        transfer.oddities = if unfinished { Oddity::Unfinished.into() } else { Oddities::NONE };
        transfer.arguments.clear();
        add_common_arguments(&mut transfer.arguments, call);
        sink.accept(&Event::Transfer(transfer));
        let rate = match call.function.operation() {
            Operation::TagReceive | Operation::Receive | Operation::Get => Rate::Received,
            _ => Rate::Sent,
        };
        self.rates.add(rate, ending.time, transfer.bytes, sink);
    }
}
