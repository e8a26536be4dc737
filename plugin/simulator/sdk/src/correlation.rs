//! Correlation ids. As in the real SDK, none is ever freed, and each thread has a stack of them.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use crate::clock;

/// What the real SDK was measured to keep per id.
const BYTES_PER_ID: usize = 53;
const IDS_PER_CHUNK: usize = 4096;

#[repr(C, packed)]
#[derive(Clone, Copy)]
pub(crate) struct Id {
    pub(crate) internal: u64,
    /// The thread that made it, which is what records of work name.
    pub(crate) thread: u64,
    below: Option<&'static Id>,
    ballast: [u8; BYTES_PER_ID - 24],
}

impl Id {
    /// What a record has when no id applies.
    pub(crate) fn none() -> Self {
        Self { internal: 0, thread: clock::thread_id(), below: None, ballast: [1; _] }
    }

    pub(crate) fn ancestor(&self) -> u64 {
        let below = self.below;
        below.map_or(0, |id| id.internal)
    }
}

thread_local! {
    static TOP: Cell<Option<&'static Id>> = const { Cell::new(None) };
}

/// Opens a new id on the calling thread.
pub(crate) fn push() -> &'static Id {
    static STORE: Mutex<(u64, &mut [Id])> = Mutex::new((0, &mut []));
    let (made, unused) = &mut *STORE.lock().unwrap_or_else(PoisonError::into_inner);
    *made += 1;
    if unused.is_empty() {
        *unused = vec![Id::none(); IDS_PER_CHUNK].leak();
    }
    let id = unused.split_off_first_mut().expect("a chunk was just added");
    *id = Id { internal: *made, below: TOP.get(), ..Id::none() };
    TOP.set(Some(id));
    id
}

/// Closes the calling thread's innermost id, whichever one the caller had in mind.
pub(crate) fn pop() {
    TOP.set(TOP.get().and_then(|id| id.below));
}

pub(crate) fn innermost() -> Option<&'static Id> {
    TOP.get()
}

/// The id for a kernel, copy or allocation: a new one only if the thread has none open.
pub(crate) fn for_work() -> &'static Id {
    innermost().unwrap_or_else(|| {
        let id = push();
        pop();
        id
    })
}
