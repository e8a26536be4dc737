//! Spans as protobuf, written directly: a generated message allocates for each attribute.

use std::collections::VecDeque;

use prost::Message;
use prost::encoding::{encode_varint, encoded_len_varint};
use roctap_timeline::{ClockPair, Interval, TraceContext, TraceId};

use crate::delivery::{Request, Signal};
use crate::resource::{Resource, scope};

/// As JSON a batch then stays below 1 MiB, the longest line that the Collector's file receiver
/// reads by default.
const BATCH_BYTES: usize = 128 << 10;

/// The first bytes of fields, by message.
mod key {
    pub(super) const FIRST: u8 = 1 << 3 | 2;
    pub(super) const SECOND: u8 = 2 << 3 | 2;

    pub(super) const SPAN_PARENT: u8 = 4 << 3 | 2;
    pub(super) const SPAN_NAME: u8 = 5 << 3 | 2;
    pub(super) const SPAN_KIND_INTERNAL: [u8; 2] = [6 << 3, 1];
    pub(super) const SPAN_START: u8 = 7 << 3 | 1;
    pub(super) const SPAN_END: u8 = 8 << 3 | 1;
    pub(super) const SPAN_ATTRIBUTE: u8 = 9 << 3 | 2;
    pub(super) const SPAN_LINK: u8 = 13 << 3 | 2;
    pub(super) const SPAN_DROPPED_LINKS: u8 = 14 << 3;
    pub(super) const SPAN_FLAGS: [u8; 2] = [16 << 3 | 5, 1];

    pub(super) const VALUE_BOOL: u8 = 2 << 3;
    pub(super) const VALUE_INT: u8 = 3 << 3;
    pub(super) const VALUE_ARRAY: u8 = 5 << 3 | 2;
}

const SAMPLED: u32 = 0x001;
const KNOWS_IF_PARENT_IS_REMOTE: u32 = 0x100;
const PARENT_IS_REMOTE: u32 = 0x200;

/// The bytes of a link, and the most bytes of a span besides its body.
pub(super) const LINK_BYTES: usize = 30;
pub(super) const HEAD_BYTES: usize = 72;

#[inline]
fn open(out: &mut Vec<u8>, key: u8, length: usize) {
    out.push(key);
    encode_varint(length as u64, out);
}

#[inline]
fn field(out: &mut Vec<u8>, key: u8, bytes: &[u8]) {
    open(out, key, bytes.len());
    out.extend_from_slice(bytes);
}

