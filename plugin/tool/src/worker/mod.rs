//! The worker thread. It only computes: the outputs do their I/O on threads of their own.

mod collectives;
mod inbox;
mod sites;
mod streams;
mod supervisor;
mod trace;
mod translate;
mod ucx;

use std::time::Duration;

use crossbeam_channel::Receiver;

use crate::gate::{self, Condition};
use crate::plugin::{self, Plugin};
use crate::producer::Feed;
use crate::session::Session;
use inbox::{Inboxes, Load};
use supervisor::Supervisor;
use translate::Translator;

/// Runs until the session ends.
pub(crate) fn run(plugin: &'static Plugin, session: &Session, new_feeds: &Receiver<Feed>) {
    /// However the worker ends, the SDK should stop calling us.
    struct StopTracing;
    impl Drop for StopTracing {
        fn drop(&mut self) {
            gate::set(Condition::Ended, true);
        }
    }
    let _stop = StopTracing;
    let mut inboxes = Inboxes::new();
    let mut translator = Translator::new(plugin);
    let mut supervisor = Supervisor::new(plugin);
    // A record is delivered by the round after the one that took it, and may wait one more for
    // what it refers to.
    let mut last_rounds = 3;
    let mut delivered_until = plugin::now();
    while last_rounds > 0 {
        let ending = session.is_ending() || translator.has_failed();
        let now = plugin::now();
        let load = inboxes.collect(new_feeds);
        inboxes.deliver(&mut translator, delivered_until);
        translator.end_round(delivered_until);
        delivered_until = now;
        if ending {
            last_rounds -= 1;
            continue;
        }
        supervisor.look_around(&mut translator);
        // Polling, because waking a parked receiver would cost the sender a lock.
        match load {
            Load::Heavy => {}
            Load::Busy => std::thread::park_timeout(Duration::from_millis(1)),
            Load::Light => std::thread::park_timeout(Duration::from_millis(8)),
            Load::Idle => std::thread::park_timeout(Duration::from_millis(25)),
        }
    }
    inboxes.announce_open_calls(&mut translator, u64::MAX);
    translator.finish();
}
