//! Whatever the collector does, every span is accounted for and none is lost while the disk works.

use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use roctap_otlp::{Detail, Report, Settings, check_collector};

use crate::program::{Program, SECOND, lookup, to_file};
use crate::received::Received;
use crate::server::{PROTOCOLS, Reply, Server};

const SECRET: &str = "hunter2";
/// A timeout in milliseconds that no busy machine reaches.
pub(crate) const AMPLE: &str = "180000";

/// A program whose spans go to `server`.
pub(crate) fn connect(
    server: &Server,
    more: &[(&str, &str)],
    change: impl FnOnce(&mut Settings),
) -> Program {
    let (mut settings, file) = to_file(Detail::Auto);
    settings.network = true;
    change(&mut settings);
    let common = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", server.url.as_str()),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20hunter2"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", AMPLE),
    ];
    Program::with((settings, file), &[&common, more].concat(), None)
}

/// Three batches of three spans.
pub(crate) fn run(mut program: Program) -> (Report, Received) {
    for _ in 0..3 {
        program.step("step", "gemm");
        program.wait(SECOND);
    }
    let (report, file) = program.finish();
    assert_eq!(report.produced, 9);
    assert!(!format!("{report:?}{}", file.text).contains(SECRET), "{report:?}");
    (report, file)
}

fn counts(report: &Report) -> [u64; 4] {
    [report.delivered, report.rejected, report.saved, report.dropped]
}

#[test]
fn each_answer_is_accounted_for() {
    use Reply::{Accept, Crash, Refuse, RejectSome, Throttle};
    for protocol in PROTOCOLS {
        for (script, expected, requests, message) in [
            (&[Accept][..], [9, 0, 0, 0], 3, ""),
            (&[Throttle, Throttle, Accept], [9, 0, 0, 0], 5, ""),
            (&[Accept, Crash, Crash, Accept], [9, 0, 0, 0], 5, ""),
            (&[Accept, RejectSome], [5, 4, 0, 0], 3, "rejected some data: no entry"),
            (&[Accept, Refuse], [3, 0, 6, 0], 3, "Unauth"),
        ] {
            let server = Server::start(script, None);
            let variables = [("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)];
            let (report, file) = run(connect(&server, &variables, |_| {}));
            let seen = (counts(&report), server.log.lock().unwrap().requests.len());
            assert_eq!(seen, (expected, requests), "{protocol} {script:?} {report:?}");
            assert_eq!(file.spans.len() as u64, report.saved);
            assert!(report.messages.concat().contains(message), "{report:?}");
            assert_eq!(report.messages.is_empty(), message.is_empty(), "{report:?}");
        }
    }
}

#[test]
fn an_absent_hung_or_ever_busy_collector_leaves_all_in_the_file() {
    for protocol in PROTOCOLS {
        let scripted = [Reply::Hang, Reply::Throttle].map(|reply| Server::start(&[reply], None));
        for server in scripted.iter().chain([&Server::down()]) {
            let variables =
                [("OTEL_EXPORTER_OTLP_PROTOCOL", protocol), ("OTEL_EXPORTER_OTLP_TIMEOUT", "50")];
            let (report, file) = run(connect(server, &variables, |_| {}));
            assert_eq!((counts(&report), file.spans.len()), ([0, 0, 9, 0], 9), "{report:?}");
            assert!(report.messages[0].contains(server.url.trim_prefix("http://")), "{report:?}");
        }
    }
}

#[test]
fn a_live_program_waits_for_no_collector() {
    for server in [Server::start(&[Reply::Hang], None), Server::down()] {
        let unlimited = [("OTEL_EXPORTER_OTLP_TIMEOUT", "0")];
        let (sender, lines) = mpsc::channel();
        let mut program = connect(&server, &unlimited, |settings| {
            settings.live = true;
            settings.file =
                Box::new(move |line| sender.send(line.to_vec()).map_err(io::Error::other));
        });
        // More batches than the network's queue holds.
        for _ in 0..100 {
            program.step("step", "gemm");
            program.wait(SECOND);
        }
        let exit = Instant::now();
        let (report, _) = program.finish();
        // A busy machine may use up the exit's time. Its threads then finish the file after it.
        let was_cut_short = exit.elapsed() >= Duration::from_millis(1800);
        let lines = std::iter::from_fn(|| lines.recv_timeout(Duration::from_mins(3)).ok());
        let file = Received::from_json(&lines.flatten().collect::<Vec<_>>());
        assert_eq!((report.delivered, file.spans.len()), (0, 300), "{report:?}");
        assert!(was_cut_short || report.saved == 300 && !file.metrics.is_empty(), "{report:?}");
    }
}

#[test]
fn a_broken_or_hung_disk_drops_and_says_so() {
    let broken = |_: &[u8]| Err(io::ErrorKind::StorageFull.into());
    let hung = |_: &[u8]| loop {
        std::thread::park();
    };
    for (file, live, message) in [
        (broken as fn(&[u8]) -> io::Result<()>, false, "spans and metrics are dropped"),
        (hung, true, "not complete at exit"),
    ] {
        let server = Server::start(&[Reply::Refuse], None);
        let change =
            |settings: &mut Settings| (settings.live, settings.file) = (live, Box::new(file));
        let (report, _) = run(connect(&server, &[], change));
        assert_eq!(counts(&report), [0, 0, 0, 9], "{report:?}");
        assert!(report.messages.concat().contains(message), "{report:?}");
    }
}

#[test]
fn a_web_page_is_no_delivery() {
    let (report, _) = run(connect(&Server::start(&[Reply::WebPage], None), &[], |_| {}));
    assert_eq!(counts(&report), [0, 0, 9, 0]);
}

#[test]
fn with_both_formats_the_file_has_each_span_once() {
    let server = Server::start(&[Reply::Accept, Reply::Refuse], None);
    let (report, file) = run(connect(&server, &[], |settings| settings.write_all = true));
    assert_eq!((counts(&report), file.spans.len()), ([3, 0, 6, 0], 9));
}

#[test]
fn requests_carry_the_headers_and_are_compressed() {
    for protocol in PROTOCOLS {
        let server = Server::start(&[Reply::Accept], None);
        let variables = [
            ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ];
        assert!(run(connect(&server, &variables, |_| {})).0.is_delivered());
        let log = server.log.lock().unwrap();
        let encoding = if protocol == "grpc" { "grpc-encoding" } else { "content-encoding" };
        assert_eq!(log.requests[0]["authorization"], "Bearer hunter2");
        assert_eq!(log.requests[0][encoding], "gzip");
        assert_eq!(log.accepted.spans.len(), 9);
    }
}

#[test]
fn a_check_asks_only_about_what_would_be_sent() {
    let server = Server::start(&[Reply::Refuse], None);
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", server.url.as_str());
    let complaints = |variables: &[(&str, &str)]| {
        let variables = [variables, &[("OTEL_EXPORTER_OTLP_TIMEOUT", AMPLE)]].concat();
        check_collector(&lookup(&variables)).unwrap().map(|messages| messages.len())
    };
    assert_eq!(complaints(&[endpoint]), Some(1));
    assert_eq!(complaints(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]), Some(0));
    assert_eq!(
        complaints(&[("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", &format!("{}/metrics", server.url))]),
        Some(0)
    );
    assert_eq!(complaints(&[endpoint, ("OTEL_SDK_DISABLED", "true")]), None);
    assert_eq!(complaints(&[(endpoint.0, "")]), None);
}
