//! Parents for transfers, which name no range: each takes that of the call that submitted it.

use std::collections::BTreeMap;
use std::sync::Arc;

use roctap_timeline::{Call, Category, CorrelationId, Timestamp, Transfer};

use super::SECOND;
use super::owners::Home;
use super::parents::Node;
use super::writer::Writer;

const MOST_SUBMISSIONS: usize = 8192;
/// A UCX call need not have a transfer, and holds an activity span back, so it is kept briefly.
const KEPT_NANOS: u64 = 2 * SECOND;

#[derive(Default)]
pub(super) struct Submissions {
    /// The times and parents of recent UCX calls; a parent is `None` if it is not sampled.
    ucx_calls: BTreeMap<CorrelationId, (Timestamp, Option<Arc<Node>>)>,
}

impl Submissions {
    #[inline]
    pub(super) fn see(&mut self, call: &Call, home: Home<'_>, writer: &mut Writer) {
        if let (Category::UcxApi, Some(id)) = (call.category, call.correlation) {
            if self.ucx_calls.len() >= MOST_SUBMISSIONS {
                self.ucx_calls.pop_first();
            }
            self.ucx_calls.insert(id, (call.interval.start, writer.hold(home)));
        }
    }

    pub(super) fn take(&mut self, transfer: &Transfer) -> Option<Option<Arc<Node>>> {
        self.ucx_calls.remove(&transfer.correlation?).map(|(_, parent)| parent)
    }

    pub(super) fn forget_old(&mut self, now: Timestamp) {
        self.ucx_calls.retain(|_, (time, _)| now.since(*time) < KEPT_NANOS);
    }
}
