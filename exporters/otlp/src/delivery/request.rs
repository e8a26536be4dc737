//! An export request, in protobuf and in JSON.

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{ResourceMetrics, metric::Data};
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use prost::Message;
use serde::Deserialize;

use crate::variables::Variables;

/// A kind of telemetry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Traces,
    Metrics,
}

impl Signal {
    pub(crate) const ALL: [Self; 2] = [Self::Traces, Self::Metrics];

    /// Those that no variable turns off.
    pub(crate) fn turned_on(variables: &mut Variables<'_>) -> Vec<Self> {
        if variables.is("OTEL_SDK_DISABLED", "true") {
            variables.warnings.push("OTEL_SDK_DISABLED is true, so OTLP is off".to_owned());
            return Vec::new();
        }
        let is_on =
            |signal: &Self| !variables.is(&format!("OTEL_{}_EXPORTER", signal.word()), "none");
        Self::ALL.into_iter().filter(is_on).collect()
    }

    /// As it stands in the names of variables.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Traces => "TRACES",
            Self::Metrics => "METRICS",
        }
    }
}

/// An encoded export request.
pub(crate) struct Request {
    pub(crate) signal: Signal,
    /// The spans or data points in it.
    pub(crate) items: u64,
    pub(crate) protobuf: Bytes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    resource_spans: Option<Vec<ResourceSpans>>,
    resource_metrics: Option<Vec<ResourceMetrics>>,
}

impl Request {
    pub(crate) fn of_metrics(resource_metrics: Vec<ResourceMetrics>) -> Self {
        let scopes = resource_metrics.iter().flat_map(|resource| &resource.scope_metrics);
        let points = scopes.flat_map(|scope| &scope.metrics).map(|metric| match &metric.data {
            Some(Data::Gauge(data)) => data.data_points.len(),
            Some(Data::Sum(data)) => data.data_points.len(),
            Some(Data::Histogram(data)) => data.data_points.len(),
            Some(Data::ExponentialHistogram(data)) => data.data_points.len(),
            Some(Data::Summary(data)) => data.data_points.len(),
            None => 0,
        });
        let items = points.sum::<usize>() as u64;
        let protobuf = ExportMetricsServiceRequest { resource_metrics }.encode_to_vec().into();
        Self { signal: Signal::Metrics, items, protobuf }
    }

    fn of_spans(resource_spans: Vec<ResourceSpans>) -> Self {
        let scopes = resource_spans.iter().flat_map(|resource| &resource.scope_spans);
        let items = scopes.map(|scope| scope.spans.len() as u64).sum();
        let protobuf = ExportTraceServiceRequest { resource_spans }.encode_to_vec().into();
        Self { signal: Signal::Traces, items, protobuf }
    }

    /// A request without spans or data points.
    pub(super) fn empty(signal: Signal) -> Self {
        match signal {
            Signal::Traces => Self::of_spans(vec![ResourceSpans::default()]),
            Signal::Metrics => Self::of_metrics(vec![ResourceMetrics::default()]),
        }
    }

    pub(super) fn from_json(line: &[u8]) -> serde_json::Result<Self> {
        match serde_json::from_slice(line)? {
            Line { resource_spans: Some(spans), resource_metrics: None } => {
                Ok(Self::of_spans(spans))
            }
            Line { resource_spans: None, resource_metrics: Some(metrics) } => {
                Ok(Self::of_metrics(metrics))
            }
            _ => Err(serde::de::Error::custom("expected resourceSpans or resourceMetrics")),
        }
    }

    pub(super) fn to_json(&self) -> std::io::Result<Vec<u8>> {
        let protobuf = self.protobuf.as_ref();
        Ok(match self.signal {
            Signal::Traces => serde_json::to_vec(&ExportTraceServiceRequest::decode(protobuf)?),
            Signal::Metrics => serde_json::to_vec(&ExportMetricsServiceRequest::decode(protobuf)?),
        }?)
    }
}
