//! Getting requests to the collector or into the file, and accounting for each.
//!
//! The exporters of `opentelemetry-otlp` cannot carry them: they do not tell of a partial success,
//! and take no metrics that were read from a file or that bear a recording's times.

mod check;
mod endpoint;
mod grpc;
mod http;
mod ledger;
mod network;
mod request;
mod retry;
mod send;
mod tls;
mod transport;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

pub use self::check::check_collector;
use self::endpoint::Endpoint;
use self::ledger::{Ledger, Parcel};
use self::network::{Exit, Network};
pub(crate) use self::request::{Request, Signal};
pub use self::send::send;
use crate::variables::Variables;
use crate::{Detail, Error, LineFile, Report, Settings};

/// The requests that may wait for each thread: 8 MiB.
const QUEUE_LENGTH: usize = 64;
/// From the start of a live exit: until when the collector may answer for spans and for metrics,
/// and until when the file may take the rest.
const SPANS_GRACE: Duration = Duration::from_millis(900);
const METRICS_GRACE: Duration = Duration::from_millis(1300);
const FILE_GRACE: Duration = Duration::from_millis(1800);
/// Past that, a file that is still taking requests is waited for: the machine is busy, not the disk.
const FILE_STALL: Duration = Duration::from_millis(500);

type Job = Box<dyn FnOnce() + Send>;

/// The queues to the network thread and the file thread.
pub(crate) struct Delivery {
    live: bool,
    write_all: bool,
    ledger: Arc<Ledger>,
    to_network: Option<Sender<Arc<Parcel>>>,
    to_file: Sender<Arc<Parcel>>,
    unstarted: Vec<(&'static str, Job)>,
    prepare_thread: fn(),
    exit: Arc<Exit>,
    /// When a live exit began.
    closing_since: Option<Instant>,
}

impl Delivery {
    pub(crate) fn new(
        settings: Settings,
        signals: &[Signal],
        variables: &mut Variables<'_>,
    ) -> Result<Self, Error> {
        let Settings { network, write_all, live, file, prepare_thread, .. } = settings;
        let ledger = Arc::new(Ledger::default());
        let (to_file, for_file) = crossbeam_channel::bounded(QUEUE_LENGTH);
        let file_ledger = Arc::clone(&ledger);
        let write: Job = Box::new(move || write_lines(file, &for_file, &file_ledger));
        let mut delivery = Self {
            live,
            write_all: write_all || !network,
            ledger,
            to_network: None,
            to_file,
            unstarted: vec![("roctap-otlp-out", write)],
            prepare_thread,
            exit: Arc::default(),
            closing_since: None,
        };
        if network {
            let endpoints = signals.iter().map(|&signal| Endpoint::new(signal, variables));
            let network = Network {
                endpoints: endpoints.collect::<Result<_, _>>()?,
                undelivered: (!write_all).then(|| delivery.to_file.clone()),
                exit: Arc::clone(&delivery.exit),
                ledger: Arc::clone(&delivery.ledger),
            };
            let (sender, queue) = crossbeam_channel::bounded(QUEUE_LENGTH);
            delivery.to_network = Some(sender);
            delivery.unstarted.push(("roctap-otlp-net", Box::new(move || network.run(&queue))));
        }
        variables.warnings.drain(..).for_each(|warning| delivery.ledger.note(warning));
        Ok(delivery)
    }

    /// One that waits for the collector, and keeps no file: what is not taken counts as saved.
    fn without_file(signals: &[Signal], variables: &mut Variables<'_>) -> Result<Self, Error> {
        let settings = Settings {
            detail: Detail::All,
            network: true,
            write_all: false,
            live: false,
            file: Box::new(|_| Ok(())),
            prepare_thread: || {},
        };
        Self::new(settings, signals, variables)
    }

