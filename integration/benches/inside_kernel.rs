//! Locating program counters, and converting thread traces beside AMD's decoder alone.
//!
//! `cargo bench -p roctap-integration --bench inside_kernel -- [CODE_OBJECT] [ATT_FOLDER]`. The folder
//! has files as rocprofv3 names them. Without one, a simulated trace is used. Times are CPU times.

#![expect(unsafe_code)]

use std::ffi::c_void;
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};

use roctap_decode::{CodeObject, CodeObjects, Decoder, FileRange, SavedFile};
use roctap_importers::{ImportOptions, discover};
use roctap_integration::{skip, workspace};
use roctap_perfetto::{PerfettoExporter, Settings};
use roctap_timeline::{Event, Timestamp};
use roctap_wave_model::{Dispatch, Kernel, thread_trace};

const BASE: u64 = 0x7f00_0000_0000;

fn cpu_nanos(work: impl FnOnce()) -> f64 {
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid to write.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
        time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
    };
    let start = now();
    work();
    now() - start
}

fn locate(path: &Path) {
    const LOOK_UPS: usize = 10_000_000;
    let bytes = path.metadata().unwrap().len();
    let mut objects = CodeObjects::default();
    objects.insert(CodeObject::new(1, FileRange::whole(path), BASE, 2 * bytes, BASE as i64));
    let (mut random, mut offsets) = (fastrand::Rng::with_seed(1), Vec::new());
    let first = cpu_nanos(|| drop(objects.locate(1, 0, Timestamp(1))));
    let cold = cpu_nanos(|| {
        while offsets.len() < 10_000 {
            let offset = random.u64(..bytes / 4) * 4;
            offsets.extend(
                (!objects.locate(1, offset, Timestamp(1)).frames.is_empty()).then_some(offset),
            );
        }
    });
    println!(
        "code object of {bytes} bytes: parsed in {:.1} ms, 10,000 places found in {:.0} ms",
        first / 1e6,
        cold / 1e6
    );
    for (id, base, what) in [(1, 0, "offset"), (0, BASE, "absolute address")] {
        let nanos = cpu_nanos(|| {
            for time in 0..LOOK_UPS as u64 {
                let offset = offsets[random.usize(..offsets.len())];
                black_box(objects.locate(id, base + offset, Timestamp(time)));
            }
        });
        println!("  by {what}: {:.1} million look-ups a second", LOOK_UPS as f64 * 1e3 / nanos);
    }
}

fn simulate(folder: &Path, elf: &[u8]) {
    let object = SavedFile::CodeObject { prefix: "1", architecture: "gfx942", id: 1 };
    fs::write(folder.join(object.to_string()), elf).unwrap();
    for (dispatch_id, symbol) in (1..).zip(["gemm", "attention", "layer_norm"]) {
        for engine in 0..8 {
            let dispatch = Dispatch {
                code_object_id: 1,
                load_delta: BASE,
                load_size: 1 << 16,
                engine,
                target_cu: 1,
                simd_mask: 0xf,
                start_nanos: dispatch_id * 1_000_000,
                nanos: 500_000,
            };
            let name = SavedFile::Trace { prefix: "1", agent: 1, engine, dispatch_id };
            let trace = thread_trace(&Kernel::of(elf, symbol).unwrap(), &dispatch);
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
fn decoder_alone(decoder: &Decoder, folder: &Path) -> f64 {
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
    best(|| {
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
    })
}

fn best(mut work: impl FnMut()) -> f64 {
    (0..3).map(|_| cpu_nanos(&mut work)).fold(f64::MAX, f64::min)
}

fn convert(folder: &Path) {
    let att_library_path = std::env::var_os("ROCTAP_ATT_LIBRARY_PATH").map(PathBuf::from);
    let Ok(decoder) = Decoder::find(att_library_path.as_slice()) else {
        return skip("converting thread traces", "no decoder in ROCTAP_ATT_LIBRARY_PATH");
    };
    let options = ImportOptions { att_library_path, ..ImportOptions::default() };
    let load = || discover(&[folder.into()], &options).unwrap()[0].load(&|_| {}).unwrap().remove(0);
    let (events, alone) = (load().summary().events, decoder_alone(&decoder, folder));
    let to_events = best(|| load().play(&mut |event: &Event<'_>| _ = black_box(event)).unwrap());
    let mut bytes = 0;
    let to_perfetto = best(|| {
        let process = load();
        let mut exporter =
            PerfettoExporter::new(process.process(), Vec::new(), Settings::default());
        process.play(&mut exporter).unwrap();
        let (trace, report) = exporter.finish();
        assert_eq!(report.written, events, "every event is in the trace");
        bytes = trace.len();
    });
    println!(
        "thread trace of {events} events, {:.1} bytes each in Perfetto",
        bytes as f64 / events as f64
    );
    for (what, nanos) in
        [("decoder alone", alone), ("to events", to_events), ("to Perfetto", to_perfetto)]
    {
        println!(
            "  {what}: {:.0} ns an event, {:.2} times the decoder",
            nanos / events as f64,
            nanos / alone
        );
    }
}

fn main() {
    let given: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let fixture = workspace().join("decode/fixtures/training.gfx942.hsaco");
    locate(given.iter().find(|path| path.is_file()).unwrap_or(&fixture));
    match given.iter().find(|path| path.is_dir()) {
        Some(folder) => convert(folder),
        None => {
            let folder = tempfile::tempdir().unwrap();
            simulate(folder.path(), &fs::read(fixture).unwrap());
            convert(folder.path());
        }
    }
}
