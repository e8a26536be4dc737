//! Recordings of real GPUs give their `expected.json` in Perfetto's trace processor, by `convert`
//! and, through the simulator and the plugin, by `replay`.

use std::path::{Path, PathBuf};

use roctap_integration::command::{built, command, roctap, succeed, trace};
use roctap_integration::perfetto::{column, query};
use roctap_integration::shared;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The slices that stand for records; the others repeat them.
const RECORDS: &str =
    "from slice where category not in ('gpu_range', 'waiting', 'roctap', 'launch')";
const KERNELS: &str = "from slice where category = 'kernel_dispatch'";
const CONVERT: &[&str] = &["convert"];
const REPLAY: &[&str] = &["replay", "--hip-trace"];

struct Folder {
    path: PathBuf,
    expected: Value,
}

fn folder(name: &str) -> Option<Folder> {
    let path = shared(name, &format!("recordings/{name}"))?;
    let expected =
        serde_json::from_slice(&std::fs::read(path.join("expected.json")).unwrap()).unwrap();
    Some(Folder { path, expected })
}

/// Queries that each give one text, with the text that it must be.
#[derive(Default)]
struct Checks(Vec<(String, String)>);

impl Checks {
    fn add<const N: usize>(&mut self, columns: [(&str, &Value); N], from: &str) {
        let selected = columns.map(|(column, _)| format!("({column})")).join(" || '|' || ");
        let expected =
            columns.map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), Into::into));
        self.0.push((format!("select {selected} || '' {from}"), expected.join("|")));
    }

    fn kernels(&mut self, expected: &Value) {
        const NAME: &str = "extract_arg(arg_set_id, 'debug.kernel_name')";
        let names = format!("count(distinct {NAME})");
        let totals = [
            ("count(*)", "dispatches"),
            ("sum(dur)", "sum_duration_ns"),
            (&*names, "distinct_names"),
        ];
        self.add(totals.map(|(column, key)| (column, &expected[key])), KERNELS);
        let top =
            [(NAME, "top_kernel"), ("sum(dur)", "top_kernel_ns"), ("count(*)", "top_kernel_calls")];
        self.add(
            top.map(|(column, key)| (column, &expected[key])),
            &format!("{KERNELS} group by {NAME} order by sum(dur) desc limit 1"),
        );
    }

    fn slices(&mut self, expected: &Value, from: &str) {
        self.add(
            [("count(*)", &expected["rows"]), ("sum(dur)", &expected["sum_duration_ns"])],
            from,
        );
        let by_name = ["Function", "Direction", "Operation"]
            .into_iter()
            .find_map(|key| expected[key].as_object());
        for (name, count) in by_name.expect("counts by name") {
            self.add([("count(*)", count)], &format!("{from} and name = '{name}'"));
        }
    }

    fn counters(&mut self, expected: &Value) {
        let from = "from counter join counter_track track on track.id = counter.track_id";
        self.add([("count(*)", &expected["rows"])], from);
        for (name, sum) in expected["counter_sums"].as_object().unwrap() {
            self.add(
                [(&format!("abs(sum(value) - {sum}) < 1e-4"), &json!(1))],
                &format!("{from} where name = '{name}'"),
            );
        }
    }

    fn samples(&mut self, expected: &Value) {
        let times = &expected["distinct_timestamps"];
        self.add(
            [("count(*)", &expected["rows"]), ("count(distinct ts)", times)],
            "from perf_sample",
        );
        let with_frame = |name: &str| {
            format!(
                "from perf_sample s join stack_profile_callsite leaf on leaf.id = s.callsite_id
                 left join stack_profile_callsite above on above.id = leaf.parent_id
                 join stack_profile_frame f on f.id in (leaf.frame_id, above.frame_id) where f.name = '{name}'"
            )
        };
        let top = &expected["top_instruction"];
        self.add([("count(*)", &top[1])], &with_frame(top[0].as_str().unwrap()));
        if let Some(issued) = expected["issued"].get("1") {
            self.add([("count(*)", issued)], &with_frame("ISSUED"));
            let stalled = &expected["stall_reasons"]["ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT"];
            self.add([("count(*)", stalled)], &with_frame("WAITCNT"));
        }
    }

    #[track_caller]
    fn hold_for(self, command: &[&str], inputs: &[PathBuf]) {
        let folder = TempDir::new().unwrap();
        succeed(roctap(folder.path()).args(command).args(inputs));
        let trace = trace(folder.path());
        let rows = (0..)
            .zip(&self.0)
            .map(|(place, (sql, _))| format!("select {place} place, ({sql}) found"));
        let all = rows.collect::<Vec<_>>().join(" union all ");
        let [rows] = query(&trace, [&format!("select found from ({all}) order by place")]);
        assert_eq!(column(&rows).len(), self.0.len());
        for (found, (sql, expected)) in column(&rows).iter().zip(&self.0) {
            assert_eq!(found, expected.as_str(), "{command:?} {inputs:?}: {sql}");
        }
    }
}

