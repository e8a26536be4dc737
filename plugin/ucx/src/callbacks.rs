//! Stand-ins for the program's callbacks.
//!
//! A program has few callback functions, however many requests it has. So each function gets a
//! numbered stand-in of its own, which reports and then calls it with the same arguments. Neither
//! the request's memory nor its user data is needed to find the way back.

use std::sync::atomic::{AtomicUsize, Ordering};

use roctap_ucx_report::{Completion, Status, UNKNOWN_BYTES};

use crate::abi::{Callback, TagInfo};
use crate::thread::Thread;

/// What a callback's arguments mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Request and status.
    Sent = 1,
    /// Request, status and a [`TagInfo`].
    TagReceived,
    /// Request, status and length.
    Received,
    /// A generic datatype's `packed_size`.
    PackedSize,
    /// An active-message handler: argument, header, its length, data, its length, parameters.
    Handler,
}

impl Role {
    const ALL: [Self; 5] =
        [Self::Sent, Self::TagReceived, Self::Received, Self::PackedSize, Self::Handler];
}

/// Every callback of interest takes at most six integer registers, and returns at most one.
type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;

const ROW: usize = 16;
const SLOT_COUNT: usize = ROW * ROW;
/// No address in user space reaches these bits.
const ROLE_SHIFT: u32 = 60;

/// A role and a callback for each stand-in in use. A slot is never given back.
static SLOTS: [AtomicUsize; SLOT_COUNT] = [const { AtomicUsize::new(0) }; SLOT_COUNT];

macro_rules! stand_ins {
    ($($number:literal)+) => {{
        const fn row<const R: usize>() -> [Function; ROW] {
            [$(numbered::<R, $number>),+]
        }
        [$(row::<$number>()),+]
    }};
}

static STAND_INS: [[Function; ROW]; ROW] = stand_ins!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// The stand-in for `callback`, which may be 0; `None` once all are taken.
#[inline]
pub(crate) fn stand_in(role: Role, callback: Callback) -> Option<Callback> {
    let wanted = callback | (role as usize) << ROLE_SHIFT;
    let first = wanted.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SLOT_COUNT.ilog2());
    let index = (first..first + SLOT_COUNT).map(|index| index % SLOT_COUNT).find(|&index| {
        let held = match SLOTS[index].load(Ordering::Acquire) {
            0 => SLOTS[index]
                .compare_exchange(0, wanted, Ordering::AcqRel, Ordering::Acquire)
                .map_or_else(|other| other, |_| wanted),
            held => held,
        };
        held == wanted
    })?;
    Some(STAND_INS[index / ROW][index % ROW] as Callback)
}

unsafe extern "C-unwind" fn numbered<const R: usize, const C: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    // SAFETY: UCX calls this where it would have called the slot's callback.
    unsafe { relay(R * ROW + C, [a, b, c, d, e, f]) }
}

/// # Safety
/// The arguments are those of the callback in slot `index`.
#[inline(never)]
unsafe fn relay(index: usize, arguments: [usize; 6]) -> usize {
    let slot = SLOTS[index].load(Ordering::Acquire);
    let role = Role::ALL[(slot >> ROLE_SHIFT) - 1];
    let thread = Thread::current();
    // First, because the program's callback may free the request and be given it again.
    match (role, arguments) {
        (Role::PackedSize, _) => {}
        (Role::Handler, [.., data, length, _]) => thread.announced.set((data, length as u64)),
        (_, [request, status, detail, ..]) => {
            // SAFETY: the caller's promise.
            let completion = unsafe { completion(role, request, Status(status as i8), detail) };
            thread.complete(role, completion);
        }
    }
    let [a, b, c, d, e, f] = arguments;
    // SAFETY: the slot holds 0 or the program's callback, which ignores surplus registers.
    let result = thread.run(false, || unsafe {
        let callback = std::mem::transmute::<usize, Option<Function>>(slot % (1 << ROLE_SHIFT));
        callback.map_or(0, |callback| callback(a, b, c, d, e, f))
    });
    if role == Role::PackedSize {
        thread.packed_size.update(|first| first.or(Some(result as u64)));
    }
    result
}

/// # Safety
/// `detail` is the third argument of a callback with this role.
unsafe fn completion(role: Role, request: usize, status: Status, detail: usize) -> Completion {
    let (bytes, tag) = match (role, status) {
        (Role::TagReceived, Status::OK) => {
            // SAFETY: UCX describes every message that it has received.
            let info = unsafe { *(detail as *const TagInfo) };
            (info.length, info.sender_tag)
        }
        (Role::Received, Status::OK) => (detail as u64, 0),
        _ => (UNKNOWN_BYTES, 0),
    };
    Completion { request: request as u64, bytes, tag, status }
}
