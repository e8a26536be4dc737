//! Events to OTLP, beside a span per event through `opentelemetry_sdk` and `opentelemetry-otlp`.
//! roctap sends to a listener on loopback, and pays for that too; the peer's requests are thrown away.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use opentelemetry::trace::{Span, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider};
use roctap_otlp::{Detail, OtlpExporter, Settings};
use roctap_timeline::*;

use crate::events::{THREAD, launches};
use crate::measure::{self, least};
use crate::table::{Goal, beside};

const EVENTS: u64 = 1_000_000;

/// The address of a server on loopback that accepts every request.
pub(crate) static LISTENER: LazyLock<String> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || accept_all(&stream));
        }
    });
    url
});

fn roctap(rate: u64, detail: Detail) {
    let file = Box::new(|_: &[u8]| Ok(()));
    let settings = Settings {
        detail,
        network: true,
        write_all: false,
        live: false,
        file,
        prepare_thread: || {},
    };
    let lookup = |name: &str| (name == "OTEL_EXPORTER_OTLP_ENDPOINT").then(|| LISTENER.clone());
    let mut exporter = OtlpExporter::new(settings, &lookup).unwrap();
    launches(EVENTS, rate, &mut exporter);
    let report = exporter.finish();
    assert!(
        report.is_delivered() && (detail != Detail::All || report.delivered > EVENTS),
        "{report}"
    );
}

#[derive(Debug)]
struct Discard;

#[async_trait::async_trait]
impl HttpClient for Discard {
    async fn send_bytes(
        &self,
        _: http::Request<Bytes>,
    ) -> Result<http::Response<Bytes>, HttpError> {
        Ok(http::Response::default())
    }
}

/// Its queue is large enough to lose nothing.
fn peer(rate: u64) {
    let exporter = SpanExporter::builder().with_http().with_http_client(Discard).build().unwrap();
    let queue = BatchConfigBuilder::default().with_max_queue_size(1 << 16).build();
    let processor = BatchSpanProcessor::builder(exporter).with_batch_config(queue).build();
    let provider = SdkTracerProvider::builder().with_span_processor(processor).build();
    let (tracer, mut parent) = (provider.tracer("peer"), Context::new());
    let time = |time: Timestamp| SystemTime::UNIX_EPOCH + Duration::from_nanos(time.0);
    let number = |key, number: u64| KeyValue::new(key, number as i64);
    launches(EVENTS, rate, &mut |event: &Event<'_>| {
        let (name, kind, interval, id, mut attributes) = match *event {
            Event::RangeBegin(range) => {
                if range.id.0 % 100 == 0 {
                    provider.force_flush().unwrap();
                }
                parent = Context::new().with_span(tracer.start(range.name.to_string()));
                return;
            }
            Event::Call(call) => {
                (&call.name, call.category, call.interval, call.correlation, Vec::new())
            }
            Event::Executed(execution @ Execution { launch, interval, .. }) => {
                let Work::Kernel(kernel) = &launch.work else { return };
                let attributes = vec![
                    KeyValue::new("roctap.kernel.signature", kernel.symbol.name.to_string()),
                    number("roctap.gpu.index", 0),
                    number("roctap.stream", 1),
                    number("roctap.launch_delay_ns", execution.launch_delay().unwrap_or(0)),
                    number("roctap.grid_size", kernel.grid.total()),
                    number("roctap.workgroup_size", kernel.workgroup.total()),
                ];
                let name = &kernel.symbol.short_name;
                (name, Category::KernelDispatch, *interval, launch.correlation, attributes)
            }
            _ => return,
        };
        attributes.extend([
            KeyValue::new("roctap.kind", kind.label()),
            number("thread.id", THREAD.0.into()),
            number("roctap.corr_id", id.map_or(0, |id| id.0.get())),
        ]);
        let span = tracer.span_builder(name.to_string()).with_start_time(time(interval.start));
        let mut span = span.with_attributes(attributes).start_with_context(&tracer, &parent);
        span.end_with_timestamp(time(interval.end));
    });
    drop(parent);
    provider.shutdown().unwrap();
}

/// Answers each HTTP request with an empty success.
fn accept_all(stream: &TcpStream) -> std::io::Result<()> {
    let (mut reader, mut length) = (BufReader::with_capacity(1 << 18, stream), 0);
    while let Some(line) = reader.by_ref().lines().next().transpose()? {
        if let Some(value) = line.strip_prefix("content-length: ") {
            length = value.parse().unwrap();
        } else if line.is_empty() {
            std::io::copy(&mut reader.by_ref().take(length), &mut std::io::sink())?;
            reader.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
        }
    }
    Ok(())
}

pub(crate) fn beside_its_sdk() {
    let millions = |run: &dyn Fn()| EVENTS as f64 * 1e3 / least(3, || measure::of(run).cpu_nanos);
    let theirs = Some(millions(&|| peer(60_000)));
    for (detail, rate, name, goal) in [
        (Detail::Auto, 460_000, "at 460,000 a traced second", Goal::RatioAtLeast(5.0)),
        (Detail::Auto, 60_000, "at 60,000", Goal::RatioAtLeast(5.0)),
        (Detail::All, 60_000, "with `--otlp-detail all`", Goal::None),
    ] {
        let measure = format!("Events to OTLP {name}, million a CPU second");
        beside(&measure, millions(&|| roctap(rate, detail)), "`opentelemetry_sdk`", theirs, goal);
    }
}
