//! The joins: from range to call to GPU work.

mod calls;
mod launches;
mod memory;
mod ranges;
#[cfg(test)]
mod tests;

use foldhash::HashMap;

pub use launches::WorkKey;

use crate::{Event, Process, Sink, ThreadId, Timestamp};

/// How long a call or kernel may run before it is reported early. With the writer's flush interval
/// this keeps a killed job's trace within half a second of the kill.
const PATIENCE_NANOS: u64 = 100_000_000;

/// Joins what a source reports about one process, and hands the result to a sink.
///
/// A source reports calls and ranges in the order of their beginnings, across threads too, and a
/// launch before its end. Memory is bounded whatever the source does.
pub struct Timeline<S> {
    sink: S,
    main_thread: Option<ThreadId>,
    traces_calls: bool,
    /// The latest time reported.
    now: Timestamp,
    last_checked: Timestamp,
    /// The threads that are inside a call.
    calls: HashMap<ThreadId, calls::OpenCalls>,
    calls_seen: u64,
    ranges: ranges::Ranges,
    launches: launches::Launches,
    memory: memory::Memory,
}

impl<S: Sink> Timeline<S> {
    /// An empty timeline. Call [`Self::begin_process`] next.
    pub fn new(sink: S) -> Self {
        Self {
            sink,
            main_thread: None,
            traces_calls: false,
            now: Timestamp::default(),
            last_checked: Timestamp::default(),
            calls: HashMap::default(),
            calls_seen: 0,
            ranges: ranges::Ranges::default(),
            launches: launches::Launches::default(),
            memory: memory::Memory::default(),
        }
    }

    /// Says who is traced.
    pub fn begin_process(&mut self, process: &Process) {
        self.main_thread = Some(process.main_thread());
        self.traces_calls = process.traces_calls;
        self.sink.accept(&Event::Process(process));
    }

    /// Passes on an event that needs no join, such as a name, a counter or a wave.
    pub fn emit(&mut self, event: &Event<'_>) {
        self.sink.accept(event);
    }

    /// The sink.
    pub fn sink(&mut self) -> &mut S {
        &mut self.sink
    }

    /// Says that the source's clock has reached `now`, and reports what has run for too long.
    /// Records without times are placed at the latest time, so a recording starts with this call.
    pub fn advance(&mut self, now: Timestamp) {
        self.see(now);
        if now.since(self.last_checked) >= PATIENCE_NANOS / 4 {
            self.last_checked = now;
            self.announce_long_calls();
            self.check_waiting_launches();
        }
        self.sink.accept(&Event::Progress(now));
    }

    /// A thread has ended: what it left open is unfinished.
    pub fn end_thread(&mut self, thread: ThreadId, time: Timestamp) {
        self.see(time);
        self.abandon_calls(thread, time);
        self.abandon_pushed_ranges(thread, time);
        self.sink.accept(&Event::ThreadEnd(thread));
    }

    /// Ends whatever is open, marked as unfinished, and returns the sink.
    pub fn close(mut self) -> S {
        let mut threads: Vec<ThreadId> = self.calls.keys().copied().collect();
        threads.sort_unstable();
        for thread in threads {
            self.abandon_calls(thread, self.now);
        }
        self.abandon_launches();
        self.abandon_ranges();
        self.sink
    }

    fn see(&mut self, time: Timestamp) {
        self.now = self.now.max(time);
    }
}
