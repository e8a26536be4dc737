//! A thread's end of its channel. In the steady state nothing here locks, allocates or enters the
//! kernel, and nothing is shared with another of the program's threads.
//!
//! Only the cold paths can panic, and they are [`contained`] here: catching around every call would
//! cost a tenth of it.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering, fence};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, SendTimeoutError, Sender, TrySendError};

use crate::guest::{contained, say};
use crate::record::{NO_STREAM, Purpose, Record, Site, TEXT_PIECE, What};
use crate::session::{self, Session};
use crate::{clock, gate, plugin};

/// A channel starts small and grows when it fills, so that thousands of quiet threads cost little.
const FIRST_CAPACITY: usize = 128;
const LARGEST_CAPACITY: usize = 16_384;

/// What the worker can see of a thread.
#[repr(align(64))]
pub(crate) struct Watch {
    /// Counts the thread's calls from 1; 0 unless the innermost is open and has not been sent.
    serial: AtomicU64,
    start: AtomicU64,
    stream: AtomicU64,
    site: AtomicU16,
}

/// A call that is open and has not been sent.
#[derive(Clone, Copy)]
pub(crate) struct OpenCall {
    pub(crate) serial: u64,
    pub(crate) start: u64,
    pub(crate) stream: u64,
    pub(crate) site: Site,
}

impl Watch {
    /// `None` also if the call changed while it was read.
    #[inline(always)]
    pub(crate) fn open_call(&self) -> Option<OpenCall> {
        let serial = self.serial.load(Ordering::Acquire);
        let call = OpenCall {
            serial,
            start: self.start.load(Ordering::Relaxed),
            stream: self.stream.load(Ordering::Relaxed),
            site: Site(self.site.load(Ordering::Relaxed)),
        };
        fence(Ordering::Acquire);
        (serial != 0 && self.serial.load(Ordering::Relaxed) == serial).then_some(call)
    }
}

/// The worker's end of a thread: its channels, each of which is closed after the next is sent.
pub(crate) struct Feed {
    pub(crate) thread: u32,
    pub(crate) watch: Arc<Watch>,
    pub(crate) channels: Receiver<Receiver<Record>>,
}

pub(crate) struct Producer {
    session: &'static Session,
    sender: RefCell<Sender<Record>>,
    channels: Sender<Receiver<Record>>,
    watch: Arc<Watch>,
    calls: Cell<u64>,
    /// When the innermost call began; 0 once a call has ended.
    call_start: Cell<u64>,
    /// The stream of the open call, if that call is not traced.
    pub(crate) untraced_stream: Cell<u64>,
}

thread_local! {
    /// Has no destructor, so that calls from other destructors and exit handlers still find it.
    static CURRENT: Cell<*const Producer> = const { Cell::new(std::ptr::null()) };
}

/// Its destructor runs after the thread's C++ and Rust ones.
static THREAD_END: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// Runs `body` with the calling thread's producer, unless tracing has ended.
#[inline(always)]
pub(crate) fn with<T>(body: impl FnOnce(&Producer) -> T) -> Option<T> {
    let current = CURRENT.get();
    let current = if current.is_null() { contained(enlist)? } else { current };
    // SAFETY: only this thread frees its producer, after clearing the pointer.
    Some(body(unsafe { &*current }))
}

#[inline]
pub(crate) fn send(time: u64, what: What) {
    with(|producer| producer.send(time, what));
}

pub(crate) fn watch_thread_ends() {
    unsafe extern "C" fn end(producer: *mut c_void) {
        // After a fork the pointers differ, and what the parent left is abandoned.
        if CURRENT.get() == producer.cast_const().cast() {
            CURRENT.set(std::ptr::null());
            // SAFETY: `enlist` leaked this box, and nothing refers to it any more.
            contained(|| drop(unsafe { Box::from_raw(producer.cast::<Producer>()) }));
        }
    }
    let mut key = 0;
    // SAFETY: `key` is valid for the write, and this library is never unloaded.
    if unsafe { libc::pthread_key_create(&raw mut key, Some(end)) } == 0 {
        THREAD_END.get_or_init(|| key);
    }
}

pub(crate) fn after_fork() {
    CURRENT.set(std::ptr::null());
}

#[cold]
fn enlist() -> Option<*const Producer> {
    let session = session::current()?;
    let (sender, receiver) = crossbeam_channel::bounded(FIRST_CAPACITY);
    let (channels, worker_end) = crossbeam_channel::bounded(8);
    channels.send(receiver).ok()?;
    let watch =
        Arc::new(Watch { serial: 0.into(), start: 0.into(), stream: 0.into(), site: 0.into() });
    session.enlist(Feed {
        thread: plugin::thread_id(),
        watch: Arc::clone(&watch),
        channels: worker_end,
    });
    let producer = Box::leak(Box::new(Producer {
        session,
        sender: RefCell::new(sender),
        channels,
        watch,
        calls: Cell::new(0),
        call_start: Cell::new(0),
        untraced_stream: Cell::new(NO_STREAM),
    }));
    CURRENT.set(producer);
    let mut name = [0u8; 16];
    // SAFETY: the key is live, and a thread's name has at most 16 bytes with its terminator.
    let name = unsafe {
        THREAD_END.get().map(|&key| libc::pthread_setspecific(key, CURRENT.get().cast()));
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        roctap_sdk::c_bytes(name.as_ptr().cast(), name.len())
    };
    // SAFETY: the pointer was set just above.
    unsafe { &*CURRENT.get() }.send_text(0, name, Purpose::ThreadName);
    Some(CURRENT.get())
}

