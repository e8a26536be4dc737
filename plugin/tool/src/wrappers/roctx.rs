//! ROCTx: ranges, marks, names, pause and resume.

use std::cell::Cell;

use roctap_sdk::hook::{self, Arguments, Hooks};

use crate::binding::Binding;
use crate::gate::{self, Condition, PAUSABLE, TRACKING};
use crate::guest::contained;
use crate::record::{Purpose, What};
use crate::{clock, producer, shared_ids};

/// Longer text is cut. It is room for a thousand traceparents.
const LONGEST_TEXT: usize = 64 * 1024;

thread_local! {
    /// The thread's depth of pushes, and a bit for each level that was pushed during a pause.
    static PUSHES: Cell<(u32, u64)> = const { Cell::new((0, 0)) };
}

/// Levels beyond the 64th share a bit.
fn level_bit(level: u32) -> u64 {
    1 << level.min(63)
}

/// Sends the function's first argument as text, and then `user` if there is one.
#[inline(always)]
fn send_text(arguments: &Arguments, purpose: Purpose, user: Option<What>) {
    // SAFETY: each function that this is used for takes a C string, or null, first.
    let text = unsafe { roctap_sdk::c_bytes(arguments.word(0) as *const _, LONGEST_TEXT) };
    producer::with(|producer| {
        let time = clock::stamp();
        producer.send_text(time, text, purpose);
        user.map(|what| producer.send(time, what))
    });
}

/// Declares hooks that act after the call, which does next to nothing.
macro_rules! after {
    ($name:ident, |$arguments:pat_param, $result:pat_param| $body:expr) => {
        struct $name;

        impl Hooks for $name {
            type Frame = ();

            fn enter(_: u32, _: &Arguments) {}

            #[inline(always)]
            fn exit(_: u32, (): (), $arguments: &Arguments, $result: u64) {
                $body;
            }
        }
    };
}

after!(Push, |arguments, _| {
    let (depth, skipped) = PUSHES.get();
    let open = gate::is_open();
    PUSHES.set((
        depth.saturating_add(1),
        if open { skipped & !level_bit(depth) } else { skipped | level_bit(depth) },
    ));
    if open {
        send_text(arguments, Purpose::Push, None);
    }
});
// A range that was pushed is popped during a pause too, so that it keeps its true end.
after!(Pop, |_, _| {
    let (depth, skipped) = PUSHES.get();
    PUSHES.set((depth.saturating_sub(1), skipped));
    if depth.checked_sub(1).map_or_else(gate::is_open, |level| skipped & level_bit(level) == 0) {
        producer::send(clock::stamp(), What::Pop);
    }
});
after!(Mark, |arguments, _| send_text(arguments, Purpose::Mark, None));
after!(Start, |arguments, range| send_text(arguments, Purpose::Later, Some(What::Start(range))));
after!(Stop, |arguments, _| contained(|| producer::send(
    clock::stamp(),
    What::Stop(arguments.word(0))
)));
after!(NameThread, |arguments, _| send_text(arguments, Purpose::ThreadName, None));
after!(NameGpu, |arguments, _| send_text(
    arguments,
    Purpose::Later,
    Some(What::GpuName(arguments.word(1) as u32))
));
after!(NameStream, |arguments, _| send_text(
    arguments,
    Purpose::Later,
    Some(What::StreamName(arguments.word(1)))
));
// Like rocprofv3, these act on the whole process whichever thread they name.
after!(Pause, |_, _| contained(|| gate::set(Condition::Paused, true)));
after!(Resume, |_, _| contained(|| gate::set(Condition::Paused, false)));

struct GuardedStart;

impl Hooks for GuardedStart {
    type Frame = ();

    fn enter(_: u32, _: &Arguments) {
        shared_ids::enter_program_start();
    }

    fn exit(_: u32, (): (), _: &Arguments, _: u64) {
        shared_ids::exit_program_start();
    }
}

/// # Safety
/// `table` is `roctxCoreApiTable_t`.
pub(super) unsafe fn wrap_core(table: &mut [usize], binding: &'static Binding) {
    let [mark, push, pop, start, stop, ..] = table else { return };
    // SAFETY: the slots are in this order, and take their arguments in registers.
    unsafe {
        shared_ids::offer_ranges(binding, *start, *stop);
        hook::wrap::<GuardedStart>(start, 0, 0, TRACKING);
        if binding.plugin.domains.markers {
            hook::wrap::<Mark>(mark, 0, 0, PAUSABLE);
            hook::wrap::<Push>(push, 0, 0, TRACKING);
            hook::wrap::<Pop>(pop, 0, 0, TRACKING);
            hook::wrap::<Start>(start, 0, 0, PAUSABLE);
            hook::wrap::<Stop>(stop, 0, 0, TRACKING);
        }
    }
}

/// # Safety
/// `table` is `roctxControlApiTable_t`.
pub(super) unsafe fn wrap_control(table: &mut [usize]) {
    let [pause, resume, ..] = table else { return };
    // SAFETY: as in `wrap_core`.
    unsafe {
        hook::wrap::<Pause>(pause, 0, 0, TRACKING);
        hook::wrap::<Resume>(resume, 0, 0, TRACKING);
    }
}

/// # Safety
/// `table` is `roctxNameApiTable_t`.
pub(super) unsafe fn wrap_names(table: &mut [usize]) {
    let [thread, _hsa_agent, gpu, stream, ..] = table else { return };
    // SAFETY: as in `wrap_core`.
    unsafe {
        hook::wrap::<NameThread>(thread, 0, 0, TRACKING);
        hook::wrap::<NameGpu>(gpu, 0, 0, TRACKING);
        hook::wrap::<NameStream>(stream, 0, 0, TRACKING);
    }
}
