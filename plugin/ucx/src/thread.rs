//! What each thread remembers between interposers.

use std::cell::Cell;

use roctap_ucx_report::{Completion, Report};

use crate::abi::{Handle, TagInfo};
use crate::callbacks::Role;
use crate::link::report;

/// The polls that one report covers: some 100 µs of a spinning thread.
const POLLS_PER_REPORT: u32 = 4096;

pub(crate) struct Thread {
    /// Whether UCP is running one of its older functions, which it builds on newer ones. Those
    /// calls reach the interposers too, and are not the program's.
    forwarding: Cell<bool>,
    polls: Cell<u32>,
    /// The role of the current call's own callback, until one with that role has run.
    pub awaited: Cell<Option<Role>>,
    /// What that one told. It is most likely the call's own, but that shows only at its exit.
    pub held: Cell<Option<Completion>>,
    /// The data and the length of the active message that a handler was last given.
    pub announced: Cell<(Handle, u64)>,
    /// The first size that a generic datatype gave during the current send. Later ones can be a
    /// receiver's, in the same process.
    pub packed_size: Cell<Option<u64>>,
    /// The message that the thread last took by probing.
    pub probed: Cell<Option<(Handle, TagInfo)>>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            forwarding: Cell::new(false),
            polls: Cell::new(0),
 awaited: Cell::new(None), held: Cell::new(None), announced: Cell::new((0, 0)),
            packed_size: Cell::new(None),
            probed: Cell::new(None),
        }
    };
}

impl Thread {
    /// The calling thread's. It has no destructor, so it serves during thread exit too.
    #[inline]
    pub(crate) fn current() -> &'static Self {
        // SAFETY: it lives as long as its thread, and a reference to a `Cell` cannot leave that.
        unsafe { &*THREAD.with(std::ptr::from_ref) }
    }

    /// Whether the caller is UCP itself.
    #[inline]
    pub(crate) fn is_forwarding(&self) -> bool {
        self.forwarding.get()
    }

    /// Runs `body`; calls made inside it are UCP's own if `forwarding`, else the program's.
    #[inline]
    pub(crate) fn run<R>(&self, forwarding: bool, body: impl FnOnce() -> R) -> R {
        let outer = self.forwarding.replace(forwarding);
        let result = body();
        self.forwarding.set(outer);
        result
    }

    #[inline]
    pub(crate) fn complete(&self, role: Role, completion: Completion) {
        if self.awaited.get() == Some(role) {
            self.awaited.set(None);
            self.held.set(Some(completion));
        } else {
            report(&Report::Completed(completion));
        }
    }

    /// Reports the held completion, if any, as that of an earlier call.
    #[inline]
    pub(crate) fn report_held(&self) {
        if let Some(completion) = self.held.take() {
            report(&Report::Completed(completion));
        }
    }

    #[inline]
    pub(crate) fn count_poll(&self) {
        self.polls.update(|polls| polls + u32::from(!self.is_forwarding()));
        if self.polls.get() >= POLLS_PER_REPORT {
            self.report_polls();
        }
    }

    pub(crate) fn report_polls(&self) {
        if let polls @ 1.. = self.polls.take() {
            report(&Report::Polled(polls));
        }
    }
}
