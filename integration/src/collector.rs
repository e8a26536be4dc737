//! The OpenTelemetry Collector on loopback, and the OTLP JSON that it and roctap write.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Once;

use serde_json::Value;
use tempfile::TempDir;

/// The count and summed duration in nanoseconds of each kind of event.
pub type Totals = BTreeMap<String, (u64, u64)>;

/// A running Collector. It is killed when dropped.
pub struct Collector {
    child: Child,
    folder: TempDir,
    grpc: String,
    http: String,
}

impl Collector {
    /// Starts one on free ports.
    pub fn start() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| crate::install("collector"));
        let folder = tempfile::tempdir().expect("a temporary folder");
        let mut command = Command::new(crate::tool("collector"));
        command.args(["--grpc", "0", "--http", "0"]).arg(folder.path()).stdout(Stdio::piped());
        let mut child = command.spawn().expect("the collector starts");
        let mut ready = String::new();
        let stdout = child.stdout.as_mut().expect("it is piped");
        BufReader::new(stdout).read_line(&mut ready).expect("the collector prints text");
        let [grpc, http] = ["grpc=", "http="].map(|key| {
            let address = ready.split(' ').find_map(|word| word.strip_prefix(key));
            format!("http://{}", address.expect("the collector is ready"))
        });
        Self { child, folder, grpc, http }
    }

    /// The variables that send to it over `grpc`, `http/protobuf` or `http/json`.
    pub fn variables(&self, protocol: &str) -> [(&'static str, String); 2] {
        let endpoint = if protocol == "grpc" { &self.grpc } else { &self.http };
        [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol.to_owned()),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint.clone()),
        ]
    }

    /// The spans received so far.
    pub fn spans(&self) -> Vec<Value> {
        spans_in(&self.folder.path().join("traces.jsonl"))
    }

    /// The metrics received so far, each with its resource.
    pub fn metrics(&self) -> Vec<(Value, Value)> {
        let path = self.folder.path().join("metrics.jsonl");
        let of_resource = |mut owner: Value| {
            let resource = owner["resource"].take();
            let metrics = nested(vec![owner], &["scopeMetrics", "metrics"]);
            metrics.into_iter().map(move |metric| (resource.clone(), metric))
        };
        nested(lines(&path), &["resourceMetrics"]).into_iter().flat_map(of_resource).collect()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        // It has written each request before answering it.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The spans of a JSON-lines file; none if it does not exist.
pub fn spans_in(path: &Path) -> Vec<Value> {
    nested(lines(path), &["resourceSpans", "scopeSpans", "spans"])
}

fn lines(path: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.lines().map(|line| serde_json::from_str(line).expect("a line of JSON")).collect()
}

/// The items of the arrays that `keys` lead to, one inside the other.
fn nested(outermost: Vec<Value>, keys: &[&str]) -> Vec<Value> {
    keys.iter().fold(outermost, |outer, key| {
        let inner = outer.into_iter().flat_map(|mut value| match value[key].take() {
            Value::Array(inner) => inner,
            _ => Vec::new(),
        });
        inner.collect()
    })
}

/// A text or integer attribute of a span or data point.
pub fn attribute<'a>(owner: &'a Value, key: &str) -> Option<&'a str> {
    let pair = owner["attributes"].as_array()?.iter().find(|pair| pair["key"] == key)?;
    pair["value"]["stringValue"].as_str().or(pair["value"]["intValue"].as_str())
}

/// A span's start and end in Unix nanoseconds.
pub fn times(span: &Value) -> [u64; 2] {
    ["startTimeUnixNano", "endTimeUnixNano"]
        .map(|key| span[key].as_str().and_then(|time| time.parse().ok()).expect(key))
}

/// What the spans stand for, whole and folded.
pub fn totals(spans: &[Value]) -> Totals {
    let mut totals = Totals::new();
    for span in spans {
        let number = |key| attribute(span, key).map(|text| text.parse().expect(key));
        let kind = attribute(span, "roctap.kind").expect("each span has a kind");
        let ((count, nanos), [start, end]) =
            (totals.entry(kind.to_owned()).or_default(), times(span));
        *count += number("roctap.folded.count").unwrap_or(1);
        *nanos += number("roctap.folded.duration_ns").unwrap_or(end - start);
    }
    totals.remove("activity");
    totals
}
