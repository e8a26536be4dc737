//! Wraps C functions of any signature, through one trampoline.
//!
//! A wrapped slot points to a numbered stub. The trampoline saves the argument registers, calls
//! [`Hooks::enter`], copies the stack arguments, calls the original, and calls [`Hooks::exit`]. It
//! keeps two floating-point arguments and integer results, which is all that any table needs.
//! Unwind information lets exceptions, thread cancellation and backtraces pass.

use std::arch::global_asm;
use std::mem::{MaybeUninit, offset_of};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicUsize, Ordering};

const STUBS: usize = 4096;
const STUB_BYTES: usize = 16;
const FRAME_BYTES: usize = 32;
const REGISTER_WORDS: usize = 6;

/// What runs around a wrapped call. Neither function may unwind.
pub trait Hooks {
    /// What `enter` leaves for `exit`: at most 32 bytes.
    type Frame: Copy;

    /// Runs before the call; `tag` is the one given to [`wrap`].
    fn enter(tag: u32, arguments: &Arguments) -> Self::Frame;

    /// Runs after the call. Only as many bytes of `result` as the function returns have meaning.
    fn exit(tag: u32, frame: Self::Frame, arguments: &Arguments, result: u64);
}

/// The integer arguments of a wrapped call.
#[repr(C)]
pub struct Arguments {
    registers: [u64; REGISTER_WORDS],
    stack: *const u64,
    hook: &'static Hook,
}

impl Arguments {
    /// An argument word: the six registers, then the stack. 0 beyond the function's stack words.
    /// Only as many bytes as the argument has are defined.
    #[inline]
    pub fn word(&self, index: usize) -> u64 {
        match index.checked_sub(REGISTER_WORDS) {
            None => self.registers[index],
            // SAFETY: the caller's stack holds that many words for as long as the call lasts.
            Some(index) if index < self.hook.stack_words.load(Ordering::Relaxed).into() => unsafe {
                self.stack.add(index).read()
            },
            Some(_) => 0,
        }
    }
}

#[repr(C, align(32))]
struct Hook {
    original: AtomicUsize,
    enter: AtomicUsize,
    exit: AtomicUsize,
    tag: AtomicU32,
    stack_words: AtomicU16,
    bypass_group: AtomicU8,
}

// SAFETY: zero is valid for every atomic.
static HOOKS: [Hook; STUBS] = unsafe { MaybeUninit::zeroed().assume_init() };
static HOOKS_USED: AtomicUsize = AtomicUsize::new(0);
static BYPASSED_GROUPS: AtomicU8 = AtomicU8::new(0);

