//! How a simulated MI300 runs a real kernel: which instructions a wave executes, how long it stalls
//! at each, and the thread trace that the GPU would write of it. The stalls are made up.

#![forbid(unsafe_code)]

mod encoding;
mod kernel;
mod thread_trace;

pub use encoding::Class;
pub use kernel::{Kernel, Step};
pub use thread_trace::{Dispatch, thread_trace};
