//! Chooses the dispatches that get a thread trace, and copies their data.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use foldhash::{HashMap, HashSet};
use roctap_options::ThreadTraceOptions;
use roctap_sdk::abi::{TraceParameter, trace_parameter};
use roctap_sdk::{Agent, ShaderData, ThreadTracer};
use roctap_timeline::{Gpu, Name};

use super::budget::Budget;
use super::captures::{self, Message, Part};
use super::code_objects::{self, Loaded};
use super::numbering::Outcomes;
use super::{context_for, locked, rocprofv3_has, waves};
use crate::binding::Binding;
use crate::gate::{self, Condition};
use crate::guest::say;
use crate::record::What;
use crate::{producer, symbols};

const FEATURE: &str = "thread trace";
/// What may wait for the disk, in buffers of the GPU's.
const MOST_QUEUED_BUFFERS: usize = 4;
const LEAST_QUEUE_BYTES: usize = 256 << 20;

/// A dispatch that is traced.
pub(super) struct Selected {
    /// What its data comes with.
    pub(super) ticket: u32,
    pub(super) dispatch_id: u64,
    pub(super) gpu: TracedGpu,
    /// The kernel's short name.
    pub(super) kernel: Name,
    pub(super) code_object: Option<Loaded>,
}

#[derive(Clone)]
pub(super) struct TracedGpu {
    pub(super) description: Gpu,
    pub(super) agent: u64,
    /// How many shader engines deliver data.
    pub(super) engines: u32,
}

struct Kernel {
    code_object: u64,
    /// Whether the filters let it through; settled at its first dispatch.
    is_selected: Option<bool>,
    dispatches: u64,
}

