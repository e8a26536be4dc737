//! Turns a process's events into OpenTelemetry spans and metrics, and delivers them over OTLP.
//!
//! `spans` and `metrics` decide what is sent and only compute. `delivery` does all I/O, on threads
//! of its own.

#![forbid(unsafe_code)]

mod delivery;
mod error;
mod exporter;
mod metrics;
mod names;
mod report;
mod resource;
mod settings;
mod spans;
mod variables;

pub use delivery::{check_collector, send};
pub use error::Error;
pub use exporter::OtlpExporter;
pub use report::Report;
pub use settings::{Detail, LineFile, Settings};
pub use variables::{Lookup, process_variable};
