//! The exporter, from a timeline's events to what a collector or a file receives.

mod budget;
mod context;
mod delivery;
mod files;
mod metrics;
mod program;
mod received;
mod server;
mod spans;
mod tls;
