//! `ucx_perftest` in loopback, traced and untraced.
//!
//! `cargo bench -p roctap-integration --bench ucx`. A short run fits into the channel, and so shows
//! what a call costs the program. A long one can go no faster than the worker writes it.

use std::process::Command;

use roctap_integration::command::{command, roctap, succeed};

/// Each test with its message size, and the traced calls in what it counts as one message.
const TESTS: [(&str, u32, f64); 4] =
    [("tag_lat", 8, 1.0), ("tag_bw", 8, 2.0), ("ucp_put_bw", 8, 1.0), ("tag_bw", 65_536, 2.0)];

/// The median and the mean nanoseconds of a message.
fn measure(mut perftest: Command, test: &str, bytes: u32, messages: u32) -> [f64; 2] {
    let arguments = format!("-l -f -v -t {test} -s {bytes} -n {messages} -w 1000");
    let ran = succeed(perftest.args(arguments.split(' ')).env("UCX_TLS", "self"));
    let last = ran.stdout.lines().last().expect("a line of results");
    let column =
        |index| last.split(',').nth(index).and_then(|cell| cell.trim().parse::<f64>().ok());
    [1, 3].map(|index| column(index).expect("microseconds") * 1000.0)
}

fn main() {
    println!(
        "test        bytes  messages  untraced ns  traced ns  ratio  added per call: median   mean"
    );
    for (test, bytes, calls) in TESTS {
        for messages in [3000, 500_000] {
            let folder = tempfile::tempdir().expect("a temporary folder");
            let mut tracer = roctap(folder.path());
            tracer.args(["run", "--ucx-trace", "--", "ucx_perftest"]);
            let plain = measure(command("ucx_perftest", folder.path()), test, bytes, messages);
            let traced = measure(tracer, test, bytes, messages);
            let [median, mean] = [0, 1].map(|index| (traced[index] - plain[index]) / calls);
            let (before, after) = (plain[1], traced[1]);
            let ratio = after / before;
            println!(
                "{test:10} {bytes:6} {messages:9} {before:12.0} {after:10.0} {ratio:6.1} {median:23.0} {mean:6.0}"
            );
        }
    }
}
