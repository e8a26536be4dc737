//! Reads recordings of AMD GPU programs as roctap's events.
//!
//! [`discover`] finds the recordings. Loading one reads and checks all of it, so a bad file fails
//! before any output exists. Playing hands its events to a sink, in time order and joined.
//!
//! ```no_run
//! use roctap_importers::{ImportOptions, discover};
//! use roctap_timeline::Event;
//!
//! let mut busy_nanos = 0;
//! for recording in discover(&["rocprofv3-out".into()], &ImportOptions::default())? {
//!     for process in recording.load(&|_bytes| {})? {
//!         process.play(&mut |event: &Event<'_>| {
//!             if let Event::Executed(execution) = event {
//!                 busy_nanos += execution.interval.nanos();
//!             }
//!         })?;
//!     }
//! }
//! # Ok::<(), roctap_importers::Error>(())
//! ```

#![forbid(unsafe_code)]

mod csv;
mod discover;
mod error;
mod hrr;
mod input;
mod json;
mod perfetto;
mod play;
mod recording;
mod rocpd;
mod sdk_names;
mod store;
mod thread_trace;

pub use discover::{ImportOptions, discover};
pub use error::Error;
pub use play::{Loaded, Summary};
pub use recording::Recording;
