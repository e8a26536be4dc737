//! The Perfetto messages that roctap uses, and the one reader of trace files.
//!
//! `docs/trace-layout.md` says what roctap puts into them.

#![forbid(unsafe_code)]

#[expect(missing_docs, reason = "generated; Perfetto documents its messages")]
#[rustfmt::skip]
mod generated;
mod reader;

pub use generated::*;
pub use reader::{FrameReader, PacketReader, ReadError, inflate};

/// The wall clock.
pub const REALTIME_CLOCK: u32 = 1;
/// The clock of the SDK, and of a trace.
pub const BOOTTIME_CLOCK: u32 = 6;
/// The bit of `sequence_flags` that clears a sequence's interned data and defaults.
pub const STATE_CLEARED: u32 = 1;
/// The first byte of every packet in a trace: field 1, with a length.
pub const PACKET_KEY: u8 = 0x0a;
