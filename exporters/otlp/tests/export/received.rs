//! Spans and metrics as OpenTelemetry's own types read them.

use std::collections::{HashMap, HashSet};

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::metrics::v1::{Metric, MetricsData};
use opentelemetry_proto::tonic::trace::v1::{Span, TracesData};
use prost::Message;

use crate::program::Totals;

const PARENT_IS_REMOTE: u32 = 0x200;

#[derive(Default)]
pub(crate) struct Received {
    pub(crate) text: String,
    pub(crate) spans: Vec<Span>,
    pub(crate) metrics: Vec<Metric>,
    pub(crate) resource: Vec<KeyValue>,
}

/// An attribute as text; empty if it is absent.
pub(crate) fn text(attributes: &[KeyValue], key: &str) -> String {
    fn show(value: Option<&Value>) -> String {
        match value {
            Some(Value::StringValue(text)) => text.clone(),
            Some(Value::IntValue(number)) => number.to_string(),
            Some(Value::BoolValue(flag)) => flag.to_string(),
            Some(Value::ArrayValue(array)) => {
                let items = array.values.iter().map(|item| show(item.value.as_ref()));
                items.collect::<Vec<_>>().join("; ")
            }
            _ => String::new(),
        }
    }
    let pair = attributes.iter().find(|pair| pair.key == key);
    show(pair.and_then(|pair| pair.value.as_ref()?.value.as_ref()))
}

pub(crate) fn nanos(span: &Span) -> u64 {
    span.end_time_unix_nano - span.start_time_unix_nano
}

pub(crate) fn trace_of(span: &Span) -> u128 {
    u128::from_be_bytes(span.trace_id.as_slice().try_into().unwrap())
}

impl Received {
    pub(crate) fn from_json(text: &[u8]) -> Self {
        let text = String::from_utf8(text.to_vec()).unwrap();
        let mut received = Self::default();
        for line in text.lines() {
            assert!(line.len() < 1 << 20, "a line of {} bytes", line.len());
            if line.starts_with(r#"{"resourceSpans""#) {
                received.add_spans(serde_json::from_str(line).unwrap());
            } else {
                let data: MetricsData = serde_json::from_str(line).unwrap();
                let scopes = data.resource_metrics.into_iter().flat_map(|all| all.scope_metrics);
                received.metrics.extend(scopes.flat_map(|scope| scope.metrics));
            }
        }
        Self { text, ..received }
    }

    pub(crate) fn add_spans(&mut self, data: TracesData) {
        for all in data.resource_spans {
            self.resource = all.resource.unwrap().attributes;
            self.spans.extend(all.scope_spans.into_iter().flat_map(|scope| scope.spans));
        }
    }

    pub(crate) fn all(&self, name: &str) -> Vec<&Span> {
        self.spans.iter().filter(|span| span.name == name).collect()
    }

    pub(crate) fn one(&self, name: &str) -> &Span {
        let found = self.all(name);
        assert_eq!(found.len(), 1, "spans named {name}");
        found[0]
    }

    pub(crate) fn parent_of(&self, span: &Span) -> &Span {
        self.spans.iter().find(|parent| parent.span_id == span.parent_span_id).unwrap()
    }

    pub(crate) fn totals(&self) -> Totals {
        let mut totals = Totals::new();
        for span in &self.spans {
            let get = |key| text(&span.attributes, key);
            let total = totals.entry(get("roctap.kind")).or_default();
            total.0 += get("roctap.folded.count").parse().unwrap_or(1);
            total.1 += get("roctap.folded.duration_ns").parse().unwrap_or(nanos(span));
        }
        totals.remove("activity");
        totals
    }

    /// The spans and bytes of each trace.
    pub(crate) fn trace_sizes(&self) -> HashMap<u128, (usize, usize)> {
        let mut sizes = HashMap::<_, (usize, usize)>::new();
        for span in &self.spans {
            let size = sizes.entry(trace_of(span)).or_default();
            *size = (size.0 + 1, size.1 + span.encoded_len());
        }
        sizes
    }

    /// No id repeats, no parent of ours is missing, and no trace is too large.
    pub(crate) fn assert_sound(&self) {
        let ids: HashSet<_> =
            self.spans.iter().map(|span| (&span.trace_id, &span.span_id)).collect();
        assert_eq!(ids.len(), self.spans.len());
        for span in &self.spans {
            let is_ours = !span.parent_span_id.is_empty() && span.flags & PARENT_IS_REMOTE == 0;
            assert!(!is_ours || ids.contains(&(&span.trace_id, &span.parent_span_id)), "{span:?}");
        }
        for (spans, bytes) in self.trace_sizes().into_values() {
            assert!(spans <= 2000 && bytes <= 2_000_000, "{spans} spans, {bytes} bytes");
        }
    }

    /// The spans as an indented tree, by start.
    pub(crate) fn tree(&self) -> String {
        fn print(spans: &[&Span], span: &Span, depth: usize, out: &mut String) {
            *out += &format!("{}{}\n", "  ".repeat(depth), span.name);
            for child in spans.iter().filter(|child| child.parent_span_id == span.span_id) {
                print(spans, child, depth + 1, out);
            }
        }
        let mut spans: Vec<&Span> = self.spans.iter().collect();
        spans.sort_by_key(|span| (span.start_time_unix_nano, &span.name));
        let mut out = String::new();
        for root in &spans {
            if root.parent_span_id.is_empty() || root.flags & PARENT_IS_REMOTE != 0 {
                print(&spans, root, 0, &mut out);
            }
        }
        out
    }
}
