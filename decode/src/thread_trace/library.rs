//! Finds AMD's decoder, and runs it on one shader engine's bytes.

#![expect(unsafe_code)]

use std::error::Error;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use roctap_timeline::Name;

use super::abi::{self, Status};
use crate::libraries::{Library, rocm_folders};

const NAME: &str = "librocprof-trace-decoder.so";

/// AMD's decoder is not installed, or cannot be loaded.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "thread traces need AMD's {NAME}, {cause}; it comes with ROCm 7.13 and later, or from \
     https://github.com/ROCm/rocprof-trace-decoder; with it, convert the saved .att files: \
     roctap convert --att-library-path LIBRARY_FOLDER -d NEW_FOLDER TRACE_FOLDER"
)]
pub struct DecoderNotFound {
    cause: String,
}

/// What the decoder hands over and asks for.
pub(super) trait Receiver {
    fn generation(&mut self, gfx_major: usize);
    fn occupancy(&mut self, events: &[abi::Occupancy]);
    fn counters(&mut self, readings: &[abi::CounterReading]);
    fn wave(&mut self, wave: &abi::Wave, instructions: &[abi::Instruction]);
    fn info(&mut self, info: u32);
    fn realtime(&mut self, pair: &abi::Realtime);
    fn realtime_frequency(&mut self, hertz: u64);
    /// The text and the length of the instruction at `pc`.
    fn instruction(&mut self, pc: abi::Pc) -> Option<(Name, u8)>;
}

#[derive(Clone, Copy)]
pub(super) enum Functions {
    /// Preferred: where a library has both, only this one catches its own C++ exceptions.
    Handle(abi::HandleFunctions),
    Stateless(abi::ParseData),
}

struct Call<'a> {
    unread: &'a [u8],
    receiver: &'a mut dyn Receiver,
    panicked: bool,
}

impl Functions {
    pub(super) fn find(first: &[PathBuf]) -> Result<(Self, PathBuf), DecoderNotFound> {
        let listed = std::env::var_os("ROCPROF_ATT_LIBRARY_PATH").unwrap_or_default();
        let lists = first.iter().map(|list| list.as_os_str()).chain([listed.as_os_str()]);
        let mut places: Vec<PathBuf> = lists.flat_map(std::env::split_paths).collect();
        places.retain(|place| !place.as_os_str().is_empty());
        places.extend(rocm_folders());
        let file = |place: &PathBuf| if place.is_file() { place.clone() } else { place.join(NAME) };
        let found = places.iter().map(file).find(|path| path.is_file());
        // The loader searches for a bare name, so a file that was found gets its whole path.
        let path = found.as_ref().and_then(|path| std::path::absolute(path).ok());
        let path = path.unwrap_or_else(|| NAME.into());
        let library = Library::open(&path).map_err(|error| {
            let places: Vec<_> = places.iter().map(|place| place.to_string_lossy()).collect();
            let cause = match found {
                Some(_) => format!("which cannot be loaded ({})", error.source().unwrap_or(&error)),
                None => format!("which is not in {} or on the library path", places.join(", ")),
            };
            DecoderNotFound { cause }
        })?;
        let lacking = || DecoderNotFound { cause: format!("which {} is not", path.display()) };
        Ok((Self::of(library).ok_or_else(lacking)?, path))
    }

    fn of(library: Library) -> Option<Self> {
        // SAFETY: the types are those of rocprof_trace_decoder.h.
        unsafe {
            let handle = || {
                Some(Self::Handle(abi::HandleFunctions {
                    create: library.function(c"rocprof_trace_decoder_create_handle")?,
                    destroy: library.function(c"rocprof_trace_decoder_destroy_handle")?,
                    set_isa_callback: library
                        .function(c"rocprof_trace_decoder_set_isa_callback")?,
                    parse: library.function(c"rocprof_trace_decoder_parse")?,
                }))
            };
            handle().or_else(|| {
                library.function(c"rocprof_trace_decoder_parse_data").map(Self::Stateless)
            })
        }
    }

