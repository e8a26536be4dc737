//! Thread traces of single dispatches.
//!
//! The data callback has had four signatures under one symbol, and no version tells them apart.
//! So one function takes every register and stack word that any of them uses, and looks where its
//! own user data has landed.

use std::collections::HashMap;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{OnceLock, PoisonError, RwLock};

use crate::abi::{
    self, AsyncCorrelationId, CounterInfo, CountersCallback, RawShaderData, Status,
    TraceDispatchCallback, TraceParameter,
};
use crate::functions::functions;
use crate::{Error, Sdk, c_bytes};

type DataCallback = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, RawShaderData);

functions! {
    configure_dispatch_thread_trace_service(
        u64, u64, *const TraceParameter, usize, TraceDispatchCallback, DataCallback, *mut c_void
    ) -> Status;
    iterate_agent_supported_counters(u64, CountersCallback, *mut c_void) -> Status;
    query_counter_info(u64, u32, *mut CounterInfo) -> Status;
}

/// Chooses dispatches and takes their traces.
pub trait ThreadTracer: Sync {
    /// Whether to trace a dispatch, asked on the launching thread. Its data brings the number back.
    fn select(&self, agent: u64, kernel_id: u64, dispatch_id: u64) -> Option<u32>;

    /// Takes a shader engine's data, or a chunk of it. Chunks can come concurrently, in any order.
    fn receive(&self, data: ShaderData<'_>);

    /// Data came in a form unknown here, and was not read.
    fn unknown_signature(&self);
}

/// Part of the trace of one dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShaderData<'a> {
    /// What [`ThreadTracer::select`] answered.
    pub ticket: u32,
    /// The GPU.
    pub agent: u64,
    /// The shader engine.
    pub engine: u32,
    /// Orders an engine's chunks, maybe with gaps; always 0 from an SDK that does not number them.
    pub chunk: u64,
    /// Whether data was lost to a full buffer. SDK 1.0 and 1.1 do not tell.
    pub overflowed: bool,
    /// The trace, in memory that the SDK reuses.
    pub bytes: &'a [u8],
}

/// The upper half of the user data, above the ticket. No pointer, size or flag looks like it.
const MARK: u64 = 0xa77d_a7a5;
/// The engine mask has no more bits.
const MOST_ENGINES: u64 = 64;

static TRACER: OnceLock<&'static dyn ThreadTracer> = OnceLock::new();
static AGENTS: RwLock<Vec<u64>> = RwLock::new(Vec::new());

impl Sdk {
    /// The ids of the counters that a gfx9 GPU can put in a thread trace, by name. The SDK accepts
    /// any other id too, and leaves that counter out.
    pub fn traceable_counters(&self, agent: u64) -> Result<HashMap<String, u64>, Error> {
        unsafe extern "C" fn collect(
            _: u64,
            ids: *const u64,
            count: usize,
            into: *mut c_void,
        ) -> Status {
            // SAFETY: the SDK passes `count` ids, and `into` is the vector below.
            unsafe { (*into.cast::<Vec<u64>>()).extend((0..count).map(|nth| ids.add(nth).read())) };
            abi::status::SUCCESS
        }
        let functions = Functions::resolve(self.library())?;
        let (mut ids, mut counters) = (Vec::<u64>::new(), HashMap::new());
        let iterate = functions.iterate_agent_supported_counters;
        // SAFETY: the callback runs before the call returns, while `ids` lives.
        self.check(unsafe { iterate(agent, collect, (&raw mut ids).cast()) })?;
        for id in ids {
            let (mut info, version) = (CounterInfo::default(), abi::counter_info::VERSION_0);
            // SAFETY: `info` is of that version, and the SDK keeps the name for ever.
            let name = unsafe {
                self.check((functions.query_counter_info)(id, version, &raw mut info))?;
                String::from_utf8_lossy(c_bytes(info.name, 256))
            };
            if name.starts_with("SQ_") && info.is_derived & CounterInfo::DERIVED_MASK == 0 {
                counters.insert(name.into_owned(), id);
            }
        }
        Ok(counters)
    }