global_asm!(
    ".pushsection .text.roctap_hook, \"ax\", @progbits",
    ".p2align 4",
    ".globl roctap_hook_stubs",
    ".hidden roctap_hook_stubs",
    ".type roctap_hook_stubs, @function",
    "roctap_hook_stubs:",
    ".cfi_startproc",
    ".set roctap_hook_offset, 0",
    ".rept {stubs}",
    "endbr64",
    "lea r11, [rip + {hooks} + roctap_hook_offset]",
    "jmp 2f",
    ".p2align 4",
    ".set roctap_hook_offset, roctap_hook_offset + {hook_bytes}",
    ".endr",
    "2:",
    "movzx r10d, byte ptr [rip + {bypassed}]",
    "test byte ptr [r11 + {group}], r10b",
    "jz 3f",
    "jmp qword ptr [r11 + {original}]",
    "3:",
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    // From rbp - 128: Arguments (64 bytes), the frame (32), two floats (16), the result (16).
    "sub rsp, 128",
    "mov [rbp - 128], rdi",
    "mov [rbp - 120], rsi",
    "mov [rbp - 112], rdx",
    "mov [rbp - 104], rcx",
    "mov [rbp - 96], r8",
    "mov [rbp - 88], r9",
    "lea r10, [rbp + 16]",
    "mov [rbp - 80], r10",
    "mov [rbp - 72], r11",
    "movq [rbp - 32], xmm0",
    "movq [rbp - 24], xmm1",
    "mov rdi, rsp",
    "lea rsi, [rbp - 64]",
    "call qword ptr [r11 + {enter}]",
    "mov r11, [rbp - 72]",
    "movzx ecx, word ptr [r11 + {words}]",
    "test ecx, ecx",
    "jz 5f",
    "lea rax, [rcx * 8 + 15]",
    "and rax, -16",
    "sub rsp, rax",
    "4:",
    "mov rax, [rbp + rcx * 8 + 8]",
    "mov [rsp + rcx * 8 - 8], rax",
    "dec ecx",
    "jnz 4b",
    "5:",
    "mov rdi, [rbp - 128]",
    "mov rsi, [rbp - 120]",
    "mov rdx, [rbp - 112]",
    "mov rcx, [rbp - 104]",
    "mov r8, [rbp - 96]",
    "mov r9, [rbp - 88]",
    "movq xmm0, [rbp - 32]",
    "movq xmm1, [rbp - 24]",
    "call qword ptr [r11 + {original}]",
    "mov [rbp - 16], rax",
    "mov [rbp - 8], rdx",
    "mov r11, [rbp - 72]",
    "lea rdi, [rbp - 128]",
    "lea rsi, [rbp - 64]",
    "mov rdx, rax",
    "call qword ptr [r11 + {exit}]",
    "mov rax, [rbp - 16]",
    "mov rdx, [rbp - 8]",
    "leave",
    ".cfi_def_cfa rsp, 8",
    "ret",
    ".cfi_endproc",
    ".size roctap_hook_stubs, . - roctap_hook_stubs",
    ".popsection",
    stubs = const STUBS,
    hook_bytes = const size_of::<Hook>(),
    hooks = sym HOOKS,
    bypassed = sym BYPASSED_GROUPS,
    original = const offset_of!(Hook, original),
    enter = const offset_of!(Hook, enter),
    exit = const offset_of!(Hook, exit),
    words = const offset_of!(Hook, stack_words),
    group = const offset_of!(Hook, bypass_group),
);

unsafe extern "C" {
    fn roctap_hook_stubs();
}

extern "C" fn enter<H: Hooks>(arguments: &Arguments, frame: &mut MaybeUninit<H::Frame>) {
    frame.write(H::enter(arguments.hook.tag.load(Ordering::Relaxed), arguments));
}

extern "C" fn exit<H: Hooks>(arguments: &Arguments, frame: &H::Frame, result: u64) {
    H::exit(arguments.hook.tag.load(Ordering::Relaxed), *frame, arguments, result);
}

/// Replaces the function in `slot` by one that runs `H` around it, except while `bypass_group`
/// (a bit) is [bypassed](set_bypassed). Returns whether it did: an empty slot stays empty, and
/// there are 4,096 stubs.
///
/// # Safety
/// The function's arguments take at most `stack_words` of stack and two floating-point registers,
/// it returns no floating-point value, and no other thread writes the slot.
pub unsafe fn wrap<H: Hooks>(
    slot: &mut usize,
    stack_words: u8,
    tag: u32,
    bypass_group: u8,
) -> bool {
    const { assert!(size_of::<H::Frame>() <= FRAME_BYTES && align_of::<H::Frame>() <= 16) };
    if *slot == 0 {
        return false;
    }
    let index = HOOKS_USED.fetch_add(1, Ordering::Relaxed);
    let Some(hook) = HOOKS.get(index) else { return false };
    hook.original.store(*slot, Ordering::Relaxed);
    hook.enter.store(enter::<H> as *const () as usize, Ordering::Relaxed);
    hook.exit.store(exit::<H> as *const () as usize, Ordering::Relaxed);
    hook.tag.store(tag, Ordering::Relaxed);
    hook.stack_words.store(stack_words.into(), Ordering::Relaxed);
    hook.bypass_group.store(bypass_group, Ordering::Relaxed);
    AtomicUsize::from_mut(slot)
        .store(roctap_hook_stubs as *const () as usize + index * STUB_BYTES, Ordering::Release);
    true
}

/// Makes the wrappers of these groups jump straight to their originals, and all others run their
/// hooks. A call that is under way still gets its `exit`.
pub fn set_bypassed(groups: u8) {
    BYPASSED_GROUPS.store(groups, Ordering::Relaxed);
}
