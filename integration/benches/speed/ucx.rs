//! `ucx_perftest` in loopback, traced and untraced.

use std::process::Command;

use roctap_integration::command::{command, roctap, succeed};
use roctap_integration::skip;

use crate::measure::{self, least};
use crate::table::{Goal, alone};

/// The median nanoseconds of a message.
fn per_message(perftest: &mut Command) -> f64 {
    least(5, || {
        let ran = succeed(perftest.env("UCX_TLS", "self"));
        let median = ran.stdout.lines().last().and_then(|line| line.split(',').nth(1));
        median.and_then(|cell| cell.trim().parse::<f64>().ok()).expect("microseconds") * 1000.0
    })
}

pub(crate) fn beside_no_tool() {
    if Command::new("ucx_perftest").arg("-h").output().is_err() {
        return skip("UCX", "no ucx_perftest");
    }
    // With the traced calls in what each counts as one message.
    for (test, calls) in [("tag_lat", 1.0), ("tag_bw", 2.0), ("ucp_put_bw", 1.0)] {
        let (folder, flags) =
            (measure::folder(), format!("-l -f -v -t {test} -s 8 -n 3000 -w 1000"));
        let plain = per_message(command("ucx_perftest", folder.path()).args(flags.split(' ')));
        let mut traced = roctap(folder.path());
        traced.args(["run", "--ucx-trace", "--", "ucx_perftest"]).args(flags.split(' '));
        let added = (per_message(&mut traced) - plain) / calls;
        alone(&format!("Added per UCX call in `{test}`, ns"), added, Goal::AtMost(100.0));
    }
}