    /// Returns whether the decoder reached the end.
    pub(super) fn parse(self, trace: &[u8], receiver: &mut dyn Receiver) -> bool {
        let mut call = Call { unread: trace, receiver, panicked: false };
        let user = (&raw mut call).cast();
        // SAFETY: the decoder only reads `trace`, and calls back on this thread before it returns.
        let status = unsafe {
            match self {
                Self::Stateless(parse) => parse(data, records, isa, user),
                Self::Handle(functions) => {
                    let mut handle = 0;
                    if (functions.create)(&raw mut handle) != abi::SUCCESS {
                        return false;
                    }
                    (functions.set_isa_callback)(handle, isa, user);
                    let bytes = trace.len() as u64;
                    let status = (functions.parse)(handle, trace.as_ptr(), bytes, records, user);
                    (functions.destroy)(handle);
                    status
                }
            }
        };
        status == abi::SUCCESS && !call.panicked
    }
}

/// Keeps a panic from unwinding into the decoder.
///
/// # Safety
/// `user` is the `Call` of a running [`Functions::parse`].
unsafe fn guarded(user: *mut c_void, work: impl FnOnce(&mut dyn Receiver) -> Status) -> Status {
    // SAFETY: by the caller's promise; callbacks do not overlap.
    let call = unsafe { &mut *user.cast::<Call<'_>>() };
    catch_unwind(AssertUnwindSafe(|| work(call.receiver))).unwrap_or_else(|_| {
        call.panicked = true;
        abi::ERROR
    })
}

/// # Safety
/// Unless it is null, `first` points to `count` values that outlive `'a`.
unsafe fn array<'a, T>(first: *const T, count: u64) -> &'a [T] {
    // SAFETY: by the caller's promise.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } }
}

unsafe extern "C" fn data(first: *mut *const u8, bytes: *mut u64, user: *mut c_void) -> u64 {
    // SAFETY: `user` is the running call, and the other two are the decoder's variables.
    unsafe {
        let unread = std::mem::take(&mut (*user.cast::<Call<'_>>()).unread);
        (*first, *bytes) = (unread.as_ptr(), unread.len() as u64);
        unread.len() as u64
    }
}

unsafe extern "C" fn records(
    kind: u32,
    first: *const c_void,
    count: u64,
    user: *mut c_void,
) -> Status {
    // SAFETY: `user` is the running call; `first` points to `count` records of the type that `kind`
    // names, which last until this returns.
    unsafe {
        guarded(user, |receiver| {
            match kind {
                abi::RECORD_GFXIP => receiver.generation(first.addr()),
                abi::RECORD_OCCUPANCY => receiver.occupancy(array(first.cast(), count)),
                abi::RECORD_PERFEVENT => receiver.counters(array(first.cast(), count)),
                abi::RECORD_WAVE => {
                    for wave in array::<abi::Wave>(first.cast(), count) {
                        receiver.wave(wave, array(wave.instructions_array, wave.instructions_size));
                    }
                }
                abi::RECORD_INFO => {
                    array(first.cast(), count).iter().for_each(|info| receiver.info(*info));
                }
                abi::RECORD_REALTIME => {
                    array(first.cast(), count).iter().for_each(|pair| receiver.realtime(pair));
                }
                abi::RECORD_RT_FREQUENCY => {
                    array(first.cast(), 1)
                        .iter()
                        .for_each(|hertz| receiver.realtime_frequency(*hertz));
                }
                _ => {}
            }
            abi::SUCCESS
        })
    }
}

unsafe extern "C" fn isa(
    text: *mut u8,
    instruction_bytes: *mut u64,
    text_bytes: *mut u64,
    pc: abi::Pc,
    user: *mut c_void,
) -> Status {
    // SAFETY: `user` is the running call, and `text` has room for `*text_bytes` bytes.
    unsafe {
        guarded(user, |receiver| {
            let Some((found, bytes)) = receiver.instruction(pc) else {
                return abi::INVALID_ARGUMENT;
            };
            if text_bytes.replace(found.len() as u64) < found.len() as u64 {
                return abi::OUT_OF_RESOURCES;
            }
            text.copy_from_nonoverlapping(found.as_ptr(), found.len());
            *instruction_bytes = bytes.into();
            abi::SUCCESS
        })
    }
}