#[inline]
fn field_size(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

/// What a span says: its name, attributes and links.
#[derive(Default)]
pub(super) struct Body(Vec<u8>);

impl Body {
    /// Starts anew.
    pub(super) fn begin(&mut self, name: &str, kind: &str) {
        self.0.clear();
        field(&mut self.0, key::SPAN_NAME, name.as_bytes());
        self.text("roctap.kind", kind);
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn attribute(&mut self, name: &str, value_size: usize) {
        open(&mut self.0, key::SPAN_ATTRIBUTE, field_size(name.len()) + field_size(value_size));
        field(&mut self.0, key::FIRST, name.as_bytes());
        open(&mut self.0, key::SECOND, value_size);
    }

    #[inline]
    pub(super) fn text(&mut self, name: &str, text: &str) {
        self.attribute(name, field_size(text.len()));
        field(&mut self.0, key::FIRST, text.as_bytes());
    }

    #[inline]
    pub(super) fn signed(&mut self, name: &str, number: i64) {
        self.attribute(name, 1 + encoded_len_varint(number.cast_unsigned()));
        self.0.push(key::VALUE_INT);
        encode_varint(number.cast_unsigned(), &mut self.0);
    }

    /// OTLP's integers are signed, so the upper half becomes text.
    #[inline]
    pub(super) fn number(&mut self, name: &str, number: impl Into<u64>) {
        let number = number.into();
        match number.try_into() {
            Ok(signed) => self.signed(name, signed),
            Err(_) => self.text(name, &number.to_string()),
        }
    }

    #[inline]
    pub(super) fn optional(&mut self, name: &str, number: Option<impl Into<u64>>) {
        if let Some(number) = number {
            self.number(name, number);
        }
    }

    /// Leaves out what is false.
    #[inline]
    pub(super) fn flag(&mut self, name: &str, is_set: bool) {
        if is_set {
            self.attribute(name, 2);
            self.0.extend([key::VALUE_BOOL, 1]);
        }
    }

    pub(super) fn texts(&mut self, name: &str, texts: &[String]) {
        let size = texts.iter().map(|text| field_size(field_size(text.len()))).sum();
        self.attribute(name, field_size(size));
        open(&mut self.0, key::VALUE_ARRAY, size);
        for text in texts {
            open(&mut self.0, key::FIRST, field_size(text.len()));
            field(&mut self.0, key::FIRST, text.as_bytes());
        }
    }

    pub(super) fn links(&mut self, links: &[TraceContext], dropped: u32) {
        for link in links {
            open(&mut self.0, key::SPAN_LINK, LINK_BYTES - 2);
            ids(&mut self.0, link.trace_id, link.span_id);
        }
        if dropped > 0 {
            self.0.push(key::SPAN_DROPPED_LINKS);
            encode_varint(dropped.into(), &mut self.0);
        }
    }
}

fn ids(out: &mut Vec<u8>, trace: TraceId, span: u64) {
    field(out, key::FIRST, &trace.0.to_be_bytes());
    field(out, key::SECOND, &span.to_be_bytes());
}

/// Where a span stands.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) trace: TraceId,
    pub(super) span: u64,
    pub(super) parent: Option<u64>,
    pub(super) parent_is_remote: bool,
    /// Children take their parent's, so that a step of the wall clock tears no trace apart.
    pub(super) clock: ClockPair,
}

/// Encoded spans.
#[derive(Default)]
pub(crate) struct Batch {
    spans: u64,
    bytes: Vec<u8>,
}

impl Batch {
    pub(crate) fn into_request(self, resource: &Resource) -> Request {
        let (resource, scope) = (resource.message().encode_to_vec(), scope().encode_to_vec());
        let scope_spans = field_size(scope.len()) + self.bytes.len();
        let resource_spans = field_size(resource.len()) + field_size(scope_spans);
        let mut out = Vec::with_capacity(field_size(resource_spans));
        open(&mut out, key::FIRST, resource_spans);
        field(&mut out, key::FIRST, &resource);
        open(&mut out, key::SECOND, scope_spans);
        field(&mut out, key::FIRST, &scope);
        out.extend_from_slice(&self.bytes);
        Request { signal: Signal::Traces, items: self.spans, protobuf: out.into() }
    }
}

/// Collects spans into batches.
#[derive(Default)]
pub(super) struct Outbox {
    open: Batch,
    pub(super) ready: VecDeque<Batch>,
}

impl Outbox {
    pub(super) fn push(&mut self, place: Place, interval: Interval, body: &Body) {
        let head = if place.parent.is_some() { 64 } else { 54 };
        let out = &mut self.open.bytes;
        open(out, key::SECOND, head + body.len());
        ids(out, place.trace, place.span);
        if let Some(parent) = place.parent {
            field(out, key::SPAN_PARENT, &parent.to_be_bytes());
        }
        out.extend(key::SPAN_KIND_INTERNAL);
        let start = place.clock.unix_at(interval.start).0;
        out.push(key::SPAN_START);
        out.extend(start.to_le_bytes());
        out.push(key::SPAN_END);
        out.extend(start.saturating_add(interval.nanos()).to_le_bytes());
        let remote = if place.parent_is_remote { PARENT_IS_REMOTE } else { 0 };
        out.extend(key::SPAN_FLAGS);
        out.extend((SAMPLED | KNOWS_IF_PARENT_IS_REMOTE | remote).to_le_bytes());
        out.extend_from_slice(&body.0);
        self.open.spans += 1;
        if out.len() >= BATCH_BYTES {
            self.seal();
        }
    }

    pub(super) fn seal(&mut self) {
        if self.open.spans > 0 {
            self.ready.push_back(std::mem::take(&mut self.open));
        }
    }
}
