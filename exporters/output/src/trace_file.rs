//! The Perfetto exporter's destination: a thread that writes the segments, behind a bounded queue.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use roctap_perfetto::{Chunk, Destination};

use crate::Error;
use crate::series::Series;

const MOST_QUEUED_BYTES: u64 = 12 << 20;
/// What a browser tab opens with room to spare, however well it compresses.
const MOST_SEGMENT_EVENTS: u64 = 4_000_000;
/// How long a live trace's exit waits for the disk.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

enum Command {
    Append(Chunk),
    EndFile,
}

/// What is on the disk.
#[derive(Clone, Debug, Default)]
pub(crate) struct Written {
    pub(crate) events: u64,
    pub(crate) bytes: u64,
    pub(crate) files: u64,
    pub(crate) latest: Option<PathBuf>,
}

#[derive(Default)]
struct Shared {
    queued_bytes: AtomicU64,
    failed: AtomicBool,
    /// Never held during I/O.
    state: Mutex<(Written, Option<Error>)>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, (Written, Option<Error>)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct TraceFile {
    commands: Sender<Command>,
    /// Closed when the thread has ended.
    ended: Receiver<()>,
    shared: Arc<Shared>,
    live: bool,
    segment_limit: Option<u64>,
    /// The bytes and events in the current segment.
    segment: (u64, u64),
    /// All events offered, whether or not they were taken.
    pub(crate) events: u64,
    pub(crate) has_stalled: bool,
}

/// Gives the calling thread a descriptor table of its own, so that a program that closes all
/// descriptors and reuses their numbers can never get our bytes. Before Linux 5.9 this fails, and
/// only the microseconds of each write are at risk.
#[expect(unsafe_code, reason = "no safe library has close_range")]
pub(crate) fn use_private_descriptors() {
    // SAFETY: only the new table's copies are closed, and this thread has not used any descriptor.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
}

fn write_all(mut series: Series, commands: &Receiver<Command>, shared: &Shared) {
    for command in commands {
        let (result, events, bytes) = match command {
            Command::Append(chunk) => {
                (series.append(&chunk.bytes), chunk.events, chunk.bytes.len() as u64)
            }
            Command::EndFile => (series.end_file(), 0, 0),
        };
        shared.queued_bytes.fetch_sub(bytes, Ordering::Relaxed);
        let (written, error) = &mut *shared.state();
        (written.files, written.latest) = (series.files, series.latest.clone());
        // Later chunks depend on this one, so the first failure is final.
        if let Err(cause) = result {
            *error = Some(cause);
            return shared.failed.store(true, Ordering::Relaxed);
        }
        written.events += events;
        written.bytes += bytes;
    }
}

impl TraceFile {
    pub(crate) fn start(series: Series, live: bool, segment_limit: Option<u64>) -> Self {
        let (commands, queue) = crossbeam_channel::bounded(if live { 4096 } else { 16 });
        let (running, ended) = crossbeam_channel::bounded(0);
        let shared = Arc::<Shared>::default();
        let for_thread = Arc::clone(&shared);
        let started = std::thread::Builder::new().name("roctap-file".into()).spawn(move || {
            let _running: Sender<()> = running;
            if live {
                use_private_descriptors();
            }
            write_all(series, &queue, &for_thread);
        });
        if let Err(cause) = started {
            shared.state().1 = Some(Error::Write { path: "the trace".into(), cause });
            shared.failed.store(true, Ordering::Relaxed);
        }
        Self {
            commands,
            ended,
            shared,
            live,
            segment_limit,
            segment: (0, 0),
            events: 0,
            has_stalled: false,
        }
    }

    /// The error that stopped the writing, once.
    pub(crate) fn take_error(&self) -> Option<Error> {
        self.shared.failed.load(Ordering::Relaxed).then(|| self.shared.state().1.take())?
    }

    pub(crate) fn current_path(&self) -> Option<PathBuf> {
        self.shared.state().0.latest.clone()
    }

    /// Ends the last file. A file that is staged and not finished leaves nothing.
    pub(crate) fn finish(mut self) -> (Written, Option<Error>) {
        self.next_segment();
        drop(self.commands);
        while self.ended.recv_timeout(EXIT_PATIENCE) == Err(RecvTimeoutError::Timeout) && !self.live
        {
        }
        let (written, error) = &mut *self.shared.state();
        (written.clone(), error.take())
    }
}

impl Destination for TraceFile {
    fn write(&mut self, chunk: Chunk) -> bool {
        let (bytes, events) = (chunk.bytes.len() as u64, chunk.events);
        self.events += events;
        // The queue keeps room for a command to end the file.
        let full = self.shared.queued_bytes.load(Ordering::Relaxed) + bytes > MOST_QUEUED_BYTES
            || self.commands.len() >= 4000;
        if self.shared.failed.load(Ordering::Relaxed) || (self.live && full) {
            self.has_stalled |= full && !self.shared.failed.load(Ordering::Relaxed);
            return false;
        }
        self.shared.queued_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.segment = (self.segment.0 + bytes, self.segment.1 + events);
        self.commands.send(Command::Append(chunk)).is_ok()
    }

    fn segment_is_full(&self) -> bool {
        self.segment_limit
            .is_some_and(|limit| self.segment.0 >= limit || self.segment.1 >= MOST_SEGMENT_EVENTS)
    }

    fn next_segment(&mut self) {
        self.segment = (0, 0);
        // If the thread has failed, its error is reported.
        let _ = self.commands.send(Command::EndFile);
    }
}
