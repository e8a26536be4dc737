//! Turns events whose parents are known into spans, second by second.

use std::sync::Arc;

use roctap_timeline::Interval;

use super::ACTIVITY;
use super::activities::Activities;
use super::describe::describe;
use super::leaf::Leaf;
use super::owners::Home;
use super::parents::{Node, Parents};
use super::requests::Requests;
use super::spend::spend;
use super::window::Window;
use super::wire::{Body, Outbox};
use crate::names::{LONGEST_NAME, shorten};

pub(super) struct Writer {
    pub(super) parents: Parents,
    pub(super) activities: Activities,
    pub(super) outbox: Outbox,
    window: Window,
    requests: Requests,
    body: Body,
}

impl Writer {
    pub(super) fn new(parents: Parents) -> Self {
        let (activities, outbox, window, requests, body) = Default::default();
        Self { parents, activities, outbox, window, requests, body }
    }

    #[inline]
    pub(super) fn add(&mut self, home: Home<'_>, leaf: &Leaf<'_>) {
        let Some(parent) = home.node(&mut self.activities, &mut self.parents) else { return };
        if self.parents.budget.is_unlimited() {
            describe(&mut self.body, leaf);
            return self.outbox.push(parent.adopt(leaf.interval()), leaf.interval(), &self.body);
        }
        self.parents.budget.see_event();
        let kind = leaf.category();
        let bin = match self.window.find_bin(parent, kind) {
            Some(bin) => bin,
            None => {
                let parent = Arc::clone(parent);
                self.window.open_bin(parent, kind, &mut self.parents, &mut self.activities)
            }
        };
        self.window.add(bin, leaf);
    }

    /// The parent of an event that ends later; an activity span waits until it is let go.
    #[inline]
    pub(super) fn hold(&mut self, home: Home<'_>) -> Option<Arc<Node>> {
        home.node(&mut self.activities, &mut self.parents).cloned()
    }

    /// Sends the span of a range that is a parent.
    pub(super) fn send_range(&mut self, node: &Node, range: &Leaf<'_>, gpu_nanos: u64) {
        self.parents.budget.see_event();
        describe(&mut self.body, range);
        self.send_parent(node, range.interval(), gpu_nanos);
    }

    pub(super) fn close_second(&mut self, is_last: bool) {
        self.requests.send(false, &mut self.parents, &mut self.outbox);
        // The last second keeps room for the requests that would have gone on.
        let kept = if is_last { self.requests.len() + self.activities.served() } else { 0 };
        let spans = self.parents.budget.spend_rest(kept);
        spend(&mut self.window, spans, &mut self.body, &mut self.outbox);
        for activity in self.activities.close(self.parents.second, is_last) {
            self.body.begin(&shorten(&activity.name, LONGEST_NAME), ACTIVITY);
            let interval = activity.node.extent().unwrap_or(Interval::at(activity.opened));
            self.send_parent(&activity.node, interval, 0);
        }
        if is_last {
            self.requests.send(true, &mut self.parents, &mut self.outbox);
        }
        self.parents.budget.renew();
        self.outbox.seal();
    }

    fn send_parent(&mut self, node: &Node, interval: Interval, gpu_nanos: u64) {
        node.describe(&mut self.body, self.parents.trace_file.as_ref());
        self.outbox.push(node.place, interval, &self.body);
        self.requests.add(node, interval, gpu_nanos, self.parents.second);
    }
}