    /// Has `tracer` asked about each dispatch on a GPU. A process has one tracer, for all its GPUs.
    pub fn trace_threads(
        &self,
        context: u64,
        agent: u64,
        parameters: &[impl Into<TraceParameter> + Copy],
        tracer: &'static dyn ThreadTracer,
    ) -> Result<(), Error> {
        let configure = Functions::resolve(self.library())?.configure_dispatch_thread_trace_service;
        register(agent, tracer)?;
        let parameters: Vec<TraceParameter> = parameters.iter().map(|&each| each.into()).collect();
        let (list, count) = (parameters.as_ptr(), parameters.len());
        // SAFETY: the SDK copies the parameters, and the callbacks need no data.
        self.check(unsafe {
            configure(context, agent, list, count, on_dispatch, on_data, std::ptr::null_mut())
        })
    }
}

fn register(agent: u64, tracer: &'static dyn ThreadTracer) -> Result<(), Error> {
    if !std::ptr::addr_eq(*TRACER.get_or_init(|| tracer), tracer) {
        return Err(Error::new("the process already has another thread tracer"));
    }
    AGENTS.write().unwrap_or_else(PoisonError::into_inner).push(agent);
    Ok(())
}

/// A panic must not reach the SDK; the panic hook has already reported it.
fn with_tracer<R>(body: impl FnOnce(&dyn ThreadTracer) -> R) -> Option<R> {
    let tracer = *TRACER.get()?;
    catch_unwind(AssertUnwindSafe(|| body(tracer))).ok()
}

unsafe extern "C" fn on_dispatch(
    agent: u64,
    _queue: u64,
    _correlation: AsyncCorrelationId,
    kernel_id: u64,
    dispatch_id: u64,
    _data: *mut c_void,
    user_data: *mut u64,
) -> u32 {
    let Some(ticket) = with_tracer(|tracer| tracer.select(agent, kernel_id, dispatch_id)).flatten()
    else {
        return abi::trace_control::NONE;
    };
    // SAFETY: the SDK passes the place for it.
    unsafe { user_data.write(MARK << 32 | u64::from(ticket)) };
    abi::trace_control::START_AND_STOP
}

unsafe extern "C" fn on_data(
    first: u64,
    second: u64,
    third: u64,
    fourth: u64,
    fifth: u64,
    sixth: u64,
    stack: RawShaderData,
) {
    let found = recognise([first, second, third, fourth, fifth, sixth], stack);
    with_tracer(|tracer| {
        let Some((ticket, raw)) = found else { return tracer.unknown_signature() };
        let bytes = match raw.data_size {
            0 => &[],
            // SAFETY: the arguments fit a known signature, whose data lives until this returns.
            size => unsafe { std::slice::from_raw_parts(raw.data, size as usize) },
        };
        tracer.receive(ShaderData {
            ticket,
            agent: raw.agent,
            engine: raw.shader_engine_id as u32,
            chunk: raw.chunk_index,
            overflowed: raw.flags & RawShaderData::BUFFER_FULL_MASK != 0,
            bytes: &bytes[raw.read_offset as usize..],
        });
    });
}

