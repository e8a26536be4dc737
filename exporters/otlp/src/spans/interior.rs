//! PC samples and thread traces in brief, of one kernel or of many that are folded.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use roctap_timeline::{Execution, Location, Name, ThreadTraceSummary, WaveState};

use super::wire::Body;
use crate::names::{shorten, tail};

/// The most that [`Interior::describe`] adds to a span.
pub(super) const INTERIOR_BYTES: usize = 2500;
const SHOWN_PLACES: usize = 5;
/// Beyond this many places, the lighter half is forgotten.
const MOST_PLACES: usize = 256;
const LONGEST_PLACE: usize = 100;

#[derive(Default)]
pub(super) struct Interior {
    samples: BTreeMap<WaveState, u64>,
    hottest: Ranking,
    thread_trace: Option<ThreadTraceSummary>,
    most_stalled: Ranking,
}

impl Interior {
    #[inline]
    pub(super) fn exists_in(execution: &Execution<'_>) -> bool {
        !execution.hotspots.is_empty() || execution.thread_trace.is_some()
    }

    pub(super) fn add(&mut self, execution: &Execution<'_>) {
        for hotspot in execution.hotspots {
            *self.samples.entry(hotspot.state).or_default() += hotspot.samples;
            let spot = match hotspot.location.line() {
                Some((file, line)) => Spot::Line(file.clone(), *line),
                None => Spot::Instruction(hotspot.location.clone()),
            };
            self.hottest.add(spot, hotspot.samples);
        }
        let Some(trace) = execution.thread_trace else { return };
        let sum = self.thread_trace.get_or_insert_default();
        sum.waves += trace.waves;
        sum.instructions += trace.instructions;
        sum.cycles = sum.cycles.saturating_add(trace.cycles);
        sum.stall_cycles = sum.stall_cycles.saturating_add(trace.stall_cycles);
        sum.partial |= trace.partial;
        for (location, cycles) in &trace.most_stalled {
            self.most_stalled.add(Spot::Instruction(location.clone()), *cycles);
        }
    }

    pub(super) fn describe(&self, body: &mut Body) {
        if let samples @ 1.. = self.samples.values().sum::<u64>() {
            body.number("roctap.samples.count", samples);
            body.texts("roctap.samples.hottest", &self.hottest.top(samples));
        }
        for (state, &samples) in &self.samples {
            if *state != WaveState::Unknown {
                let state = state.label().to_ascii_lowercase();
                body.number(&format!("roctap.samples.stall.{state}"), samples);
            }
        }
        if let Some(trace) = &self.thread_trace {
            body.number("roctap.thread_trace.waves", trace.waves);
            body.number("roctap.thread_trace.instructions", trace.instructions);
            body.number("roctap.thread_trace.cycles", trace.cycles);
            body.number("roctap.thread_trace.stall_cycles", trace.stall_cycles);
            body.flag("roctap.thread_trace.partial", trace.partial);
            let most_stalled = self.most_stalled.top(trace.stall_cycles);
            body.texts("roctap.thread_trace.most_stalled", &most_stalled);
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Spot {
    Line(Name, u32),
    Instruction(Location),
}

impl Spot {
    fn label(&self) -> String {
        let line = |file: &str, line| format!("{}:{line}", tail(file, LONGEST_PLACE / 2));
        let location = match self {
            Self::Line(file, number) => return line(file, *number),
            Self::Instruction(location) => location,
        };
        let place = match (location.line(), location.address) {
            (Some((file, number)), _) => Some(line(file, *number)),
            (None, address) => address.map(|(_, address)| format!("{address:#x}")),
        };
        match (place, &location.instruction) {
            (Some(place), Some(instruction)) => format!("{place} {instruction}"),
            (Some(place), None) => place,
            (None, instruction) => instruction.as_deref().unwrap_or("unknown").to_owned(),
        }
    }
}

#[derive(Default)]
struct Ranking(HashMap<Spot, u64>);

impl Ranking {
    fn add(&mut self, spot: Spot, weight: u64) {
        let sum = self.0.entry(spot).or_default();
        *sum = sum.saturating_add(weight);
        if self.0.len() > MOST_PLACES {
            let mut all: Vec<_> = self.0.drain().collect();
            all.sort_unstable_by_key(|(_, weight)| Reverse(*weight));
            self.0.extend(all.into_iter().take(MOST_PLACES / 2));
        }
    }

    /// Such as `41% gemm.hip:212`.
    fn top(&self, total: u64) -> Vec<String> {
        let mut all: Vec<_> =
            self.0.iter().map(|(spot, sum)| (Reverse(*sum), spot.label())).collect();
        all.sort_unstable();
        let share = |(Reverse(weight), label): &(Reverse<u64>, String)| {
            let percent = 100.0 * *weight as f64 / total.max(*weight).max(1) as f64;
            format!("{percent:.0}% {}", shorten(label, LONGEST_PLACE))
        };
        all.iter().take(SHOWN_PLACES).map(share).collect()
    }
}
