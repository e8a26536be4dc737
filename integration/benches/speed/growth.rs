//! The other features, through the commands that users call, at two sizes.

use std::path::Path;

use roctap_integration::command::{outputs, roctap};
use roctap_integration::simulation::Sdk;

use crate::measure::{self, Cost, of_command};
use crate::program::{Tool, run};
use crate::recordings::{write_csv, write_samples_csv};
use crate::table::at_two_sizes;
use crate::{otlp, thread_trace};

/// On the stand-in: AMD's SDK itself takes quadratic time to load and unload kernels.
pub(crate) fn of_the_plugin() {
    let long = "x".repeat(5000);
    for (feature, large, script) in [
        ("Distinct kernel names", 100_000, "kernels=N:k{}".to_owned()),
        (
            "Streams of 1,000 kernels each",
            567,
            "repeat=N stream=s{} repeat=1000 launch end end".into(),
        ),
        ("Kernel names of 5,000 characters", 20_000, format!("kernels=N:{long}{{}}")),
        ("Range texts of 5,000 characters", 200_000, format!("repeat=N push={long}{{}} pop end")),
        ("Short-lived threads", 50_000, "repeat=N threads=1 launch end end".into()),
    ] {
        let script = |count: u64| script.replace('N', &count.to_string());
        at_two_sizes(feature, large, |count| {
            run(&Sdk::StandIn, Tool::Roctap("--hip-trace"), &script(count)).cost
        });
    }
}

/// Runs `roctap ARGUMENTS` in a folder where `prepare` has made `in`.
fn on_input(prepare: impl FnOnce(&Path), arguments: &str, words: &str) -> Cost {
    let folder = measure::folder();
    let input = folder.path().join("in");
    std::fs::create_dir(&input).expect("a folder");
    prepare(&input);
    let mut command = roctap(folder.path());
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &*otlp::LISTENER);
    command.envs(thread_trace::decoder_folder().map(|path| ("ROCTAP_ATT_LIBRARY_PATH", path)));
    of_command(command.args(arguments.split(' ')), words)
}

pub(crate) fn of_the_commands() {
    let csv =
        |events: u64| move |input: &Path| write_csv(input, events).expect("the disk has room");
    // Turns the CSV into roctap's own output.
    let converted = |events: u64, flags: &'static str| {
        move |input: &Path| {
            let folder = measure::folder();
            csv(events)(folder.path());
            of_command(roctap(input).arg("convert").arg(folder.path()).args(flags.split(' ')), "");
            assert!(!outputs(input, "").is_empty());
        }
    };
    let wrote = |events: u64| format!("wrote {events} events");
    at_two_sizes("`replay`, events", 3_000_000, |events| {
        on_input(csv(events), "replay --hip-trace in", &wrote(events))
    });
    at_two_sizes("`stats` of CSV, events", 6_000_000, |events| {
        on_input(csv(events), "stats in", "")
    });
    at_two_sizes("`stats` of a trace, events", 6_000_000, |events| {
        on_input(converted(events, "-f pftrace"), "stats in", "")
    });
    at_two_sizes("`convert` to OTLP, events", 6_000_000, |events| {
        on_input(csv(events), "convert -f otlp in", "delivered")
    });
    at_two_sizes("`send`, spans", 600_000, |events| {
        let spans = converted(events, "-f otlp-json --otlp-detail all -o spans");
        on_input(spans, "send in/roctap-out/spans.otlp.jsonl", "delivered")
    });
    at_two_sizes("`convert` of PC samples", 5_000_000, |samples| {
        let write = |input: &Path| write_samples_csv(input, samples).expect("the disk has room");
        on_input(write, "convert in", &wrote(samples))
    });
    if thread_trace::decoder_folder().is_some() {
        at_two_sizes("`convert` of thread traces, dispatches", 30, |dispatches| {
            on_input(|input| thread_trace::simulate(input, dispatches), "convert in", "none lost")
        });
    }
}
