//! The process's timeline and its outputs, opened at the first event.

use roctap_output::{Mode, Output};
use roctap_timeline::{Event, Gpu, Name, Process, Sink, StreamId, ThreadId, Timeline, Timestamp};

use super::supervisor::clock_pair;
use crate::binding::Binding;
use crate::guest::say;
use crate::plugin::{self, Plugin};

/// Opens the outputs for the first event that is worth a file, and until then keeps the few that
/// only describe things.
pub(super) struct LazyOutput {
    plugin: &'static Plugin,
    state: State,
}

/// An event that is not worth a file.
enum Description {
    ThreadName(ThreadId, Name),
    ThreadEnd(ThreadId),
    StreamName(StreamId, Name),
    Gpu(Gpu),
}

impl Description {
    fn event(&self) -> Event<'_> {
        match self {
            Self::ThreadName(thread, name) => Event::ThreadName(*thread, name),
            Self::ThreadEnd(thread) => Event::ThreadEnd(*thread),
            Self::StreamName(stream, name) => Event::StreamName(*stream, name),
            Self::Gpu(gpu) => Event::Gpu(gpu),
        }
    }
}

enum State {
    Waiting(Vec<Description>),
    Open(Box<Output>),
    Failed,
}

/// Descriptions beyond this many are not worth waiting with.
const MOST_WAITING: usize = 4096;

pub(super) fn gpus() -> Vec<Gpu> {
    plugin::bindings().map(Binding::describe_gpus).max_by_key(Vec::len).unwrap_or_default()
}

fn process(plugin: &Plugin) -> Process {
    // A forked child has its parent's description.
    Process { pid: std::process::id(), ..plugin.process.clone() }
}

pub(super) fn new_timeline(plugin: &'static Plugin) -> Timeline<LazyOutput> {
    let mut timeline = Timeline::new(LazyOutput { plugin, state: State::Waiting(Vec::new()) });
    timeline.begin_process(&process(plugin));
    timeline
}

impl LazyOutput {
    pub(super) fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    pub(super) fn say_messages(&mut self) {
        if let State::Open(output) = &mut self.state {
            output.take_messages().into_iter().for_each(say);
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed)
    }

    /// Writes the rest, and says where the trace is and what was lost.
    pub(super) fn finish(self) {
        if let State::Open(output) = self.state {
            say(output.finish());
        }
    }

    #[cold]
    fn accept_unopened(&mut self, event: &Event<'_>) {
        let State::Waiting(waiting) = &mut self.state else { return };
        let description = match *event {
            Event::Process(_) | Event::Clock(_) | Event::Progress(_) | Event::Notice(_) => return,
            Event::ThreadName(thread, name) => Description::ThreadName(thread, name.clone()),
            Event::ThreadEnd(thread) => Description::ThreadEnd(thread),
            Event::StreamName(stream, name) => Description::StreamName(stream, name.clone()),
            Event::Gpu(gpu) => Description::Gpu(gpu.clone()),
            _ => return self.open(event),
        };
        if waiting.len() < MOST_WAITING {
            waiting.push(description);
        }
    }

    fn open(&mut self, first: &Event<'_>) {
        let State::Waiting(waiting) = std::mem::replace(&mut self.state, State::Failed) else {
            return;
        };
        match Output::open(&self.plugin.options.output, Mode::Live) {
            Err(error) => say(format_args!("not tracing: {error}")),
            Ok(mut output) => {
                output.accept(&Event::Process(&process(self.plugin)));
                output.accept(&Event::Clock(clock_pair()));
                waiting.iter().for_each(|description| output.accept(&description.event()));
                output.accept(first);
                self.state = State::Open(Box::new(output));
            }
        }
    }
}

impl Sink for LazyOutput {
    #[inline]
    fn accept(&mut self, event: &Event<'_>) {
        match &mut self.state {
            State::Open(output) => output.accept(event),
            _ => self.accept_unopened(event),
        }
    }

    fn wants_hotspots(&self) -> bool {
        matches!(&self.state, State::Open(output) if output.wants_hotspots())
    }
}

pub(super) fn now() -> Timestamp {
    Timestamp(plugin::now())
}
