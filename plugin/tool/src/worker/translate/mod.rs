//! Turns records into the timeline's calls, ranges and launches.

mod calls;
mod work;

use std::sync::Arc;

use foldhash::HashMap;
use roctap_timeline::{
    Argument, ClockPair, CorrelationId, Event, Gpu, Interval, KernelSymbol, Name, Names, Notice,
    StreamId, ThreadId, Timeline, Timestamp, WorkKey,
};

use super::collectives::Communicators;
use super::sites::Sites;
use super::streams::Streams;
use super::trace::{self, LazyOutput};
use super::ucx::{self, Transfers};
use crate::guest::say;
use crate::interior::Findings;
use crate::plugin::Plugin;
use crate::record::{NO_STREAM, Purpose, Record, Site, What};
use calls::failure;

/// The rounds that an end waits for its beginning, which another thread sends.
const ROUNDS_OF_PATIENCE: u8 = 2;

/// What a thread's earlier records mean for its next.
pub(super) struct ThreadState {
    id: ThreadId,
    /// The calls that it has sent; the same count as its own.
    calls: u64,
    /// Whether its next call has been begun before it was sent.
    next_call_begun: bool,
    text: Vec<u8>,
    next_stream: Option<StreamId>,
    next_collective: Vec<Argument>,
    /// The start and the id of each UCX call that it is in, outermost first.
    ucx_calls: Vec<(Timestamp, Option<CorrelationId>)>,
    latest: Timestamp,
}

impl ThreadState {
    pub(super) fn new(id: ThreadId) -> Self {
        Self {
            id,
            calls: 0,
            next_call_begun: false,
            text: Vec::new(),
            next_stream: None,
            next_collective: Vec::new(),
            ucx_calls: Vec::new(),
            latest: Timestamp(0),
        }
    }
}

pub(super) struct Translator {
    plugin: &'static Plugin,
    timeline: Timeline<LazyOutput>,
    sites: Sites,
    streams: Streams,
    communicators: Communicators,
    transfers: Transfers,
    findings: Findings,
    names: Names,
    kernels: HashMap<u32, Arc<KernelSymbol>>,
    kernel_bytes: usize,
    /// Ends whose beginnings have not come, with the rounds that they have waited.
    early_ends: Vec<(Record, u8)>,
    gpus_described: bool,
    correlation_ids: u64,
    launch_calls: u64,
    kernels_finished: u64,
}

impl Translator {
    pub(super) fn new(plugin: &'static Plugin) -> Self {
        Self {
            plugin,
            timeline: trace::new_timeline(plugin),
            sites: Sites::default(),
            streams: Streams::default(),
            communicators: Communicators::default(),
            transfers: Transfers::default(),
            findings: Findings::new(plugin),
            names: Names::default(),
            kernels: HashMap::default(),
            kernel_bytes: 0,
            early_ends: Vec::new(),
            gpus_described: false,
            correlation_ids: 0,
            launch_calls: 0,
            kernels_finished: 0,
        }
    }

    #[inline]
    pub(super) fn deliver(&mut self, thread: &mut ThreadState, record: &Record) {
        let time = Timestamp(record.time);
        thread.latest = thread.latest.max(time);
        match record.what {
            What::Call { site, stream, end, result } => {
                self.whole_call(
                    thread,
                    (site, stream),
                    Interval::new(time.0, end),
                    failure(result),
                );
            }
            What::Begin { site, stream } => self.begin_sent_call(thread, (site, stream), time),
            What::End { result } => self.timeline.end_call(thread.id, time, failure(result)),
            What::NextStream(handle) => thread.next_stream = self.streams.id(handle, thread.id),
            What::StreamDestroyed(handle) => self.streams.destroy(handle),
            What::Text { ref bytes, length, purpose } => {
                thread.text.extend_from_slice(&bytes[..length.into()]);
                self.use_text(thread, time, purpose);
            }
            What::Pop => self.timeline.pop_range(thread.id, time),
            What::Start(range) => {
                let text = self.take_text(thread);
                self.timeline.start_range(range, thread.id, time, text, None);
            }
            What::StreamName(handle) => {
                let name = self.take_text(thread);
                if let Some(stream) = self.streams.id(handle, thread.id) {
                    self.timeline.emit(&Event::StreamName(stream, &name));
                }
            }
            What::GpuName(number) => {
                self.describe_gpus();
                let name = Some(self.take_text(thread).to_string());
                if let Some(gpu) = trace::gpus().into_iter().nth(number as usize) {
                    self.timeline.emit(&Event::Gpu(&Gpu { name, ..gpu }));
                }
            }
            What::Stop(_) | What::Finished { .. } => {
                if !self.end(record) {
                    self.early_ends.push((*record, 0));
                }
            }
            What::Dispatch { .. } | What::Copy { .. } | What::Allocation { .. } => {
                self.deliver_work(thread, time, record.what)
            }
            What::ThreadTraced(id) => self.findings.expect_thread_trace(id, &mut self.timeline),
            What::Collective { communicator, count, data_type, peer, involves_all } => {
                let arguments =
                    self.communicators.describe(communicator, count, data_type, peer, involves_all);
                thread.next_collective = arguments;
            }
            What::Communicator { handle, origin } => self.communicators.add(handle, origin),
            What::CommunicatorDestroyed(handle) => self.communicators.remove(handle),
            What::UcxCall { call, end } => {
                let (site, interval) = (Site::ucx(call.function), Interval::new(time.0, end));
                self.whole_call(thread, (site, NO_STREAM), interval, ucx::call_arguments(call));
                self.submit_transfer(thread, call, interval.end);
            }
            What::UcxEnd(call) => {
                self.timeline.end_call(thread.id, time, ucx::call_arguments(call));
                self.submit_transfer(thread, call, time);
            }
            What::UcxCompleted(completion) => self.transfers.complete(time, completion),
            What::UcxPolled(polls) => self.transfers.count_polls(time, polls, self.timeline.sink()),
        }
    }

