//! `roctap run --ucx-trace` on real UCX and Open MPI, between workers and ranks of this machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use roctap_integration::command::{command, outputs, roctap, succeed, trace};
use roctap_integration::perfetto::{column, numbers, query};
use roctap_integration::{rocm, skip, workspace};
use roctap_ucx_report::Function;
use serde_json::json;
use tempfile::TempDir;

const TRANSFERS: &str = "from slice where category = 'ucx_transfer'";
const CALLS: &str = "from slice where category = 'ucx_api'";
const BYTES: &str = "extract_arg(arg_set_id, 'debug.bytes')";
const TAG: &str = "extract_arg(arg_set_id, 'debug.tag')";
const UNFINISHED: &str = "extract_arg(arg_set_id, 'debug.odd') = 'unfinished'";

/// A folder for programs and their traces.
struct Folder(TempDir);

impl Folder {
    /// `None`, after saying that `what` is skipped, without UCX's headers.
    fn new(what: &str) -> Option<Self> {
        let probe = Command::new("cc")
            .args(["-E", "-include", "ucp/api/ucp.h", "-xc", "/dev/null"])
            .output();
        if !probe.is_ok_and(|probe| probe.status.success()) {
            skip(what, "no C compiler with UCX's headers");
            return None;
        }
        Some(Self(TempDir::new().unwrap()))
    }

    fn compile(&self, compiler: &str, name: &str, flags: &[&str]) -> PathBuf {
        let program = self.0.path().join(name);
        let source = workspace().join(format!("integration/tests/ucx/{name}.c"));
        output(Command::new(compiler).arg(source).args(flags).arg("-o").arg(&program));
        program
    }

    fn compile_with_ucx(&self, name: &str) -> PathBuf {
        self.compile("cc", name, &["-lucp", "-lucs", "-pthread"])
    }

    /// What to put before a program to trace it.
    fn tracer(&self) -> Command {
        let mut command = roctap(self.0.path());
        command.args(["run", "--ucx-trace", "--"]);
        command
    }

    fn traces(&self) -> Vec<PathBuf> {
        outputs(self.0.path(), ".pftrace")
    }

    fn only_trace(&self) -> PathBuf {
        trace(self.0.path())
    }
}

/// The standard output of a command that succeeds, with UCX kept to this machine.
fn output(command: &mut Command) -> String {
    succeed(command.env("UCX_TLS", "sm,self")).stdout
}

fn sorted<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut lines: Vec<&str> = lines.into_iter().collect();
    lines.sort_unstable();
    lines
}

fn texts(rows: &serde_json::Value) -> Vec<String> {
    let mut texts: Vec<String> =
        column(rows).iter().map(|text| text.as_str().unwrap().into()).collect();
    texts.sort_unstable();
    texts
}

/// Holds a trace against a program's own lines of "function bytes".
fn assert_matches_ledger(trace: &Path, printed: &str) {
    let ledger = || printed.lines().filter(|line| line.starts_with("ucp_"));
    let call_of = "(select id, ts, dur, name, extract_arg(arg_set_id, 'debug.corr_id') as corr_id";
    let [calls, transfers, unfinished, joined, rates] = query(
        trace,
        [
            &format!("select name {CALLS}"),
            &format!("select name || ' ' || {BYTES} {TRANSFERS}"),
            &format!("select name {TRANSFERS} and {UNFINISHED}"),
            &format!(
                "select count(*) from {call_of} {CALLS}) join {call_of} {TRANSFERS}) using (corr_id, ts, name)"
            ),
            "select cast(sum(value) / 100 as int) from counter join track on track.id = track_id \
             where name glob 'UCX bytes *'",
        ],
    );
    assert_eq!(texts(&calls), sorted(ledger().map(|line| line.split_once(' ').unwrap().0)));
    let moved = sorted(ledger().filter(|line| !line.starts_with("ucp_worker_fence")));
    assert_eq!(texts(&transfers), moved);
    assert_eq!(unfinished, json!([]));
    assert_eq!(column(&joined), [moved.len()]);
    let bytes = moved.iter().map(|line| line.split_once(' ').unwrap().1.parse::<u64>().unwrap());
    assert_eq!(column(&rates), [bytes.sum::<u64>()]);
}

#[test]
fn every_function_is_traced_with_its_bytes_and_the_program_sees_no_change() {
    let Some(folder) = Folder::new("every UCX function") else { return };
    let program = folder.compile_with_ucx("every_function");
    let printed = output(folder.tracer().arg(&program));
    assert_eq!(printed, output(&mut command(&program, folder.0.path())));
    assert_matches_ledger(&folder.only_trace(), &printed);

    let called: BTreeSet<&str> =
        printed.lines().filter_map(|line| line.split(' ').next()).collect();
    let missed: Vec<_> =
        Function::ALL.iter().filter(|function| !called.contains(function.name())).collect();
    assert!(missed.is_empty(), "the program never calls {missed:?}");
}

#[test]
fn ucx_may_be_loaded_late_locally_and_again() {
    let Some(folder) = Folder::new("UCX loaded late") else { return };
    let library = folder.compile("cc", "every_function", &["-shared", "-fPIC", "-lucp", "-lucs"]);
    let loader = folder.compile("cc", "load_late", &["-ldl"]);
    let printed = output(folder.tracer().arg(loader).arg(library));
    assert_matches_ledger(&folder.only_trace(), &printed);
}

#[test]
fn threads_that_share_a_worker_keep_their_own_transfers() {
    let Some(folder) = Folder::new("UCX from several threads") else { return };
    let printed = output(folder.tracer().arg(folder.compile_with_ucx("threads")));
    assert_matches_ledger(&folder.only_trace(), &printed);
}