fn each_table_by_convert(name: &str) {
    let Some(Folder { path, expected }) = folder(name) else { return };
    for (file, expected) in
        expected.as_object().unwrap().iter().filter(|(file, _)| file.ends_with(".csv"))
    {
        let mut checks = Checks::default();
        match expected {
            _ if expected.get("top_kernel").is_some() => checks.kernels(expected),
            _ if expected.get("counter_sums").is_some() => checks.counters(expected),
            _ if expected.get("top_instruction").is_some() => checks.samples(expected),
            _ => checks.slices(expected, RECORDS),
        }
        checks.hold_for(CONVERT, &[path.join(file)]);
    }
}

#[test]
fn the_manuals_tables() {
    each_table_by_convert("csv/sdk-docs");
}

#[test]
fn the_tables_of_real_runs() {
    for name in ["causal-conv1d-with-pftrace", "hipkittens-matmul", "llamacpp-trimmed"] {
        each_table_by_convert(&format!("csv/{name}"));
    }
}

#[test]
fn pc_samples() {
    each_table_by_convert("pc-sampling/sdk-docs");
    let Some(Folder { path, .. }) = folder("pc-sampling/sdk-docs") else { return };
    for (file, samples) in [("host_trap_excerpt.json", 2), ("stochastic_excerpt.json", 1)] {
        let mut checks = Checks::default();
        checks.add([("count(*)", &json!(samples))], "from perf_sample");
        checks.hold_for(CONVERT, &[path.join(file)]);
    }
}

#[test]
fn whole_runs_of_tables() {
    for (name, prefix) in [
        ("csv/causal-conv1d-with-pftrace", "out"),
        ("csv/hipkittens-matmul", "66960"),
        ("csv/llamacpp-trimmed", "decode"),
        ("csv/llamacpp-trimmed", "prefill"),
    ] {
        let Some(Folder { path, expected }) = folder(name) else { return };
        let files = ["kernel_trace", "hip_api_trace"].map(|table| format!("{prefix}_{table}.csv"));
        let inputs: Vec<PathBuf> =
            files.iter().map(|file| path.join(file)).filter(|file| file.exists()).collect();
        for command in [CONVERT, REPLAY] {
            let (mut checks, kernels) = (Checks::default(), &expected[&files[0]]);
            checks.kernels(kernels);
            if let Some(calls) = expected.get(&files[1]) {
                checks.slices(calls, "from slice where category = 'hip_api'");
                let arrows = kernels["dispatches"].as_u64().unwrap()
                    - kernels["without_matching_hip_call"].as_u64().unwrap();
                checks.add([("count(*)", &json!(arrows))], "from flow");
            }
            checks.hold_for(command, &inputs);
        }
    }
}

#[test]
fn a_run_in_two_formats_counts_once_and_either_gives_the_same() {
    let Some(Folder { path, expected }) = folder("csv/causal-conv1d-with-pftrace") else { return };
    for (command, input) in [
        (CONVERT, &path),
        (CONVERT, &path.join("out_results.pftrace")),
        (REPLAY, &path.join("out_results.pftrace")),
    ] {
        let mut checks = Checks::default();
        checks.kernels(&expected["out_kernel_trace.csv"]);
        checks.slices(&expected["out_hip_api_trace.csv"], "from slice where category = 'hip_api'");
        checks.add([("count(*)", &json!(4))], "from flow");
        checks.hold_for(command, std::slice::from_ref(input));
    }
}

