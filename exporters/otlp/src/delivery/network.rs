//! The network thread: one request at a time, tried until it is taken or its time is up.
//!
//! No other thread wakes its runtime. That takes a write to a descriptor, which the traced program
//! may have closed and reused.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep, timeout};

use super::Request;
use super::endpoint::Endpoint;
use super::ledger::{Ledger, Parcel};
use super::retry::Advice;
use super::transport::{self, Answer, Client, Failure};

/// A collector that says when to come back is given this many timeouts.
const THROTTLED_TIMEOUTS: u32 = 6;
/// After a request has run out of time, the next ones go straight to the file for one timeout, but
/// for no longer than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How often a request that is under way looks whether the program is exiting.
const EXIT_POLL: Duration = Duration::from_millis(20);

/// How far a live program's exit has come.
#[derive(Default)]
pub(super) struct Exit {
    /// An absent collector is no longer waited for.
    pub(super) has_begun: AtomicBool,
    /// Nor is any other.
    pub(super) is_overdue: AtomicBool,
    /// The requests that the network thread has yet to be done with.
    pub(super) unsent: AtomicIsize,
}

pub(super) struct Network {
    pub(super) endpoints: Vec<Endpoint>,
    /// The file's queue, unless the file has everything anyway.
    pub(super) undelivered: Option<Sender<Arc<Parcel>>>,
    pub(super) exit: Arc<Exit>,
    pub(super) ledger: Arc<Ledger>,
}

struct Route<'a> {
    endpoint: &'a Endpoint,
    client: Client,
    paused_until: Instant,
}

impl Network {
    pub(super) fn run(self, queue: &Receiver<Arc<Parcel>>) {
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                self.serve(&runtime, queue);
                runtime.shutdown_background();
            }
            Err(error) => {
                self.ledger.note(format!("cannot use the network: {error}"));
                queue.iter().for_each(|parcel| self.save(parcel));
            }
        }
    }

    fn serve(&self, runtime: &Runtime, queue: &Receiver<Arc<Parcel>>) {
        let route = |endpoint| Route {
            endpoint,
            client: transport::client(endpoint),
            paused_until: Instant::now(),
        };
        let mut routes: Vec<Route<'_>> = self.endpoints.iter().map(route).collect();
        for parcel in queue {
            let route = routes.iter_mut().find(|route| {
                route.endpoint.signal == parcel.request.signal
                    && route.paused_until <= Instant::now()
            });
            let answer =
                route.and_then(|route| runtime.block_on(self.deliver(route, &parcel.request)));
            self.exit.unsent.fetch_sub(1, Ordering::Relaxed);
            match answer {
                Some(rejected) => _ = parcel.answer.set(rejected),
                None => self.save(parcel),
            }
        }
    }

    fn save(&self, parcel: Arc<Parcel>) {
        if let Some(file) = &self.undelivered {
            // If the file's thread is gone, the parcel books itself as dropped.
            _ = file.send(parcel);
        }
    }

    /// Returns the number of rejected items if the collector took the request.
    async fn deliver(&self, route: &mut Route<'_>, request: &Request) -> Option<u64> {
        let endpoint = route.endpoint;
        let note = |text: &str| self.ledger.note(endpoint.describe(text));
        let outcome = tokio::select! {
            biased;
            () = until(&self.exit.is_overdue) => {
                self.ledger.note(endpoint.describe_failure("had not taken everything at exit"));
                return None;
            }
            outcome = self.persist(route, request) => outcome,
        };
        match outcome {
            Ok(Answer { rejected, message }) => {
                if rejected > 0 {
                    note(&format!("rejected some data: {message}"));
                } else if !message.is_empty() {
                    note(&format!("warns: {message}"));
                }
                Some(rejected)
            }
            Err(Failure { advice, text }) => {
                self.ledger.note(endpoint.describe_failure(&text));
                if advice != Advice::GiveUp {
                    let pause = advice.rest().unwrap_or(endpoint.timeout.min(LONGEST_PAUSE));
                    route.paused_until = Instant::now() + pause;
                    // A connection that died silently would time out again.
                    route.client = transport::client(endpoint);
                }
                None
            }
        }
    }

    async fn persist(&self, route: &Route<'_>, request: &Request) -> Result<Answer, Failure> {
        let Route { endpoint, client, .. } = route;
        let (start, mut retries) = (Instant::now(), 0);
        loop {
            let attempt = timeout(endpoint.timeout, transport::attempt(client, endpoint, request));
            let failure = match attempt.await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(failure)) => failure,
                Err(_) => Failure { advice: Advice::Reconnect, text: "did not answer".to_owned() },
            };
            let [random, ..] = RandomIdGenerator::default().new_span_id().to_bytes();
            let delay = failure.advice.delay(retries, random);
            let timeouts = failure.advice.rest().map_or(1, |_| THROTTLED_TIMEOUTS);
            let is_absent = failure.advice == Advice::Reconnect;
            // One more try even at exit: the collector may only have closed an idle connection.
            let is_hopeless =
                is_absent && retries > 0 && self.exit.has_begun.load(Ordering::Relaxed);
            let is_late = start.elapsed() + delay >= endpoint.timeout * timeouts;
            if failure.advice == Advice::GiveUp || is_hopeless || is_late {
                return Err(failure);
            }
            tokio::select! {
                () = sleep(delay) => {}
                () = until(&self.exit.has_begun), if is_absent => {}
            }
            retries += 1;
        }
    }
}

async fn until(flag: &AtomicBool) {
    while !flag.load(Ordering::Relaxed) {
        sleep(EXIT_POLL).await;
    }
}
