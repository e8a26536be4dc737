//! Protobuf fields appended to a buffer. Track events are written this way, because building and
//! measuring a message for each costs several times as much.

use prost::encoding::{WireType, encode_varint};

/// The field numbers of `perfetto.proto` that are written by hand.
pub(crate) mod field {
    pub(crate) const PACKET: u32 = 1;
    pub(crate) const TIMESTAMP: u32 = 8;
    pub(crate) const SEQUENCE_ID: u32 = 10;
    pub(crate) const TRACK_EVENT: u32 = 11;
    pub(crate) const COMPRESSED_PACKETS: u32 = 50;
    pub(crate) const CLOCK_ID: u32 = 58;
    pub(crate) const PERF_SAMPLE: u32 = 66;

    pub(crate) const CATEGORY_IID: u32 = 3;
    pub(crate) const ANNOTATION: u32 = 4;
    pub(crate) const TYPE: u32 = 9;
    pub(crate) const NAME_IID: u32 = 10;
    pub(crate) const TRACK: u32 = 11;
    pub(crate) const NAME: u32 = 23;
    pub(crate) const COUNTER_VALUE: u32 = 30;
    pub(crate) const DOUBLE_COUNTER_VALUE: u32 = 44;
    pub(crate) const FLOW: u32 = 47;
    pub(crate) const TERMINATING_FLOW: u32 = 48;

    pub(crate) const SAMPLE_PID: u32 = 2;
    pub(crate) const SAMPLE_TID: u32 = 3;
    pub(crate) const CALLSTACK_IID: u32 = 4;

    pub(crate) const ANNOTATION_NAME_IID: u32 = 1;
    pub(crate) const UNSIGNED: u32 = 3;
    pub(crate) const SIGNED: u32 = 4;
    pub(crate) const TEXT: u32 = 6;
    pub(crate) const POINTER: u32 = 7;
    pub(crate) const TEXT_IID: u32 = 17;
}

#[inline(always)]
fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
fn key(out: &mut Vec<u8>, field: u32, wire_type: WireType) {
    varint(out, u64::from(field << 3 | wire_type as u32));
}

#[inline(always)]
pub(crate) fn number(out: &mut Vec<u8>, field: u32, value: u64) {
    key(out, field, WireType::Varint);
    varint(out, value);
}

#[inline(always)]
pub(crate) fn fixed64(out: &mut Vec<u8>, field: u32, value: u64) {
    key(out, field, WireType::SixtyFourBit);
    out.extend_from_slice(&value.to_le_bytes());
}

#[inline]
pub(crate) fn bytes(out: &mut Vec<u8>, field: u32, value: &[u8]) {
    key(out, field, WireType::LengthDelimited);
    varint(out, value.len() as u64);
    out.extend_from_slice(value);
}

/// Begins a nested message, and returns what [`close`] needs.
#[inline(always)]
pub(crate) fn open(out: &mut Vec<u8>, field: u32) -> usize {
    key(out, field, WireType::LengthDelimited);
    out.push(0);
    out.len()
}

/// Fills in the length of a nested message, making room if one byte is not enough.
#[inline(always)]
pub(crate) fn close(out: &mut Vec<u8>, start: usize) {
    #[inline(never)]
    fn widen(out: &mut Vec<u8>, start: usize) {
        let (end, mut length) = (out.len(), [0; 10]);
        let mut rest = length.as_mut_slice();
        encode_varint((end - start) as u64, &mut rest);
        let width = 10 - rest.len();
        out.resize(end + width - 1, 0);
        out.copy_within(start..end, start + width - 1);
        out[start - 1..][..width].copy_from_slice(&length[..width]);
    }
    match out.len() - start {
        length @ 0..0x80 => out[start - 1] = length as u8,
        _ => widen(out, start),
    }
}
