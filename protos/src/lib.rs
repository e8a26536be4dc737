//! The Perfetto messages in use, generated from `perfetto.proto`, and the one reader of their packets.

#![forbid(unsafe_code)]

#[rustfmt::skip]
#[expect(missing_docs, reason = "generated; see perfetto.proto")]
mod perfetto;
mod reader;

use prost::Message;

pub use perfetto::*;
pub use reader::{Frames, Packets, ReadError, Skimmed};

/// The layout of roctap's traces, in every [`Marker`].
pub const FORMAT: u32 = 1;
/// Perfetto's id of `CLOCK_REALTIME`.
pub const REALTIME: u32 = 1;
/// Perfetto's id of `CLOCK_BOOTTIME`.
pub const BOOTTIME: u32 = 6;

impl TracePacket {
    /// Appends the packet to a trace.
    pub fn append_to(&self, trace: &mut Vec<u8>) {
        prost::encoding::message::encode(1, self, trace);
    }

    /// roctap's marker, if this packet is one.
    pub fn marker(&self) -> Option<Marker> {
        Marker::decode(self.synchronization_marker.as_deref()?)
            .ok()
            .filter(|marker| marker.roctap_format != 0)
    }
}

impl From<Marker> for TracePacket {
    fn from(marker: Marker) -> Self {
        Self { synchronization_marker: Some(marker.encode_to_vec()), ..Self::default() }
    }
}
