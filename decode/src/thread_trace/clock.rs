//! From each shader engine's cycles to nanoseconds since the dispatch's first wave.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The rates that AMD's real-time counters have, for a trace that does not state its own. The first
/// that gives a possible shader clock is taken.
const USUAL_HERTZ: [u64; 2] = [100_000_000, 25_000_000];
const SHADER_GIGAHERTZ: RangeInclusive<f64> = 0.01..=4.0;
/// Pairs that are closer say more about the counter's granularity than about the shader clock.
const LEAST_TICKS_APART: u64 = 50;

/// What is known of one engine's time.
#[derive(Default)]
pub(super) struct Engine {
    /// The first and the last cycle at which something happened.
    active: Option<(i64, i64)>,
    /// Cycles and real-time ticks, both rising.
    pairs: Vec<(i64, u64)>,
}

impl Engine {
    pub(super) fn see(&mut self, cycle: i64) {
        let (first, last) = self.active.unwrap_or((cycle, cycle));
        self.active = Some((first.min(cycle), last.max(cycle)));
    }

    pub(super) fn add_pair(&mut self, cycle: i64, ticks: u64) {
        let follows = |&(last_cycle, last_ticks): &(i64, u64)| {
            cycle > last_cycle && ticks.saturating_sub(last_ticks) >= LEAST_TICKS_APART
        };
        if self.pairs.last().is_none_or(follows) {
            self.pairs.push((cycle, ticks));
        }
    }

    /// The cycles and the ticks from its first pair to its last.
    fn measured(&self) -> Option<(f64, f64)> {
        let [first, .., last] = self.pairs[..] else { return None };
        Some((last.0.abs_diff(first.0) as f64, (last.1 - first.1) as f64))
    }
}

/// A straight piece of an engine's clock, from `cycle` until the next piece.
#[derive(Clone, Copy, Default)]
struct Piece {
    cycle: i64,
    nanos: f64,
    nanos_per_cycle: f64,
}

/// An engine's clock. The first piece also covers what precedes it.
pub(super) struct Clock(Vec<Piece>);

impl Clock {
    #[inline]
    pub(super) fn nanos_at(&self, cycle: i64) -> f64 {
        let piece = self.0[self.0[1..].partition_point(|piece| piece.cycle <= cycle)];
        piece.nanos + cycle.saturating_sub(piece.cycle) as f64 * piece.nanos_per_cycle
    }

    /// Runs through the pairs, and at their mean rate outside them.
    fn through(engine: &Engine, first_ticks: u64, nanos_per_tick: f64) -> Option<Self> {
        let (cycles, ticks) = engine.measured()?;
        let nanos_per_cycle = ticks * nanos_per_tick / cycles;
        let at_pair = |&(cycle, ticks): &(i64, u64)| Piece {
            cycle,
            nanos: (ticks - first_ticks) as f64 * nanos_per_tick,
            nanos_per_cycle,
        };
        let mut pieces: Vec<Piece> =
            engine.pairs[..1].iter().chain(&engine.pairs).map(at_pair).collect();
        for index in 1..pieces.len() - 1 {
            let (piece, next) = (pieces[index], pieces[index + 1]);
            pieces[index].nanos_per_cycle =
                (next.nanos - piece.nanos) / next.cycle.abs_diff(piece.cycle) as f64;
        }
        Some(Self(pieces))
    }
}

/// The clocks of the engines on which something happened.
pub(super) struct Clocks {
    pub(super) by_engine: BTreeMap<u8, Clock>,
    /// Whether the nanoseconds come from real-time records. If not, they are cycles.
    pub(super) are_real: bool,
    span: f64,
}

impl Clocks {
    pub(super) fn new(engines: BTreeMap<u8, Engine>, stated_hertz: Option<u64>) -> Self {
        let (cycles, ticks) = (engines.values().filter_map(Engine::measured))
            .fold((0.0, 0.0), |sums, each| (sums.0 + each.0, sums.1 + each.1));
        let nanos_per_tick = (stated_hertz.into_iter().chain(USUAL_HERTZ))
            .map(|hertz| 1e9 / hertz as f64)
            .find(|nanos| SHADER_GIGAHERTZ.contains(&(cycles / (ticks * nanos))));
        let first_ticks = engines.values().filter_map(|engine| engine.pairs.first());
        let first_ticks = first_ticks.map(|(_, ticks)| *ticks).min().unwrap_or(0);
        let active: Vec<_> = (engines.iter())
            .filter_map(|(number, engine)| {
                let measured =
                    nanos_per_tick.and_then(|tick| Clock::through(engine, first_ticks, tick));
                Some((*number, engine.active?, measured))
            })
            .collect();
        let starts = active
            .iter()
            .filter_map(|(_, (first, _), clock)| Some(clock.as_ref()?.nanos_at(*first)));
        let origin = starts.min_by(f64::total_cmp).unwrap_or(0.0);
        let nanos_per_cycle = nanos_per_tick.map_or(1.0, |tick| ticks * tick / cycles);
        let mut clocks =
            Self { by_engine: BTreeMap::new(), are_real: nanos_per_tick.is_some(), span: 0.0 };
        for (number, (first, last), measured) in active {
            // Engines count from different moments, but a dispatch reaches them all at once. So one
            // without pairs of its own begins with the first, and runs at the others' rate.
            let borrowed = || Clock(vec![Piece { cycle: first, nanos: origin, nanos_per_cycle }]);
            let mut clock = measured.unwrap_or_else(borrowed);
            clock.0.iter_mut().for_each(|piece| piece.nanos -= origin);
            clocks.span = clocks.span.max(clock.nanos_at(last));
            clocks.by_engine.insert(number, clock);
        }
        clocks
    }

    pub(super) fn nanos(&self) -> u64 {
        self.span.round() as u64
    }
}
