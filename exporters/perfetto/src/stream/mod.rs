//! A sequence of packets: its clocks, its interned text, and the chunk that is being filled.

mod event_writer;
mod interning;
mod section;

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use roctap_protos::clock_snapshot::Clock;
use roctap_protos::marker::Kind;
use roctap_protos::track_event::Type;
use roctap_protos::{
    BOOTTIME, ClockSnapshot, FORMAT, Marker, REALTIME, TracePacket, TracePacketDefaults,
    TrackEventDefaults,
};
use roctap_timeline::{ClockPair, Timestamp};

use crate::deflate::RawChunk;
use crate::wire::field;
pub(crate) use event_writer::{Encoded, EventWriter};
use interning::Interned;
pub(crate) use interning::Table;
pub(crate) use section::Section;
use section::{ABSOLUTE_CLOCK, Body, DEFAULT_CLOCK, LAST_CLOCK, SECTIONS};

const STATE_CLEARED: u32 = 1;
/// These take five bytes each. Perfetto's own producers number theirs from 1, and Perfetto 52 drops
/// all events of a sequence whose id has the top bit set.
const SEQUENCE_IDS: Range<u64> = 1 << 28..1 << 31;

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
}

/// A track as events refer to it.
#[derive(Clone, Copy)]
pub(crate) struct TrackRef {
    pub(crate) uuid: u64,
    pub(crate) section: Section,
}

struct Sequence {
    id: u32,
    /// The id as an encoded field.
    field: [u8; 6],
    /// The track of events that name none.
    default_track: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Stream {
    /// What is sealed, and the packets that a merge may have to change.
    chunk: RawChunk,
    /// The tracks and the interned text that the bodies are the first to use.
    definitions: Vec<u8>,
    bodies: [Body; SECTIONS],
    /// `None` until its first event.
    sequence: Option<Sequence>,
    pub(crate) interned: Interned,
    pub(crate) wall_clock: Option<ClockPair>,
    /// The uuid of the process's track.
    pub(crate) process: u64,
    pub(crate) segment: u32,
}

impl Stream {
    pub(crate) fn new() -> Self {
        Self { process: random() >> 9, ..Self::default() }
    }

    /// Forgets the sequence, so that nothing later depends on what was written.
    pub(crate) fn restart(&mut self) {
        self.seal();
        self.sequence = None;
        self.interned = Interned::default();
    }

    /// The uncompressed size of the chunk so far.
    #[inline]
    pub(crate) fn pending_bytes(&self) -> usize {
        let in_bodies: usize = self.bodies.iter().map(|body| body.bytes.len()).sum();
        self.chunk.bytes.len() + self.definitions.len() + in_bodies
    }

    /// Adds a packet that stays uncompressed, ahead of all that is not sealed.
    pub(crate) fn put_plain(&mut self, packet: &TracePacket) {
        packet.append_to(&mut self.chunk.bytes);
    }

    /// Adds a packet ahead of the events that are not sealed.
    pub(crate) fn define(&mut self, packet: &TracePacket) {
        packet.append_to(&mut self.definitions);
    }

    pub(crate) fn marker(&self, kind: Kind) -> Marker {
        Marker {
            roctap_format: FORMAT,
            kind: kind.into(),
            process: self.process,
            segment: self.segment,
            ..Marker::default()
        }
    }

    /// Adds a marker after all that has been put so far.
    pub(crate) fn mark(&mut self, kind: Kind) {
        self.seal();
        self.put_plain(&self.marker(kind).into());
    }

    /// Makes one compressed packet of the definitions and events so far, and another of the samples.
    fn seal(&mut self) {
        let announcement = TracePacket::from(self.marker(Kind::Samples));
        self.chunk.bytes.reserve(self.pending_bytes() - self.chunk.bytes.len() + 64);
        let [events @ .., samples] = self.bodies.each_mut().map(|body| &mut body.bytes);
        self.chunk.append_to_compress([&mut self.definitions].into_iter().chain(events));
        if !samples.is_empty() {
            announcement.append_to(&mut self.chunk.bytes);
            self.chunk.append_to_compress([samples]);
        }
    }

