//! Recorded thread traces, converted and read back with Perfetto's trace processor.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use roctap_importers::{ImportOptions, Loaded, discover};
use roctap_integration::perfetto::{numbers, query};
use roctap_integration::{shared, skip};
use roctap_perfetto::{PerfettoExporter, Settings};
use roctap_timeline::{Event, Sink};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

const KITTENS: &str = "hipkittens-gfx950";
const WAVE: &str = "wave-gfx950-gemm";
const WAVE_DECODED: &str = "ui_output_agent_32617_dispatch_3";

const WAVES: &str = "select count(*) from slice where category = 'wave'";
const INSTRUCTIONS: &str = "select count(*) from slice where category = 'instruction'";
const BY_ADDRESS: &str = "select extract_arg(arg_set_id, 'debug.code_object') object,
    extract_arg(arg_set_id, 'debug.address') address, count(*) hits,
    sum(extract_arg(arg_set_id, 'debug.cycles')) cycles,
    sum(extract_arg(arg_set_id, 'debug.stall_cycles')) stalled
    from slice where category = 'instruction' group by 1, 2";
const OCCUPANCY: &str = "select count(*) from counter
    join counter_track on counter_track.id = track_id where name = 'Resident waves'";
const OUTSIDE_KERNEL: &str = "select count(*) from slice part, (select ts, dur from slice
    where category = 'kernel_dispatch' and name = 'gemm_prefetch'
    and extract_arg(arg_set_id, 'debug.dispatch_id') = 3) kernel
    where part.category in ('wave', 'instruction')
    and (part.ts < kernel.ts or part.ts + part.dur > kernel.ts + kernel.dur)";

fn waves_marked(mark: &str) -> String {
    format!("{WAVES} and extract_arg(arg_set_id, 'debug.{mark}')")
}

fn recorded(set: &str) -> Option<PathBuf> {
    shared(set, &format!("recordings/att/{set}"))
}

/// The set's folder and the options that decode it.
fn raw(set: &str) -> Option<(PathBuf, ImportOptions)> {
    let folder = |name| std::env::var_os(name).map(PathBuf::from);
    let (Some(decoder), Some(objects)) =
        (folder("ROCTAP_ATT_LIBRARY_PATH"), folder("ROCTAP_TEST_CODE_OBJECTS"))
    else {
        skip(
            &format!("decoding {set}"),
            "ROCTAP_ATT_LIBRARY_PATH or ROCTAP_TEST_CODE_OBJECTS is not set",
        );
        return None;
    };
    let options = ImportOptions {
        att_library_path: Some(decoder),
        code_object_path: Some(objects.join(set)),
    };
    Some((recorded(set)?, options))
}

/// Options under which no decoder loads, whatever is installed.
fn without_decoder() -> ImportOptions {
    let not_a_library = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    ImportOptions { att_library_path: Some(not_a_library.into()), ..ImportOptions::default() }
}

fn load(input: &Path, options: &ImportOptions) -> Vec<Loaded> {
    let recordings = discover(&[input.into()], options).unwrap();
    recordings.iter().flat_map(|recording| recording.load(&|_| {}).unwrap()).collect()
}

/// The trace of all processes, and the warnings.
fn convert(input: &Path, options: &ImportOptions) -> (NamedTempFile, Vec<String>) {
    let (mut trace, mut warnings) = (NamedTempFile::new().unwrap(), Vec::new());
    for (pid, mut process) in (1..).zip(load(input, options)) {
        process.process_mut().pid = pid;
        let mut exporter =
            PerfettoExporter::new(process.process(), Vec::new(), Settings::default());
        let mut sink = |event: &Event<'_>| exporter.accept(event);
        process.play(&mut sink).unwrap();
        trace.write_all(&exporter.finish().0).unwrap();
        warnings.extend(process.summary().warnings.clone());
    }
    (trace, warnings)
}

fn copy_of(folder: &Path, keeps: impl Fn(&str) -> bool) -> TempDir {
    let copy = TempDir::new().unwrap();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        if entry.path().is_file() && keeps(entry.file_name().to_str().unwrap()) {
            fs::write(copy.path().join(entry.file_name()), fs::read(entry.path()).unwrap())
                .unwrap();
        }
    }
    copy
}

/// Hits and latency by code object and address.
type Rows = BTreeMap<(i64, i64), (i64, i64)>;

/// The rows of rocprofv3's `stats_*.csv` files whose names end so, and how many there are in all.
fn recorded_rows(folder: &Path, end: &str) -> (Rows, usize) {
    let (mut rows, mut count) = (Rows::new(), 0);
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if !name.starts_with("stats_") || !name.ends_with(end) {
            continue;
        }
        for line in fs::read_to_string(entry.path()).unwrap().lines().skip(1) {
            let parts: Vec<&str> = line.split('"').collect();
            let numbers = [parts[0], parts[2]].map(|part| part.split(',').flat_map(str::parse));
            let numbers: Vec<i64> = numbers.into_iter().flatten().collect();
            count += usize::from(!parts[1].starts_with(';'));
            rows.extend(
                (numbers[2] > 0).then_some(((numbers[0], numbers[1]), (numbers[2], numbers[3]))),
            );
        }
    }
    (rows, count)
}

