//! The small spans that lead from a request's own trace to the steps that served it.
//!
//! A span for each request and step would be thousands a second, so one stands for many steps.

use std::cmp::Reverse;

use foldhash::HashMap;
use roctap_timeline::{ClockPair, Interval, TraceContext};

use super::ACTIVITY;
use super::budget::Claim;
use super::parents::{Node, Parents};
use super::trace::new_span_id;
use super::wire::{Body, Outbox, Place};

const MOST_REQUESTS: usize = 4096;
/// With this many links, the span still takes one slot of its trace.
const MOST_LINKS: usize = 16;
/// A request that goes on gets a span this often.
const LONGEST_SECONDS: u64 = 10;

#[derive(Default)]
pub(super) struct Requests(HashMap<TraceContext, Steps>);

struct Steps {
    count: u64,
    gpu_nanos: u64,
    extent: Interval,
    clock: ClockPair,
    /// With their durations, slowest first.
    slowest: Vec<(Reverse<u64>, TraceContext)>,
    first_second: u64,
    last_second: u64,
}

impl Requests {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Credits a step to the requests that it served from another trace.
    pub(super) fn add(&mut self, step: &Node, interval: Interval, gpu_nanos: u64, second: u64) {
        for request in &step.serves {
            if self.0.len() >= MOST_REQUESTS && !self.0.contains_key(request) {
                continue;
            }
            let steps = self.0.entry(*request).or_insert_with(|| Steps {
                count: 0,
                gpu_nanos: 0,
                extent: interval,
                clock: step.place.clock,
                slowest: Vec::new(),
                first_second: second,
                last_second: second,
            });
            steps.count += 1;
            steps.gpu_nanos = steps.gpu_nanos.saturating_add(gpu_nanos);
            steps.extent = steps.extent.hull(interval);
            steps.last_second = second;
            let duration = Reverse(interval.nanos());
            let rank = steps.slowest.partition_point(|(known, _)| *known <= duration);
            if rank < MOST_LINKS {
                steps.slowest.truncate(MOST_LINKS - 1);
                steps.slowest.insert(rank, (duration, step.context()));
            }
        }
    }

    /// Sends the spans of the requests that have gone quiet or on for long, or of all.
    pub(super) fn send(&mut self, all: bool, parents: &mut Parents, outbox: &mut Outbox) {
        let (second, mut body) = (parents.second, Body::default());
        self.0.retain(|request, steps| {
            let is_due =
                steps.last_second < second || steps.first_second + LONGEST_SECONDS <= second;
            if !((all || is_due) && parents.budget.claim(Claim::Request)) {
                return true;
            }
            if parents.foreign_trace(request.trace_id).take(1) {
                steps.describe(&mut body);
                let place = Place {
                    trace: request.trace_id,
                    span: new_span_id(),
                    parent: Some(request.span_id),
                    parent_is_remote: true,
                    clock: steps.clock,
                };
                outbox.push(place, steps.extent, &body);
            }
            false
        });
    }
}

impl Steps {
    fn describe(&self, body: &mut Body) {
        body.begin("GPU steps", ACTIVITY);
        body.number("roctap.step_count", self.count);
        body.optional("roctap.gpu_time_ns", Some(self.gpu_nanos).filter(|&nanos| nanos > 0));
        let links: Vec<_> = self.slowest.iter().map(|(_, step)| *step).collect();
        body.links(&links, (self.count - links.len() as u64).try_into().unwrap_or(u32::MAX));
    }
}
