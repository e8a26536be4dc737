//! A sequence of packets: its clocks, its interned text, and the chunk that is being filled.

mod event_writer;

use std::hash::{BuildHasher, RandomState};

use flate2::{Compress, Compression, FlushCompress};
use foldhash::HashMap;
use roctap_protos::clock_snapshot::Clock;
use roctap_protos::track_event::Type;
use roctap_protos::{
    BOOTTIME, ClockSnapshot, InternedData, InternedString, REALTIME, TracePacket,
    TracePacketDefaults, TrackEventDefaults,
};
use roctap_timeline::{ClockPair, Name, Timestamp};

use crate::wire::{self, field};
pub(crate) use event_writer::EventWriter;

/// Every time is on a clock of the sequence, so that a merge can move a whole trace by changing
/// one snapshot. The first few count in deltas, and the next is absolute.
const FIRST_CLOCK: u32 = 64;
/// A delta cannot be negative, so late events need clocks that lag.
const DELTA_CLOCKS: usize = 6;
const ABSOLUTE_CLOCK: u32 = FIRST_CLOCK + DELTA_CLOCKS as u32;
const STATE_CLEARED: u32 = 1;
/// The memory that interned text may take before the sequence is replaced.
const MOST_INTERNED_BYTES: usize = 6 << 20;

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
}

/// A kind of interned text.
#[derive(Clone, Copy)]
pub(crate) enum Table {
    Categories,
    EventNames,
    ArgumentNames,
    ArgumentValues,
    Functions,
}

pub(crate) struct Stream {
    /// Packets that a merge may have to change, and that therefore stay uncompressed.
    head: Vec<u8>,
    body: Vec<u8>,
    compressor: Compress,
    /// The sequence's id, as an encoded field; empty until its first packet.
    sequence_field: Vec<u8>,
    sequence: u32,
    clocks: [u64; DELTA_CLOCKS],
    /// The track of events that name none. It is chosen anew for each chunk.
    default_track: Option<u64>,
    names: [HashMap<Name, u64>; 5],
    /// Categories and argument names, by the address of their text.
    words: [HashMap<(usize, usize), u64>; 5],
    next_iid: [u64; 5],
    interned_bytes: usize,
    /// What the event under construction is the first to use.
    newly_interned: Option<InternedData>,
    pub(crate) wall_clock: Option<ClockPair>,
}

impl Stream {
    pub(crate) fn new() -> Self {
        Self {
            head: Vec::new(),
            body: Vec::new(),
            compressor: Compress::new(Compression::new(2), true),
            sequence_field: Vec::new(),
            sequence: 0,
            clocks: [0; DELTA_CLOCKS],
            default_track: None,
            names: Default::default(),
            words: Default::default(),
            next_iid: [1; 5],
            interned_bytes: 0,
            newly_interned: None,
            wall_clock: None,
        }
    }

    /// Forgets the sequence, so that nothing later depends on what was written. Only between chunks.
    pub(crate) fn restart(&mut self) {
        self.sequence_field.clear();
        self.names = Default::default();
        self.words = Default::default();
        self.next_iid = [1; 5];
        self.interned_bytes = 0;
    }

    pub(crate) fn should_restart(&self) -> bool {
        self.interned_bytes > MOST_INTERNED_BYTES
    }

    /// The uncompressed size of the chunk so far.
    #[inline]
    pub(crate) fn pending_bytes(&self) -> usize {
        self.head.len() + self.body.len()
    }

    /// Adds a packet that stays uncompressed.
    pub(crate) fn put_plain(&mut self, packet: &TracePacket) {
        packet.append_to(&mut self.head);
    }

    /// Adds a packet that does not depend on the sequence.
    pub(crate) fn put(&mut self, packet: &TracePacket) {
        packet.append_to(&mut self.body);
    }

    /// Compresses what has been put so far, so that a plain packet can follow it.
    pub(crate) fn seal(&mut self) {
        self.default_track = None;
        if self.body.is_empty() {
            return;
        }
        let packet = wire::open(&mut self.head, field::PACKET);
        let compressed = wire::open(&mut self.head, field::COMPRESSED_PACKETS);
        self.head.reserve(self.body.len() + self.body.len() / 8 + 64);
        self.compressor.reset();
        let status =
            self.compressor.compress_vec(&self.body, &mut self.head, FlushCompress::Finish);
        assert!(
            matches!(status, Ok(flate2::Status::StreamEnd)),
            "deflate needs no more room than was reserved"
        );
        wire::close(&mut self.head, compressed);
        wire::close(&mut self.head, packet);
        self.body.clear();
    }

    /// The chunk, as whole packets.
    pub(crate) fn take_chunk(&mut self) -> Vec<u8> {
        self.seal();
        let chunk = self.head.clone();
        self.head.clear();
        chunk
    }

    /// Offers `track` as the chunk's default: the first thread to make a call makes most of them.
    #[inline]
    pub(crate) fn prefer_track(&mut self, track: u64) {
        if self.default_track.is_none() && !self.sequence_field.is_empty() {
            self.default_track = Some(track);
            let packet = self.defaults_packet();
            self.put(&packet);
        }
    }

