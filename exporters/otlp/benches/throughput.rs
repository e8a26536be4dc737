//! Events a second to OTLP, beside a span per event through `opentelemetry_sdk`'s tracer, its batch
//! processor and `opentelemetry-otlp`. Run it with `cargo bench -p roctap-otlp`.
//!
//! Rates are per second of CPU time, so other load on the machine does not count. roctap sends to a
//! listener on loopback, and pays for that listener too; the peer's requests are thrown away.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use opentelemetry::trace::{Span, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider};
use roctap_otlp::{Detail, OtlpExporter, Settings};
use roctap_timeline::*;
use rustix::time::{ClockId, clock_gettime};

const EVENTS: u64 = 1_000_000;
const KERNELS_PER_RANGE: u64 = 250;
const THREAD: ThreadId = ThreadId(7);

/// Ranges of launches of 300 kernels, with jittered times, at `rate` events a traced second.
fn play(rate: u64, sink: &mut impl Sink) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut launches: Vec<Launch> = (0..300).map(launch).collect();
    let name = Name::new("hipLaunchKernel");
    let mut call = Call::new(Category::HipApi, name, THREAD, Interval::default());
    let (mut now, mut range) = (1_000_000_000, range());
    for id in 1..=EVENTS / 2 / KERNELS_PER_RANGE {
        sink.accept(&Event::Progress(Timestamp(now)));
        (range.id, range.start) = (RangeId(id), Timestamp(now));
        sink.accept(&Event::RangeBegin(&range));
        let parent = Some(Parent { range: range.id, inferred: false });
        for index in 0..KERNELS_PER_RANGE {
            now += random.u64(..4_000_000_000 / rate);
            let kernel = random.usize(..launches.len());
            let (number, launch) = (id * KERNELS_PER_RANGE + index, &mut launches[kernel]);
            call.interval = Interval::new(now, now + random.u64(2000..9000));
            (call.parent, call.correlation) = (parent, CorrelationId::new(number));
            (launch.parent, launch.correlation) = (parent, call.correlation);
            (launch.id, launch.time) = (LaunchId(number), Some(call.interval.start));
            let start = now + random.u64(10_000..40_000);
            let interval =
                Interval::new(start, start + random.u64(2000..4000) * (1 + kernel as u64 / 16));
            sink.accept(&Event::Call(&call));
            sink.accept(&Event::Launched(launch));
            sink.accept(&Event::Executed(&Execution {
                launch,
                interval,
                oddities: Oddities::NONE,
                was_overdue: false,
                hotspots: &[],
                thread_trace: None,
            }));
        }
        let (end, oddities) = (Timestamp(now), Oddities::NONE);
        sink.accept(&Event::RangeEnd { range: &range, end, oddities, trace_id: None });
        sink.accept(&Event::RangeDone(&range, &RangeWork::default()));
    }
}

fn launch(index: u64) -> Launch {
    let arguments = "c10::BFloat16, std::array<char*, 3ul>, ".repeat(index as usize % 6);
    let name = format!("void at::native::elementwise_kernel<{arguments}{index}>(int)");
    let kernel = Kernel {
        symbol: Arc::new(KernelSymbol::new(index, &name, None)),
        dispatch_id: index,
        queue: 1,
        grid: Dim3([65_536, 1, 1]),
        workgroup: Dim3([256, 1, 1]),
        lds_bytes: 0,
        scratch_bytes: 0,
    };
    let launch = Launch::new(Work::Kernel(kernel), Some(GpuId(0)));
    Launch { thread: Some(THREAD), stream: Some(StreamId(1)), ..launch }
}

fn range() -> Range {
    Range {
        id: RangeId(0),
        parent: None,
        depth: 0,
        kind: RangeKind::PushPop,
        thread: THREAD,
        start: Timestamp(0),
        name: Name::new("step"),
        contexts: Vec::new(),
        correlation: None,
    }
}

fn roctap(rate: u64, detail: Detail, url: &str) {
    let file = Box::new(|_: &[u8]| Ok(()));
    let settings = Settings {
        detail,
        network: true,
        write_all: false,
        live: false,
        file,
        prepare_thread: || {},
    };
    let lookup = |name: &str| (name == "OTEL_EXPORTER_OTLP_ENDPOINT").then(|| url.to_owned());
    let mut exporter = OtlpExporter::new(settings, &lookup).unwrap();
    play(rate, &mut exporter);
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
    play(rate, &mut |event: &Event<'_>| {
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

/// Millions of events a second, the best of three: of the feeding thread, and of all threads.
fn measure(run: impl Fn()) -> [f64; 2] {
    let clocks = [ClockId::ThreadCPUTime, ClockId::ProcessCPUTime];
    let now = |clock| Duration::try_from(clock_gettime(clock)).unwrap();
    (0..3).fold([0.0; 2], |best, _| {
        let before = clocks.map(now);
        run();
        let rate =
            |index: usize| EVENTS as f64 / 1e6 / (now(clocks[index]) - before[index]).as_secs_f64();
        [0, 1].map(|index| rate(index).max(best[index]))
    })
}

fn main() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || accept_all(&stream));
        }
    });
    let peer = measure(|| peer(60_000));
    println!("{:42}{:>17}{:>17}", "million events a CPU second", "feeding thread", "all threads");
    let print = |name: &str, rates: [f64; 2]| {
        let [own, all] = [0, 1].map(|i| format!("{:.2} ({:.1}x)", rates[i], rates[i] / peer[i]));
        println!("{name:42}{own:>17}{all:>17}");
    };
    print("opentelemetry_sdk", peer);
    print("roctap, detail all", measure(|| roctap(60_000, Detail::All, &url)));
    for rate in [10_000, 60_000, 460_000] {
        let name = format!("roctap, detail auto, {rate} a second");
        print(&name, measure(|| roctap(rate, Detail::Auto, &url)));
    }
}
