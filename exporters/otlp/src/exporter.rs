//! The sink that ties spans, metrics and delivery together.

use std::path::Path;

use roctap_timeline::{ClockPair, Event, RangeId, Sink, TraceId};

use crate::delivery::{Delivery, Signal};
use crate::metrics::Metrics;
use crate::resource::Resource;
use crate::spans::Spans;
use crate::variables::Variables;
use crate::{Error, Lookup, Report, Settings};

/// Exports one process. Its threads start with the first batch, and inherit the signal mask of the
/// thread that feeds it.
pub struct OtlpExporter {
    spans: Option<Spans>,
    metrics: Option<Metrics>,
    resource: Resource,
    clock: ClockPair,
    delivery: Delivery,
}

impl OtlpExporter {
    /// Reads the `OTEL_*` variables and `TRACEPARENT`, and the certificates that they name.
    pub fn new(settings: Settings, lookup: Lookup<'_>) -> Result<Self, Error> {
        let variables = &mut Variables::new(lookup);
        let signals = Signal::turned_on(variables);
        let spans = signals.contains(&Signal::Traces);
        let metrics = signals.contains(&Signal::Metrics);
        Ok(Self {
            spans: spans.then(|| Spans::new(settings.detail, variables)),
            metrics: metrics.then(|| Metrics::new(variables)),
            resource: Resource::new(variables),
            clock: ClockPair::default(),
            delivery: Delivery::new(settings, &signals, variables)?,
        })
    }

    /// Names the Perfetto file that holds the detail of the ranges that begin from now on.
    pub fn set_trace_file(&mut self, path: &Path) {
        if let Some(spans) = &mut self.spans {
            spans.set_trace_file(&path.to_string_lossy());
        }
    }

    /// The trace that holds a range's span, from its `RangeBegin` until its `RangeDone`. A range
    /// that is not sampled or is over the budget has none.
    pub fn trace_id_of(&self, range: RangeId) -> Option<TraceId> {
        self.spans.as_ref()?.trace_id_of(range)
    }

    /// What the user should be told now. The report then leaves it out.
    pub fn take_messages(&mut self) -> Vec<String> {
        self.delivery.take_messages()
    }

    /// Sends what is left.
    pub fn finish(mut self) -> Report {
        self.delivery.begin_closing();
        if let Some(spans) = &mut self.spans {
            spans.finish();
        }
        self.post_spans();
        // The last metrics say what became of the spans.
        self.delivery.settle();
        self.post_metrics();
        self.delivery.finish()
    }

    fn post_spans(&mut self) {
        while let Some(batch) = self.spans.as_mut().and_then(Spans::take_batch) {
            self.delivery.post(batch.into_request(&self.resource));
        }
    }

    fn post_metrics(&mut self) {
        let Some(metrics) = &mut self.metrics else { return };
        for request in metrics.collect(&self.resource, self.clock, &self.delivery.report()) {
            self.delivery.post(request);
        }
    }
}

impl Sink for OtlpExporter {
    fn accept(&mut self, event: &Event<'_>) {
        match *event {
            Event::Process(process) => self.resource.set_process(process),
            Event::Gpu(gpu) => self.resource.set_gpu(gpu),
            Event::Clock(clock) => self.clock = clock,
            _ => {}
        }
        if let Some(spans) = &mut self.spans {
            spans.accept(event);
            self.post_spans();
        }
        if let Some(metrics) = &mut self.metrics {
            metrics.accept(event);
            if metrics.is_due() {
                self.post_metrics();
            }
        }
    }
}
