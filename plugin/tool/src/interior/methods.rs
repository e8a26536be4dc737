//! Chooses how each GPU is sampled.

use std::path::Path;

use roctap_options::{SAMPLING_GATE, SamplingMethod, SamplingOptions, SamplingUnit};
use roctap_sdk::abi::{
    SamplingConfiguration, sampling_flag, sampling_method, sampling_unit, status,
};
use roctap_sdk::{Agent, Error, SampleBuffer};

use super::numbering::Outcomes;
use super::{context_for, exit, rocprofv3_has, samples};
use crate::binding::Binding;
use crate::guest::say;

const FEATURE: &str = "PC sampling";
/// Both come to a thousand or two sampling points a second.
const DEFAULT_MICROSECONDS: u64 = 1000;
const DEFAULT_CYCLES: u64 = 1 << 20;
const DRIVER: &str = "/dev/kfd";
const COUNTER_VARIABLES: [&str; 4] = [
    "ROCPROF_COUNTER_COLLECTION",
    "ROCPROF_COUNTERS",
    "ROCPROF_COUNTER_GROUPS",
    "ROCPROF_ATT_PARAM_PERFCOUNTERS",
];

/// Returns the context that samples, if any GPU can be.
pub(super) fn subscribe(binding: &'static Binding) -> Option<u64> {
    // The SDK checks for counters only within one context.
    let refusal = if COUNTER_VARIABLES.into_iter().any(rocprofv3_has) {
        Some("rocprofv3 is collecting counters, and both together can hang the GPU")
    } else if binding.plugin.options.thread_trace.counters().is_some() {
        Some("the thread trace collects counters, and both together can hang the GPU")
    } else {
        rocprofv3_has("ROCPROF_PC_SAMPLING_METHOD").then_some("rocprofv3 is already sampling")
    };
    let context = context_for(binding, FEATURE, refusal)?;
    let outcomes = Outcomes::of(binding, |agent| sample(binding, context, agent));
    let samples_any = outcomes.any_succeeded();
    outcomes
        .when_numbered(binding, FEATURE, &[], move |gpu, sampled| announce(binding, gpu, sampled));
    if samples_any && let Err(error) = exit::count_kernels(binding, context) {
        say(format_args!("kernels that run at exit will not be sampled: {error}"));
    }
    samples_any.then_some(context)
}

/// How a GPU is sampled.
struct Sampled {
    buffer: SampleBuffer,
    method: SamplingConfiguration,
    interval: u64,
}

fn sample(binding: &'static Binding, context: u64, agent: &Agent) -> Result<Sampled, String> {
    let (sdk, agent) = (&binding.sdk, agent.handle);
    let options = &binding.plugin.options.sampling;
    let ask = || choose(options, &sdk.sampling_configurations(agent).map_err(explain)?);
    let mut chosen = ask()?;
    let buffer = samples::buffer(binding, context, agent).map_err(explain)?;
    let configure = |(method, interval)| sdk.sample(context, agent, &method, interval, buffer);
    match configure(chosen) {
        // Another process has begun to sample this GPU, and only its configuration is left.
        Err(error) if error.status() == Some(status::ERROR_NOT_AVAILABLE) => {
            chosen = ask()?;
            configure(chosen)
        }
        result => result,
    }
    .map_err(explain)?;
    let (method, interval) = chosen;
    Ok(Sampled { buffer, method, interval })
}

fn announce(binding: &'static Binding, gpu: usize, sampled: Sampled) {
    let Sampled { buffer, method, interval } = sampled;
    let options = &binding.plugin.options.sampling;
    let [name, unit] = [method_name(&method), unit_name(&method)];
    let description = format!("GPU {gpu} is sampled by {name}, every {interval} {unit}");
    if let Some(wanted) = options.pc_sampling_interval.filter(|&wanted| wanted != interval) {
        say(format_args!("{description}, since it does not offer {wanted}"));
    }
    samples::add_buffer(binding, buffer, description);
}

/// The configuration that tells most, of those that the options allow, and the nearest interval.
fn choose(
    options: &SamplingOptions,
    offered: &[SamplingConfiguration],
) -> Result<(SamplingConfiguration, u64), String> {
    let method = options.pc_sampling_method.map(|method| match method {
        SamplingMethod::Stochastic => sampling_method::STOCHASTIC,
        SamplingMethod::HostTrap => sampling_method::HOST_TRAP,
    });
    let unit = options.pc_sampling_unit.map(|unit| match unit {
        SamplingUnit::Instructions => sampling_unit::INSTRUCTIONS,
        SamplingUnit::Cycles => sampling_unit::CYCLES,
        SamplingUnit::Time => sampling_unit::TIME,
    });
    let allowed = offered.iter().filter(|each| {
        method.is_none_or(|method| each.method == method)
            && unit.is_none_or(|unit| each.unit == unit)
            && [sampling_method::STOCHASTIC, sampling_method::HOST_TRAP].contains(&each.method)
    });
    let rank = |each: &&SamplingConfiguration| {
        (each.method != sampling_method::STOCHASTIC, each.unit == sampling_unit::INSTRUCTIONS)
    };
    let Some(&best) = allowed.min_by_key(rank) else {
        let describe = |each| format!("{} in {}", method_name(each), unit_name(each));
        let list: Vec<_> = offered.iter().map(describe).collect();
        return Err(match list.is_empty() {
            true => "it offers no method".to_owned(),
            false => format!("it offers only {}", list.join(" and ")),
        });
    };
    let usual =
        if best.unit == sampling_unit::TIME { DEFAULT_MICROSECONDS } else { DEFAULT_CYCLES };
    let mut interval = options.pc_sampling_interval.unwrap_or(usual);
    if best.flags & u64::from(sampling_flag::INTERVAL_POW2) != 0 {
        interval = interval.checked_next_power_of_two().unwrap_or(u64::MAX);
    }
    Ok((best, interval.max(best.min_interval).min(best.max_interval)))
}

fn method_name(configuration: &SamplingConfiguration) -> &'static str {
    match configuration.method {
        sampling_method::STOCHASTIC => "stochastic",
        sampling_method::HOST_TRAP => "host_trap",
        _ => "an unknown method",
    }
}

fn unit_name(configuration: &SamplingConfiguration) -> &'static str {
    match configuration.unit {
        sampling_unit::TIME => "microseconds",
        sampling_unit::CYCLES => "cycles",
        sampling_unit::INSTRUCTIONS => "instructions",
        _ => "unknown units",
    }
}

fn explain(error: Error) -> String {
    match error.status() {
        Some(status::ERROR_NOT_IMPLEMENTED) => {
            format!("rocprofiler-sdk samples only with {SAMPLING_GATE}=1")
        }
        Some(status::ERROR_NOT_AVAILABLE) => {
            "it is unsupported there, or a debugger or another profiler is in the way".to_owned()
        }
        Some(status::ERROR_INCOMPATIBLE_KERNEL) => "the amdgpu driver is too old".to_owned(),
        // The SDK has no status for a driver that it cannot reach.
        _ if !Path::new(DRIVER).exists() => format!("there is no {DRIVER}"),
        _ => error.to_string(),
    }
}
