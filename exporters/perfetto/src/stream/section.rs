//! A chunk keeps like events together: their times then make small steps, and deflate finds the
//! last such event within its window.

use roctap_protos::track_event::Type;
use roctap_timeline::Timestamp;

use crate::wire::{self, Short, field};

/// Every time is on a clock of the sequence, so that a merge can move a whole trace by changing
/// one snapshot. This one is absolute; those after it count in deltas.
pub(super) const ABSOLUTE_CLOCK: u32 = 64;
/// The first of the host's, which most events use.
pub(super) const DEFAULT_CLOCK: u32 = ABSOLUTE_CLOCK + 1;
pub(super) const LAST_CLOCK: u32 = ABSOLUTE_CLOCK + (SECTIONS * CLOCKS) as u32;
pub(super) const SECTIONS: usize = 4;
/// A delta cannot be negative, so late events need clocks that lag.
const CLOCKS: usize = 5;

/// In the order of writing. That breaks ties, so a call precedes a kernel of the same time. All
/// events of a track must be in one.
#[derive(Clone, Copy)]
pub(crate) enum Section {
    Host,
    Gpu,
    Counters,
    Samples,
}

/// A section's packets so far.
#[derive(Default)]
pub(super) struct Body {
    pub(super) bytes: Vec<u8>,
    /// In descending order, so that the first that fits gives the smallest delta.
    pub(super) clocks: [u64; CLOCKS],
    /// For each type of event, the latest track and the fields that name both.
    endings: [(Option<u64>, Short); 5],
}

impl Body {
    /// Appends an event's type, and its track unless that is the default.
    #[inline(always)]
    pub(super) fn end_event(&mut self, kind: Type, track: Option<u64>) {
        let (latest, fields) = &mut self.endings[kind as usize];
        if *latest != track || fields.len() == 0 {
            let named = track.map(|uuid| Short::number(field::TRACK, uuid)).unwrap_or_default();
            (*latest, *fields) = (track, Short::number(field::TYPE, kind as u64).then(named));
        }
        fields.append_to(&mut self.bytes);
    }

    /// Appends a packet's sequence and time.
    #[inline(always)]
    pub(super) fn end_packet(&mut self, sequence: [u8; 6], section: Section, time: Timestamp) {
        let (clock, reading) = match self.clocks.iter().position(|&clock| clock <= time.0) {
            Some(index) => (
                DEFAULT_CLOCK + (section as usize * CLOCKS + index) as u32,
                time.0 - std::mem::replace(&mut self.clocks[index], time.0),
            ),
            None => (ABSOLUTE_CLOCK, time.0),
        };
        self.bytes.extend_from_slice(&sequence);
        if clock != DEFAULT_CLOCK {
            // Every clock's id takes one byte.
            Short::number(field::CLOCK_ID, u64::from(clock) % 128).append_to(&mut self.bytes);
        }
        wire::number(&mut self.bytes, field::TIMESTAMP, reading);
    }
}
