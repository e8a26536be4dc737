//! `roctap doctor`, on set-ups that are each wrong in a known way.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use roctap_integration::command::{roctap, run, succeed};
use roctap_integration::{rocm, workspace};

/// The report, with single spaces between its words.
fn report(command: &mut Command) -> String {
    let ran = run(command);
    assert_eq!(ran.status.success(), !ran.stdout.contains("FAIL"), "{ran:?}");
    assert!(ran.stdout.matches("fix: ").count() >= ran.stdout.matches("FAIL").count(), "{ran:?}");
    ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(report: &str, expected: &[&str]) {
    for words in expected {
        assert!(report.contains(words), "no {words:?} in: {report}");
    }
}

/// With `rocm`, the runtime reports to its rocprofiler-register.
fn build_hip(folder: &Path, rocm: Option<&Path>) {
    fs::create_dir_all(folder).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"]).arg(folder.join("libamdhip64.so"));
    cc.arg(workspace().join("integration/tests/doctor/hip.c"));
    if let Some(rocm) = rocm {
        let table =
            fs::read_to_string(workspace().join("plugin/sdk/src/tables/hip_runtime.txt")).unwrap();
        let names = table.lines().filter_map(|line| line.split(' ').next());
        cc.args((1..).zip(names).map(|(slot, name)| format!("-DSLOT_{name}={slot}")));
        cc.arg(rocm.join("lib/librocprofiler-register.so"));
        cc.arg(format!("-Wl,-rpath,{}/lib", rocm.display()));
    }
    succeed(&mut cc);
}

#[test]
fn finds_what_is_wrong_in_a_python_environment_and_the_variables() {
    let folder = tempfile::tempdir().unwrap();
    let torch = folder.path().join("venv/lib/python3.13/site-packages/torch/lib");
    build_hip(&torch, None);
    fs::write(torch.join("librocprofiler-sdk.so"), "damaged").unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    let mut doctor = roctap(folder.path());
    doctor.args(["doctor", "-d", "file/out"]).env("VIRTUAL_ENV", folder.path().join("venv")).envs(
        [
            ("ROCPROFILER_REGISTER_ENABLED", "Off"),
            ("ROCP_TOOL_LIBRARIES", &format!("{}/gone.so:other.so", folder.path().display())),
            ("ROCTAP_KEEP", "much"),
        ],
    );
    assert_says(
        &report(&mut doctor),
        &[
            "ok plugin",
            &format!("FAIL SDK {}/librocprofiler-sdk.so: file too short", torch.display()),
            "torch/lib/libamdhip64.so lacks rocprofiler-register",
            "FAIL variables ROCPROFILER_REGISTER_ENABLED=Off",
            "gone.so, which aborts",
            "ignores the last entry",
            "FAIL variables ROCTAP_KEEP",
            "FAIL output cannot write to file/out",
        ],
    );
}

#[test]
fn asks_the_collector_and_keeps_its_headers_out_of_the_report() {
    let folder = tempfile::tempdir().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            let status = if head.contains(&"key: right".into()) { "200 OK" } else { "401 No" };
            write!(&stream, "HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                .unwrap();
            lines.for_each(drop);
        }
    });
    let with = |headers| {
        let settings =
            [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint), ("OTEL_EXPORTER_OTLP_HEADERS", headers)];
        let mut doctor = roctap(folder.path());
        report(doctor.arg("doctor").envs(settings).env("OTEL_EXPORTER_OTLP_TIMEOUT", "0"))
    };
    assert_says(&with("key=right"), &["ok OTLP", "ok output", "ok variables"]);
    let refused = with("key=s3cret");
    assert_says(&refused, &["FAIL OTLP", "401", "OTEL_EXPORTER_OTLP_PROTOCOL"]);
    assert!(!refused.contains("s3cret"), "{refused}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "the doctor left something behind");
}

#[test]
fn the_self_test_tells_traced_calls_from_missing_kernels() {
    let Some(rocm) = rocm("doctor's self-test") else { return };
    let folder = tempfile::tempdir().unwrap();
    // The doctor takes the first runtime that it finds, and that must not be a real one.
    let lib = folder.path().join("lib");
    build_hip(&lib, Some(&rocm));
    for name in ["librocprofiler-sdk.so.1", "librocprofiler-sdk-roctx.so.1"] {
        std::os::unix::fs::symlink(rocm.join("lib").join(name), lib.join(name)).unwrap();
    }
    let mut doctor = roctap(folder.path());
    doctor
        .args(["doctor", "--gpu"])
        .env("ROCM_PATH", folder.path())
        .env("LD_LIBRARY_PATH", rocm.join("lib"));
    assert_says(
        &report(doctor.env("ROCTAP_KERNEL_TRACE", "1")),
        &[
            "ok SDK rocprofiler-sdk 1.",
            "ok HIP",
            "ok self-test ran with HIP 7.1",
            "ok calls 5 of 5",
            "ok range",
            "FAIL kernel 0 traced",
            "FAIL copies 0 of",
        ],
    );
}