fn rows_of(answer: &Value) -> Rows {
    let row = |row: &Value| {
        let [object, address, hits, cycles] =
            ["object", "address", "hits", "cycles"].map(|key| row[key].as_i64().unwrap_or(0));
        ((object, address), (hits, cycles))
    };
    answer.as_array().unwrap().iter().map(row).collect()
}

/// Holds the set's trace against its `expected.json`, and against `csv_rows` recorded rows.
fn matches_expected(set: &str, csv_rows: usize) -> Option<(NamedTempFile, Vec<String>)> {
    let (folder, options) = raw(set)?;
    let (trace, warnings) = convert(&folder, &options);
    let expected: BTreeMap<String, Value> =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let expected =
        |key: &str| -> i64 { expected.values().filter_map(|file| file[key].as_i64()).sum() };
    let [by_address, waves, occupancy, partial] =
        query(trace.path(), [BY_ADDRESS, WAVES, OCCUPANCY, &waves_marked("partial")]);
    let count = |answer: &Value| answer[0]["count(*)"].as_i64().unwrap();
    let sum = |key: &str| -> i64 {
        by_address.as_array().unwrap().iter().filter_map(|row| row[key].as_i64()).sum()
    };
    let rows = rows_of(&by_address);
    let unlocated = rows.get(&(0, 0)).map_or(0, |(hits, _)| *hits);
    assert_eq!(
        [count(&waves), sum("hits"), sum("cycles"), sum("stalled"), count(&occupancy), unlocated],
        [
            "waves",
            "instructions",
            "sum_duration",
            "sum_stall",
            "occupancy_events",
            "instructions_without_pc"
        ]
        .map(expected),
        "{warnings:?}"
    );
    assert_eq!((count(&partial), warnings.len()), (0, usize::from(unlocated > 0)), "{warnings:?}");
    if csv_rows > 0 {
        assert_eq!((rows, csv_rows), recorded_rows(&folder, ".csv"));
    }
    Some((trace, warnings))
}

#[test]
fn four_dispatches_equal_rocprofv3s_statistics() {
    matches_expected(KITTENS, 3108);
}

#[test]
fn absolute_addresses_are_resolved_and_waves_lie_in_their_kernel() {
    let Some((trace, _)) = matches_expected(WAVE, 285) else { return };
    let kernels = "select count(*) from slice where category = 'kernel_dispatch'";
    let named = format!("{WAVES} and name = 'gemm_prefetch'");
    let found = numbers(trace.path(), [kernels, &named, OUTSIDE_KERNEL, &waves_marked("fitted")]);
    assert_eq!(found, [1040, 16, 0, 0]);
}

#[test]
fn tinygrads_captures_of_three_generations() {
    for (set, fitted) in [("tinygrad-gfx1100", 0), ("tinygrad-gfx1200", 1), ("tinygrad-gfx950", 64)]
    {
        let Some((trace, _)) = matches_expected(set, 0) else { return };
        assert_eq!(numbers(trace.path(), [&waves_marked("fitted")]), [fitted], "{set}");
    }
}

#[test]
fn without_code_objects_instructions_have_their_kinds() {
    let Some((trace, warnings)) = matches_expected("aiter-legacy-capture", 0) else { return };
    assert!(
        warnings[0].contains("48808 of 48808 instructions are shown by kind only"),
        "{warnings:?}"
    );
    let named = format!(
        "{WAVES} and name glob '*flash_fwd_splitkv_mla_kernel*'
        and extract_arg(arg_set_id, 'debug.dispatch_id') = 3023"
    );
    let vector =
        format!("select count(*) > 0 from ({INSTRUCTIONS} and name = 'VALU' group by name)");
    assert_eq!(numbers(trace.path(), [&named, &vector]), [32, 1]);
}

#[test]
fn a_decoded_folder_needs_no_decoder_and_lies_in_its_kernel() {
    let Some(folder) = recorded(WAVE) else { return };
    let (trace, warnings) = convert(&folder, &without_decoder());
    assert_eq!(warnings, [""; 0]);
    let [by_address] = query(trace.path(), [BY_ADDRESS]);
    assert_eq!((rows_of(&by_address), 285), recorded_rows(&folder, ".csv"));
    let found = numbers(trace.path(), [WAVES, OCCUPANCY, OUTSIDE_KERNEL, &waves_marked("fitted")]);
    assert_eq!(found, [16, 512, 0, 16]);
}

#[test]
fn a_kernel_carries_its_traces_summary() {
    let Some(folder) = recorded(WAVE) else { return };
    let mut summaries = Vec::new();
    let mut sink = |event: &Event<'_>| {
        if let Event::Executed(execution) = event {
            summaries.extend(execution.thread_trace.cloned());
        }
    };
    load(&folder, &without_decoder())[0].play(&mut sink).unwrap();
    let [summary] = &summaries[..] else { panic!("{summaries:?}") };
    assert_eq!((summary.waves, summary.instructions, summary.cycles), (16, 3552, 69288));
    assert!(summary.most_stalled[0].0.instruction.as_ref().unwrap().starts_with("s_waitcnt"));
}

