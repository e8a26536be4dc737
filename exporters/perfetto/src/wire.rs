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

/// A few fields that are put together in registers, and appended at once.
#[derive(Clone, Copy, Default)]
pub(crate) struct Short {
    bytes: u128,
    length: usize,
}

impl Short {
    /// A key and the varint after it, whose value has at most 56 bits.
    #[inline(always)]
    fn keyed(field: u32, wire_type: WireType, value: u64) -> Self {
        varint(u64::from(field << 3 | wire_type as u32)).then(varint(value))
    }

    /// A varint field, whose value has at most 56 bits.
    #[inline(always)]
    pub(crate) fn number(field: u32, value: u64) -> Self {
        Self::keyed(field, WireType::Varint, value)
    }

    /// The start of a nested message, whose length [`close`] fills in.
    #[inline(always)]
    pub(crate) fn open(field: u32) -> Self {
        Self::keyed(field, WireType::LengthDelimited, 0)
    }

    /// Together they must fit 16 bytes.
    #[inline(always)]
    pub(crate) fn then(self, next: Self) -> Self {
        Self {
            bytes: self.bytes | next.bytes << (8 * self.length),
            length: self.length + next.length,
        }
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.length
    }

    #[inline(always)]
    pub(crate) fn append_to(self, out: &mut Vec<u8>) {
        let end = out.len() + self.length;
        out.extend_from_slice(&self.bytes.to_le_bytes());
        out.truncate(end);
    }
}

/// Of at most 56 bits. It has no branch, because the lengths of jittered times cannot be predicted.
#[inline(always)]
fn varint(value: u64) -> Short {
    let length = (value | 1).ilog2() as usize / 7 + 1;
    let halves = (value & 0xfff_ffff) | (value >> 28) << 32;
    let quarters = (halves & 0x3fff_0000_3fff) | (halves & 0x0fff_c000_0fff_c000) << 2;
    let bytes = (quarters & 0x7f_007f_007f_007f) | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
    let continued = 0x8080_8080_8080_8080 & ((1 << (8 * length - 8)) - 1);
    Short { bytes: (bytes | continued).into(), length }
}

#[inline(always)]
pub(crate) fn number(out: &mut Vec<u8>, field: u32, value: u64) {
    if value >> 56 == 0 {
        Short::number(field, value).append_to(out);
    } else {
        prost::encoding::uint64::encode(field, &value, out);
    }
}

#[inline(always)]
pub(crate) fn fixed64(out: &mut Vec<u8>, field: u32, value: u64) {
    let key = varint(u64::from(field << 3 | WireType::SixtyFourBit as u32));
    key.then(Short { bytes: value.into(), length: 8 }).append_to(out);
}

/// A `DebugAnnotation` whose value is a varint in `field`.
#[inline(always)]
pub(crate) fn annotation(out: &mut Vec<u8>, name: u64, field: u32, value: u64) {
    if name >> 7 == 0 && value >> 56 == 0 {
        let key = Short::number(field::ANNOTATION_NAME_IID, 0);
        let inner = Short { bytes: key.bytes | u128::from(name) << 8, ..key }
            .then(Short::number(field, value));
        let head = Short::open(field::ANNOTATION);
        Short { bytes: head.bytes | (inner.length as u128) << 8, ..head }
            .then(inner)
            .append_to(out);
    } else {
        any_annotation(out, name, &|out| number(out, field, value));
    }
}

/// A `DebugAnnotation` whose value `write` appends.
#[inline(never)]
pub(crate) fn any_annotation(out: &mut Vec<u8>, name: u64, write: &dyn Fn(&mut Vec<u8>)) {
    let start = open(out, field::ANNOTATION);
    number(out, field::ANNOTATION_NAME_IID, name);
    write(out);
    close(out, start);
}

#[inline]
pub(crate) fn bytes(out: &mut Vec<u8>, field: u32, value: &[u8]) {
    Short::keyed(field, WireType::LengthDelimited, value.len() as u64).append_to(out);
    out.extend_from_slice(value);
}

/// Begins a nested message, and returns what [`close`] needs.
#[inline(always)]
pub(crate) fn open(out: &mut Vec<u8>, field: u32) -> usize {
    Short::open(field).append_to(out);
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 5000, ..ProptestConfig::default() })]

        #[test]
        fn fields_are_those_of_prost(field in 1..3000_u32, bits: u64, shift in 0..65_u32, text in prop::collection::vec(any::<u8>(), 0..300)) {
            let (value, mut ours, mut theirs) = (bits.unbounded_shr(shift), Vec::new(), Vec::new());
            super::number(&mut ours, field, value);
            prost::encoding::uint64::encode(field, &value, &mut theirs);
            super::fixed64(&mut ours, field, value);
            prost::encoding::fixed64::encode(field, &value, &mut theirs);
            super::bytes(&mut ours, field, &text);
            let start = super::open(&mut ours, field);
            ours.extend(&text);
            super::close(&mut ours, start);
            (0..2).for_each(|_| prost::encoding::bytes::encode(field, &text, &mut theirs));
            let (name, mut inner) = (u64::from(field) / 16, Vec::new());
            super::annotation(&mut ours, name, super::field::TEXT_IID, value);
            prost::encoding::uint64::encode(1, &name, &mut inner);
            prost::encoding::uint64::encode(17, &value, &mut inner);
            prost::encoding::bytes::encode(4, &inner, &mut theirs);
            prop_assert_eq!(ours, theirs);
        }
    }
}
