//! PC sampling.

use clap::builder::FalseyValueParser;
use clap::{ArgGroup, Args, ValueEnum};

/// The SDK refuses to sample unless this variable is true.
pub const SAMPLING_GATE: &str = "ROCPROFILER_PC_SAMPLING_BETA_ENABLED";

/// The PC sampling options. Any of them turns it on.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "PC sampling (beta in ROCm; it can hang a GPU)")]
#[command(group(ArgGroup::new("interval_unit").args(["pc_sampling_method", "pc_sampling_unit"]).multiple(true)))]
pub struct SamplingOptions {
    /// Sample program counters, with a method and interval chosen per GPU
    #[arg(long, visible_alias = "pc-sampling-beta-enabled", env = "ROCTAP_PC_SAMPLING", value_parser = FalseyValueParser::new())]
    pc_sampling: bool,
    /// The method; stochastic also gives stall reasons
    #[arg(long, env = "ROCTAP_PC_SAMPLING_METHOD", value_name = "METHOD", ignore_case = true)]
    pub pc_sampling_method: Option<SamplingMethod>,
    /// The unit of the interval; time is in microseconds
    #[arg(long, env = "ROCTAP_PC_SAMPLING_UNIT", value_name = "UNIT", ignore_case = true)]
    pub pc_sampling_unit: Option<SamplingUnit>,
    /// The interval between samples [default: 1048576 cycles, or 1000 microseconds]
    #[arg(long, env = "ROCTAP_PC_SAMPLING_INTERVAL", value_name = "N", requires = "interval_unit", value_parser = clap::value_parser!(u64).range(1..))]
    pub pc_sampling_interval: Option<u64>,
}

/// How a GPU takes samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SamplingMethod {
    /// In hardware, with stall reasons.
    Stochastic,
    /// By interrupts from the host.
    #[value(name = "host_trap", alias = "host-trap")]
    HostTrap,
}

/// What a sampling interval counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum SamplingUnit {
    Instructions,
    Cycles,
    Time,
}

impl SamplingOptions {
    /// Whether sampling was asked for.
    pub fn is_on(&self) -> bool {
        self.pc_sampling
            || self.pc_sampling_method.is_some()
            || self.pc_sampling_unit.is_some()
            || self.pc_sampling_interval.is_some()
    }
}
