//! Every slot's wrapper passes each argument and the result untouched. A C compiler lays out the
//! calls, so that nothing here shares the trampoline's idea of the calling convention.

#![expect(unsafe_code, reason = "calls generated C")]

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::atomic::{AtomicU64, Ordering};

use roctap_sdk::Library;
use roctap_sdk::hook::{self, Arguments, Hooks};
use roctap_sdk::tables::{self, Slot};
use serde_json::Value;

const STREAM: u64 = 0x5eed_5eed_5eed_5eed;
static STREAMS_SEEN: AtomicU64 = AtomicU64::new(0);
static EXITS: AtomicU64 = AtomicU64::new(0);

struct Clobbering;

fn clobber_registers() {
    // SAFETY: the block declares everything that a C function may change.
    unsafe {
        std::arch::asm!(
            "mov rax, -1",
            "mov rdi, rax",
            "mov rsi, rax",
            "mov rdx, rax",
            "mov rcx, rax",
            "mov r8, rax",
            "mov r9, rax",
            "mov r10, rax",
            "mov r11, rax",
            "movq xmm0, rax",
            "movq xmm1, rax",
            clobber_abi("C"),
        );
    }
}

impl Hooks for Clobbering {
    type Frame = [u64; 4];

    fn enter(stream_word: u32, arguments: &Arguments) -> [u64; 4] {
        STREAMS_SEEN
            .fetch_add((arguments.word(stream_word as usize) == STREAM).into(), Ordering::Relaxed);
        clobber_registers();
        [u64::MAX; 4]
    }

    fn exit(_: u32, frame: [u64; 4], _: &Arguments, _: u64) {
        EXITS.fetch_add((frame == [u64::MAX; 4]).into(), Ordering::Relaxed);
        clobber_registers();
    }
}

/// A type with the same calling convention.
fn c_type(hip_type: &str) -> &'static str {
    match hip_type.trim_start_matches("struct ") {
        "dim3" => "W3",
        "hipExtent" => "L3",
        "hipPitchedPtr" => "L4",
        "hipIpcEventHandle_t" | "hipIpcMemHandle_t" => "L8",
        "hipChannelFormatDesc" => "W5",
        "float" => "float",
        "hipStream_t" => "Stream",
        _ => "long",
    }
}

fn c_source(signatures: &[(&str, Vec<&str>)]) -> String {
    let mut c = format!(
        "#include <string.h>\n typedef long Stream; typedef struct {{int w[3];}} W3; typedef struct {{int w[5];}} W5;
         typedef struct {{long w[3];}} L3; typedef struct {{long w[4];}} L4; typedef struct {{long w[8];}} L8;
         int faults; static void fill(void *to, int size, int seed, int stream) {{
           if (stream) *(long *)to = {STREAM}L; else for (int i = 0; i < size; i++) ((char *)to)[i] = (seed * 7 + i) % 61 + 1; }}
         #define MAKE(T, v, seed, stream) T v; fill(&v, sizeof v, seed, stream);
         #define CHECK(T, v, seed, stream) {{ MAKE(T, e, seed, stream) faults += memcmp(&e, &v, sizeof e) != 0; }}\n"
    );
    let (mut table, mut callers) = (String::new(), String::new());
    for (n, (result, parameters)) in signatures.iter().enumerate() {
        let each = |f: &dyn Fn(usize, &str) -> String, between| {
            parameters.iter().enumerate().map(|(i, t)| f(i, t)).collect::<Vec<_>>().join(between)
        };
        let with = |name: &'static str| {
            move |i: usize, t: &str| {
                format!("{name}({t}, a{i}, {n} + {i} * 3, {})", u8::from(t == "Stream"))
            }
        };
        let declared = each(&|i, t| format!("{t} a{i}"), ", ");
        let (checks, values, passed) = (
            each(&with("CHECK"), ""),
            each(&with("MAKE"), ""),
            each(&|i, _| format!("a{i}"), ", "),
        );
        writeln!(
            c,
            "static {result} f{n}({declared}) {{ {checks} MAKE({result}, r, {n}, 0) return r; }}"
        )
        .unwrap();
        write!(table, "f{n}, ").unwrap();
        writeln!(callers, "{{ {values} {result} r = ((__typeof__(&f{n}))slots[{n}])({passed}); CHECK({result}, r, {n}, 0) }}").unwrap();
    }
    format!(
        "{c} void *slots[] = {{ {table} }}; void **table(void) {{ return slots; }} int call_all(void) {{ {callers} return faults; }}"
    )
}

