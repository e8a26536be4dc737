//! Thread traces of dispatches, delivered in the form that `ROCTAP_SIM_TRACE_SIGNATURE` selects.

use std::ffi::c_void;
use std::sync::OnceLock;

use roctap_sdk::abi::{
    AsyncCorrelationId, DispatchData, DispatchInfo, RawShaderData, Status, TraceDispatchCallback,
    TraceParameter, status, trace_control, trace_parameter,
};
use roctap_simulator_link::{Gpu, LOAD_BASE};

use crate::{
    ERROR, agents, answer, code_objects, contexts, counters, poison, registration, require,
};

struct Tracer {
    context: usize,
    agent: u64,
    engines: u64,
    target_cu: u8,
    simd_mask: u8,
    select: TraceDispatchCallback,
    /// Its type depends on the signature.
    receive: usize,
    data: usize,
    signature: u32,
}

static TRACERS: [OnceLock<Tracer>; 64] = [const { OnceLock::new() }; _];

fn running(gpu: u32) -> Option<&'static Tracer> {
    TRACERS.get(gpu as usize)?.get().filter(|tracer| contexts::is_active(tracer.context))
}

pub(crate) fn is_on(gpu: u32) -> bool {
    running(gpu).is_some()
}

/// A dispatch that the tool chose.
pub(crate) struct Capture {
    tracer: &'static Tracer,
    user_data: u64,
}

pub(crate) fn offer(gpu: u32, info: &DispatchInfo, internal: u64) -> Option<Capture> {
    let tracer = running(gpu)?;
    let (correlation, mut user_data) = (AsyncCorrelationId { internal, external: 0 }, 0);
    // SAFETY: the tool's callback, with its data.
    let control = unsafe {
        (tracer.select)(
            info.agent_id,
            info.queue_id,
            correlation,
            info.kernel_id,
            info.dispatch_id,
            tracer.data as *mut c_void,
            &raw mut user_data,
        )
    };
    (control == trace_control::START_AND_STOP).then_some(Capture { tracer, user_data })
}

impl Capture {
    /// Gives each selected engine's trace, in memory that does not outlive the callback. As in the
    /// real SDK, it is lost if the context has been stopped meanwhile.
    pub(crate) fn deliver(&self, ran: &DispatchData) {
        let &Tracer { context, engines, target_cu, simd_mask, .. } = self.tracer;
        let code = code_objects::code_of(ran.dispatch_info.kernel_id);
        let Some(code) = code.filter(|_| contexts::is_active(context)) else { return };
        for engine in contexts::members(engines) {
            let dispatch = roctap_wave_model::Dispatch {
                code_object_id: code.object_id as u32,
                load_delta: LOAD_BASE,
                load_size: code.load_size,
                engine: engine as u8,
                target_cu,
                simd_mask,
                start_nanos: ran.start_timestamp,
                nanos: ran.end_timestamp.saturating_sub(ran.start_timestamp),
            };
            let mut lent = roctap_wave_model::thread_trace(&code.path, &dispatch);
            self.call(engine as u64, &lent);
            poison(&mut lent);
        }
    }

    fn call(&self, engine: u64, bytes: &[u8]) {
        let (agent, user, data, size) =
            (self.tracer.agent, self.user_data, bytes.as_ptr(), bytes.len());
        let whole = RawShaderData {
            size: size_of::<RawShaderData>() as u64,
            data,
            data_size: size as u64,
            shader_engine_id: engine,
            chunk_index: 0,
            read_offset: 0,
            agent,
            flags: 0,
        };
        macro_rules! call {
            ($($argument:expr => $type:ty),*) => {
                // SAFETY: a tool must take whichever form its SDK has.
                unsafe { std::mem::transmute::<usize, extern "C" fn($($type),*)>(self.tracer.receive)($($argument),*) }
            };
        }
        match self.tracer.signature {
            1 => call!(agent => u64, engine => u64, data => *const u8, size => usize, user => u64),
            2 => {
                call!(agent => u64, engine => u64, data => *const u8, size => usize, 0 => u32, user => u64)
            }
            3 => {
                call!(agent => u64, engine => u64, 0 => u64, data => *const u8, size => usize, 0 => u32, user => u64)
            }
            4 => call!(whole => RawShaderData, user => u64),
            // No SDK has this one.
            _ => call!(&raw const whole => *const RawShaderData, user => u64),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_dispatch_thread_trace_service(
    context: u64,
    agent: u64,
    parameters: *const TraceParameter,
    count: usize,
    select: TraceDispatchCallback,
    receive: usize,
    data: *mut c_void,
) -> Status {
    answer(|| {
        registration::initializing_tool()?;
        let context = contexts::index(context)?;
        let (mut engines, mut target_cu, mut simd_mask) = (1, 1, 0xf);
        // SAFETY: the tool passes `count` parameters.
        let parameters = (0..count).map(|nth| unsafe { parameters.add(nth).read() });
        for TraceParameter { r#type, value, .. } in parameters {
            let valid = match r#type {
                trace_parameter::TARGET_CU => {
                    target_cu = value as u8;
                    value < 16
                }
                trace_parameter::SIMD_SELECT => {
                    simd_mask = value as u8;
                    value < 16
                }
                trace_parameter::BUFFER_SIZE => value >= 1 << 20,
                trace_parameter::SHADER_ENGINE_MASK => {
                    engines = value & ((1 << Gpu::SHADER_ENGINES) - 1);
                    value != 0
                }
                trace_parameter::PERFCOUNTER => counters::can_be_traced(value),
                other => other <= trace_parameter::SERIALIZE_ALL,
            };
            require(valid, status::ERROR_INVALID_ARGUMENT)?;
        }
        let signature = std::env::var("ROCTAP_SIM_TRACE_SIGNATURE").ok();
        let signature = signature.and_then(|text| text.parse().ok()).unwrap_or(1);
        let tracer = Tracer {
            context,
            agent,
            engines,
            target_cu,
            simd_mask,
            select,
            receive,
            data: data as usize,
            signature,
        };
        // A second tracer is accepted, and receives nothing.
        TRACERS.get(agents::gpu(agent)?.0 as usize).ok_or(ERROR)?.get_or_init(|| tracer);
        Ok(())
    })
}
