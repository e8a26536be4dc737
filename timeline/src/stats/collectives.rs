//! Lines up the ranks' calls of each RCCL collective, to find who comes last.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::{Call, ClockPair, Process, Value};

/// One rank of one communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Participant {
    /// The communicator's id.
    pub communicator: u64,
    /// The index of its process in [`Stats::processes`](super::Stats::processes).
    pub process: usize,
    /// Its rank in the communicator, if RCCL told.
    pub rank: Option<u64>,
}

/// The collectives that one rank was the last to call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lateness {
    /// How many.
    pub count: u64,
    /// Their summed time from the first rank's call to this one's.
    pub nanos: u64,
    /// The longest such time.
    pub worst_nanos: u64,
    /// The sequence number of that collective.
    pub worst_sequence: u64,
}

struct Arrivals {
    first: u64,
    last: u64,
    latest: Participant,
}

/// The calls of collectives, by communicator and sequence number.
#[derive(Default)]
pub struct Collectives {
    arrivals: HashMap<(u64, u64), Arrivals>,
    boot_clocks: HashMap<String, ClockPair>,
    uncompared: u64,
}

impl Collectives {
    /// How many collectives are compared.
    pub const MOST: usize = 400_000;

    /// Processes of one boot get one clock, so that a step of the wall clock makes none look late.
    pub(super) fn shared_clock(&mut self, process: &Process, own: ClockPair) -> ClockPair {
        process.boot_id.clone().map_or(own, |boot| *self.boot_clocks.entry(boot).or_insert(own))
    }

    pub(super) fn add(&mut self, process: usize, call: &Call, clock: Option<ClockPair>) {
        let number = |key| match call.arguments.iter().find(|given| given.key == key)?.value {
            Value::Unsigned(number) | Value::Pointer(number) => Some(number),
            Value::Signed(number) => number.try_into().ok(),
            Value::Text(_) => None,
        };
        let Some(key) = number("communicator").zip(number("sequence")) else { return };
        let latest = Participant { communicator: key.0, process, rank: number("rank") };
        let start = call.interval.start;
        let time = clock.map_or(start.0, |clock| clock.unix_at(start).0);
        if let Some(known) = self.arrivals.get_mut(&key) {
            known.first = known.first.min(time);
            if time > known.last {
                (known.last, known.latest) = (time, latest);
            }
        } else if self.arrivals.len() < Self::MOST {
            self.arrivals.insert(key, Arrivals { first: time, last: time, latest });
        } else {
            self.uncompared += 1;
        }
    }

    /// The ranks that were ever last.
    pub fn lateness(&self) -> BTreeMap<Participant, Lateness> {
        let mut ranks = BTreeMap::<_, Lateness>::new();
        for (&(_, sequence), Arrivals { first, last, latest }) in &self.arrivals {
            let nanos = last - first;
            if nanos > 0 {
                let late = ranks.entry(*latest).or_default();
                late.count += 1;
                late.nanos = late.nanos.saturating_add(nanos);
                (late.worst_nanos, late.worst_sequence) =
                    (late.worst_nanos, late.worst_sequence).max((nanos, sequence));
            }
        }
        ranks
    }

    /// The calls of collectives beyond the first [`Self::MOST`].
    pub fn uncompared_calls(&self) -> u64 {
        self.uncompared
    }
}
