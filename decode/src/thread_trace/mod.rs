//! Thread traces: from the bytes of each shader engine to waves on the host clock.
//!
//! A [`Decoder`] reads the bytes of one dispatch into a [`Capture`], which is in shader cycles.
//! Only the whole capture tells how those relate to time, so [`Capture::place`] is a second step.

mod abi;
mod capture;
mod clock;
mod counters;
mod decoder;
mod file_names;
mod header;
mod library;
mod place;
mod stored;

pub use capture::{Capture, CaptureBuilder, RecordedInstruction, RecordedWave};
pub use decoder::{DecodeError, Decoder};
pub use file_names::SavedFile;
pub use header::{Gfx9Family, Gfx9Header};
pub use library::DecoderNotFound;
pub use place::{Placed, Placement};
