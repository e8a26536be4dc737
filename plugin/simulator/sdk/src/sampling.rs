//! PC sampling. A kernel's samples are drawn when it completes, so they all come late.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use roctap_sdk::abi::{
    AsyncCorrelationId, ConfigurationsCallback, DispatchData, HostTrapSample, Pc,
    SamplingConfiguration, Status, StochasticSample, sample_kind, sampling_flag, sampling_method,
    sampling_unit, status,
};
use roctap_simulator_link::{Gpu, LOAD_BASE};
use roctap_wave_model::Class;

use crate::buffers::{self, Buffer, Payload, Record};
use crate::{ERROR, agents, answer, code_objects, contexts, registration, require};

/// The waves that each tick samples. A real GPU has hundreds.
const WAVES: usize = 32;
/// One sample in so many is invalid, and as many name no dispatch and no code object.
const ODD_ONE_IN: u32 = 200;
const ISSUE_CYCLES: u32 = 4;
const WAITCNT: u32 = 3;
const BARRIER_WAIT: u32 = 5;
/// What the hardware leaves in the sample of a wave that did issue.
const OTHER_WAIT: u32 = 8;

pub(crate) struct Sampler {
    context: usize,
    method: u32,
    period_nanos: u64,
    buffer: &'static Buffer,
}

static SAMPLERS: [OnceLock<Sampler>; 64] = [const { OnceLock::new() }; _];

pub(crate) fn running(gpu: u32) -> Option<&'static Sampler> {
    SAMPLERS.get(gpu as usize)?.get().filter(|sampler| contexts::is_active(sampler.context))
}

fn record<T>(kind: u32, sample: T) -> Record {
    const { assert!(size_of::<T>() <= size_of::<Payload>() && align_of::<T>() <= 8) };
    let mut payload: Payload = [0; _];
    // SAFETY: the payload is large and aligned enough.
    unsafe { payload.as_mut_ptr().cast::<T>().write(sample) };
    payload[0] = size_of::<T>() as u64;
    Record { kind, payload }
}

pub(crate) fn sample(sampler: &Sampler, ran: &DispatchData, correlation: u64) {
    let code = code_objects::code_of(ran.dispatch_info.kernel_id);
    let Some(code) = code.filter(|_| !registration::is_finalizing_early()) else { return };
    let (code_object_id, steps) = (code.object_id, &code.path.steps);
    let ends = steps.iter().scan(0, |cycle, step| {
        *cycle += step.stall_cycles + ISSUE_CYCLES;
        Some(*cycle)
    });
    let ends: Vec<u32> = ends.collect();
    let mut random = fastrand::Rng::with_seed(ran.dispatch_info.dispatch_id);
    let draw = |timestamp| {
        let cycle = random.u32(..ends[ends.len() - 1]);
        let index = ends.partition_point(|&end| end <= cycle);
        let (step, issued) = (steps[index], ends[index] - cycle <= ISSUE_CYCLES);
        let (pc, dispatch_id, internal) = match random.u32(..ODD_ONE_IN) {
            0 => return record(sample_kind::INVALID_SAMPLE, 0_u64),
            1 => (Pc { code_object_id: 0, code_object_offset: LOAD_BASE - 0x100 }, 0, 0),
            _ => {
                let pc = Pc { code_object_id, code_object_offset: step.address };
                (pc, ran.dispatch_info.dispatch_id, correlation)
            }
        };
        let correlation_id = AsyncCorrelationId { internal, external: 0 };
        if sampler.method == sampling_method::HOST_TRAP {
            let sample =
                HostTrapSample { pc, timestamp, dispatch_id, correlation_id, ..Default::default() };
            return record(sample_kind::HOST_TRAP_V0_SAMPLE, sample);
        }
        let sample = StochasticSample {
            wave_issued: issued.into(),
            pc,
            timestamp,
            dispatch_id,
            correlation_id,
            snapshot: match step.class {
                _ if issued => OTHER_WAIT,
                Class::Barrier => BARRIER_WAIT,
                _ => WAITCNT,
            },
            ..Default::default()
        };
        record(sample_kind::STOCHASTIC_V0_SAMPLE, sample)
    };
    let first = ran.start_timestamp.next_multiple_of(sampler.period_nanos);
    let ticks = (first..ran.end_timestamp).step_by(sampler.period_nanos as usize);
    sampler.buffer.add(ticks.flat_map(|tick| [tick; WAVES]).map(draw));
}

/// What a GPU offers, once the environment has opened the beta gate.
fn configurations(agent: u64) -> Result<Vec<SamplingConfiguration>, Status> {
    let gate = std::env::var("ROCPROFILER_PC_SAMPLING_BETA_ENABLED").unwrap_or_default();
    let closed = ["", "0", "off", "false", "no", "n", "f"].contains(&&*gate.to_lowercase());
    require(!closed, status::ERROR_NOT_IMPLEMENTED)?;
    let host_trap = SamplingConfiguration {
        size: size_of::<SamplingConfiguration>() as u64,
        method: sampling_method::HOST_TRAP,
        unit: sampling_unit::TIME,
        min_interval: 1,
        max_interval: u64::MAX,
        flags: 0,
    };
    let stochastic = SamplingConfiguration {
        method: sampling_method::STOCHASTIC,
        unit: sampling_unit::CYCLES,
        min_interval: 256,
        max_interval: 1 << 31,
        flags: sampling_flag::INTERVAL_POW2.into(),
        ..host_trap
    };
    match agents::gpu(agent)?.1.gfx_target_version {
        90_400..90_600 => Ok(vec![host_trap, stochastic]),
        90_010 | 120_000..130_000 => Ok(vec![host_trap]),
        _ => Err(status::ERROR_NOT_AVAILABLE),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_query_pc_sampling_agent_configurations(
    agent: u64,
    callback: ConfigurationsCallback,
    data: *mut c_void,
) -> Status {
    // SAFETY: the tool's callback, with its data.
    let tell = |list: Vec<_>| unsafe { callback(list.as_ptr(), list.len(), data) };
    configurations(agent).map_or_else(|status| status, tell)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_pc_sampling_service(
    context: u64,
    agent: u64,
    method: u32,
    unit: u32,
    interval: u64,
    buffer: u64,
    _flags: c_int,
) -> Status {
    answer(|| {
        let offered = configurations(agent)?;
        registration::initializing_tool()?;
        let (context, buffer) = (contexts::index(context)?, buffers::find(buffer)?);
        let chosen = offered.iter().find(|each| (each.method, each.unit) == (method, unit));
        let chosen = chosen.ok_or(status::ERROR_NOT_AVAILABLE)?;
        let fits = (chosen.min_interval..=chosen.max_interval).contains(&interval)
            && (chosen.flags == 0 || interval.is_power_of_two());
        require(fits, status::ERROR_INVALID_ARGUMENT)?;
        let mut others = SAMPLERS.iter().filter_map(OnceLock::get);
        require(others.all(|sampler| sampler.context == context), ERROR)?;
        let period_nanos = match unit {
            sampling_unit::TIME => interval.saturating_mul(1000).min(u64::MAX / 2),
            _ => interval * 1000 / Gpu::MEGAHERTZ,
        };
        let place = SAMPLERS.get(agents::gpu(agent)?.0 as usize).ok_or(ERROR)?;
        let stored = place.set(Sampler { context, method, period_nanos, buffer });
        require(stored.is_ok(), status::ERROR_SERVICE_ALREADY_CONFIGURED)
    })
}
