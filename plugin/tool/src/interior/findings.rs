//! The worker's end: puts samples and waves on the timeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use foldhash::HashSet;
use roctap_decode::Placed;
use roctap_timeline::{Interval, Sample, Sink, ThreadTraceSummary, Timeline, Timestamp};

use super::accounts::Accounts;
use super::captures::{self, Message};
use super::{SAMPLING, THREAD_TRACING, code_objects, samples, waves};
use crate::gate::{self, Condition};
use crate::guest::{self, say};
use crate::plugin::Plugin;

/// A kernel is reported once a flush has brought its samples.
const FLUSH_PERIOD: Duration = Duration::from_millis(100);
/// A flush hangs with its GPU. The other GPUs' kernels wait no longer than this for a sample.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
/// These also bound what one round of the worker spends on findings.
const QUEUED_SAMPLE_BATCHES: usize = 16;
const QUEUED_WAVE_BATCHES: usize = 4;
/// The longest that the exit waits for one thing, such as the decoding of a full buffer.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(60);

pub(super) enum Finding {
    Samples(Vec<Sample>),
    /// The samples taken before the flush was requested have all come.
    Flushed,
    Waves(Vec<Placed>),
    TraceEnded {
        dispatch_id: u64,
        is_saved: bool,
        summary: Option<ThreadTraceSummary>,
    },
}

/// The SDK will deliver nothing more.
static ENDING: AtomicBool = AtomicBool::new(false);
static ALL_TAKEN: AtomicBool = AtomicBool::new(false);
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// Waits, for as long as there is progress, until the worker has taken every finding.
pub(super) fn wait_for_the_rest() {
    ENDING.store(true, Ordering::SeqCst);
    let (mut taken, mut since) = (0, Instant::now());
    while !ALL_TAKEN.load(Ordering::SeqCst) && !gate::holds(Condition::Ended) {
        std::thread::sleep(Duration::from_millis(2));
        if TAKEN.load(Ordering::Relaxed) != taken {
            (taken, since) = (TAKEN.load(Ordering::Relaxed), Instant::now());
        } else if since.elapsed() > LONGEST_STANDSTILL {
            return say("gave up waiting for the last samples and thread traces");
        }
    }
}

/// What one thread sends. It is taken two rounds after it was first seen: by then the worker has
/// delivered the dispatches that it belongs to.
struct Inbox {
    channel: Receiver<Finding>,
    /// Shared with the thread until that ends.
    running: Arc<()>,
    /// How many were first seen two rounds ago, and how many one round ago.
    seen: [usize; 2],
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) {
    if let Err(error) = guest::spawn(name, body) {
        gate::set(Condition::Ended, true);
        say(format_args!("not tracing: cannot start a thread: {error}"));
    }
}

impl Inbox {
    fn start(
        name: &str,
        capacity: usize,
        work: impl FnOnce(&Sender<Finding>) -> Option<()> + Send + 'static,
    ) -> Self {
        let ((sender, channel), running) = (crossbeam_channel::bounded(capacity), Arc::new(()));
        let held = Arc::clone(&running);
        spawn(name, move || {
            let _held = held;
            work(&sender);
        });
        Self { channel, running, seen: [0; 2] }
    }

    fn take_ripe(&mut self, into: &mut Vec<Finding>) {
        into.extend(self.channel.try_iter().take(self.seen[0]));
        self.seen = [self.seen[1], self.channel.len().saturating_sub(self.seen[1])];
        if self.seen != [0, 0] {
            // The worker's next round begins at once.
            std::thread::current().unpark();
        }
    }

    fn is_exhausted(&mut self) -> bool {
        Arc::get_mut(&mut self.running).is_some() && self.channel.is_empty()
    }
}

pub(crate) struct Findings {
    plugin: &'static Plugin,
    /// `None` until the threads are started.
    inboxes: Option<Vec<Inbox>>,
    /// When the last flush was requested, and whether it is still under way.
    last_flush: (Instant, bool),
    last_samples: Instant,
    /// The earliest end of the kernels reported since then, whose samples it may have missed.
    earliest_unflushed: Option<Timestamp>,
    /// The thread-traced dispatches that have not run.
    traced: HashSet<u64>,
    rounds_since_ending: u8,
    accounts: Accounts,
}

impl Findings {
    pub(crate) fn new(plugin: &'static Plugin) -> Self {
        Self {
            plugin,
            inboxes: None,
            last_flush: (Instant::now(), false),
            last_samples: Instant::now(),
            earliest_unflushed: None,
            traced: HashSet::default(),
            rounds_since_ending: 0,
            accounts: Accounts::default(),
        }
    }

