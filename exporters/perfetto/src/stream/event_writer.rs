//! The fields of one event.

use std::hash::Hash;

use foldhash::HashMap;
use roctap_protos::TracePacket;
use roctap_protos::track_event::Type;
use roctap_timeline::{Name, Timestamp};

use super::section::Body;
use super::{Interned, Section, Sequence, Stream, Table};
use crate::wire::{self, Short, field};

/// Fields that recur, by what they describe. They hold interned ids, so they end with the sequence.
pub(crate) type Encoded<K> = HashMap<K, Box<[u8]>>;

/// Appends the fields of one event. Its name comes first and its time last, which lets deflate
/// find the last event like it and match all between.
pub(crate) struct EventWriter<'a> {
    body: &'a mut Body,
    interned: &'a mut Interned,
    definitions: &'a mut Vec<u8>,
    sequence: &'a Sequence,
    section: Section,
    time: Timestamp,
    /// The type and the track; `None` for a sample.
    event: Option<(Type, u64)>,
    packet: usize,
    payload: usize,
}

impl<'a> EventWriter<'a> {
    #[inline(always)]
    pub(super) fn begin(
        stream: &'a mut Stream,
        section: Section,
        time: Timestamp,
        event: Option<(Type, u64)>,
    ) -> Self {
        let Stream { bodies, interned, definitions, sequence, .. } = stream;
        let sequence = sequence.as_ref().expect("the stream has begun one");
        let body = &mut bodies[section as usize];
        let payload = if event.is_some() { field::TRACK_EVENT } else { field::PERF_SAMPLE };
        let packet = body.bytes.len() + Short::open(field::PACKET).len();
        Short::open(field::PACKET).then(Short::open(payload)).append_to(&mut body.bytes);
        let payload = body.bytes.len();
        Self { body, interned, definitions, sequence, section, time, event, packet, payload }
    }

    #[inline(always)]
    pub(crate) fn number(&mut self, field: u32, value: u64) -> &mut Self {
        wire::number(&mut self.body.bytes, field, value);
        self
    }

    #[inline(always)]
    pub(crate) fn fixed64(&mut self, field: u32, value: u64) -> &mut Self {
        wire::fixed64(&mut self.body.bytes, field, value);
        self
    }

    #[inline]
    pub(crate) fn category(&mut self, category: &'static str) -> &mut Self {
        let iid = self.interned.word(Table::Categories, category);
        self.number(field::CATEGORY_IID, iid)
    }

    /// A name that recurs.
    #[inline]
    pub(crate) fn name(&mut self, name: &Name) -> &mut Self {
        let iid = self.interned.name(Table::EventNames, name);
        self.number(field::NAME_IID, iid)
    }

    pub(crate) fn fixed_name(&mut self, name: &'static str) -> &mut Self {
        let iid = self.interned.word(Table::EventNames, name);
        self.number(field::NAME_IID, iid)
    }

    /// A name that may never come again; deflate takes care of it if it does.
    #[inline]
    pub(crate) fn passing_name(&mut self, name: &str) -> &mut Self {
        wire::bytes(&mut self.body.bytes, field::NAME, name.as_bytes());
        self
    }

    /// An argument whose value is a varint in `field`, by its [`Stream::argument_name`].
    #[inline(always)]
    pub(crate) fn named(&mut self, name: u64, field: u32, value: u64) -> &mut Self {
        wire::annotation(&mut self.body.bytes, name, field, value);
        self
    }

    /// An argument whose value is a varint in `field`.
    #[inline(always)]
    pub(crate) fn argument(&mut self, key: &'static str, field: u32, value: u64) -> &mut Self {
        let name = self.interned.word(Table::ArgumentNames, key);
        self.named(name, field, value)
    }

    /// An unsigned argument, if it has a value.
    #[inline(always)]
    pub(crate) fn unsigned(
        &mut self,
        key: &'static str,
        value: impl Into<Option<u64>>,
    ) -> &mut Self {
        match value.into() {
            Some(value) => self.argument(key, field::UNSIGNED, value),
            None => self,
        }
    }

    /// An argument whose text recurs.
    pub(crate) fn text(&mut self, key: &'static str, value: &Name) -> &mut Self {
        let iid = self.interned.name(Table::ArgumentValues, value);
        self.argument(key, field::TEXT_IID, iid)
    }

    pub(crate) fn passing_text(&mut self, key: &'static str, value: impl ToString) -> &mut Self {
        let name = self.interned.word(Table::ArgumentNames, key);
        let text = value.to_string();
        wire::any_annotation(&mut self.body.bytes, name, &|out| {
            wire::bytes(out, field::TEXT, text.as_bytes())
        });
        self
    }

    /// Appends the fields that `write` gives the first time, and that `cache` holds from then on.
    #[inline]
    pub(crate) fn cached<K: Clone + Eq + Hash>(
        &mut self,
        cache: &mut Encoded<K>,
        key: &K,
        write: impl FnOnce(&mut Self),
    ) -> &mut Self {
        if let Some(fields) = cache.get(key) {
            self.body.bytes.extend_from_slice(fields);
        } else {
            let start = self.body.bytes.len();
            write(self);
            cache.insert(key.clone(), self.body.bytes[start..].into());
            self.interned.remember(self.body.bytes.len() - start);
        }
        self
    }
}

#[cold]
fn write_interned(interned: &mut Interned, sequence: &Sequence, definitions: &mut Vec<u8>) {
    let packet = TracePacket {
        trusted_packet_sequence_id: Some(sequence.id),
        interned_data: interned.unwritten.take(),
        ..TracePacket::default()
    };
    packet.append_to(definitions);
}

impl Drop for EventWriter<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((kind, track)) = self.event {
            self.body.end_event(
                kind,
                Some(track).filter(|&track| self.sequence.default_track != Some(track)),
            );
        }
        wire::close(&mut self.body.bytes, self.payload);
        self.body.end_packet(self.sequence.field, self.section, self.time);
        wire::close(&mut self.body.bytes, self.packet);
        if self.interned.unwritten.is_some() {
            write_interned(self.interned, self.sequence, self.definitions);
        }
    }
}
