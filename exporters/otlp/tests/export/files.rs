//! Sending saved files.

use roctap_otlp::{Error, Report, send};

use crate::delivery::{AMPLE, run};
use crate::program::{Program, lookup};
use crate::server::{Reply, Server};

fn send_text(text: &str, server: &Server) -> Result<Report, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.otlp.jsonl");
    std::fs::write(&path, text).unwrap();
    let timeout = ("OTEL_EXPORTER_OTLP_TIMEOUT", AMPLE);
    send(&[path], &lookup(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &server.url), timeout]))
}

#[test]
fn a_file_arrives_as_it_was_saved() {
    let (_, saved) = run(Program::new(&[]));
    let text = &saved.text;
    for variant in [
        text.clone(),
        text.trim_end().to_owned(),
        format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")),
        format!("{text}\0\0\0\0"),
    ] {
        let server = Server::start(&[Reply::Accept], None);
        let report = send_text(&variant, &server).unwrap();
        assert!(report.is_delivered() && report.messages.is_empty(), "{report:?}");
        assert_eq!(server.log.lock().unwrap().accepted.spans, saved.spans);
    }
}

#[test]
fn a_torn_end_is_a_warning_wherever_it_is_torn() {
    let mut program = Program::new(&[]);
    program.step("étape", "gemm");
    let text = program.finish().1.text;
    let server = Server::start(&[Reply::Accept], None);
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    for line in text.lines() {
        for cut in (1..line.len()).step_by(7).chain(line.find('é').map(|start| start + 1)) {
            paths.push(folder.path().join(paths.len().to_string()));
            std::fs::write(paths.last().unwrap(), &line.as_bytes()[..cut]).unwrap();
        }
    }
    let report = send(&paths, &lookup(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &server.url)])).unwrap();
    assert!(report.produced == 0 && report.messages[0].contains("line 1 is cut off"), "{report:?}");
}

#[test]
fn a_bad_line_is_named_and_holds_nothing_back() {
    let (_, saved) = run(Program::new(&[]));
    for bad in ["{\"resourceSpans\": [", "{}", "Kind,Name", "{\"resourceSpans\": 3}"] {
        let server = Server::start(&[Reply::Accept], None);
        let text = saved.text.replacen('\n', &format!("\n{bad}\n"), 1);
        let error = send_text(&text, &server).unwrap_err().to_string();
        assert!(error.contains("saved.otlp.jsonl: line 2 is not"), "{error}");
        assert_eq!(server.log.lock().unwrap().accepted.spans.len(), 9);
    }
}

#[test]
fn what_is_refused_stays_saved() {
    let (_, saved) = run(Program::new(&[]));
    let report = send_text(&saved.text, &Server::start(&[Reply::Refuse], None)).unwrap();
    assert_eq!((report.saved, report.is_delivered()), (9, false));
}
