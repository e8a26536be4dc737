//! The accounts. A request is booked when its last holder lets go, so no path can forget one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use super::{Request, Signal};
use crate::Report;

/// A collector that words each refusal anew must not fill the memory or the terminal.
const MOST_MESSAGES: usize = 16;

#[derive(Default)]
pub(super) struct Ledger {
    accounts: Mutex<Accounts>,
    booked: Condvar,
}

#[derive(Default)]
struct Accounts {
    report: Report,
    under_way: usize,
    /// When a request was last saved.
    last_saved: Option<Instant>,
    /// Every message so far; the report has those that were not taken.
    noted: Vec<String>,
}

/// A request on its way to the collector, the file, or both.
pub(super) struct Parcel {
    pub(super) request: Request,
    /// Once the collector has taken it: the number of items that it rejected.
    pub(super) answer: OnceLock<u64>,
    pub(super) saved: AtomicBool,
    ledger: Arc<Ledger>,
}

impl Ledger {
    fn accounts(&self) -> MutexGuard<'_, Accounts> {
        self.accounts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn register(self: &Arc<Self>, request: Request) -> Arc<Parcel> {
        let mut accounts = self.accounts();
        accounts.under_way += 1;
        match request.signal {
            Signal::Traces => accounts.report.produced += request.items,
            Signal::Metrics => accounts.report.undelivered_points += request.items,
        }
        let (answer, saved) = Default::default();
        Arc::new(Parcel { request, answer, saved, ledger: Arc::clone(self) })
    }

    pub(super) fn note(&self, message: String) {
        let Accounts { report, noted, .. } = &mut *self.accounts();
        if noted.len() < MOST_MESSAGES && !noted.contains(&message) {
            noted.push(message.clone());
            report.messages.push(message);
        }
    }

    pub(super) fn take_messages(&self) -> Vec<String> {
        std::mem::take(&mut self.accounts().report.messages)
    }

    pub(super) fn report(&self) -> Report {
        self.accounts().report.clone()
    }

    pub(super) fn last_saved(&self) -> Option<Instant> {
        self.accounts().last_saved
    }

    /// Waits until nothing is under way, and returns whether that came before the deadline.
    pub(super) fn wait(&self, deadline: Option<Instant>) -> bool {
        let busy = |accounts: &mut Accounts| accounts.under_way > 0;
        match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            Some(left) => (self.booked.wait_timeout_while(self.accounts(), left, busy))
                .is_ok_and(|(_, wait)| !wait.timed_out()),
            None => self.booked.wait_while(self.accounts(), busy).is_ok(),
        }
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        let items = self.request.items;
        let accepted = self.answer.get().map(|&rejected| items.saturating_sub(rejected));
        let mut accounts = self.ledger.accounts();
        let report = &mut accounts.report;
        match (self.request.signal, accepted) {
            (Signal::Metrics, accepted) => report.undelivered_points -= accepted.unwrap_or(0),
            (Signal::Traces, Some(accepted)) => {
                report.delivered += accepted;
                report.rejected += items - accepted;
            }
            (Signal::Traces, None) if self.saved.load(Ordering::Relaxed) => report.saved += items,
            (Signal::Traces, None) => report.dropped += items,
        }
        if self.saved.load(Ordering::Relaxed) {
            accounts.last_saved = Some(Instant::now());
        }
        accounts.under_way -= 1;
        self.ledger.booked.notify_all();
    }
}