    fn defaults_packet(&self) -> TracePacket {
        let track_event_defaults =
            self.default_track.map(|track| TrackEventDefaults { track_uuid: Some(track) });
        TracePacket {
            trusted_packet_sequence_id: Some(self.sequence),
            trace_packet_defaults: Some(TracePacketDefaults {
                track_event_defaults,
                timestamp_clock_id: Some(FIRST_CLOCK),
            }),
            ..TracePacket::default()
        }
    }

    #[cold]
    fn begin_sequence(&mut self, first_time: Timestamp) {
        // Perfetto's own producers number theirs from 1.
        self.sequence = (random() as u32).max(1 << 16);
        wire::number(&mut self.sequence_field, field::SEQUENCE_ID, self.sequence.into());
        let base = Timestamp(first_time.0.saturating_sub(10_000_000_000));
        self.clocks = [base.0; DELTA_CLOCKS];
        let clock = |id: u32, time: u64| Clock {
            clock_id: Some(id),
            timestamp: Some(time),
            is_incremental: (FIRST_CLOCK..ABSOLUTE_CLOCK).contains(&id).then_some(true),
            unit_multiplier_ns: None,
        };
        let mut clocks: Vec<Clock> = [BOOTTIME]
            .into_iter()
            .chain(FIRST_CLOCK..=ABSOLUTE_CLOCK)
            .map(|id| clock(id, base.0))
            .collect();
        clocks.extend(self.wall_clock.map(|pair| clock(REALTIME, pair.unix_at(base).0)));
        let clock_snapshot = Some(ClockSnapshot { clocks, primary_trace_clock: Some(BOOTTIME) });
        self.put_plain(&TracePacket {
            clock_snapshot,
            sequence_flags: Some(STATE_CLEARED),
            ..self.defaults_packet()
        });
    }

    /// Begins a packet whose only other field is the message `payload`.
    #[inline(always)]
    pub(crate) fn packet(&mut self, time: Timestamp, payload: u32) -> EventWriter<'_> {
        if self.sequence_field.is_empty() {
            self.begin_sequence(time);
        }
        let packet = wire::open(&mut self.body, field::PACKET);
        // The clocks stay in descending order, so the first that fits gives the smallest delta.
        match self.clocks.iter().position(|&clock| clock <= time.0) {
            Some(index) => {
                if index > 0 {
                    wire::number(
                        &mut self.body,
                        field::CLOCK_ID,
                        u64::from(FIRST_CLOCK) + index as u64,
                    );
                }
                wire::number(&mut self.body, field::TIMESTAMP, time.0 - self.clocks[index]);
                self.clocks[index] = time.0;
            }
            None => {
                wire::number(&mut self.body, field::CLOCK_ID, ABSOLUTE_CLOCK.into());
                wire::number(&mut self.body, field::TIMESTAMP, time.0);
            }
        }
        self.body.extend_from_slice(&self.sequence_field);
        let payload = wire::open(&mut self.body, payload);
        EventWriter { stream: self, packet, payload }
    }

    /// Begins a track event. It is complete when the writer is dropped.
    #[inline(always)]
    pub(crate) fn event(
        &mut self,
        kind: Option<Type>,
        track: u64,
        time: Timestamp,
    ) -> EventWriter<'_> {
        let is_default = self.default_track == Some(track);
        let mut event = self.packet(time, field::TRACK_EVENT);
        if let Some(kind) = kind {
            event.number(field::TYPE, kind as u64);
        }
        if !is_default {
            event.number(field::TRACK, track);
        }
        event
    }

    #[inline]
    pub(crate) fn intern(&mut self, table: Table, name: &Name) -> u64 {
        if let Some(&iid) = self.names[table as usize].get(name) {
            return iid;
        }
        let iid = self.define(table, name);
        self.names[table as usize].insert(name.clone(), iid);
        iid
    }

    #[inline]
    fn intern_word(&mut self, table: Table, word: &'static str) -> u64 {
        let key = (word.as_ptr() as usize, word.len());
        if let Some(&iid) = self.words[table as usize].get(&key) {
            return iid;
        }
        let iid = self.define(table, word);
        self.words[table as usize].insert(key, iid);
        iid
    }

    /// Interns text without remembering it; the caller does.
    #[cold]
    pub(crate) fn define(&mut self, table: Table, text: &str) -> u64 {
        let iid = self.next_iid[table as usize];
        self.next_iid[table as usize] += 1;
        let data = self.interning(text.len());
        let list = match table {
            Table::Categories => &mut data.event_categories,
            Table::EventNames => &mut data.event_names,
            Table::ArgumentNames => &mut data.debug_annotation_names,
            Table::ArgumentValues => &mut data.debug_annotation_string_values,
            Table::Functions => &mut data.function_names,
        };
        list.push(InternedString { iid: Some(iid), text: Some(text.to_owned()) });
        iid
    }

    /// What the next packet to be completed will define, for an entry that takes `bytes` to remember.
    pub(crate) fn interning(&mut self, bytes: usize) -> &mut InternedData {
        self.interned_bytes += bytes + 96;
        self.newly_interned.get_or_insert_default()
    }

    #[cold]
    fn write_interned(&mut self) {
        let packet =
            TracePacket { interned_data: self.newly_interned.take(), ..TracePacket::default() };
        prost::Message::encode_raw(&packet, &mut self.body);
    }
}
