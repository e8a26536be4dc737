//! `libroctap.so`, the rocprofiler-sdk tool.
//!
//! Wrappers and callbacks run on the program's threads and only send small records
//! ([`producer`]). One [`worker`] turns those into the timeline's events and writes them out.

#![expect(unsafe_code, reason = "the SDK, the runtimes and libc call in through C")]

mod binding;
mod callbacks;
mod capture_requests;
mod clock;
mod exit;
mod gate;
mod guest;
mod interior;
mod lifecycle;
mod plugin;
mod producer;
mod record;
mod session;
mod shared_ids;
mod symbols;
mod ucx;
mod worker;
mod wrappers;

pub use lifecycle::rocprofiler_configure;
pub use ucx::roctap_ucx_report;