    pub(super) fn end_thread(&mut self, thread: &ThreadState) {
        self.streams.end_thread(thread.id);
        self.timeline.end_thread(thread.id, thread.latest);
    }

    /// Everything sent before `now` has been delivered.
    pub(super) fn end_round(&mut self, now: u64) {
        let mut early_ends = std::mem::take(&mut self.early_ends);
        // What is left in the end began during a pause.
        early_ends.retain_mut(|(record, rounds)| {
            *rounds += 1;
            !self.end(record) && *rounds <= ROUNDS_OF_PATIENCE
        });
        self.early_ends = early_ends;
        self.findings.end_round(&mut self.timeline);
        self.transfers.advance(Timestamp(now), self.timeline.sink());
        self.timeline.advance(Timestamp(now));
        self.timeline.sink().say_messages();
    }

    pub(super) fn note_gate(&mut self, open: bool) {
        if self.timeline.sink().is_open() {
            self.notice(if open { Notice::RESUMED } else { Notice::PAUSED });
        }
    }

    pub(super) fn note_clock(&mut self, pair: ClockPair) {
        self.timeline.emit(&Event::Clock(pair));
    }

    pub(super) fn notice(&mut self, text: &str) {
        self.timeline.emit(&Event::Notice(&Notice {
            time: trace::now(),
            text: Name::new(text),
            lost_events: 0,
        }));
    }

    pub(super) fn has_failed(&mut self) -> bool {
        self.timeline.sink().has_failed()
    }

    pub(super) fn finish(mut self) {
        if self.plugin.domains.kernels && self.launch_calls > 0 && self.kernels_finished == 0 {
            let text = format!(
                "the program launched {} kernels, but rocprofiler-sdk reported none as finished; try `roctap doctor`",
                self.launch_calls
            );
            say(&text);
            self.notice(&text);
        }
        self.findings.finish(&mut self.timeline);
        self.transfers.finish(trace::now(), self.timeline.sink());
        self.timeline.advance(trace::now());
        self.timeline.close().finish();
    }

    fn next_correlation_id(&mut self) -> Option<CorrelationId> {
        self.correlation_ids += 1;
        CorrelationId::new(self.correlation_ids)
    }

    /// Returns whether what the record ends is known.
    fn end(&mut self, record: &Record) -> bool {
        match record.what {
            What::Stop(range) => self.timeline.stop_range(range, Timestamp(record.time)),
            What::Finished { key, start } => {
                let ran = Interval::new(start, record.time);
                if let WorkKey::Dispatch(id) = key {
                    self.kernels_finished += 1;
                    self.findings.kernel_ran(id, ran, &mut self.timeline);
                }
                self.timeline.finish(key, ran)
            }
            _ => true,
        }
    }

    fn use_text(&mut self, thread: &mut ThreadState, time: Timestamp, purpose: Purpose) {
        if purpose == Purpose::Later {
            return;
        }
        let text = self.take_text(thread);
        match purpose {
            Purpose::Push => self.timeline.push_range(thread.id, time, text, None),
            Purpose::Mark => self.timeline.mark(thread.id, time, text),
            Purpose::ThreadName | Purpose::Later => {
                self.timeline.emit(&Event::ThreadName(thread.id, &text))
            }
        }
    }

    fn take_text(&mut self, thread: &mut ThreadState) -> Name {
        let text = self.names.intern(&String::from_utf8_lossy(&thread.text));
        thread.text.clear();
        text
    }
}