    /// Returns whether the threads run. They are needed from the first code object on.
    #[inline]
    fn start(&mut self, timeline: &mut Timeline<impl Sink>) -> bool {
        if self.inboxes.is_none() && code_objects::any_loaded() {
            self.start_threads(timeline);
        }
        self.inboxes.is_some()
    }

    #[cold]
    fn start_threads(&mut self, timeline: &mut Timeline<impl Sink>) {
        let (plugin, inboxes) = (self.plugin, self.inboxes.insert(Vec::new()));
        if SAMPLING.load(Ordering::SeqCst) {
            timeline.samples_complete_until(Timestamp(0));
            inboxes.push(Inbox::start("roctap-samples", QUEUED_SAMPLE_BATCHES, samples::symbolise));
        }
        if THREAD_TRACING.load(Ordering::SeqCst) {
            // Bounded by the limit on traces, whose data is on the disk.
            let (saved, to_decode) = crossbeam_channel::unbounded();
            spawn("roctap-att", move || captures::gather(plugin, &saved));
            let decode = move |worker: &_| waves::decode_all(&to_decode, worker);
            inboxes.push(Inbox::start("roctap-waves", QUEUED_WAVE_BATCHES, decode));
        }
    }

    pub(crate) fn expect_thread_trace(&mut self, id: u64, timeline: &mut Timeline<impl Sink>) {
        timeline.expect_thread_trace(id);
        self.traced.insert(id);
        self.accounts.traces_selected += 1;
    }

    /// Comes before the timeline is told.
    #[inline]
    pub(crate) fn kernel_ran(
        &mut self,
        id: u64,
        ran: Interval,
        timeline: &mut Timeline<impl Sink>,
    ) {
        if self.start(timeline) {
            self.earliest_unflushed = Some(self.earliest_unflushed.unwrap_or(ran.end).min(ran.end));
            if self.traced.remove(&id) {
                captures::send(Message::Ran(id, ran));
            }
        }
    }

    pub(crate) fn end_round(&mut self, timeline: &mut Timeline<impl Sink>) {
        if !self.start(timeline) {
            return;
        }
        let mut ripe = Vec::new();
        self.inboxes.iter_mut().flatten().for_each(|inbox| inbox.take_ripe(&mut ripe));
        TAKEN.fetch_add(ripe.len() as u64, Ordering::Relaxed);
        ripe.into_iter().for_each(|finding| self.take(finding, timeline));
        self.accounts.note_losses(timeline);
        if ENDING.load(Ordering::SeqCst) {
            return self.wind_down();
        }
        let (requested, is_under_way) = self.last_flush;
        if !is_under_way
            && requested.elapsed() >= FLUSH_PERIOD
            && (self.earliest_unflushed.take().is_some() || gate::is_open())
        {
            self.last_flush = (Instant::now(), true);
            samples::request_flush();
        } else if is_under_way
            && requested.max(self.last_samples).elapsed() > LONGEST_SILENCE
            && SAMPLING.load(Ordering::Relaxed)
        {
            timeline.samples_complete_until(Timestamp(u64::MAX));
        }
    }

    fn wind_down(&mut self) {
        self.rounds_since_ending = self.rounds_since_ending.saturating_add(1);
        match self.rounds_since_ending {
            // The last kernels' times are still on their way.
            ..4 => std::thread::current().unpark(),
            4 => {
                samples::end();
                captures::send(Message::End);
            }
            _ => {
                let all_taken = self.inboxes.iter_mut().flatten().all(Inbox::is_exhausted);
                ALL_TAKEN.store(all_taken, Ordering::SeqCst);
            }
        }
    }

    fn take(&mut self, finding: Finding, timeline: &mut Timeline<impl Sink>) {
        match finding {
            Finding::Samples(samples) => {
                self.last_samples = Instant::now();
                self.accounts.add_samples(&samples, timeline);
            }
            Finding::Flushed => {
                self.last_flush.1 = false;
                let before = |end: Timestamp| end.0.saturating_sub(1);
                let until = self.earliest_unflushed.map_or(u64::MAX, before);
                timeline.samples_complete_until(Timestamp(until));
            }
            Finding::Waves(waves) => waves.iter().for_each(|each| timeline.emit(&each.event())),
            Finding::TraceEnded { dispatch_id, is_saved, summary } => {
                self.accounts.add_trace(is_saved, summary.as_ref());
                self.traced.remove(&dispatch_id);
                timeline.end_thread_trace(dispatch_id, summary);
            }
        }
    }

    /// Says what became of the samples and traces.
    pub(crate) fn finish(&mut self, timeline: &mut Timeline<impl Sink>) {
        if self.inboxes.is_some() {
            self.accounts.close(&self.plugin.options.output.output_directory, timeline);
        }
    }
}
