//! Calls. One that has things inside it is held until it ends, so that it can precede them and
//! count its launches; one that takes too long is announced instead.

use std::borrow::BorrowMut;

use super::{PATIENCE_NANOS, Timeline, WorkKey};
use crate::{
    Argument, Call, CallId, Event, Launch, LaunchingCall, Oddities, Oddity, Sink, ThreadId,
    Timestamp,
};

/// Calls and launches held inside one call before it is announced.
const MOST_HELD: usize = 16_384;

/// The state of a thread that is inside a call.
#[derive(Default)]
pub(super) struct OpenCalls {
    /// The open calls that have been announced, outermost first.
    announced: Vec<Call>,
    /// The calls not yet reported, in the order of their beginnings.
    held: Vec<Call>,
    /// The indices of those that are open, outermost first.
    open: Vec<usize>,
    /// The launches that wait for their call to be reported.
    held_launches: Vec<WorkKey>,
}

impl<S: Sink> Timeline<S> {
    /// A whole call that launched nothing. A source may lend one and fill it anew for the next,
    /// which saves counting references to its name.
    #[inline]
    pub fn call(&mut self, mut call: impl BorrowMut<Call>) {
        let call = call.borrow_mut();
        call.id = self.next_call_id();
        self.repair(call);
        match self.calls.get_mut(&call.thread) {
            Some(calls) if !calls.open.is_empty() => {
                let thread = call.thread;
                calls.held.push(call.clone());
                if calls.held.len() >= MOST_HELD {
                    self.release_calls(thread);
                }
            }
            _ => self.report(call, |call| Event::Call(call)),
        }
    }

    /// The beginning of a call; the end of its interval is ignored. What the thread reports until
    /// [`Self::end_call`] is inside it.
    pub fn begin_call(&mut self, mut call: Call) {
        call.id = self.next_call_id();
        call.interval.end = call.interval.start;
        self.see(call.interval.start);
        let calls = self.calls.entry(call.thread).or_default();
        calls.open.push(calls.held.len());
        calls.held.push(call);
    }

    /// The end of the thread's innermost open call, with what is only known now.
    pub fn end_call(
        &mut self,
        thread: ThreadId,
        end: Timestamp,
        arguments: impl IntoIterator<Item = Argument>,
    ) {
        self.close_call(thread, end, arguments, Oddities::NONE);
    }

    /// Whether the thread has an open call.
    pub fn is_in_call(&self, thread: ThreadId) -> bool {
        self.calls
            .get(&thread)
            .is_some_and(|calls| !calls.open.is_empty() || !calls.announced.is_empty())
    }

    /// Ends the thread's open calls as unfinished.
    pub fn abandon_calls(&mut self, thread: ThreadId, time: Timestamp) {
        while self.close_call(thread, time, [], Oddity::Unfinished.into()) {}
        self.calls.remove(&thread);
    }

    /// Returns whether the thread had an open call.
    fn close_call(
        &mut self,
        thread: ThreadId,
        end: Timestamp,
        arguments: impl IntoIterator<Item = Argument>,
        oddities: Oddities,
    ) -> bool {
        self.see(end);
        let now = self.now;
        let Some(calls) = self.calls.get_mut(&thread) else { return false };
        let complete = |call: &mut Call| {
            call.interval.end = end;
            (call.interval, call.oddities) = call.interval.repaired(now);
            call.oddities |= oddities;
            call.arguments.extend(arguments);
        };
        if let Some(index) = calls.open.pop() {
            complete(&mut calls.held[index]);
            if calls.open.is_empty() || calls.held.len() >= MOST_HELD {
                self.release_calls(thread);
            }
        } else if let Some(mut call) = calls.announced.pop() {
            complete(&mut call);
            self.report(&mut call, |call| Event::CallEnd(call));
        } else {
            return false;
        }
        true
    }

    /// Ties `launch` to the outermost open call of its thread. Returns whether it must wait for
    /// that call to be reported.
    pub(super) fn join_call(&mut self, key: WorkKey, launch: &mut Launch) -> bool {
        let Some(thread) = launch.thread else { return false };
        if self.calls.get(&thread).is_some_and(|calls| calls.held_launches.len() >= MOST_HELD) {
            self.release_calls(thread);
        }
        let Some(calls) = self.calls.get_mut(&thread) else { return false };
        let held = calls.open.iter().map(|&index| &calls.held[index]);
        let innermost_stream =
            calls.announced.iter().chain(held).rev().find_map(|call| call.stream);
        let late = !calls.announced.is_empty();
        let Some(call) = calls.announced.first_mut().or(calls.held.first_mut()) else {
            return false;
        };
        launch.call = Some(LaunchingCall { id: call.id, index: call.launches, late });
        launch.stream = launch.stream.or(innermost_stream);
        launch.time = launch.time.or(Some(call.interval.start).filter(|start| start.0 != 0));
        launch.correlation = launch.correlation.or(call.correlation);
        call.launches += 1;
        if !late {
            calls.held_launches.push(key);
        }
        !late
    }

    /// Reports the thread's held calls, those still open as begun, and then their launches.
    pub(super) fn release_calls(&mut self, thread: ThreadId) {
        let Some(calls) = self.calls.get_mut(&thread).filter(|calls| !calls.held.is_empty()) else {
            return;
        };
        let mut calls = std::mem::take(calls);
        for (index, mut call) in calls.held.drain(..).enumerate() {
            if calls.open.contains(&index) {
                self.report(&mut call, |call| Event::CallBegin(call));
                calls.announced.push(call);
            } else {
                self.report(&mut call, |call| Event::Call(call));
            }
        }
        calls.open.clear();
        for key in calls.held_launches.drain(..) {
            self.release_launch(key);
        }
        self.calls.insert(thread, calls);
    }

    pub(super) fn announce_long_calls(&mut self) {
        self.calls.retain(|_, calls| !calls.held.is_empty() || !calls.announced.is_empty());
        let is_long = |call: &Call| self.now.since(call.interval.start) >= PATIENCE_NANOS;
        let long = self.calls.iter().filter(|(_, calls)| calls.held.first().is_some_and(is_long));
        for thread in long.map(|(thread, _)| *thread).collect::<Vec<_>>() {
            self.release_calls(thread);
        }
    }

    #[inline]
    fn report(&mut self, call: &mut Call, event: impl FnOnce(&Call) -> Event<'_>) {
        call.parent = self.parent_at(call.thread, call.interval.start);
        self.sink.accept(&event(call));
    }

    #[inline]
    fn repair(&mut self, call: &mut Call) {
        (call.interval, call.oddities) = call.interval.repaired(self.now);
        self.see(call.interval.end);
    }

    fn next_call_id(&mut self) -> CallId {
        self.calls_seen += 1;
        CallId(self.calls_seen)
    }
}
