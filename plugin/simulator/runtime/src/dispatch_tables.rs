//! HIP's and RCCL's dispatch tables. Every slot holds the same function, which runs whatever its
//! caller has left for it.

use std::cell::Cell;
use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use roctap_sdk::abi::table;
use roctap_sdk::tables::{self, Slot};

use crate::driver::Driver;
use crate::{Counts, Error};

const REGISTER_WORDS: usize = 6;
/// The most that any function takes.
const STACK_WORDS: usize = 16;

type Body<'a> = &'a mut dyn FnMut();

thread_local! {
    static BODY: Cell<Option<NonNull<()>>> = const { Cell::new(None) };
}

extern "C" fn perform() -> i32 {
    if let Some(body) = BODY.take() {
        // SAFETY: `Function::call` left its body there, and has not returned.
        unsafe { body.cast::<Body<'_>>().as_mut()() };
    }
    0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sort {
    HipQuery,
    HipWork,
    Rccl,
}

/// A HIP or RCCL function.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    entry: &'static AtomicUsize,
    has_stack_words: bool,
    stream_word: Option<u8>,
    sort: Sort,
}

impl Function {
    /// Calls it with zeros, and does nothing inside.
    #[inline]
    pub fn call_empty(&self) {
        self.invoke(&[], 0);
    }

    /// Calls it with these first argument words and the stream's handle, and runs `body` inside.
    #[inline]
    pub(crate) fn call(&self, words: &[u64], stream: u64, mut body: impl FnMut()) {
        let mut body: Body<'_> = &mut body;
        BODY.set(Some(NonNull::from(&mut body).cast()));
        self.invoke(words, stream);
        BODY.set(None);
    }

    #[inline]
    fn invoke(&self, words: &[u64], stream: u64) {
        #[repr(C)]
        struct Stack([u64; STACK_WORDS]);
        type InRegisters = extern "C" fn(u64, u64, u64, u64, u64, u64) -> i32;
        type WithStack = extern "C" fn(u64, u64, u64, u64, u64, u64, Stack) -> i32;

        Counts::update(|counts| {
            counts.hip_calls += u64::from(self.sort != Sort::Rccl);
            counts.hip_work_calls += u64::from(self.sort == Sort::HipWork);
            counts.rccl_calls += u64::from(self.sort == Sort::Rccl);
        });
        let word = |nth: usize| match self.stream_word {
            Some(place) if usize::from(place) == nth => stream,
            _ => words.get(nth).copied().unwrap_or(0),
        };
        let ([a, b, c, d, e, f], function) =
            (std::array::from_fn(word), self.entry.load(Ordering::Relaxed));
        // SAFETY: the slot holds `perform` or a wrapper of it. Under the System V ABI, either call
        // puts each word where the function's real signature has it.
        unsafe {
            if self.has_stack_words {
                let stack = Stack(std::array::from_fn(|nth| word(REGISTER_WORDS + nth)));
                std::mem::transmute::<usize, WithStack>(function)(a, b, c, d, e, f, stack);
            } else {
                std::mem::transmute::<usize, InRegisters>(function)(a, b, c, d, e, f);
            }
        }
    }
}

/// Registers the tables, HIP's with `newer` functions at its end, and returns all functions by name.
pub(crate) fn register(
    driver: &dyn Driver,
    newer: &[String],
) -> Result<HashMap<&'static str, Function>, Error> {
    let newer = newer.iter().map(|name| Slot {
        name: name.clone().leak(),
        stack_words: 0,
        stream_word: None,
        returns_status: true,
    });
    let hip: Vec<Slot> = tables::HIP_RUNTIME.iter().copied().chain(newer).collect();
    let mut functions = HashMap::new();
    for (which, slots) in [
        (table::HIP_COMPILER_TABLE, &*tables::HIP_COMPILER),
        (table::HIP_RUNTIME_TABLE, &hip),
        (table::RCCL_TABLE, &*tables::RCCL),
    ] {
        let size = (slots.len() + 1) * size_of::<usize>();
        let words =
            std::iter::once(size).chain(slots.iter().map(|_| perform as *const () as usize));
        let entries: &[AtomicUsize] = words.map(AtomicUsize::new).collect::<Vec<_>>().leak();
        // SAFETY: the table is of this kind, leaked, and not yet in use.
        unsafe { driver.register(which, entries.as_ptr().cast_mut().cast()) }?;
        for (slot, entry) in slots.iter().zip(&entries[1..]) {
            let sort = match which {
                table::RCCL_TABLE => Sort::Rccl,
                table::HIP_RUNTIME_TABLE if tables::does_work(slot.name) => Sort::HipWork,
                _ => Sort::HipQuery,
            };
            let (has_stack_words, stream_word) = (slot.stack_words > 0, slot.stream_word);
            functions.insert(slot.name, Function { entry, has_stack_words, stream_word, sort });
        }
    }
    Ok(functions)
}