#[test]
fn late_failed_and_unseen_ends_are_told_apart_and_a_child_has_its_own_trace() {
    let Some(folder) = Folder::new("odd ends of UCX transfers") else { return };
    output(folder.tracer().arg(folder.compile_with_ucx("odd_ends")));
    let result = "ifnull(extract_arg(arg_set_id, 'debug.result'), 0)";
    let receives = format!(
        "select printf('tag %d: %d bytes, result %d, unfinished %d', {TAG}, {BYTES}, {result}, {UNFINISHED}) \
         {TRANSFERS} and name glob '*recv*'"
    );
    let mut traces: Vec<_> = (folder.traces().into_iter())
        .map(|trace| (texts(&query(&trace, [&receives])[0]), trace))
        .collect();
    traces.sort();
    let [(in_parent, parent), (in_child, _)] = traces.try_into().unwrap();
    let expected = [
        "tag 1: 4 bytes, result 0, unfinished 0",
        "tag 2: 0 bytes, result -16, unfinished 0",
        "tag 3: 0 bytes, result 0, unfinished 1",
        "tag 4: 0 bytes, result 0, unfinished 1",
        "tag 7: 4 bytes, result 0, unfinished 0",
    ];
    assert_eq!(in_parent, expected);
    assert_eq!(in_child, ["tag 6: 0 bytes, result -16, unfinished 0"]);

    let [waited, refused, nested, at_once] = numbers(
        &parent,
        [
            &format!("select max(dur) {TRANSFERS} and {TAG} = 1"),
            &format!("select {result} {CALLS} and {TAG} = 5"),
            &format!("select count(*) {CALLS} and parent_id in (select id {CALLS} and {TAG} = 7)"),
            &format!(
                "select count(*) {TRANSFERS} and {TAG} = 3 and (ts, dur) in (select ts, dur {CALLS})"
            ),
        ],
    );
    assert!(waited >= 300_000_000, "the receive lasted {waited} ns, less than the program slept");
    assert_eq!([refused, nested, at_once], [-2, 1, 1]);
}

#[test]
fn ucx_and_the_sdk_share_one_trace_and_its_pauses() {
    let what = "UCX beside the SDK";
    let Some((folder, root)) = Folder::new(what).zip(rocm(what)) else { return };
    let path = root.display();
    let search =
        [format!("-I{path}/include"), format!("-L{path}/lib"), format!("-Wl,-rpath,{path}/lib")];
    let flags = [&search[0], &search[1], &search[2], "-lucp", "-lucs", "-lrocprofiler-sdk-roctx"];
    let program = folder.compile("cc", "with_roctx", &flags);
    output(folder.tracer().arg(program).env("ROCM_PATH", &root));
    let in_range = "parent_id in (select id from slice where name = 'exchange')";
    let [transfers, calls] = query(
        &folder.only_trace(),
        [
            &format!("select name || ' ' || {TAG} || ' ' || {BYTES} {TRANSFERS}"),
            &format!("select name || ' ' || {TAG} {CALLS} and {in_range}"),
        ],
    );
    assert_eq!(
        texts(&transfers),
        ["ucp_tag_recv_nbx 1 4", "ucp_tag_recv_nbx 3 4", "ucp_tag_send_nbx 3 4"]
    );
    assert_eq!(texts(&calls), ["ucp_tag_recv_nbx 3", "ucp_tag_send_nbx 3"]);
}

#[test]
fn a_program_that_never_calls_ucx_leaves_no_trace() {
    let folder = Folder(TempDir::new().unwrap());
    let maps = output(folder.tracer().args(["cat", "/proc/self/maps"]));
    assert!(maps.contains("libroctap_ucx.so") && !maps.contains("libroctap.so"), "{maps}");
    assert_eq!(folder.traces(), Vec::<PathBuf>::new());
}

#[test]
fn each_mpi_rank_shows_what_it_sent_and_received() {
    let Some(folder) = Folder::new("UCX under Open MPI") else { return };
    let components = Command::new("ompi_info").output().map(|info| info.stdout).unwrap_or_default();
    if !String::from_utf8_lossy(&components).contains("pml: ucx") {
        return skip("UCX under Open MPI", "no Open MPI with UCX");
    }
    let tracer = folder.tracer();
    let printed = output(
        command("mpirun", folder.0.path())
            .args("--allow-run-as-root --oversubscribe -n 2 --mca pml ucx".split(' '))
            .args("--mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=sm,self".split(' '))
            .arg(tracer.get_program())
            .args(tracer.get_args())
            .arg(folder.compile("mpicc", "mpi_ring", &[])),
    );
    // Open MPI keeps the program's tag in the top 24 bits of UCX's.
    let messages = |direction| {
        format!("select ({TAG} >> 40) || ' ' || {BYTES} {TRANSFERS} and name glob '*{direction}*'")
    };
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    assert_eq!(folder.traces().len(), 2);
    for trace in folder.traces() {
        let polls = "select sum(value) > 0 from counter join track on track.id = track_id where name glob 'UCX polls *'";
        let [sends, receives, polled] =
            query(&trace, [&messages("send"), &messages("recv"), polls]);
        sent.extend(texts(&sends));
        received.extend(texts(&receives));
        assert_eq!(column(&polled), [1]);
    }
    assert_eq!(sorted(sent.iter().map(String::as_str)), sorted(printed.lines()));
    assert_eq!(sorted(received.iter().map(String::as_str)), sorted(printed.lines()));
}
