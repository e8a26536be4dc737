//! Arrows from calls to their work. Perfetto joins two slices that name one flow id, from the
//! earlier to the later, and ignores a terminating id that it meets first.

use std::ops::Range;

use foldhash::HashMap;
use roctap_timeline::{CallId, Launch, LaunchId, Timestamp};

use crate::stream::{EventWriter, random};
use crate::wire::field;

pub(super) struct Arrows {
    salt: u64,
    /// For unfinished work that was launched after its call's begin was written: the call's start.
    late: HashMap<LaunchId, Timestamp>,
}

impl Arrows {
    pub(super) fn new() -> Self {
        Self { salt: random(), late: HashMap::default() }
    }

    /// The flow ids of some of a call's launches. A shared one would chain a graph's kernels.
    #[inline]
    pub(super) fn ids(&self, call: CallId, launches: Range<u32>) -> Range<u64> {
        let first = (self.salt >> 1) + (call.0 << 24) % (1 << 62);
        first + u64::from(launches.start)..first + u64::from(launches.end)
    }

    pub(super) fn launched_late(&mut self, launch: LaunchId, call_start: Timestamp) {
        self.late.insert(launch, call_start);
    }

    /// Ends the arrow at work that starts at `start`, unless it would point backwards.
    #[inline]
    pub(super) fn end_at(
        &mut self,
        event: &mut EventWriter<'_>,
        launch: &Launch,
        start: Timestamp,
    ) {
        let Some(call) = launch.call else { return };
        let id = self.ids(call.id, call.index..call.index).start;
        if !call.late {
            event.fixed64(field::TERMINATING_FLOW, id);
        } else if self.late.remove(&launch.id).is_some_and(|call_start| call_start < start) {
            // The id is on the call's end, which may come before or after this.
            event.fixed64(field::FLOW, id);
        }
    }
}

impl EventWriter<'_> {
    #[inline]
    pub(super) fn arrows(&mut self, ids: Range<u64>) -> &mut Self {
        for id in ids {
            self.fixed64(field::FLOW, id);
        }
        self
    }
}
