//! The network thread: one request at a time, tried until it is taken or its time is up.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use tokio::sync::{mpsc, watch};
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Running,
    /// A program waits to exit, so an absent collector is not waited for.
    Closing,
    /// It can wait no longer.
    Abandoned,
}

pub(super) struct Network {
    pub(super) endpoints: Vec<Endpoint>,
    /// The file's queue, unless the file has everything anyway.
    pub(super) undelivered: Option<Sender<Arc<Parcel>>>,
    pub(super) phase: watch::Receiver<Phase>,
    pub(super) ledger: Arc<Ledger>,
}

struct Route<'a> {
    endpoint: &'a Endpoint,
    client: Client,
    paused_until: Instant,
}

impl Network {
    pub(super) fn run(self, mut queue: mpsc::Receiver<Arc<Parcel>>) {
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                runtime.block_on(self.serve(&mut queue));
                runtime.shutdown_background();
            }
            Err(error) => self.ledger.note(format!("cannot use the network: {error}")),
        }
        while let Some(parcel) = queue.blocking_recv() {
            self.save(parcel);
        }
    }

    async fn serve(&self, queue: &mut mpsc::Receiver<Arc<Parcel>>) {
        let route = |endpoint| Route {
            endpoint,
            client: transport::client(endpoint),
            paused_until: Instant::now(),
        };
        let mut routes: Vec<Route<'_>> = self.endpoints.iter().map(route).collect();
        while let Some(parcel) = queue.recv().await {
            let route = routes.iter_mut().find(|route| {
                route.endpoint.signal == parcel.request.signal
                    && route.paused_until <= Instant::now()
            });
            let answer = match route {
                Some(route) => self.deliver(route, &parcel.request).await,
                None => None,
            };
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
            () = self.reach(Phase::Abandoned) => {
                note("had not taken everything at exit");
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
                note(&text);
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
            let is_hopeless = is_absent && retries > 0 && *self.phase.borrow() >= Phase::Closing;
            let is_late = start.elapsed() + delay >= endpoint.timeout * timeouts;
            if failure.advice == Advice::GiveUp || is_hopeless || is_late {
                return Err(failure);
            }
            tokio::select! {
                () = sleep(delay) => {}
                () = self.reach(Phase::Closing), if is_absent => {}
            }
            retries += 1;
        }
    }

    /// Also returns when the exporter is gone.
    async fn reach(&self, phase: Phase) {
        _ = self.phase.clone().wait_for(|now| *now >= phase).await;
    }
}
