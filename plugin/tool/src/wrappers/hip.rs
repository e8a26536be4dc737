//! HIP calls.

use std::cell::Cell;

use roctap_options::Domains;
use roctap_sdk::abi::kind;
use roctap_sdk::hook::{self, Arguments, Hooks};
use roctap_sdk::tables::{self, Slot};

use crate::gate::{PAUSABLE, TRACKING};
use crate::guest::contained;
use crate::record::{NO_STREAM, Site, What};
use crate::{clock, exit, producer, shared_ids};

/// `hipStreamPerThread`.
pub(crate) const PER_THREAD_STREAM: u64 = 2;

/// All that a wrapper knows of its function.
#[derive(Clone, Copy)]
pub(super) struct Tag(pub(super) u32);

impl Tag {
    const NO_STREAM: u8 = 255;
    /// Synchronous copies run on the null stream.
    const NULL_STREAM: u8 = 254;
    /// The first argument points to a launch configuration, with the stream at byte 32.
    const CONFIGURED_STREAM: u8 = 253;
    const RETURNS_STATUS: u32 = 1 << 24;
    /// The `_spt` functions take the null stream to mean the per-thread one.
    const PER_THREAD: u32 = 1 << 25;
    /// It only waits, and may do so for long.
    const WAITS: u32 = 1 << 26;

    pub(super) fn new(site: Site, slot: &Slot) -> Self {
        let stream = slot.stream_word.unwrap_or(match slot.name {
            "hipLaunchKernelExC" | "hipDrvLaunchKernelEx" => Self::CONFIGURED_STREAM,
            name if name.starts_with("hipMemcpy") || name.starts_with("hipMemset") => {
                Self::NULL_STREAM
            }
            _ => Self::NO_STREAM,
        });
        let flag = |set: bool, flag: u32| if set { flag } else { 0 };
        let flags = flag(slot.returns_status, Self::RETURNS_STATUS)
            | flag(slot.name.ends_with("_spt"), Self::PER_THREAD)
            | flag(slot.name.contains("Synchronize"), Self::WAITS);
        Self(u32::from(site.0) | u32::from(stream) << 16 | flags)
    }

    pub(super) fn site(self) -> Site {
        Site(self.0 as u16)
    }

    #[inline]
    fn stream(self, arguments: &Arguments) -> u64 {
        let stream = match (self.0 >> 16) as u8 {
            Self::NO_STREAM => return NO_STREAM,
            Self::NULL_STREAM => 0,
            Self::CONFIGURED_STREAM if arguments.word(0) == 0 => return NO_STREAM,
            // SAFETY: the runtime is about to read this very field.
            Self::CONFIGURED_STREAM => unsafe {
                (arguments.word(0) as *const u64).byte_add(32).read_unaligned()
            },
            word => arguments.word(word.into()),
        };
        if stream == 0 && self.0 & Self::PER_THREAD != 0 { PER_THREAD_STREAM } else { stream }
    }
}

/// A traced call. Its frame is its serial number, or 0 if tracing has ended.
pub(super) struct Traced;

impl Hooks for Traced {
    type Frame = u64;

    #[inline(always)]
    fn enter(tag: u32, arguments: &Arguments) -> u64 {
        let tag = Tag(tag);
        producer::with(|producer| producer.enter_call(tag.site(), tag.stream(arguments)))
            .unwrap_or(0)
    }

    #[inline(always)]
    fn exit(tag: u32, serial: u64, _: &Arguments, result: u64) {
        let result = if tag & Tag::RETURNS_STATUS != 0 { result as i32 } else { 0 };
        if serial != 0 {
            producer::with(|producer| producer.exit_call(serial, result));
        }
    }
}

/// A call that is not traced, but whose kernels and copies need its stream.
struct StreamOnly;

impl Hooks for StreamOnly {
    type Frame = Option<u64>;

    fn enter(tag: u32, arguments: &Arguments) -> Option<u64> {
        contained(|| {
            producer::with(|producer| producer.untraced_stream.replace(Tag(tag).stream(arguments)))
        })
    }

    fn exit(_: u32, outer: Option<u64>, _: &Arguments, _: u64) {
        contained(|| {
            outer.and_then(|outer| producer::with(|producer| producer.untraced_stream.set(outer)))
        });
    }
}

/// A call that may make the SDK allocate a correlation id.
struct Working<H>(H);

thread_local! {
    static WORKING_DEPTH: Cell<u32> = const { Cell::new(0) };
}

impl<H: Hooks> Hooks for Working<H> {
    type Frame = H::Frame;

    #[inline(always)]
    fn enter(tag: u32, arguments: &Arguments) -> H::Frame {
        if WORKING_DEPTH.replace(WORKING_DEPTH.get() + 1) == 0 {
            contained(shared_ids::before_work);
        }
        if tag & Tag::WAITS == 0 {
            exit::begin_launch();
        }
        H::enter(tag, arguments)
    }

    #[inline(always)]
    fn exit(tag: u32, frame: H::Frame, arguments: &Arguments, result: u64) {
        H::exit(tag, frame, arguments, result);
        if tag & Tag::WAITS == 0 {
            exit::end_launch();
        }
        WORKING_DEPTH.set(WORKING_DEPTH.get().saturating_sub(1));
    }
}

/// `hipStreamDestroy`: the next stream at this address is another one.
struct StreamDestroyed;

impl Hooks for StreamDestroyed {
    type Frame = ();

    fn enter(_: u32, _: &Arguments) {}

    fn exit(_: u32, (): (), arguments: &Arguments, result: u64) {
        if result as i32 == 0 {
            contained(|| producer::send(clock::stamp(), What::StreamDestroyed(arguments.word(0))));
        }
    }
}

/// # Safety
/// `table` is the dispatch table that `known` describes, or an older or newer one.
pub(super) unsafe fn wrap(table: &mut [usize], known: &[Slot], kind: u32, domains: Domains) {
    for (operation, (function, slot)) in table.iter_mut().zip(known).enumerate() {
        let (words, Tag(tag)) = (slot.stack_words, Tag::new(Site::new(kind, operation), slot));
        let works = kind == kind::HIP_RUNTIME_API && tables::does_work(slot.name);
        let traces_all =
            if kind == kind::HIP_RUNTIME_API { domains.hip_queries } else { domains.hip_compiler };
        // SAFETY: the table gives each function's stack words.
        unsafe {
            if works && domains.hip_work {
                hook::wrap::<Working<Traced>>(function, words, tag, PAUSABLE);
            } else if works && (domains.kernels || domains.copies) {
                hook::wrap::<Working<StreamOnly>>(function, words, tag, PAUSABLE);
            } else if traces_all {
                hook::wrap::<Traced>(function, words, tag, PAUSABLE);
            }
            if slot.name == "hipStreamDestroy" {
                hook::wrap::<StreamDestroyed>(function, words, tag, TRACKING);
            }
        }
    }
}
