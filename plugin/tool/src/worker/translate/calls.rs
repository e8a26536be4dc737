//! Calls, which come whole or in two halves.

use roctap_timeline::{Argument, Call, Category, Interval, Timestamp, Value};
use roctap_ucx_report as ucx;

use super::{ThreadState, Translator};
use crate::producer::OpenCall;
use crate::record::Site;
use crate::worker::ucx::Submission;

#[inline]
pub(super) fn failure(result: i32) -> Option<Argument> {
    (result != 0).then(|| Argument { key: "result", value: Value::Signed(result.into()) })
}

impl Translator {
    #[inline]
    pub(super) fn whole_call(
        &mut self,
        thread: &mut ThreadState,
        (site, stream): (Site, u64),
        interval: Interval,
        arguments: impl IntoIterator<Item = Argument>,
    ) {
        thread.calls += 1;
        if std::mem::take(&mut thread.next_call_begun) {
            return self.timeline.end_call(thread.id, interval.end, arguments);
        }
        self.fill_call(thread, (site, stream), interval);
        let call = &mut self.sites.function(site).call;
        arguments.into_iter().for_each(|argument| call.arguments.push(argument));
        self.timeline.call(call);
    }

    pub(super) fn begin_sent_call(
        &mut self,
        thread: &mut ThreadState,
        what: (Site, u64),
        start: Timestamp,
    ) {
        thread.calls += 1;
        if !std::mem::take(&mut thread.next_call_begun) {
            self.begin_call(thread, what, start);
        }
    }

    /// Begins the call that a thread is in, if it is the next that the thread will send.
    pub(in crate::worker) fn begin_unsent_call(
        &mut self,
        thread: &mut ThreadState,
        open: OpenCall,
    ) {
        if open.serial == thread.calls + 1 && !thread.next_call_begun {
            thread.next_call_begun = true;
            self.begin_call(thread, (open.site, open.stream), Timestamp(open.start));
        }
    }

    /// The thread's innermost UCX call has ended.
    pub(super) fn submit_transfer(
        &mut self,
        thread: &mut ThreadState,
        call: ucx::Call,
        end: Timestamp,
    ) {
        if let Some((start, correlation)) = thread.ucx_calls.pop() {
            let (thread, interval) = (thread.id, Interval { start, end });
            self.transfers
                .submit(Submission { call, thread, interval, correlation }, self.timeline.sink());
        }
    }

    fn begin_call(&mut self, thread: &mut ThreadState, what: (Site, u64), start: Timestamp) {
        let call = self.fill_call(thread, what, Interval::at(start)).clone();
        self.timeline.begin_call(call);
    }

    /// Makes the function's call describe this one.
    #[inline(always)]
    fn fill_call(
        &mut self,
        thread: &mut ThreadState,
        (site, stream): (Site, u64),
        interval: Interval,
    ) -> &Call {
        let correlation = self.next_correlation_id();
        let function = self.sites.function(site);
        self.launch_calls += u64::from(function.launches_kernels);
        let call = &mut function.call;
        (call.thread, call.interval, call.correlation) = (thread.id, interval, correlation);
        call.stream = self.streams.id(stream, thread.id);
        call.arguments.clear();
        match call.category {
            // Of RCCL's calls, those with a stream are the ones that move data.
            Category::RcclApi if call.stream.is_some() => {
                call.arguments.append(&mut thread.next_collective)
            }
            Category::UcxApi => thread.ucx_calls.push((interval.start, correlation)),
            _ => {}
        }
        call
    }
}
