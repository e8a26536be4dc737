//! What `roctap stats` shows: each table, with its JSON keys and its headings.

use std::cmp::Reverse;
use std::hash::Hash;

use roctap_timeline::Process;
use roctap_timeline::stats::{Durations, Heat, Moved, ProcessStats, Stats, Tally};

use super::table::{Cell, Field, Rows, Table};

const OTHERS: &str = "(all further names)";

/// Every table. A ranking has at most `top` rows.
pub(super) fn tables(stats: &Stats, top: usize) -> [Table; 13] {
    let table = |key, title, rows| Table { key, title, rows };
    let ranges = ranked(
        top,
        &stats.ranges,
        |sums| sums.durations.total(),
        |name, sums, _| {
            let launched = |cell| Cell::from((sums.kernels > 0).then_some(cell));
            let mut row = timed(&sums.durations, None);
            row.insert(2, ("kernel_ns", "Kernel time", launched(Cell::Nanos(sums.kernel_nanos))));
            row.extend([("kernels", "Kernels", launched(Cell::Count(sums.kernels))), named(name)]);
            row
        },
    );
    let kernels = ranked(top, &stats.kernels, Durations::total, |name, durations, all| {
        [timed(durations, Some(all)), vec![named(name)]].concat()
    });
    let calls = ranked(top, &stats.calls, Durations::total, |function, durations, all| {
        let category = function.map(|(category, _)| Cell::text(category.label()));
        let name = named(function.map(|(_, name)| name));
        [timed(durations, Some(all)), vec![("category", "", category.into()), name]].concat()
    });
    let samples = ranked(top, &stats.samples, Heat::samples, |place, heat, all| {
        vec![
            ("samples", "Samples", Cell::Count(heat.samples())),
            ("percent", "Share", Cell::share(heat.samples(), all)),
            ("state", "Mostly", heat.usual_state().map(|state| Cell::text(state.label())).into()),
            named(place),
        ]
    });
    let stalls = ranked(
        top,
        &stats.stalls,
        |cycles| *cycles,
        |place, &cycles, all| {
            let share = ("percent", "Share", Cell::share(cycles, all));
            vec![("cycles", "Cycles", Cell::Count(cycles)), share, named(place)]
        },
    );
    let oddities = ranked(
        top,
        &stats.oddities,
        |count| *count,
        |odd, &count, _| {
            vec![
                ("count", "Count", Cell::Count(count)),
                ("category", "Of", odd.map(|(category, _)| Cell::text(category.label())).into()),
                named(odd.map(|(_, oddities)| oddities)),
            ]
        },
    );
    let notices = ranked(
        top,
        &stats.notices,
        |sum| sum.lost_events,
        |text, sum, _| {
            let lost = ("lost_events", "Lost", Cell::Count(sum.lost_events));
            vec![("count", "Count", Cell::Count(sum.count)), lost, named(text)]
        },
    );
    [
        table("processes", "Processes", processes(stats)),
        table("gpus", "GPUs", gpus(stats)),
        table("kernels", "Kernels", kernels),
        table("copies", "Copies", moved(top, &stats.copies)),
        table("calls", "Calls", calls),
        table("transfers", "Network transfers", moved(top, &stats.transfers)),
        table("ranges", "Ranges", ranges),
        table("idle_gaps", "Longest idle gaps", gaps(top, stats)),
        table("late_ranks", "Last to call a collective", late_ranks(top, stats)),
        table("samples", "PC samples", samples),
        table("stalls", "Stalls in thread traces", stalls),
        table("oddities", "Odd records", oddities),
        table("notices", "Notices", notices),
    ]
}

/// A row for each sum, heaviest first. `row` is also told the weight of all.
fn ranked<K: Clone + Ord + Hash, V: Default>(
    top: usize,
    tally: &Tally<K, V>,
    weight: impl Fn(&V) -> u64,
    row: impl Fn(Option<&K>, &V, u64) -> Vec<Field>,
) -> Rows {
    let mut sums: Vec<_> = tally.iter().collect();
    sums.sort_unstable_by_key(|&(key, sum)| (Reverse(weight(sum)), key));
    let all = sums.iter().map(|(_, sum)| weight(sum)).fold(0, u64::saturating_add);
    Rows::first(top, sums.into_iter().map(|(key, sum)| row(key, sum, all)))
}

fn named(name: Option<impl ToString>) -> Field {
    ("name", "Name", name.map_or_else(|| Cell::text(OTHERS), Cell::text))
}

fn timed(durations: &Durations, all_nanos: Option<u64>) -> Vec<Field> {
    let share = all_nanos.map(|all| ("percent", "Share", Cell::share(durations.total(), all)));
    let sums = [
        ("count", "Count", Cell::Count(durations.count())),
        ("total_ns", "Total", Cell::Nanos(durations.total())),
    ];
    let spread = [
        ("mean_ns", "Mean", Cell::MeanNanos(durations.mean())),
        ("stddev_ns", "", Cell::MeanNanos(durations.standard_deviation())),
        ("min_ns", "", Cell::Nanos(durations.min())),
        ("p50_ns", "Median", Cell::Nanos(durations.percentile(50))),
        ("p90_ns", "", Cell::Nanos(durations.percentile(90))),
        ("p99_ns", "p99", Cell::Nanos(durations.percentile(99))),
        ("max_ns", "", Cell::Nanos(durations.max())),
    ];
    sums.into_iter().chain(share).chain(spread).collect()
}

