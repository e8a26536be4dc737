//! Numbers streams in the order of their first use.

use foldhash::HashMap;
use roctap_timeline::{StreamId, ThreadId};

use crate::record::NO_STREAM;
use crate::wrappers::hip::PER_THREAD_STREAM;

/// `hipStreamLegacy`, another name for the null stream.
const LEGACY_STREAM: u64 = 1;
/// More live streams than any program has; then the numbering starts over.
const MOST_LIVE: usize = 1 << 17;

#[derive(Default)]
pub(super) struct Streams {
    /// By handle; a per-thread stream also by its thread.
    live: HashMap<(u64, Option<ThreadId>), StreamId>,
    seen: u64,
}

impl Streams {
    #[inline]
    pub(super) fn id(&mut self, handle: u64, thread: ThreadId) -> Option<StreamId> {
        match handle {
            NO_STREAM => None,
            0 | LEGACY_STREAM => Some(StreamId(0)),
            _ => {
                if self.live.len() >= MOST_LIVE {
                    self.live.clear();
                }
                Some(
                    *self
                        .live
                        .entry((handle, (handle == PER_THREAD_STREAM).then_some(thread)))
                        .or_insert_with(|| {
                            self.seen += 1;
                            StreamId(self.seen)
                        }),
                )
            }
        }
    }

    pub(super) fn destroy(&mut self, handle: u64) {
        self.live.remove(&(handle, None));
    }

    pub(super) fn end_thread(&mut self, thread: ThreadId) {
        self.live.remove(&(PER_THREAD_STREAM, Some(thread)));
    }
}
