//! Takes the records out of all threads' channels and delivers them in time order.
//!
//! A record that one round takes is delivered by the next. By then, whatever any thread sent
//! before it has been taken too, so a thread sees the main thread's ranges as they were.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crossbeam_channel::{Receiver, TryRecvError};
use roctap_timeline::ThreadId;

use super::translate::{ThreadState, Translator};
use crate::clock::Ruler;
use crate::producer::{Feed, OpenCall};
use crate::record::Record;

/// How full the fullest channel was.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Load {
    Idle,
    Light,
    Busy,
    Heavy,
}

struct Inbox {
    feed: Feed,
    /// `None` once the thread has ended.
    channel: Option<Receiver<Record>>,
    taken: VecDeque<Record>,
    /// How many of those are from earlier rounds.
    ripe: usize,
    state: ThreadState,
}

impl Inbox {
    fn take(&mut self) -> Load {
        self.ripe = self.taken.len();
        let mut load = Load::Idle;
        while let Some(channel) = &self.channel {
            let capacity = channel.capacity().unwrap_or(1);
            let (before, waiting) = (self.taken.len(), channel.len());
            self.taken.extend(channel.try_iter().take(waiting));
            load = load.max(match (self.taken.len() - before) * 8 / capacity {
                _ if self.taken.is_empty() => Load::Idle,
                0 => Load::Light,
                1..4 => Load::Busy,
                _ => Load::Heavy,
            });
            match channel.try_recv() {
                Ok(record) => self.taken.push_back(record),
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => {
                    self.channel = self.feed.channels.try_recv().ok();
                    continue;
                }
            }
            break;
        }
        if load == Load::Idle {
            self.taken.shrink_to(16);
        }
        load
    }
}

pub(super) struct Inboxes {
    ruler: Ruler,
    inboxes: Vec<Inbox>,
    /// The time of each inbox's next record.
    next: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Inboxes {
    pub(super) fn new() -> Self {
        Self { ruler: Ruler::new(), inboxes: Vec::new(), next: BinaryHeap::new() }
    }

    /// Takes what all threads have sent.
    pub(super) fn collect(&mut self, new_feeds: &Receiver<Feed>) -> Load {
        for feed in new_feeds.try_iter().take(new_feeds.len()) {
            let (channel, state) =
                (feed.channels.try_recv().ok(), ThreadState::new(ThreadId(feed.thread)));
            self.inboxes.push(Inbox { feed, channel, taken: VecDeque::new(), ripe: 0, state });
        }
        let load = self.inboxes.iter_mut().map(Inbox::take).max().unwrap_or(Load::Idle);
        self.ruler.extend();
        for inbox in &mut self.inboxes {
            inbox.taken.range_mut(inbox.ripe..).for_each(|record| record.measure(&mut self.ruler));
        }
        load
    }

    /// Delivers what earlier rounds took, and whatever is older than that.
    pub(super) fn deliver(&mut self, translator: &mut Translator, now: u64) {
        let mut ripe: usize = self.inboxes.iter().map(|inbox| inbox.ripe).sum();
        self.next.clear();
        let heads = self
            .inboxes
            .iter()
            .enumerate()
            .filter_map(|(index, inbox)| Some(Reverse((inbox.taken.front()?.time, index))));
        self.next.extend(heads);
        while ripe > 0
            && let Some(Reverse((_, index))) = self.next.pop()
        {
            let until = self.next.peek().map_or(u64::MAX, |Reverse((time, _))| *time);
            let inbox = &mut self.inboxes[index];
            while let Some(record) =
                inbox.taken.pop_front_if(|record| ripe > 0 && record.time <= until)
            {
                translator.deliver(&mut inbox.state, &record);
                if inbox.ripe > 0 {
                    inbox.ripe -= 1;
                    ripe -= 1;
                }
            }
            self.next.extend(inbox.taken.front().map(|record| Reverse((record.time, index))));
        }
        self.inboxes.retain_mut(|inbox| {
            let ended = inbox.channel.is_none() && inbox.taken.is_empty();
            if ended {
                translator.end_thread(&inbox.state);
            }
            !ended
        });
        self.announce_open_calls(translator, now.saturating_sub(LONG_CALL_NANOS));
    }

    /// A call is sent only at its end, so the calls that threads are stuck in are looked up.
    pub(super) fn announce_open_calls(&mut self, translator: &mut Translator, begun_before: u64) {
        for inbox in self.inboxes.iter_mut().filter(|inbox| inbox.taken.is_empty()) {
            if let Some(call) = inbox.feed.watch.open_call()
                && let call = (OpenCall { start: self.ruler.nanos(call.start), ..call })
                && call.start < begun_before
                && inbox.channel.as_ref().is_some_and(Receiver::is_empty)
                && inbox.feed.channels.is_empty()
            {
                translator.begin_unsent_call(&mut inbox.state, call);
            }
        }
    }
}

const LONG_CALL_NANOS: u64 = 50_000_000;
