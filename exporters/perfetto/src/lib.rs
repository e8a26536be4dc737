//! Streams a timeline to a Perfetto trace, and merges such traces. `docs/trace-layout.md` describes
//! the result.
//!
//! [`draw`] decides what each event looks like, [`tracks`] where it goes, and [`stream`] how it is
//! encoded.

#![forbid(unsafe_code)]

mod deflate;
mod draw;
mod exporter;
mod in_flight;
mod lanes;
mod merge;
mod pids;
mod stream;
mod tracks;
mod wire;

pub use exporter::{Chunk, Destination, PerfettoExporter, Report, Settings};
pub use merge::{MergeError, MergeReport, merge};
pub use pids::Pids;
