//! The command's spans, as the real OpenTelemetry Collector receives them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use roctap_integration::collector::{Collector, Totals, attribute, spans_in, times, totals};
use roctap_integration::command::{outputs, roctap, run, start, succeed, trace, wait_until};
use roctap_integration::perfetto::{column, query};
use roctap_integration::shared;
use serde_json::Value;
use tempfile::{TempDir, tempdir};

const KERNELS: &str =
    "Kind,Agent_Id,Queue_Id,Kernel_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp
KERNEL_DISPATCH,1,1,7,gemm,1,5000000000,5000001000
KERNEL_DISPATCH,1,1,7,gemm,2,7000000000,7000002000
";

fn perfetto_totals(trace: &Path) -> Totals {
    let [rows] = query(
        trace,
        ["select category, count(*) n, sum(dur) ns from slice
          where category glob '*_api' or category glob '*memory*' or category = 'kernel_dispatch'
          group by 1"],
    );
    let number = |value: &Value| value.as_u64().unwrap();
    let row = |row: &Value| {
        (row["category"].as_str().unwrap().to_owned(), (number(&row["n"]), number(&row["ns"])))
    };
    rows.as_array().unwrap().iter().map(row).collect()
}

/// The variables for a collector that is waited for however busy the machine is.
fn sending_to(collector: &Collector, protocol: &str) -> Vec<(&'static str, String)> {
    [&collector.variables(protocol)[..], &[("OTEL_EXPORTER_OTLP_TIMEOUT", "0".to_owned())]].concat()
}

/// Runs the command with both formats, and holds the spans and metrics against the trace.
fn compare(
    protocol: &str,
    configure: impl FnOnce(&mut Command) -> &mut Command,
) -> (TempDir, Vec<Value>) {
    let (collector, folder) = (Collector::start(), tempdir().unwrap());
    let mut command = roctap(folder.path());
    let variables = sending_to(&collector, protocol);
    configure(&mut command).args(["-f", "pftrace,otlp"]).envs(variables.clone());
    let said = succeed(&mut command).stderr;
    // A live exit gives the collector a second, which a busy machine may miss.
    let saved = outputs(folder.path(), ".jsonl");
    if !saved.is_empty() {
        assert!(said.contains("had not taken everything at exit"), "{said}");
        succeed(roctap(folder.path()).arg("send").args(&saved).envs(variables));
    }
    let (mut spans, expected) = (collector.spans(), perfetto_totals(&trace(folder.path())));
    if saved.is_empty() {
        assert!(said.contains(&format!("{0} spans: {0} delivered", spans.len())), "{said}");
    } else {
        // The request that was under way may have arrived twice.
        let mut seen = BTreeSet::new();
        spans.retain(|span| seen.insert(span["spanId"].to_string()));
    }
    assert!(!expected.is_empty());
    assert_eq!(totals(&spans), expected, "{command:?}\n{said}");

    let ids: BTreeSet<_> = spans.iter().map(|span| span["spanId"].as_str()).collect();
    let mut parents = spans.iter().map(|span| span["parentSpanId"].as_str());
    assert!(parents.all(|parent| parent.is_none_or(str::is_empty) || ids.contains(&parent)));

    // Each process has its own running totals.
    let mut latest = BTreeMap::<(String, String), u64>::new();
    for (resource, metric) in collector.metrics() {
        let points =
            metric["sum"]["dataPoints"].as_array().filter(|_| metric["name"] == "roctap.events");
        for point in points.into_iter().flatten() {
            let kind = attribute(point, "roctap.kind").unwrap().to_owned();
            let process = attribute(&resource, "service.instance.id").unwrap().to_owned();
            let most = latest.entry((kind, process)).or_default();
            *most = point["asInt"].as_str().unwrap().parse::<u64>().unwrap().max(*most);
        }
    }
    let mut counted = BTreeMap::<String, u64>::new();
    latest.into_iter().for_each(|((kind, _), count)| *counted.entry(kind).or_default() += count);
    assert_eq!(counted, expected.into_iter().map(|(kind, (count, _))| (kind, count)).collect());
    (folder, spans)
}

#[test]
fn the_demos_spans_add_up_to_its_trace() {
    for protocol in ["grpc", "http/protobuf", "http/json"] {
        compare(protocol, |command| {
            command.arg("demo").env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        });
    }
}

#[test]
fn a_busy_job_is_folded_and_still_adds_up() {
    let (_, spans) = compare("grpc", |command| command.args(["demo", "--seconds", "2"]));
    assert!(spans.iter().any(|span| attribute(span, "roctap.folded.count").is_some()));
}

#[test]
fn ranges_and_their_slices_name_each_other() {
    let (folder, spans) = compare("http/protobuf", |command| command.arg("demo"));
    let trace = trace(folder.path()).canonicalize().unwrap();
    let [ids] =
        query(&trace, ["select distinct string_value from args where key = 'debug.trace_id'"]);
    let ranges = spans.iter().filter(|span| {
        attribute(span, "roctap.kind") == Some("marker_api")
            && attribute(span, "roctap.trace_file") == trace.to_str()
    });
    let named: BTreeSet<String> = ranges.map(|span| span["traceId"].to_string()).collect();
    assert!(!named.is_empty());
    assert_eq!(column(&ids).iter().map(Value::to_string).collect::<BTreeSet<_>>(), named);
}

#[test]
fn each_recordings_spans_add_up_to_its_trace() {
    let Some(recordings) = shared("OTLP of recordings", "recordings") else { return };
    for recording in [
        "csv/causal-conv1d-with-pftrace/out_results.pftrace",
        "csv/causal-conv1d-with-pftrace",
        "csv/hipkittens-matmul",
        "csv/llamacpp-trimmed",
        "csv/sdk-docs",
        "json/tracelens-mi350x-pytorch",
        "rocpd/flydsl-gfx1250",
    ] {
        for protocol in ["grpc", "http/protobuf"] {
            compare(protocol, |command| command.arg("convert").arg(recordings.join(recording)));
        }
    }
}

#[test]
fn what_a_hung_collector_leaves_is_saved_and_sent_later() {
    let (folder, hung) = (tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", hung.local_addr().unwrap())),
        ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=hunter2".to_owned()),
    ];
    let mut demo = roctap(folder.path());
    let said = succeed(demo.args(["demo", "-f", "pftrace,otlp"]).envs(variables.clone())).stderr;
    assert!(said.contains("0 delivered") && said.contains("saved, 0 dropped"), "{said}");
    assert!(said.contains("roctap send"), "{said}");
    let [saved] = outputs(folder.path(), ".otlp.jsonl").try_into().unwrap();
    assert!(!(std::fs::read_to_string(&saved).unwrap() + &said).contains("hunter2"));

    let send = || {
        let mut command = roctap(folder.path());
        command.arg("send").arg(&saved);
        command
    };
    assert!(!run(send().envs(variables).env("OTEL_EXPORTER_OTLP_TIMEOUT", "100")).status.success());
    let collector = Collector::start();
    succeed(send().envs(sending_to(&collector, "grpc")));
    assert_eq!(totals(&collector.spans()), perfetto_totals(&trace(folder.path())));
    assert!(
        collector.metrics().iter().any(|(_, metric)| metric["name"] == "roctap.kernel.duration")
    );
}

#[test]
fn spans_go_out_while_the_program_runs() {
    let (folder, listener) = (tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut demo = roctap(folder.path());
    demo.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()));
    demo.env("OTEL_EXPORTER_OTLP_TIMEOUT", "0").env("OTEL_METRICS_EXPORTER", "none");
    let _running = start(demo.args(["demo", "--seconds", "600", "-f", "otlp"]));
    listener.set_nonblocking(true).unwrap();
    let mut request = String::new();
    wait_until("a request", || {
        listener
            .accept()
            .and_then(|(stream, _)| BufReader::new(stream).read_line(&mut request))
            .is_ok()
    });
    assert_eq!(request, "POST /v1/traces HTTP/1.1\r\n");
}

