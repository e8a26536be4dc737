//! What a GPU program did, in one form for every source and every output.
//!
//! A source (the plugin, an importer) reports to a [`Timeline`], which joins ranges, calls and GPU
//! work and hands [`Event`]s to a [`Sink`].
//!
//! ```
//! use roctap_timeline::{Event, Name, ThreadId, Timeline, Timestamp};
//!
//! let mut ranges = Vec::new();
//! let mut timeline = Timeline::new(|event: &Event<'_>| {
//!     if let Event::RangeBegin(range) = event {
//!         ranges.push(range.name.to_string());
//!     }
//! });
//! timeline.push_range(ThreadId(7), Timestamp(100), Name::new("step"), None);
//! timeline.pop_range(ThreadId(7), Timestamp(900));
//! drop(timeline.close());
//! assert_eq!(ranges, ["step"]);
//! ```

#![forbid(unsafe_code)]

mod busy;
mod context;
mod event;
mod ids;
mod join;
mod kernel_name;
mod name;
mod oddity;
pub mod stats;
mod time;

pub use busy::BusyTime;
pub use context::{TraceContext, TraceId};
pub use event::*;
pub use ids::{CallId, CorrelationId, GpuId, LaunchId, RangeId, StreamId, ThreadId};
pub use join::{Timeline, WorkKey};
pub use kernel_name::{demangle, short_name};
pub use name::{Name, Names};
pub use oddity::{Oddities, Oddity};
pub use time::{ClockPair, Interval, Timestamp, UnixNanos};
