//! API tracing. Its payloads hold the first arguments as words, and no result.

use std::ffi::{CString, c_char, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

use roctap_sdk::abi::{OperationCallback, Status, kind, phase, status};
use roctap_sdk::hook::{self, Arguments, Hooks};
use roctap_sdk::tables::{self, Slot};
use roctap_simulator_link::{Slice, Ticket};

use crate::contexts::{self, KINDS};
use crate::tracing::Traced;
use crate::{answer, correlation};

static NAMES: [OnceLock<Vec<CString>>; KINDS] = [const { OnceLock::new() }; _];

fn known_slots(kind: u32) -> &'static [Slot] {
    match kind {
        kind::HIP_RUNTIME_API => &tables::HIP_RUNTIME,
        kind::HIP_COMPILER_API => &tables::HIP_COMPILER,
        kind::RCCL_API => &tables::RCCL,
        _ => &[],
    }
}

fn names(kind: u32, further: &[Slice<'_, u8>]) -> Result<&'static [CString], Status> {
    let known = known_slots(kind).iter().map(|slot| slot.name.as_bytes());
    let all = known.chain(further.iter().map(|name| &**name));
    let list = || all.map(|name| CString::new(name).unwrap_or_default()).collect();
    Ok(NAMES.get(kind as usize).ok_or(status::ERROR_KIND_NOT_FOUND)?.get_or_init(list))
}

pub(crate) extern "C" fn name_operations(kind: u32, further: Slice<'_, Slice<'_, u8>>) {
    let _ = names(kind, &further);
}

/// A call or range that some context traces. It holds a correlation id open.
pub(crate) struct Call {
    traced: Traced,
    operation: u32,
    payload: [u64; 8],
}

impl Call {
    #[inline]
    pub(crate) fn enter(kind: u32, operation: u32, word: impl Fn(usize) -> u64) -> Option<Self> {
        let contexts = Some(contexts::tracing(kind, operation)).filter(|&set| set != 0)?;
        let mut traced = Traced::new(kind, contexts, correlation::push(), 0);
        if kind == kind::RCCL_API {
            // The real SDK names an RCCL call as its own ancestor.
            traced.correlation.ancestor = traced.correlation.internal;
        }
        let payload = std::array::from_fn(|nth| nth.checked_sub(1).map_or(64, &word));
        traced.report(operation, phase::ENTER, payload);
        Some(Self { traced, operation, payload })
    }

    pub(crate) fn exit(mut self) {
        self.traced.report(self.operation, phase::EXIT, self.payload);
        correlation::pop();
    }

    fn into_ticket(self) -> Ticket {
        Ticket(NonNull::from(Box::leak(Box::new(self))).cast())
    }
}

pub(crate) extern "C" fn enter(kind: u32, operation: u32) -> Option<Ticket> {
    Call::enter(kind, operation, |_| 0).map(Call::into_ticket)
}

/// # Safety
/// The ticket is a call's.
pub(crate) unsafe extern "C" fn exit(ticket: Ticket) {
    // SAFETY: `into_ticket` leaked this box.
    unsafe { Box::from_raw(ticket.0.cast::<Call>().as_ptr()) }.exit();
}

/// Its tag is the kind above the operation.
struct Wrapper;

impl Hooks for Wrapper {
    type Frame = Option<NonNull<c_void>>;

    fn enter(tag: u32, arguments: &Arguments) -> Self::Frame {
        Some(Call::enter(tag >> 16, tag & 0xffff, |nth| arguments.word(nth))?.into_ticket().0)
    }

    fn exit(_: u32, call: Self::Frame, _: &Arguments, _: u64) {
        if let Some(call) = call {
            // SAFETY: `enter` made the ticket.
            unsafe { exit(Ticket(call)) };
        }
    }
}

/// Wraps the functions that some context has subscribed to.
///
/// # Safety
/// `table` is the dispatch table of this kind. Functions beyond roctap's take only registers.
pub(crate) unsafe fn wrap(kind: u32, table: &mut [usize]) {
    for (operation, function) in (0..).zip(table) {
        let words = known_slots(kind).get(operation as usize).map_or(0, |slot| slot.stack_words);
        if contexts::subscribed(kind, operation) != 0 {
            // SAFETY: the caller's promise.
            unsafe { hook::wrap::<Wrapper>(function, words, kind << 16 | operation, 0) };
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_iterate_callback_tracing_kind_operations(
    kind: u32,
    callback: OperationCallback,
    data: *mut c_void,
) -> Status {
    answer(|| {
        // SAFETY: the tool's callback, with its data.
        let stops = |operation| unsafe { callback(kind, operation, data) } != 0;
        let _ = (0..names(kind, &[])?.len() as u32).any(stops);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_query_callback_tracing_kind_operation_name(
    kind: u32,
    operation: u32,
    name: Option<&mut *const c_char>,
    length: Option<&mut u64>,
) -> Status {
    answer(|| {
        let found = names(kind, &[])?.get(operation as usize);
        let found = found.ok_or(status::ERROR_OPERATION_NOT_FOUND)?;
        name.into_iter().for_each(|name| *name = found.as_ptr());
        length.into_iter().for_each(|length| *length = found.count_bytes() as u64);
        Ok(())
    })
}