    /// Has the chunk compressed in a hurry.
    pub(crate) fn hurry(&mut self) {
        self.chunk.is_hurried = true;
    }

    pub(crate) fn take_chunk(&mut self, events: u64) -> RawChunk {
        self.seal();
        self.chunk.events = events;
        std::mem::take(&mut self.chunk)
    }

    /// Offers the sequence's default track: the first thread to make a call makes most of them.
    #[inline]
    pub(crate) fn prefer_track(&mut self, track: TrackRef) {
        // No earlier event has left out its track, so it does no harm that this precedes them.
        if let Some(Sequence { id, default_track: default_track @ None, .. }) = &mut self.sequence {
            *default_track = Some(track.uuid);
            defaults(*id, *default_track).append_to(&mut self.definitions);
        }
    }

    #[cold]
    fn begin_sequence(&mut self, first_time: Timestamp) {
        let id = (SEQUENCE_IDS.start + random() % (SEQUENCE_IDS.end - SEQUENCE_IDS.start)) as u32;
        let mut field = [0; 6];
        prost::encoding::uint32::encode(field::SEQUENCE_ID, &id, &mut field.as_mut_slice());
        self.sequence = Some(Sequence { id, field, default_track: None });
        let base = Timestamp(first_time.0.saturating_sub(10_000_000_000));
        self.bodies.iter_mut().for_each(|body| body.clocks.fill(base.0));
        let clock = |id: u32, time: u64| Clock {
            clock_id: Some(id),
            timestamp: Some(time),
            is_incremental: (id > ABSOLUTE_CLOCK).then_some(true),
            unit_multiplier_ns: None,
        };
        let ids = [BOOTTIME].into_iter().chain(ABSOLUTE_CLOCK..=LAST_CLOCK);
        let mut clocks: Vec<Clock> = ids.map(|id| clock(id, base.0)).collect();
        clocks.extend(self.wall_clock.map(|pair| clock(REALTIME, pair.unix_at(base).0)));
        self.put_plain(&TracePacket {
            clock_snapshot: Some(ClockSnapshot { clocks, primary_trace_clock: Some(BOOTTIME) }),
            sequence_flags: Some(STATE_CLEARED),
            ..defaults(id, None)
        });
    }

    /// The number of an argument's name, for as long as the sequence lasts.
    pub(crate) fn argument_name(&mut self, name: &'static str) -> u64 {
        self.interned.word(Table::ArgumentNames, name)
    }

    /// Begins a track event. It is complete when the writer is dropped.
    #[inline(always)]
    pub(crate) fn event(
        &mut self,
        kind: Type,
        track: TrackRef,
        time: Timestamp,
    ) -> EventWriter<'_> {
        self.packet(track.section, time, Some((kind, track.uuid)))
    }

    /// Begins a PC sample.
    #[inline(always)]
    pub(crate) fn sample(&mut self, time: Timestamp) -> EventWriter<'_> {
        self.packet(Section::Samples, time, None)
    }

    #[inline(always)]
    fn packet(
        &mut self,
        section: Section,
        time: Timestamp,
        event: Option<(Type, u64)>,
    ) -> EventWriter<'_> {
        if self.sequence.is_none() {
            self.begin_sequence(time);
        }
        EventWriter::begin(self, section, time, event)
    }
}

fn defaults(sequence: u32, track: Option<u64>) -> TracePacket {
    TracePacket {
        trusted_packet_sequence_id: Some(sequence),
        trace_packet_defaults: Some(TracePacketDefaults {
            track_event_defaults: track.map(|uuid| TrackEventDefaults { track_uuid: Some(uuid) }),
            timestamp_clock_id: Some(DEFAULT_CLOCK),
        }),
        ..TracePacket::default()
    }
}
