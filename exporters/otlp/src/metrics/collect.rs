//! The metrics as OTLP requests.

use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    self as proto, AggregationTemporality, HistogramDataPoint, Metric, NumberDataPoint,
    ResourceMetrics, ScopeMetrics, Sum,
};
use roctap_timeline::{Category, ClockPair, GpuId};

use super::histogram::{Histogram, seconds};
use super::{GpuMetrics, Metrics};
use crate::Report;
use crate::delivery::Request;
use crate::resource::{Resource, attributes, scope};

/// With the longest names, this many data points are about 200 KiB.
const POINTS_PER_REQUEST: usize = 256;
const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;

/// A metric's name, unit and description.
type Instrument = [&'static str; 3];

const KERNEL_DURATION: Instrument = ["roctap.kernel.duration", "s", "How long kernels ran"];
const LAUNCH_DELAY: Instrument =
    ["roctap.kernel.launch_delay", "s", "The time from a kernel's launch to its start"];
const BUSY_TIME: Instrument =
    ["roctap.gpu.busy_time", "s", "The time in which at least one kernel of the process ran"];
const MEMORY: Instrument = ["roctap.gpu.memory.usage", "By", "GPU memory that the process holds"];
const SAMPLES: Instrument = ["roctap.gpu.samples", "{sample}", "PC samples, by stall reason"];
const COPIED: Instrument = ["roctap.copy.size", "By", "The bytes copied"];
const TRANSFERRED: Instrument = ["roctap.transfer.size", "By", "The bytes of UCX transfers"];
const EVENTS: Instrument = ["roctap.events", "{event}", "The events traced"];
const EVENT_TIME: Instrument = ["roctap.events.duration", "s", "Their summed duration"];
const LOST: Instrument = ["roctap.events.lost", "{event}", "Events lost before export"];
const PRODUCED: Instrument = ["roctap.spans.produced", "{span}", "The spans made"];
const EXPORTED: Instrument = ["roctap.spans.exported", "{span}", "What became of the spans"];

/// The data points of one collection.
struct Points {
    start: u64,
    now: u64,
    all: Vec<(Instrument, Point)>,
}

enum Point {
    Number(NumberDataPoint),
    Histogram(HistogramDataPoint),
}

impl Metrics {
    /// Nothing before the first event.
    pub(crate) fn collect(
        &mut self,
        resource: &Resource,
        clock: ClockPair,
        spans: &Report,
    ) -> Vec<Request> {
        self.collected_at = self.now.unwrap_or_default();
        let Some(extent) = self.extent else { return Vec::new() };
        let start = *self.start_unix.get_or_insert(clock.unix_at(extent.start).0);
        // Prometheus refuses a sample that is not at least a millisecond after the last.
        let earliest = self.last_unix.max(start).saturating_add(1_000_000);
        self.last_unix = clock.unix_at(extent.end.max(self.collected_at)).0.max(earliest);
        let mut points = Points { start, now: self.last_unix, all: Vec::new() };
        self.add_totals(&mut points, spans);
        for (&id, gpu) in &self.gpus {
            gpu.add_to(&mut points, &gpu_attributes(id, resource));
        }
        points.into_requests(resource)
    }

    fn add_totals(&self, points: &mut Points, spans: &Report) {
        for category in Category::ALL {
            if let (count @ 1.., nanos) = self.events[category as usize] {
                let kind = [KeyValue::new("roctap.kind", category.label())];
                points.count(EVENTS, &kind, count);
                points.number(EVENT_TIME, &kind, Value::AsDouble(seconds(nanos)));
            }
        }
        if self.transferred_bytes > 0 {
            points.count(TRANSFERRED, &[], self.transferred_bytes);
        }
        points.count(LOST, &[], self.lost_events);
        points.count(PRODUCED, &[], spans.produced);
        for (outcome, count) in [
            ("delivered", spans.delivered),
            ("rejected", spans.rejected),
            ("saved", spans.saved),
            ("dropped", spans.dropped),
        ] {
            points.count(EXPORTED, &[KeyValue::new("roctap.outcome", outcome)], count);
        }
    }
}

impl GpuMetrics {
    fn add_to(&self, points: &mut Points, gpu: &[KeyValue]) {
        let with = |pair| [gpu, &[pair]].concat();
        for (label, durations) in self.kernels.values() {
            let kernel = with(KeyValue::new("roctap.kernel.name", label.clone()));
            points.histogram(KERNEL_DURATION, &kernel, durations);
        }
        let overflow = with(KeyValue::new("otel.metric.overflow", true));
        points.histogram(KERNEL_DURATION, &overflow, &self.other_kernels);
        points.histogram(LAUNCH_DELAY, gpu, &self.launch_delay);
        if self.busy.nanos() > 0 {
            points.number(BUSY_TIME, gpu, Value::AsDouble(seconds(self.busy.nanos())));
        }
        for (direction, &bytes) in &self.copied_bytes {
            let direction = with(KeyValue::new("roctap.copy.direction", direction.label()));
            points.count(COPIED, &direction, bytes);
        }
        if let Some(bytes) = self.memory_in_use {
            points.count(MEMORY, gpu, bytes);
        }
        for (state, &samples) in &self.samples {
            points.count(SAMPLES, &with(KeyValue::new("roctap.stall", state.label())), samples);
        }
    }
}

fn gpu_attributes(id: Option<GpuId>, resource: &Resource) -> Vec<KeyValue> {
    let address = id.and_then(|id| resource.gpu(id)?.pci_address.clone());
    let index = id.map(|id| KeyValue::new("roctap.gpu.index", i64::from(id.0)));
    index.into_iter().chain(address.map(|address| KeyValue::new("hw.id", address))).collect()
}

impl Points {
    fn count(&mut self, instrument: Instrument, pairs: &[KeyValue], count: u64) {
        self.number(instrument, pairs, Value::AsInt(count.try_into().unwrap_or(i64::MAX)));
    }

    fn number(&mut self, instrument: Instrument, pairs: &[KeyValue], value: Value) {
        let point = NumberDataPoint {
            attributes: attributes(pairs.iter().cloned()),
            start_time_unix_nano: self.start,
            time_unix_nano: self.now,
            value: Some(value),
            ..Default::default()
        };
        self.all.push((instrument, Point::Number(point)));
    }

    fn histogram(&mut self, instrument: Instrument, pairs: &[KeyValue], histogram: &Histogram) {
        let Some(mut point) = histogram.point() else { return };
        point.attributes = attributes(pairs.iter().cloned());
        (point.start_time_unix_nano, point.time_unix_nano) = (self.start, self.now);
        self.all.push((instrument, Point::Histogram(point)));
    }

    fn into_requests(mut self, resource: &Resource) -> Vec<Request> {
        self.all.sort_by_key(|([name, ..], _)| *name);
        let request = |points: &[(Instrument, Point)]| {
            let metrics = points.chunk_by(|a, b| a.0 == b.0).map(metric).collect();
            let scope = ScopeMetrics { scope: Some(scope()), metrics, ..Default::default() };
            Request::of_metrics(vec![ResourceMetrics {
                resource: Some(resource.message()),
                scope_metrics: vec![scope],
                ..Default::default()
            }])
        };
        self.all.chunks(POINTS_PER_REQUEST).map(request).collect()
    }
}

/// The metric of some points of one instrument.
fn metric(points: &[(Instrument, Point)]) -> Metric {
    let instrument = points[0].0;
    let (mut numbers, mut histograms) = (Vec::new(), Vec::new());
    for (_, point) in points {
        match point {
            Point::Number(point) => numbers.push(point.clone()),
            Point::Histogram(point) => histograms.push(point.clone()),
        }
    }
    let aggregation_temporality = CUMULATIVE;
    let data = if numbers.is_empty() {
        Data::Histogram(proto::Histogram { data_points: histograms, aggregation_temporality })
    } else {
        let is_monotonic = instrument != MEMORY;
        Data::Sum(Sum { data_points: numbers, aggregation_temporality, is_monotonic })
    };
    let [name, unit, description] = instrument.map(str::to_owned);
    Metric { name, unit, description, data: Some(data), ..Default::default() }
}
