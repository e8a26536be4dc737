//! The rows, in Markdown.

use crate::measure::Cost;

pub(crate) const PEER_HEAD: &str =
    "| Measure | roctap | Peer | Peer's | Ratio | Goal |\n|---|---|---|---|---|---|";
pub(crate) const GROWTH_HEAD: &str = "| Feature | Small | Large | Seconds | Growth of the time per item | Peak MiB |\n\
     |---|---|---|---|---|---|";

/// What roctap's figure should be.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    None,
    RatioAtMost(f64),
    RatioAtLeast(f64),
    AtMost(f64),
    AtLeast(f64),
}

fn ratio(value: f64) -> String {
    match value {
        ..0.01 => format!("1/{:.0}", 1.0 / value),
        ..0.5 => format!("1/{:.1}", 1.0 / value),
        _ => format!("{value:.2}×"),
    }
}

/// `theirs` is `None` if there is no peer, or if it could not be run.
pub(crate) fn beside(measure: &str, ours: f64, peer: &str, theirs: Option<f64>, goal: Goal) {
    let relative = theirs.map(|theirs| ours / theirs);
    let (goal, met) = match goal {
        Goal::None => (String::new(), None),
        Goal::RatioAtMost(most) => (format!("≤ {}", ratio(most)), relative.map(|it| it <= most)),
        Goal::RatioAtLeast(least) => {
            (format!("≥ {}", ratio(least)), relative.map(|it| it >= least))
        }
        Goal::AtMost(most) => (format!("≤ {most}"), Some(ours <= most)),
        Goal::AtLeast(least) => (format!("≥ {least}"), Some(ours >= least)),
    };
    let verdict = met.map_or("", |met| if met { ", met" } else { ", **missed**" });
    let absent = if peer.is_empty() { "" } else { "not run" };
    let theirs = theirs.map_or(absent.into(), |theirs| format!("{theirs:.1}"));
    let relative = relative.map(ratio).unwrap_or_default();
    println!("| {measure} | {ours:.1} | {peer} | {theirs} | {relative} | {goal}{verdict} |");
}

pub(crate) fn alone(measure: &str, ours: f64, goal: Goal) {
    beside(measure, ours, "", None, goal);
}

/// Runs a feature on a tenth of `large` items, and on all. Growth above 1× is a fault.
pub(crate) fn at_two_sizes(feature: &str, large: u64, mut run: impl FnMut(u64) -> Cost) {
    let small = large / 10;
    let [less, more] = [small, large].map(&mut run);
    println!(
        "| {feature} | {small} | {large} | {:.2}, {:.2} | {:.2}× | {:.0}, {:.0} |",
        less.wall_nanos / 1e9,
        more.wall_nanos / 1e9,
        more.cpu_nanos / 10.0 / less.cpu_nanos,
        less.peak_mib,
        more.peak_mib
    );
}