#[test]
fn a_recording_without_a_wall_clock_is_given_one() {
    const START: u64 = 1_800_000_000_000_000_000;
    let convert = |options: &[&str]| {
        let folder = tempdir().unwrap();
        let input = folder.path().join("kernel_trace.csv");
        std::fs::write(&input, KERNELS).unwrap();
        let modified = std::time::UNIX_EPOCH + std::time::Duration::from_nanos(START);
        std::fs::File::open(&input).unwrap().set_modified(modified).unwrap();
        let mut command = roctap(folder.path());
        let said =
            succeed(command.args(["convert", "-f", "otlp-json"]).args(options).arg(input)).stderr;
        let spans = spans_in(&outputs(folder.path(), ".otlp.jsonl")[0]);
        let all: BTreeSet<u64> = spans.iter().flat_map(times).collect();
        (*all.first().unwrap(), *all.last().unwrap(), said.contains("file's time"))
    };
    assert_eq!(convert(&[]), (START - 2_000_002_000, START, true));
    let given = convert(&["--start-time", "2027-01-15T09:00:00+01:00"]);
    assert_eq!(given, (START, START + 2_000_002_000, false));
}

#[test]
fn a_bad_variable_stops_the_command_before_it_writes() {
    let folder = tempdir().unwrap();
    let mut demo = roctap(folder.path());
    let ran =
        run(demo.args(["demo", "-f", "otlp"]).env("OTEL_EXPORTER_OTLP_ENDPOINT", "not a url"));
    assert!(!ran.status.success() && ran.stderr.contains("OTEL_EXPORTER_OTLP_ENDPOINT"), "{ran:?}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