#[test]
fn a_database() {
    let Some(Folder { path, expected }) = folder("rocpd/flydsl-gfx1250") else { return };
    for command in [CONVERT, REPLAY] {
        let mut checks = Checks::default();
        checks.kernels(&expected["146104_results.db"]["kernels"]);
        checks
            .add([("count(*)", &json!(0))], "from args where string_value like '%test_acc_a8w4%'");
        checks.hold_for(command, std::slice::from_ref(&path));
    }
}

/// Each kernel's start and duration, read without the importer.
fn recorded_times(json: &Path) -> Vec<(u64, u64)> {
    let text =
        std::io::read_to_string(flate2::read::GzDecoder::new(std::fs::File::open(json).unwrap()))
            .unwrap();
    let number_after = |key: &'static str| {
        text.split(key)
            .skip(1)
            .map(|rest| rest.split(',').next().unwrap().trim().parse::<u64>().unwrap())
    };
    let times = number_after("\"start_timestamp\":").zip(number_after("\"end_timestamp\":"));
    let mut times: Vec<_> = times.map(|(start, end)| (start, end - start)).collect();
    times.sort_unstable();
    times
}

#[test]
fn each_kernel_of_a_pytorch_run_is_at_its_recorded_time() {
    let Some(Folder { path, expected }) = folder("json/tracelens-mi350x-pytorch") else { return };
    let expected = &expected["908_results.json"];
    let times: Vec<String> = recorded_times(&path.join("908_results.json.gz"))
        .iter()
        .map(|(ts, dur)| format!("{ts} {dur}"))
        .collect();
    for command in [CONVERT, REPLAY] {
        let mut checks = Checks::default();
        checks.kernels(&expected["kernels"]);
        checks.add(
            [("count(distinct extract_arg(arg_set_id, 'debug.stream_ID'))", &expected["streams"])],
            KERNELS,
        );
        checks.add(
            [("group_concat(ts || ' ' || dur)", &json!(times.join(",")))],
            &format!("from (select * {KERNELS} order by ts, dur)"),
        );
        checks.hold_for(command, std::slice::from_ref(&path));
    }
}

/// AMD's rocprofv3 records the simulator, which gives what the published recordings lack: two GPUs,
/// and ROCTx, HSA, RCCL, copies and allocations in one run.
#[test]
fn each_format_of_one_rocprofv3_run_gives_what_its_tables_hold() {
    let Some(rocm) = roctap_integration::rocm("rocprofv3's formats") else { return };
    let folder = TempDir::new().unwrap();
    let mut rocprofv3 = command(rocm.join("bin/rocprofv3"), folder.path());
    rocprofv3.args("--runtime-trace --hsa-trace -f csv json rocpd pftrace -d . -o r --".split(' '));
    succeed(rocprofv3.arg(built("roctap-sim")).arg("--rocm").arg(&rocm).arg("demo"));
    let tables = [
        ("hip_api", "hip_api"),
        ("hsa_api", "hsa_api"),
        ("marker_api", "marker_api"),
        ("rccl_api", "rccl_api"),
        ("kernel", "kernel_dispatch"),
        ("memory_copy", "memory_copy"),
        ("memory_allocation", "memory_allocation"),
        ("scratch_memory", "scratch_memory"),
    ]
    .map(|(table, category)| {
        let path = folder.path().join(format!("r_{table}_trace.csv"));
        let rows = std::fs::read_to_string(&path).unwrap().lines().count() - 1;
        (path, category, rows)
    });
    let results = ["json", "db", "pftrace"]
        .map(|format| vec![folder.path().join(format!("r_results.{format}"))]);
    for inputs in results.into_iter().chain([tables.iter().map(|table| table.0.clone()).collect()])
    {
        let mut checks = Checks::default();
        // rocprofv3's trace has no slices for allocations.
        for (_, category, rows) in
            &tables[..if inputs[0].ends_with("r_results.pftrace") { 6 } else { 8 }]
        {
            checks.add(
                [("count(*)", &json!(rows))],
                &format!("from slice where category = '{category}'"),
            );
        }
        checks.add([("count(*)", &json!(tables[4].2 + tables[5].2))], "from flow");
        checks.add([("count(distinct extract_arg(arg_set_id, 'debug.gpu'))", &json!(2))], KERNELS);
        checks.hold_for(CONVERT, &inputs);
    }
}