/// The ticket and the arguments in their latest form. A register that a signature does not use can
/// hold a stale copy of the user data, so the shorter signatures go first and all else must fit too.
fn recognise(registers: [u64; 6], stack: RawShaderData) -> Option<(u32, RawShaderData)> {
    let [first, second, third, fourth, fifth, sixth] = registers;
    let separate = |chunk_index, data: u64, data_size, flags: u64| RawShaderData {
        size: size_of::<RawShaderData>() as u64,
        agent: first,
        shader_engine_id: second,
        chunk_index,
        data: data as *const u8,
        data_size,
        read_offset: 0,
        flags: flags as u32,
    };
    let seventh = stack.size;
    let (user_data, raw) = [
        (first, stack),
        (fifth, separate(0, third, fourth, 0)),
        (sixth, separate(0, third, fourth, fifth)),
        (seventh, separate(third, fourth, fifth, sixth)),
    ]
    .into_iter()
    .find(|(user_data, _)| user_data >> 32 == MARK)?;
    let fits = raw.size >= size_of::<RawShaderData>() as u64
        && AGENTS.read().is_ok_and(|agents| agents.contains(&raw.agent))
        && raw.shader_engine_id < MOST_ENGINES
        && raw.read_offset <= raw.data_size
        && (raw.data_size == 0 || !raw.data.is_null());
    fits.then_some((user_data as u32, raw))
}

#[cfg(test)]
mod tests {
    use std::mem::transmute;
    use std::sync::Mutex;

    use super::*;

    const AGENT: u64 = 0x5eed;

    /// Ticket, engine, chunk, overflow and bytes; `None` for an unknown signature.
    type Delivery = Option<(u32, u32, u64, bool, Vec<u8>)>;

    struct Seen(Mutex<Vec<Delivery>>);

    impl ThreadTracer for Seen {
        fn select(&self, _: u64, kernel_id: u64, dispatch_id: u64) -> Option<u32> {
            (kernel_id == 1).then_some(dispatch_id as u32)
        }

        fn receive(&self, data: ShaderData<'_>) {
            let ShaderData { ticket, engine, chunk, overflowed, bytes, .. } = data;
            self.0.lock().unwrap().push(Some((ticket, engine, chunk, overflowed, bytes.into())));
        }

        fn unknown_signature(&self) {
            self.0.lock().unwrap().push(None);
        }
    }

    #[test]
    fn known_signatures_are_read_and_others_refused() {
        static SEEN: Seen = Seen(Mutex::new(Vec::new()));
        register(AGENT, &SEEN).unwrap();
        let mut user = 0;
        let mut ask = |kernel| {
            let correlation = AsyncCorrelationId::default();
            // SAFETY: `user` is valid for the write.
            unsafe {
                on_dispatch(AGENT, 0, correlation, kernel, 42, std::ptr::null_mut(), &raw mut user)
            }
        };
        assert_eq!([ask(2), ask(1)], [0, 3]);

        let data = b"wave".as_ptr();
        let by_value = RawShaderData {
            size: 64,
            data,
            data_size: 4,
            shader_engine_id: 4,
            chunk_index: 9,
            read_offset: 1,
            agent: AGENT,
            flags: 1,
        };
        let callback = std::hint::black_box(on_data as DataCallback);
        macro_rules! call_as {
            ($($argument:expr => $type:ty),*) => {
                transmute::<DataCallback, extern "C" fn($($type),*)>(callback)($($argument),*)
            };
        }
        // SAFETY: these are the calls that SDKs make, and two that must be refused unread.
        unsafe {
            call_as!(AGENT => u64, 1 => i64, data => *const u8, 4 => usize, user => u64);
            call_as!(AGENT => u64, 2 => i64, data => *const u8, 4 => usize, 2 => u32, user => u64);
            call_as!(AGENT => u64, 3 => i64, 8 => u64, data => *const u8, 4 => usize, 4 => u32, user => u64);
            call_as!(by_value => RawShaderData, user => u64);
            call_as!(&raw const by_value => *const RawShaderData, user => u64);
            call_as!(7 => u64, AGENT => u64, data => *const u8, 4 => usize, user => u64);
        }
        let expected = [
            Some((42, 1, 0, false, b"wave".into())),
            Some((42, 2, 0, true, b"wave".into())),
            Some((42, 3, 8, true, b"wave".into())),
            Some((42, 4, 9, false, b"ave".into())),
            None,
            None,
        ];
        assert_eq!(*SEEN.0.lock().unwrap(), expected);
    }
}