#[derive(Default)]
struct State {
    /// One for each copy of the SDK.
    contexts: Vec<(&'static Binding, u64)>,
    /// Those that are chosen; none until HSA starts.
    gpus: Vec<TracedGpu>,
    kernels: HashMap<u64, Kernel>,
    tickets: u32,
    /// The tickets for which no data has come.
    awaited: HashSet<u32>,
}

struct Tracer {
    options: &'static ThreadTraceOptions,
    /// No further dispatch is traced.
    closed: AtomicBool,
    state: Mutex<State>,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();
static QUEUED: Budget = Budget::new();

/// Returns whether any GPU is traced. The context runs during pauses too, since stopping it would
/// lose the traces under way; nothing is selected then.
pub(super) fn subscribe(binding: &'static Binding) -> bool {
    let options = &binding.plugin.options.thread_trace;
    let tracer =
        TRACER.get_or_init(|| Tracer { options, closed: false.into(), state: Mutex::default() });
    let parameters = [
        (trace_parameter::TARGET_CU, options.att_target_cu),
        (trace_parameter::SIMD_SELECT, options.att_simd_select),
        (trace_parameter::SHADER_ENGINE_MASK, options.att_shader_engine_mask),
        (trace_parameter::BUFFER_SIZE, options.att_buffer_size),
        (trace_parameter::SERIALIZE_ALL, options.att_serialize_all.into()),
    ];
    let parameters = parameters.map(TraceParameter::from);
    // The SDK would give us the data, and rocprofv3 none.
    let refusal =
        rocprofv3_has("ROCPROF_ADVANCED_THREAD_TRACE").then_some("rocprofv3 is taking one");
    let Some(context) = context_for(binding, FEATURE, refusal) else { return false };
    let counters = Outcomes::of(binding, |agent| counter_parameters(binding, agent));
    let outcomes = Outcomes::of(binding, |agent| {
        let all = [&parameters[..], counters.get(agent).map_or(&[], Vec::as_slice)].concat();
        let result = binding.sdk.trace_threads(context, agent.handle, &all, tracer);
        result.map(|()| agent.clone()).map_err(|error| error.to_string())
    });
    let traces_any = outcomes.any_succeeded();
    outcomes.when_numbered(binding, FEATURE, &options.att_gpu_index, |gpu, agent| {
        let present = 1_u64.unbounded_shl(agent.shader_engines).wrapping_sub(1);
        let engines = (options.att_shader_engine_mask & present).count_ones();
        let description = binding.describe_gpus().swap_remove(gpu);
        locked(&tracer.state).gpus.push(TracedGpu { description, agent: agent.handle, engines });
    });
    if !traces_any {
        return false;
    }
    if options.counters().is_some() {
        counters.when_numbered(binding, "SQ counters", &options.att_gpu_index, |_, _| {});
    }
    if let Err(error) = binding.sdk.set_active(context, true) {
        say(format_args!("no thread trace: {error}; tracing goes on"));
        return false;
    }
    locked(&tracer.state).contexts.push((binding, context));
    waves::find_decoder(options);
    true
}

/// What has a GPU put the counters that the options ask for into its traces.
fn counter_parameters(binding: &Binding, agent: &Agent) -> Result<Vec<TraceParameter>, String> {
    let Some((counters, period)) = binding.plugin.options.thread_trace.counters() else {
        return Ok(Vec::new());
    };
    if agent.gfx_target_version / 10000 != 9 {
        return Err("only gfx9 puts them in a thread trace".into());
    }
    let known = binding.sdk.traceable_counters(agent.handle).map_err(|error| error.to_string())?;
    let mut parameters = vec![(trace_parameter::PERFCOUNTERS_CTRL, period).into()];
    for counter in counters {
        let Some(&value) = known.get(&counter.name) else {
            let name = counter.name;
            return Err(format!(
                "{name} is none of its basic SQ counters (see rocprofv3 --list-avail)"
            ));
        };
        let r#type = trace_parameter::PERFCOUNTER;
        parameters.push(TraceParameter { r#type, value, simd_mask: counter.simd_mask });
    }
    Ok(parameters)
}

/// Those of the counters that the traces hold, in order.
pub(super) fn counter_names() -> Vec<String> {
    let counters = TRACER.get().and_then(|tracer| tracer.options.counters());
    counters.into_iter().flat_map(|(counters, _)| counters).map(|each| each.to_string()).collect()
}

/// Selects no further dispatch.
pub(super) fn close() {
    if let Some(tracer) = TRACER.get() {
        let _no_selection_under_way = locked(&tracer.state);
        tracer.closed.store(true, Ordering::Relaxed);
    }
}

/// Stops this SDK's context, and with it the traces under way.
pub(super) fn stop(binding: &Binding) {
    let contexts = TRACER.get().map(|tracer| locked(&tracer.state).contexts.clone());
    for (_, context) in
        contexts.into_iter().flatten().filter(|(owner, _)| std::ptr::eq(*owner, binding))
    {
        // If it fails, the SDK stops the context when it finalizes.
        let _ = binding.sdk.set_active(context, false);
    }
}

/// The number of selected dispatches for which no data has come.
pub(super) fn awaited() -> usize {
    TRACER.get().map_or(0, |tracer| locked(&tracer.state).awaited.len())
}

pub(super) fn add_kernel(id: u64, code_object: u64) {
    if let Some(tracer) = TRACER.get() {
        let kernel = Kernel { code_object, is_selected: None, dispatches: 0 };
        locked(&tracer.state).kernels.insert(id, kernel);
    }
}

pub(super) fn remove_kernel(id: u64) {
    if let Some(tracer) = TRACER.get() {
        locked(&tracer.state).kernels.remove(&id);
    }
}

impl ThreadTracer for Tracer {
    fn select(&self, agent: u64, kernel_id: u64, dispatch_id: u64) -> Option<u32> {
        if self.closed.load(Ordering::Relaxed)
            || !gate::is_open()
            || gate::holds(Condition::WorkLeaked)
        {
            return None;
        }
        let mut state = locked(&self.state);
        let kernel = state.kernels.get_mut(&kernel_id)?;
        kernel.dispatches += 1;
        let matches = || self.options.selects_kernel(&symbols::resolve(kernel_id).name);
        if !(self.options.selects_dispatch(kernel.dispatches)
            && *kernel.is_selected.get_or_insert_with(matches))
        {
            return None;
        }
        let code_object = code_objects::find(kernel.code_object);
        let gpu = state.gpus.iter().find(|gpu| gpu.agent == agent)?.clone();
        let ticket = state.tickets;
        if self.closed.load(Ordering::Relaxed) {
            return None;
        } else if ticket == self.options.att_limit {
            self.closed.store(true, Ordering::Relaxed);
            say(format_args!(
                "no more thread traces after {ticket}: choose kernels with --kernel-include-regex, or raise --att-limit"
            ));
            return None;
        }
        state.tickets += 1;
        state.awaited.insert(ticket);
        drop(state);
        let kernel = symbols::resolve(kernel_id).short_name;
        let selected = Selected { ticket, dispatch_id, gpu, kernel, code_object };
        captures::send(Message::Selected(Box::new(selected)));
        // Without a time it follows its dispatch at once, ahead of the dispatch's end.
        producer::send(0, What::ThreadTraced(dispatch_id));
        Some(ticket)
    }

    fn receive(&self, data: ShaderData<'_>) {
        if gate::holds(Condition::Ended) {
            return;
        }
        let ShaderData { ticket, engine, chunk, overflowed, bytes, .. } = data;
        let limit = (self.options.att_buffer_size as usize).saturating_mul(MOST_QUEUED_BUFFERS);
        let copy = |into: &mut Vec<u8>| into.extend_from_slice(bytes);
        let bytes = QUEUED.hold(limit.max(LEAST_QUEUE_BYTES), bytes.len(), copy);
        captures::send(Message::Data(
            ticket,
            Part { engine: engine as u8, chunk, overflowed, bytes },
        ));
        locked(&self.state).awaited.remove(&ticket);
    }

    fn unknown_signature(&self) {
        static TOLD: AtomicBool = AtomicBool::new(false);
        self.closed.store(true, Ordering::Relaxed);
        locked(&self.state).awaited.clear();
        if !gate::holds(Condition::Ended) && !TOLD.swap(true, Ordering::Relaxed) {
            say(
                "no thread trace: this rocprofiler-sdk delivers it in a form that roctap does not know; tracing goes on",
            );
        }
    }
}
