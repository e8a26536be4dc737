//! The thread that reports completions: late, in batches, and in no order.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use roctap_sdk::boot_nanos;
use roctap_simulator_link::Ticket;

use crate::driver::Driver;

/// What a hardware queue holds. Beyond it, launching blocks.
const MOST_IN_FLIGHT: usize = 16_384;
const BATCH_PERIOD: Duration = Duration::from_micros(500);

/// A kernel or copy, and when it runs.
pub(crate) struct Scheduled {
    pub(crate) ticket: Ticket,
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Scheduled {
    pub(crate) fn complete(self, driver: &dyn Driver) {
        // SAFETY: only tickets of dispatches and copies are scheduled.
        unsafe { driver.complete(self.ticket, self.start, self.end) };
    }
}

pub(crate) fn start(driver: &'static dyn Driver) -> SyncSender<Scheduled> {
    let (sender, receiver) = sync_channel(MOST_IN_FLIGHT);
    let thread = std::thread::Builder::new().name("gpu-events".into());
    thread.spawn(move || run(driver, &receiver)).expect("a thread can be started");
    sender
}

fn run(driver: &dyn Driver, submitted: &Receiver<Scheduled>) {
    let mut running = BTreeMap::new();
    let (mut serial, mut random) = (0_u64.., fastrand::Rng::with_seed(1));
    loop {
        let first = if running.is_empty() { submitted.recv().ok() } else { None };
        std::thread::sleep(BATCH_PERIOD);
        let more = submitted.try_iter().take(MOST_IN_FLIGHT.saturating_sub(running.len()));
        running.extend(first.into_iter().chain(more).map(|work| ((work.end, serial.next()), work)));
        let later = running.split_off(&(boot_nanos(), None));
        let mut ended: Vec<_> = std::mem::replace(&mut running, later).into_values().collect();
        random.shuffle(&mut ended);
        ended.into_iter().for_each(|work| work.complete(driver));
    }
}
