//! The traced process, its GPUs, and remarks about the trace.

use crate::{GpuId, Name, ThreadId, Timestamp};

/// The traced process.
#[derive(Clone, Debug, Default)]
pub struct Process {
    /// Its id; 0 if a recording does not tell.
    pub pid: u32,
    /// The program's name, without arguments: they may hold secrets.
    pub name: String,
    /// The machine's name.
    pub host: Option<String>,
    /// Tells boot clocks apart: equal for processes that share one.
    pub boot_id: Option<String>,
    /// Its place in a parallel job.
    pub rank: Option<Rank>,
    /// The scheduler's or launcher's id of the job.
    pub job: Option<String>,
    /// Whether the GPUs are simulated. Every output says so.
    pub simulated: bool,
    /// Whether calls are traced, so that work without one is odd.
    pub traces_calls: bool,
    /// Its id in the complete trace that it was read from; in the first, if that was a copy too.
    pub copy_of: Option<u64>,
}

impl Process {
    /// The thread whose ranges stand in for those of threads that have none.
    pub fn main_thread(&self) -> ThreadId {
        ThreadId(self.pid)
    }
}

/// A process's place in a parallel job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    /// From 0, across all hosts.
    pub index: u32,
    /// The number of ranks.
    pub world_size: Option<u32>,
}

/// A GPU.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// The program's number for it.
    pub id: GpuId,
    /// Such as "AMD Instinct MI300X".
    pub model: Option<String>,
    /// Such as "gfx942".
    pub architecture: Option<String>,
    /// Such as "0000:0c:00.0".
    pub pci_address: Option<String>,
    /// The name that the program gave it through ROCTx.
    pub name: Option<String>,
}

/// A remark about the trace: a pause, a cut-off input, a loss.
#[derive(Clone, Debug)]
pub struct Notice {
    /// Where it belongs.
    pub time: Timestamp,
    /// One line.
    pub text: Name,
    /// The events that were lost there; 0 if it reports no loss.
    pub lost_events: u64,
}

impl Notice {
    /// From here on, nothing is traced.
    pub const PAUSED: &str = "tracing paused";
    /// The end of that.
    pub const RESUMED: &str = "tracing resumed";
    /// The source lacks its beginning or its end.
    pub const INCOMPLETE: &str = "the trace is incomplete";
}