#[test]
fn decoded_folders_without_their_waves_are_partial() {
    let Some(folder) = recorded(KITTENS) else { return };
    let (trace, warnings) = convert(&folder, &without_decoder());
    let [by_address] = query(trace.path(), [BY_ADDRESS]);
    assert_eq!(rows_of(&by_address), recorded_rows(&folder, "_6.csv").0);
    assert_eq!(warnings.len(), 3, "{warnings:?}");
    assert!(warnings[1].contains("dispatch_2: 484 of 484 wave files are missing"), "{warnings:?}");
}

#[test]
fn a_cut_wave_file_is_left_out_and_a_wrong_one_is_named() {
    let Some(folder) = recorded(WAVE) else { return };
    let copy = copy_of(&folder.join(WAVE_DECODED), |_| true);
    let wave = copy.path().join("se0_sm1_sl0_wv0.json");
    fs::write(&wave, &fs::read(&wave).unwrap()[..2000]).unwrap();
    let (trace, warnings) = convert(copy.path(), &without_decoder());
    assert!(warnings[0].contains("1 of 16 wave files"), "{warnings:?}");
    assert_eq!(numbers(trace.path(), [WAVES, &waves_marked("partial")]), [15, 15]);

    fs::write(&wave, "{\"wave\": 3}").unwrap();
    let recordings = discover(&[copy.path().into()], &without_decoder()).unwrap();
    let error = recordings[0].load(&|_| {}).err().unwrap().to_string();
    assert!(error.contains("se0_sm1_sl0_wv0.json: invalid type"), "{error}");
}

#[test]
fn without_the_decoder_the_user_learns_where_to_get_it() {
    let Some(folder) = recorded(WAVE) else { return };
    let only_raw = copy_of(&folder, |name| name.ends_with(".att"));
    let recordings = discover(&[only_raw.path().into()], &without_decoder()).unwrap();
    let error = recordings[0].load(&|_| {}).err().unwrap().to_string();
    assert!(error.contains("github.com/ROCm/rocprof-trace-decoder"), "{error}");

    let with_kernels = copy_of(&folder, |_| true);
    let [process] = &load(with_kernels.path(), &without_decoder())[..] else {
        panic!("not one run")
    };
    assert_eq!(process.summary().events, 1040);
    assert!(process.summary().warnings[0].contains("--att-library-path"));
}

#[test]
fn a_renamed_and_cut_capture_gives_a_partial_result() {
    let Some((folder, options)) = raw(KITTENS) else { return };
    let whole = fs::read(folder.join("382_26423_shader_engine_0_2.att")).unwrap();
    let cut = NamedTempFile::with_suffix(".att").unwrap();
    fs::write(&cut, &whole[..whole.len() / 2 + 1]).unwrap();
    let (trace, warnings) = convert(cut.path(), &options);
    assert!(warnings[0].contains("cut off or overflowed"), "{warnings:?}");
    let with_text = format!("{INSTRUCTIONS} and name glob '*_*'");
    let [waves, partial, with_text] =
        numbers(trace.path(), [WAVES, &waves_marked("partial"), &with_text]);
    assert!(
        (200..300).contains(&waves) && partial == waves && with_text > 15_000,
        "{waves} {with_text}"
    );
}

#[test]
fn sq_counters_take_the_values_that_rocprofv3_decoded() {
    let Some((folder, options)) = raw(WAVE) else { return };
    let mut expected = BTreeMap::<String, Vec<i64>>::new();
    for engine in 0..32 {
        let file = folder.join(WAVE_DECODED).join(format!("se{engine}_perfcounter.json"));
        let file: BTreeMap<String, Vec<[i64; 7]>> =
            serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        // One compute unit of each engine was busy, so its readings are the sums.
        for [_, counts @ .., _, bank] in &file["data"] {
            for (index, count) in (bank * 4..).zip(counts).filter(|(_, count)| **count != 0) {
                let name = format!("SQ counter {index} (shader engine {engine})");
                expected.entry(name).or_default().push(*count);
            }
        }
    }
    expected.values_mut().for_each(Vec::dedup);

    let raw_only = copy_of(&folder, |name| name.ends_with(".att"));
    let (trace, _) = convert(raw_only.path(), &options);
    let values = "select name, cast(value as int) value from counter join counter_track
        on counter_track.id = track_id where name glob 'SQ*' and value > 0 order by counter.id";
    let mut drawn = BTreeMap::<String, Vec<i64>>::new();
    for row in query(trace.path(), [values])[0].as_array().unwrap() {
        let name = row["name"].as_str().unwrap().to_owned();
        drawn.entry(name).or_default().push(row["value"].as_i64().unwrap());
    }
    drawn.values_mut().for_each(Vec::dedup);
    assert!(expected.len() > 200);
    assert_eq!(drawn, expected);
}