fn moved<K: Clone + Ord + Hash + std::fmt::Display>(top: usize, tally: &Tally<K, Moved>) -> Rows {
    ranked(
        top,
        tally,
        |moved| moved.durations.total(),
        |name, moved, _| {
            let mut row = timed(&moved.durations, None);
            row.insert(2, ("bytes", "Size", moved.bytes.map(Cell::Bytes).into()));
            row.push(named(name));
            row
        },
    )
}

/// A process's number in the first table. A lone process needs none on the screen.
fn process_number(stats: &Stats, index: usize) -> Field {
    ("process", if stats.processes.len() > 1 { "Process" } else { "" }, Cell::Count(index as u64))
}

fn processes(stats: &Stats) -> Rows {
    let row = |(index, ProcessStats { process, span, .. }): (usize, &ProcessStats)| {
        let Process { pid, name, host, rank, simulated, .. } = process;
        vec![
            process_number(stats, index),
            ("rank", "Rank", rank.map(|rank| Cell::Count(rank.index.into())).into()),
            ("pid", "PID", (*pid != 0).then(|| Cell::Count((*pid).into())).into()),
            ("duration_ns", "Duration", span.map(|span| Cell::Nanos(span.nanos())).into()),
            ("host", "Host", host.as_ref().map(Cell::text).into()),
            ("name", "Name", Cell::text(name)),
            ("gpus", "GPUs", simulated.then(|| Cell::text("simulated")).into()),
        ]
    };
    Rows::all(stats.processes.iter().enumerate().map(row).collect())
}

fn gpus(stats: &Stats) -> Rows {
    let mut rows = Vec::new();
    for (index, own) in stats.processes.iter().enumerate() {
        for (gpu, time) in &own.gpus {
            let (busy, idle) = (time.busy_nanos(), time.idle_nanos());
            let of_rccl =
                |nanos| (time.communication_nanos() > 0).then_some(Cell::Nanos(nanos)).into();
            rows.push(vec![
                process_number(stats, index),
                ("gpu", "GPU", Cell::Count(gpu.0.into())),
                ("busy_ns", "Busy", Cell::Nanos(busy)),
                ("busy_percent", "Share", Cell::share(busy, busy + idle)),
                ("idle_ns", "Idle", Cell::Nanos(idle)),
                ("communication_ns", "RCCL", of_rccl(time.communication_nanos())),
                (
                    "exposed_communication_ns",
                    "Not hidden",
                    of_rccl(time.exposed_communication_nanos()),
                ),
                ("model", "Model", time.model.as_ref().map(Cell::text).into()),
            ]);
        }
    }
    Rows::all(rows)
}

fn gaps(top: usize, stats: &Stats) -> Rows {
    let processes = stats.processes.iter().enumerate();
    let mut gaps: Vec<_> =
        processes.flat_map(|(index, own)| own.gaps.iter().map(move |gap| (index, gap))).collect();
    gaps.sort_by_key(|(_, gap)| Reverse(gap.interval.nanos()));
    let rows = gaps.into_iter().map(|(index, gap)| {
        let start = gap.interval.start;
        let offset = stats.processes[index].span.map(|span| Cell::Nanos(start.since(span.start)));
        vec![
            process_number(stats, index),
            ("gpu", "GPU", Cell::Count(gap.gpu.0.into())),
            ("duration_ns", "Idle", Cell::Nanos(gap.interval.nanos())),
            ("start_ns", "", Cell::Nanos(start.0)),
            ("offset_ns", "At", offset.into()),
            ("thread", "", gap.thread.map(|thread| Cell::Count(thread.0.into())).into()),
            ("range", "In range", gap.range.as_ref().map(Cell::text).into()),
            ("call", "In call", gap.call.as_ref().map(|(name, _)| Cell::text(name)).into()),
            ("call_ns", "For", gap.call.as_ref().map(|(_, nanos)| Cell::Nanos(*nanos)).into()),
            ("next", "Ended by", Cell::text(gap.next_kernel.as_deref().unwrap_or("a copy"))),
        ]
    });
    Rows::first(top, rows)
}

fn late_ranks(top: usize, stats: &Stats) -> Rows {
    let mut ranks: Vec<_> = stats.collectives.lateness().into_iter().collect();
    ranks.sort_by_key(|(_, late)| Reverse(late.nanos));
    let rows = ranks.into_iter().map(|(who, late)| {
        vec![
            process_number(stats, who.process),
            ("rank", "Rank", who.rank.map(Cell::Count).into()),
            ("count", "Times", Cell::Count(late.count)),
            ("total_ns", "Late in all", Cell::Nanos(late.nanos)),
            ("max_ns", "Worst", Cell::Nanos(late.worst_nanos)),
            ("max_sequence", "Sequence", Cell::Count(late.worst_sequence)),
            ("communicator", "Communicator", Cell::Text(format!("{:#x}", who.communicator))),
        ]
    });
    Rows::first(top, rows)
}
