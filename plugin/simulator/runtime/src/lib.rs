//! A stand-in HIP, HSA and RCCL runtime. It calls through the dispatch tables that tools have
//! wrapped, on either the stand-in SDK or AMD's own, and so reaches a tool only through the C ABI.
//!
//! A process can start one [`Runtime`]; [`demo`] and [`replay`] each do. Tools are loaded from
//! `ROCP_TOOL_LIBRARIES`, and finalized when the process exits.

#![expect(unsafe_code, reason = "a runtime is one side of a C interface")]

mod counts;
mod demo;
mod dispatch_tables;
mod driver;
mod engine;
mod hip;
mod hsa;
mod rccl;
mod replay;
mod roctx;
mod runtime;
mod stand_in;

pub use counts::Counts;
pub use demo::{DemoOptions, demo, train};
pub use dispatch_tables::Function;
pub use hip::{Direction, Kernel, KernelCode, Stream};
pub use rccl::Communicator;
pub use replay::{Replayed, replay};
pub use roctx::Roctx;
pub use runtime::{Backend, Pace, Runtime};

/// Why a simulation could not run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);