impl Producer {
    /// Opens a call, and returns what [`Self::exit_call`] needs. It is sent at its end, as one
    /// record, unless something happens inside it.
    #[inline(always)]
    pub(crate) fn enter_call(&self, site: Site, stream: u64) -> u64 {
        self.send_open_call();
        let serial = self.calls.get().wrapping_add(1);
        self.calls.set(serial);
        fence(Ordering::Release);
        self.watch.site.store(site.0, Ordering::Relaxed);
        self.watch.stream.store(stream, Ordering::Relaxed);
        self.call_start.set(clock::stamp());
        self.watch.start.store(self.call_start.get(), Ordering::Relaxed);
        self.watch.serial.store(serial, Ordering::Release);
        serial
    }

    #[inline(always)]
    pub(crate) fn exit_call(&self, serial: u64, result: i32) {
        let whole = |OpenCall { site, stream, .. }, end| What::Call { site, stream, end, result };
        self.exit_call_as(serial, whole, What::End { result });
    }

    /// Sends the `whole` call, given its end, or else only the `rest` of one that has been begun.
    #[inline(always)]
    pub(crate) fn exit_call_as(
        &self,
        serial: u64,
        whole: impl FnOnce(OpenCall, u64) -> What,
        rest: What,
    ) {
        let end = clock::stamp();
        self.call_start.set(0);
        match self.watch.open_call() {
            Some(open) if open.serial == serial => {
                self.watch.serial.store(0, Ordering::Relaxed);
                self.put(Record { time: open.start, what: whole(open, end) });
            }
            _ => self.send(end, rest),
        }
    }

    #[inline]
    pub(crate) fn send(&self, time: u64, what: What) {
        self.send_open_call();
        self.put(Record { time, what });
    }

    /// Sends a kernel or copy that is being handed to a GPU. Its external correlation id is 0,
    /// except in a replay, where it is the stream: a recording may have no call to name that.
    ///
    /// As in a recording, it counts as launched when its call began, which saves reading the clock.
    #[inline]
    pub(crate) fn send_launch(&self, external_id: u64, what: What) {
        let time =
            Some(self.call_start.get()).filter(|&start| start != 0).unwrap_or_else(clock::stamp);
        let stream = if external_id == 0 { self.untraced_stream.get() } else { external_id };
        if stream != NO_STREAM {
            self.send(time, What::NextStream(stream));
        }
        self.send(time, what);
    }

    /// Copies `text` into records: the program may free it as soon as its call returns.
    #[inline]
    pub(crate) fn send_text(&self, time: u64, mut text: &[u8], purpose: Purpose) {
        loop {
            let (piece, rest) = text.split_at(text.len().min(TEXT_PIECE));
            let mut bytes = [0; TEXT_PIECE];
            bytes[..piece.len()].copy_from_slice(piece);
            let purpose = if rest.is_empty() { purpose } else { Purpose::Later };
            self.send(time, What::Text { bytes, length: piece.len() as u8, purpose });
            if rest.is_empty() {
                return;
            }
            text = rest;
        }
    }

    #[inline(always)]
    fn send_open_call(&self) {
        if self.watch.serial.load(Ordering::Relaxed) != 0 {
            self.send_beginning();
        }
    }

    #[inline(never)]
    fn send_beginning(&self) {
        if let Some(OpenCall { start, stream, site, .. }) = self.watch.open_call() {
            self.watch.serial.store(0, Ordering::Relaxed);
            self.put(Record { time: start, what: What::Begin { site, stream } });
        }
    }

    #[inline]
    fn put(&self, record: Record) {
        // The sender is taken only if a signal handler has interrupted `put_when_full`.
        let full = self
            .sender
            .try_borrow()
            .is_ok_and(|sender| matches!(sender.try_send(record), Err(TrySendError::Full(_))));
        if full {
            contained(|| self.put_when_full(record));
        }
    }

    /// A burst: take a larger channel, or else wait for the worker, which only computes.
    #[cold]
    fn put_when_full(&self, record: Record) {
        let Ok(mut sender) = self.sender.try_borrow_mut() else { return };
        let capacity = sender.capacity().unwrap_or(LARGEST_CAPACITY);
        let larger = (capacity * 4).min(LARGEST_CAPACITY);
        if larger > capacity && self.session.reserve(larger - capacity) {
            let (successor, receiver) = crossbeam_channel::bounded(larger);
            // There is room for every size; it fails only when the worker is gone.
            let _ = self.channels.try_send(receiver);
            *sender = successor;
        }
        self.session.wake_worker();
        // Short waits are counted, not a long one timed, so that a debugger's stop does not count.
        for _ in 0..200 {
            match sender.send_timeout(record, Duration::from_millis(50)) {
                Err(SendTimeoutError::Timeout(_)) if !gate::holds(gate::Condition::Ended) => {}
                _ => return,
            }
        }
        gate::end();
        say(
            "tracing has ended because roctap's worker has stood still for 10 s; the program goes on",
        );
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.session
            .release(self.sender.get_mut().capacity().unwrap_or(FIRST_CAPACITY) - FIRST_CAPACITY);
    }
}
