//! Converting thread traces, beside AMD's decoder alone.

#![expect(unsafe_code, reason = "the decoder is called directly")]

use std::ffi::c_void;
use std::fs;
use std::path::{Path, PathBuf};

use roctap_decode::{CodeObject, CodeObjects, Decoder, FileRange, SavedFile};
use roctap_importers::{ImportOptions, discover};
use roctap_integration::{shared, skip};
use roctap_perfetto::{PerfettoExporter, Settings};
use roctap_timeline::Timestamp;
use roctap_wave_model::{Dispatch, Kernel, thread_trace};

use crate::measure::{self, Cost, best};
use crate::perfetto::ToFile;
use crate::samples::{CODE, KERNELS};
use crate::table::{Goal, beside};

const REAL: &str = "hipkittens-gfx950";

pub(crate) fn decoder_folder() -> Option<PathBuf> {
    std::env::var_os("ROCTAP_ATT_LIBRARY_PATH").map(PathBuf::from)
}

pub(crate) fn simulate(folder: &Path, dispatches: u64) {
    let object = SavedFile::CodeObject { prefix: "1", architecture: "gfx942", id: 1 };
    fs::write(folder.join(object.to_string()), CODE).unwrap();
    for (dispatch_id, symbol) in (1..=dispatches).zip(KERNELS[..3].iter().cycle()) {
        for engine in 0..8 {
            let dispatch = Dispatch {
                code_object_id: 1,
                load_delta: 0x7f00_0000_0000,
                load_size: 1 << 16,
                engine,
                target_cu: 1,
                simd_mask: 0xf,
                start_nanos: dispatch_id * 1_000_000,
                nanos: 500_000,
            };
            let name = SavedFile::Trace { prefix: "1", agent: 1, engine, dispatch_id };
            let trace = thread_trace(&Kernel::of(CODE, symbol).unwrap(), &dispatch);
            fs::write(folder.join(name.to_string()), trace).unwrap();
        }
    }
}

#[repr(C)]
struct Pc(u64, u64);

struct Alone<'a> {
    unread: &'a [u8],
    objects: &'a mut CodeObjects,
}

extern "C" fn data(first: &mut *const u8, bytes: &mut usize, alone: &mut Alone<'_>) -> usize {
    let unread = std::mem::take(&mut alone.unread);
    (*first, *bytes) = (unread.as_ptr(), unread.len());
    unread.len()
}

extern "C" fn discard(_: u32, _: *const c_void, _: u64, _: &mut Alone<'_>) -> u32 {
    0
}

unsafe extern "C" fn isa(
    text: *mut u8,
    length: &mut u64,
    room: &mut usize,
    pc: Pc,
    alone: &mut Alone<'_>,
) -> u32 {
    let Some((found, bytes)) = alone.objects.instruction(pc.1, pc.0, Timestamp(0)) else {
        return 3;
    };
    if std::mem::replace(room, found.len()) < found.len() {
        return 2;
    }
    // SAFETY: the decoder has that much room at `text`.
    unsafe { text.copy_from_nonoverlapping(found.as_ptr(), found.len()) };
    *length = bytes.into();
    0
}

/// Reading the files and decoding them to nothing, with every instruction already disassembled.
fn decoder_alone(decoder: &Decoder, folder: &Path) -> Cost {
    type Parse = unsafe extern "C" fn(*const (), *const (), *const (), &mut Alone<'_>) -> u32;
    let (mut objects, mut traces) = (CodeObjects::default(), Vec::new());
    for entry in fs::read_dir(folder).unwrap().flatten() {
        match SavedFile::parse(entry.file_name().to_str().unwrap()) {
            Some(SavedFile::Trace { .. }) => traces.push(entry.path()),
            Some(SavedFile::CodeObject { id, .. }) => {
                objects.insert(CodeObject::unplaced(id, FileRange::whole(entry.path())))
            }
            _ => {}
        }
    }
    let mut decode = || {
        for path in &traces {
            let mut alone = Alone { unread: &fs::read(path).unwrap(), objects: &mut objects };
            // SAFETY: the library is already loaded, and the types are those of its header.
            let status = unsafe {
                let library = libloading::Library::new(decoder.path()).unwrap();
                let parse = library.get::<Parse>(c"rocprof_trace_decoder_parse_data").unwrap();
                parse(data as _, discard as _, isa as _, &mut alone)
            };
            assert_eq!(status, 0);
        }
    };
    best(7, || measure::of(&mut decode))
}

pub(crate) fn beside_the_decoder() {
    let Ok(decoder) = Decoder::find(decoder_folder().as_slice()) else {
        return skip("converting thread traces", "no decoder in ROCTAP_ATT_LIBRARY_PATH");
    };
    let folder = measure::folder();
    simulate(folder.path(), 9);
    compare("A simulated thread trace", &decoder, folder.path());
    let traces = shared("a real thread trace", &format!("recordings/att/{REAL}"));
    if let Some((traces, objects)) = traces.zip(std::env::var_os("ROCTAP_TEST_CODE_OBJECTS")) {
        let folder = measure::folder();
        let both = [traces, Path::new(&objects).join(REAL)].map(|from| fs::read_dir(from).unwrap());
        for file in both.into_iter().flatten().flatten().filter(|entry| entry.path().is_file()) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        compare("A real gfx950 thread trace", &decoder, folder.path());
    }
}

fn compare(trace: &str, decoder: &Decoder, folder: &Path) {
    let options = ImportOptions { att_library_path: decoder_folder(), ..ImportOptions::default() };
    let mut events = 0;
    let mut convert = || {
        let recordings = discover(&[folder.into()], &options).unwrap();
        let loaded = recordings[0].load(&|_| {}).unwrap().remove(0);
        let file = ToFile(tempfile::tempfile().unwrap());
        let mut exporter = PerfettoExporter::new(loaded.process(), file, Settings::default());
        loaded.play(&mut exporter).unwrap();
        events = exporter.finish().1.written;
        assert_eq!(events, loaded.summary().events, "every event is in the trace");
    };
    let ours = best(7, || measure::of(&mut convert));
    let theirs = decoder_alone(decoder, folder);
    let row = |measure: &str, nanos: fn(Cost) -> f64, goal: Goal| {
        let [ours, theirs] = [ours, theirs].map(|cost| nanos(cost) / events as f64);
        beside(measure, ours, "AMD's decoder alone", Some(theirs), goal);
    };
    row(
        &format!("{trace} to Perfetto, ns per instruction"),
        |cost| cost.wall_nanos,
        Goal::RatioAtMost(2.0),
    );
    row("The same in CPU time of all threads", |cost| cost.cpu_nanos, Goal::None);
}
