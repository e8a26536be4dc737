//! What is traced. The flags are rocprofv3's.

use clap::Args;
use clap::builder::FalseyValueParser;

/// The tracing flags. [`Self::domains`] says what they add up to.
#[derive(Args, Clone, Debug)]
#[command(
    next_help_heading = "What to trace (with none of these: kernels, copies, allocations, ROCTx, RCCL, and the HIP calls that launch, copy, allocate or wait)"
)]
pub struct TracingOptions {
    /// Everything but HSA calls and HIP compiler calls
    #[arg(short = 'r', long, env = "ROCTAP_RUNTIME_TRACE", value_parser = FalseyValueParser::new())]
    runtime_trace: bool,
    /// Everything, HSA calls too
    #[arg(short = 's', long, env = "ROCTAP_SYS_TRACE", value_parser = FalseyValueParser::new())]
    sys_trace: bool,
    /// Adds every HIP call, queries and compiler calls too
    #[arg(long, env = "ROCTAP_HIP_TRACE", value_parser = FalseyValueParser::new())]
    hip_trace: bool,
    /// Adds every HIP runtime call
    #[arg(long, env = "ROCTAP_HIP_RUNTIME_TRACE", value_parser = FalseyValueParser::new())]
    hip_runtime_trace: bool,
    /// Adds the calls that the HIP compiler generates
    #[arg(long, env = "ROCTAP_HIP_COMPILER_TRACE", value_parser = FalseyValueParser::new())]
    hip_compiler_trace: bool,
    /// Adds HSA calls
    #[arg(long, env = "ROCTAP_HSA_TRACE", value_parser = FalseyValueParser::new())]
    hsa_trace: bool,
    /// Adds UCX calls and transfers; needs no ROCm
    #[arg(long, env = "ROCTAP_UCX_TRACE", value_parser = FalseyValueParser::new())]
    pub ucx_trace: bool,
    /// Only kernels, and what other flags name
    #[arg(long, env = "ROCTAP_KERNEL_TRACE", value_parser = FalseyValueParser::new())]
    kernel_trace: bool,
    /// Only ROCTx ranges and marks, and what other flags name
    #[arg(long, env = "ROCTAP_MARKER_TRACE", value_parser = FalseyValueParser::new())]
    marker_trace: bool,
    /// Only memory copies, and what other flags name
    #[arg(long, env = "ROCTAP_MEMORY_COPY_TRACE", value_parser = FalseyValueParser::new())]
    memory_copy_trace: bool,
    /// Only allocations, and what other flags name
    #[arg(long, env = "ROCTAP_MEMORY_ALLOCATION_TRACE", value_parser = FalseyValueParser::new())]
    memory_allocation_trace: bool,
    /// Only scratch memory, and what other flags name
    #[arg(long, env = "ROCTAP_SCRATCH_MEMORY_TRACE", value_parser = FalseyValueParser::new())]
    scratch_memory_trace: bool,
    /// Only RCCL calls, and what other flags name
    #[arg(long, env = "ROCTAP_RCCL_TRACE", value_parser = FalseyValueParser::new())]
    rccl_trace: bool,
}

/// What is traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is what its flag says")]
pub struct Domains {
    /// The HIP calls that launch, copy, allocate or wait.
    pub hip_work: bool,
    /// The other HIP runtime calls.
    pub hip_queries: bool,
    pub hip_compiler: bool,
    pub hsa: bool,
    pub kernels: bool,
    pub markers: bool,
    pub copies: bool,
    pub allocations: bool,
    pub scratch: bool,
    pub rccl: bool,
}

impl TracingOptions {
    /// Flags for what the default lacks add to it; flags for a part of it narrow it.
    pub fn domains(&self) -> Domains {
        let narrowed = self.kernel_trace
            || self.marker_trace
            || self.memory_copy_trace
            || self.memory_allocation_trace
            || self.scratch_memory_trace
            || self.rccl_trace;
        let runtime = self.runtime_trace || self.sys_trace;
        let usual = runtime || !narrowed;
        let hip_queries = runtime || self.hip_trace || self.hip_runtime_trace;
        Domains {
            hip_work: usual || hip_queries,
            hip_queries,
            hip_compiler: self.sys_trace || self.hip_trace || self.hip_compiler_trace,
            hsa: self.sys_trace || self.hsa_trace,
            kernels: usual || self.kernel_trace,
            markers: usual || self.marker_trace,
            copies: usual || self.memory_copy_trace,
            allocations: usual || self.memory_allocation_trace,
            scratch: usual || self.scratch_memory_trace,
            rccl: usual || self.rccl_trace,
        }
    }
}