/// Returns the faults that the C side saw, and the exits and streams that the hooks saw.
fn call_wrapped(slots: &[Slot], signatures: &[(&str, Vec<&str>)], name: &str) -> (i32, u64, u64) {
    let base = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let (source, object) = (base.with_extension("c"), base.with_extension("so"));
    std::fs::write(&source, c_source(signatures)).unwrap();
    let status = std::process::Command::new("cc")
        .args(["-shared", "-fPIC", "-o"])
        .args([&object, &source])
        .status();
    assert!(status.unwrap().success());
    // SAFETY: the library is the C above, whose table has one slot per signature.
    let faults = unsafe {
        let library = Library::open(&object).unwrap();
        let table: extern "C" fn() -> *mut usize = library.function(c"table").unwrap();
        for (index, slot) in slots.iter().enumerate() {
            assert!(hook::wrap::<Clobbering>(
                &mut *table().add(index),
                slot.stack_words,
                slot.stream_word.unwrap_or(200).into(),
                1
            ));
        }
        library.function::<extern "C" fn() -> i32>(c"call_all").unwrap()()
    };
    (faults, EXITS.swap(0, Ordering::Relaxed), STREAMS_SEEN.swap(0, Ordering::Relaxed))
}

fn all_seen(slots: &[Slot]) -> (i32, u64, u64) {
    (0, slots.len() as u64, slots.iter().filter(|slot| slot.stream_word.is_some()).count() as u64)
}

// One test, since the hooks and the bypass are global.
#[test]
fn every_slot_passes_arguments_and_result() {
    let slots = [&tables::HIP_RUNTIME[..], &tables::HIP_COMPILER, &tables::RCCL].concat();
    assert_eq!(slots.len(), 506 + 9 + 37);
    let fullest = |slot: &Slot| {
        let words = (0..6 + slot.stack_words)
            .map(|word| if Some(word) == slot.stream_word { "Stream" } else { "long" });
        ("long", words.chain(["float"; 2]).collect())
    };
    let signatures: Vec<_> = slots.iter().map(fullest).collect();
    assert_eq!(call_wrapped(&slots, &signatures, "shapes"), all_seen(&slots));

    hook::set_bypassed(1);
    assert_eq!(call_wrapped(&slots[..40], &signatures[..40], "bypassed"), (0, 0, 0));
    hook::set_bypassed(0);

    let one_word_short = Slot { stack_words: 1, ..slots[0] };
    assert_eq!(
        call_wrapped(&[one_word_short], &[("long", vec!["long"; 8])], "short").0,
        1,
        "the check can fail"
    );

    let Ok(text) = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../../shared/sdk/abi-tables.json"
    )) else {
        return writeln!(std::io::stderr(), "skipped: HIP's real signatures (no ../shared)")
            .unwrap();
    };
    let abi: Value = serde_json::from_str(&text).unwrap();
    let functions = |tables: &[&str]| {
        tables.iter().flat_map(|table| abi[table].as_array().unwrap()).collect::<Vec<_>>()
    };
    let roctx =
        functions(&["roctxCoreApiTable_t", "roctxControlApiTable_t", "roctxNameApiTable_t"]);
    let roctx_names =
        [&tables::ROCTX_CORE[..], &tables::ROCTX_CONTROL, &tables::ROCTX_NAME].concat();
    let roctx_slots = roctx_names.iter().map(|name| Slot {
        name,
        stack_words: 0,
        stream_word: None,
        returns_status: false,
    });
    let slots: Vec<Slot> = slots[..515].iter().copied().chain(roctx_slots).collect();
    let functions = [functions(&["HipDispatchTable", "HipCompilerDispatchTable"]), roctx].concat();
    assert_eq!(functions.len(), slots.len());
    let mut signatures = Vec::new();
    for (function, slot) in functions.iter().zip(&slots) {
        assert_eq!(
            (function["name"].as_str(), function["ret"] == "hipError_t"),
            (Some(slot.name), slot.returns_status)
        );
        let parameters =
            function["params"].as_array().unwrap().iter().map(|p| c_type(p.as_str().unwrap()));
        signatures.push((c_type(function["ret"].as_str().unwrap()), parameters.collect()));
    }
    assert_eq!(call_wrapped(&slots, &signatures, "real"), all_seen(&slots));
}
