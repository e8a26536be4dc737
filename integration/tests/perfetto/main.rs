//! The Perfetto exporter and the merge, held against the real trace processor.

mod layout;
mod merge;
mod random_run;
mod real_recordings;
mod slices;
mod support;
