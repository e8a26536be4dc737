//! The tracing of one process. It starts with the first event, so a process that has none gets no
//! thread and no file.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::thread::Thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::gate::{self, Condition};
use crate::guest::{self, say};
use crate::producer::{self, Feed};
use crate::{exit, plugin, shared_ids, worker};

/// The records that all channels together may grow by: 8 MiB.
const SPARE_CAPACITY: usize = 128 * 1024;
/// The outputs bound their own waits; this bounds everything else.
const LONGEST_EXIT: Duration = Duration::from_secs(10);

pub(crate) struct Session {
    feeds: Sender<Feed>,
    worker: OnceLock<Thread>,
    /// Closed when the worker has ended.
    ended: Receiver<()>,
    spare_capacity: AtomicUsize,
    ending: AtomicBool,
}

/// Never freed: threads still call in during exit.
static CURRENT: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());
static GPU_STARTED: AtomicBool = AtomicBool::new(false);

fn started() -> Option<&'static Session> {
    // SAFETY: the pointer is null or a leaked box.
    unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
}

/// The session, started if need be; `None` once tracing has ended.
pub(crate) fn current() -> Option<&'static Session> {
    if gate::holds(Condition::Ended) {
        return None;
    }
    started().or_else(start)
}

fn start() -> Option<&'static Session> {
    let plugin = plugin::load()?;
    let (feeds, new_feeds) = crossbeam_channel::bounded(256);
    let (running, ended) = crossbeam_channel::bounded(0);
    let session = Session {
        feeds,
        worker: OnceLock::new(),
        ended,
        spare_capacity: SPARE_CAPACITY.into(),
        ending: false.into(),
    };
    let leaked = Box::into_raw(Box::new(session));
    let first = CURRENT
        .compare_exchange(std::ptr::null_mut(), leaked, Ordering::AcqRel, Ordering::Acquire)
        .is_ok();
    let session = started()?;
    if first {
        let work = move || {
            let _running: Sender<()> = running;
            worker::run(plugin, session, &new_feeds);
        };
        match guest::spawn("roctap-worker", work) {
            Ok(worker) => drop(session.worker.set(worker.thread().clone())),
            Err(error) => {
                gate::end();
                say(format_args!("not tracing: cannot start a thread: {error}"));
            }
        }
    }
    Some(session)
}

/// Ends tracing, and waits until everything is written.
pub(crate) fn finish() {
    gate::end();
    let Some(session) = started() else { return };
    session.ending.store(true, Ordering::SeqCst);
    session.wake_worker();
    if session.ended.recv_timeout(LONGEST_EXIT) == Err(RecvTimeoutError::Timeout) {
        say("gave up waiting for the trace to be finished; it opens, but lacks its end");
    }
}

/// From now on a forked child cannot use the GPU, and so is not traced.
pub(crate) fn note_gpu_started() {
    GPU_STARTED.store(true, Ordering::SeqCst);
}

pub(crate) fn watch_forks() {
    /// Abandons the parent's session. Only async-signal-safe things may happen here.
    extern "C" fn in_child() {
        CURRENT.store(std::ptr::null_mut(), Ordering::Release);
        producer::after_fork();
        gate::after_fork();
        exit::after_fork();
        shared_ids::after_fork();
        if GPU_STARTED.load(Ordering::SeqCst) {
            gate::end();
        }
    }
    producer::watch_thread_ends();
    // SAFETY: the handler only stores to atomics and thread-locals.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

impl Session {
    /// Hands a new thread to the worker.
    pub(crate) fn enlist(&self, feed: Feed) {
        if self.feeds.len() >= 64 {
            self.wake_worker();
        }
        // Without a worker the feed is dropped, and the thread's sends then fail at once.
        let _ = self.feeds.send_timeout(feed, LONGEST_EXIT);
    }

    pub(crate) fn wake_worker(&self) {
        if let Some(worker) = self.worker.get() {
            worker.unpark();
        }
    }

    /// Takes room for `records` more in a channel, if there is any left.
    pub(crate) fn reserve(&self, records: usize) -> bool {
        self.spare_capacity
            .try_update(Ordering::Relaxed, Ordering::Relaxed, |spare| spare.checked_sub(records))
            .is_ok()
    }

    pub(crate) fn release(&self, records: usize) {
        self.spare_capacity.fetch_add(records, Ordering::Relaxed);
    }

    pub(crate) fn is_ending(&self) -> bool {
        self.ending.load(Ordering::SeqCst)
    }
}