    pub(crate) fn post(&mut self, request: Request) {
        for (name, job) in self.unstarted.drain(..) {
            let prepare = self.prepare_thread;
            let job = move || {
                prepare();
                job();
            };
            if let Err(error) = std::thread::Builder::new().name(name.to_owned()).spawn(job) {
                self.ledger.note(format!("cannot start a thread for OTLP: {error}"));
            }
        }
        let parcel = self.ledger.register(request);
        let queued = self.queue_for_network(&parcel);
        if queued && !self.write_all {
            return;
        }
        if !queued && self.to_network.is_some() {
            self.ledger.note("the collector did not keep up".to_owned());
        }
        let accepted = match (self.live, self.closing_since) {
            (true, None) => self.to_file.try_send(parcel).is_ok(),
            (true, Some(_)) => self.to_file.send_deadline(parcel, self.file_deadline()).is_ok(),
            (false, _) => self.to_file.send(parcel).is_ok(),
        };
        if !accepted {
            self.ledger.note("the OTLP file did not keep up".to_owned());
        }
    }

    fn queue_for_network(&self, parcel: &Arc<Parcel>) -> bool {
        let queued = self.to_network.as_ref().is_some_and(|queue| match self.live {
            true => queue.try_send(Arc::clone(parcel)).is_ok(),
            false => queue.send(Arc::clone(parcel)).is_ok(),
        });
        self.exit.unsent.fetch_add(queued.into(), Ordering::Relaxed);
        queued
    }

    /// The counts so far. Spans under way are only in `produced`.
    pub(crate) fn report(&self) -> Report {
        self.ledger.report()
    }

    pub(crate) fn take_messages(&self) -> Vec<String> {
        self.ledger.take_messages()
    }

    /// Starts the clock of a live exit.
    pub(crate) fn begin_closing(&mut self) {
        if self.live {
            self.closing_since = Some(Instant::now());
            self.exit.has_begun.store(true, Ordering::Relaxed);
        }
    }

    /// Waits for what has been posted.
    pub(crate) fn settle(&self) {
        self.wait_for_collector(SPANS_GRACE);
    }

    pub(crate) fn finish(self) -> Report {
        self.wait_for_collector(METRICS_GRACE);
        while !self.ledger.wait(self.live.then(|| self.file_deadline())) {
            if !self.live || self.file_deadline() <= Instant::now() {
                self.ledger.note("the OTLP file was not complete at exit".to_owned());
                break;
            }
        }
        let mut report = self.ledger.report();
        report.dropped = report.produced - report.delivered - report.rejected - report.saved;
        report
    }

    fn wait_for_collector(&self, grace: Duration) {
        // A slow disk is no reason to give the collector up.
        if !self.ledger.wait(self.deadline(grace)) && self.exit.unsent.load(Ordering::Relaxed) > 0 {
            self.exit.is_overdue.store(true, Ordering::Relaxed);
            self.ledger.wait(self.deadline(METRICS_GRACE));
        }
    }

    fn file_deadline(&self) -> Instant {
        let stalled = self.ledger.last_saved().map(|saved| saved + FILE_STALL);
        stalled.max(self.deadline(FILE_GRACE)).unwrap_or_else(Instant::now)
    }

    fn deadline(&self, grace: Duration) -> Option<Instant> {
        self.closing_since.map(|since| since + grace)
    }
}

fn write_lines(mut file: LineFile, queue: &Receiver<Arc<Parcel>>, ledger: &Ledger) {
    for parcel in queue {
        let written = parcel.request.to_json().and_then(|mut line| {
            line.push(b'\n');
            file(&line)
        });
        match written {
            Ok(()) => parcel.saved.store(true, Ordering::Relaxed),
            Err(error) => ledger.note(format!("spans and metrics are dropped: {error}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unsent_requests_make_the_collector_overdue() {
        let mut delivery = Delivery::without_file(&[], &mut Variables::new(&|_| None)).unwrap();
        let _waiting_for_the_disk = delivery.ledger.register(Request::empty(Signal::Traces));
        delivery.closing_since = Some(Instant::now() - METRICS_GRACE);
        for unsent in [0, 1] {
            delivery.exit.unsent.store(unsent, Ordering::Relaxed);
            delivery.settle();
            assert_eq!(delivery.exit.is_overdue.load(Ordering::Relaxed), unsent > 0);
        }
    }
}
