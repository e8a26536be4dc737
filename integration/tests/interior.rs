//! PC samples and thread traces of a live run, through the plugin's C interface.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use roctap_integration::command::{Ran, built, outputs, roctap, succeed, trace};
use roctap_integration::perfetto::{column, numbers, query};
use roctap_integration::{rocm, skip};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

/// The simulator samples this many waves at each multiple of the period within a kernel.
const WAVES: i64 = 32;
const EVERY_100_MICROS: &str = "--pc-sampling-method host_trap --pc-sampling-interval 100";
const SAMPLES_DUE: &str = "select sum((ts + dur + 99999) / 100000 - (ts + 99999) / 100000)
    from slice where category = 'kernel_dispatch'";
const SAMPLES: &str = "select count(*) from perf_sample";
const KERNELS: &str = "select count(*) from slice where category = 'kernel_dispatch'";
/// Each sample's time, and its frames from the kernel down.
const STACKS: &str = "with recursive stack(id, path) as (
        select c.id, f.name from stack_profile_callsite c join stack_profile_frame f on f.id = frame_id
        where parent_id is null
        union all select c.id, path || ' > ' || f.name from stack join stack_profile_callsite c
        on parent_id = stack.id join stack_profile_frame f on f.id = frame_id),
    sample as (select ts, path from perf_sample join stack on stack.id = callsite_id)";

struct Run {
    folder: TempDir,
    ran: Ran,
}

/// Runs a script of the simulator under `roctap run`.
fn run_with(flags: &str, script: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Run {
    let folder = tempdir().unwrap();
    // The command wants to find an SDK, although the simulator brings its own.
    let libraries = folder.path().join("lib");
    std::fs::create_dir(&libraries).unwrap();
    symlink(built("libroctap_sim_sdk.so"), libraries.join("librocprofiler-sdk.so.1")).unwrap();
    let mut command = roctap(folder.path());
    command
        .env("ROCM_PATH", folder.path())
        .arg("run")
        .args(flags.split_whitespace())
        .arg("--")
        .arg(built("roctap-sim"));
    let ran = succeed(prepare(command.args(script.split_whitespace())));
    Run { folder, ran }
}

fn run(flags: &str, script: &str) -> Run {
    run_with(flags, script, |command| command)
}

impl Run {
    fn trace(&self) -> PathBuf {
        trace(self.folder.path())
    }

    fn lines_with(&self, text: &str) -> Vec<&str> {
        self.ran.stderr.lines().filter(|line| line.contains(text)).collect()
    }

    /// From the closing line: valid samples, those without kernel and without code, and invalid ones.
    fn sample_accounts(&self) -> [i64; 4] {
        let [line] = self.lines_with("were invalid")[..] else { panic!("{}", self.ran.stderr) };
        assert!(line.ends_with("none lost"), "{line}");
        let numbers = line.split([' ', '(']).filter_map(|word| word.parse().ok());
        numbers.collect::<Vec<_>>().try_into().unwrap()
    }

    /// The engine and the dispatch of each saved trace, sorted.
    fn saved(&self) -> Vec<(u32, u32)> {
        let numbers = |path: PathBuf| {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let (engine, dispatch) = name.split_once("_shader_engine_")?.1.split_once('_')?;
            Some((engine.parse().ok()?, dispatch.parse().ok()?))
        };
        let files = outputs(self.folder.path(), ".att").into_iter();
        let mut saved: Vec<_> = files.map(|path| numbers(path).unwrap()).collect();
        saved.sort_unstable();
        saved
    }

    fn saved_dispatches(&self) -> Vec<u32> {
        self.saved().into_iter().map(|(_, dispatch)| dispatch).collect()
    }
}

fn decoder(test: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("ROCTAP_ATT_LIBRARY_PATH").map(PathBuf::from);
    if folder.is_none() || !roctap_decode::load_disassembler("gfx942") {
        skip(test, "no decoder in ROCTAP_ATT_LIBRARY_PATH, or no comgr or LLVM");
        return None;
    }
    folder
}

fn demo(flags: &[&str], decoder: Option<&Path>) -> Run {
    let folder = tempdir().unwrap();
    let mut command = roctap(folder.path());
    command.envs(decoder.map(|path| ("ROCTAP_ATT_LIBRARY_PATH", path)));
    let ran = succeed(command.arg("demo").args(flags));
    Run { folder, ran }
}

#[test]
fn the_demos_slow_step_leads_to_a_source_line() {
    let run = demo(&["--pc-sampling"], None);
    let hottest = format!(
        "{STACKS}, slowest as (select ts, dur from slice where name = 'attention' and dur > 300000)
        select path from sample join slowest on sample.ts between slowest.ts and slowest.ts + dur
        where path glob 'attention*' group by path order by count(*) desc limit 1"
    );
    let [hottest, samples] = query(&run.trace(), [&hottest, SAMPLES]);
    let path = hottest[0]["path"].as_str().unwrap();
    assert!(path.starts_with("attention > score > training.hip:29 > "), "{path}");
    assert!(path.ends_with(" > WAITCNT"), "{path}");
    assert_eq!(column(&samples), [run.sample_accounts()[0]]);
}

#[test]
fn every_sample_is_counted_and_joins_its_kernel() {
    // The last kernels are still running when the program exits.
    let script = "threads=3 stream duration=700 kernel=left repeat=100 launch end sync end \
        gpu=1 kernel=right duration=900 repeat=100 launch end";
    let run = run(EVERY_100_MICROS, script);
    let [valid, without_kernel, without_code, invalid] = run.sample_accounts();
    let astray = format!(
        "{STACKS} select count(*) from (select distinct ts, path from sample) s
        where path not glob '(unknown kernel)*' and not exists (select 1 from slice k
        where category = 'kernel_dispatch' and s.ts between k.ts and k.ts + dur and path glob name || ' >*')"
    );
    let unknown =
        format!("{STACKS} select count(*) from sample where path glob '(unknown kernel)*'");
    let [due, samples, kernels, astray, unknown] =
        numbers(&run.trace(), [SAMPLES_DUE, SAMPLES, KERNELS, &astray, &unknown]);
    assert_eq!([valid + invalid, valid, 400, 0], [due * WAVES, samples, kernels, astray]);
    // The simulator's samples without a kernel are those without code; all others found theirs.
    assert_eq!([without_kernel, without_code], [unknown; 2]);
    assert!(invalid > 0 && unknown > 0);
}

#[test]
fn a_long_kernel_keeps_its_samples_while_other_threads_launch_at_exit() {
    let script = "stream kernel=slow duration=300000 launch \
        background=1 stream kernel=fast duration=5 repeat launch sync end end sleep=30";
    let run = run(EVERY_100_MICROS, script);
    let [valid, _, _, invalid] = run.sample_accounts();
    assert_eq!([valid + invalid], numbers(&run.trace(), [SAMPLES_DUE]).map(|due| due * WAVES));
}

#[test]
fn a_span_has_all_its_kernels_samples() {
    let flags = format!("{EVERY_100_MICROS} -f otlp-json --otlp-detail all");
    let run = run(&flags, "duration=400 repeat=1000 launch end sync");
    let files = outputs(run.folder.path(), ".otlp.jsonl");
    let text: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    fn samples_in(value: &Value) -> i64 {
        match value {
            _ if value["key"] == "roctap.samples.count" => {
                value["value"]["intValue"].as_str().unwrap().parse().unwrap()
            }
            Value::Array(items) => items.iter().map(samples_in).sum(),
            Value::Object(members) => members.values().map(samples_in).sum(),
            _ => 0,
        }
    }
    let on_spans: i64 = text.lines().map(|line| samples_in(&line.parse().unwrap())).sum();
    let [valid, without_kernel, ..] = run.sample_accounts();
    assert_eq!(on_spans, valid - without_kernel);
}

#[test]
fn each_gpu_gets_the_best_method_that_it_has() {
    let machine =
        [("ROCTAP_SIM_GPUS", "4"), ("ROCTAP_SIM_GFX_TARGETS", "90402,110000,90010,110000")];
    let script = "duration=5000 launch sync gpu=1 launch sync gpu=2 launch sync";
    let run = run_with("--pc-sampling", script, |command| command.envs(machine));
    let [line] = run.lines_with("no PC sampling")[..] else { panic!("{}", run.ran.stderr) };
    assert!(line.contains("on GPU 1, 3: it is unsupported"), "{line}");
    let methods = "select name from slice where name glob '* is sampled *' order by name";
    let [methods, kernels] = query(&run.trace(), [methods, KERNELS]);
    let expected = [
        "GPU 0 is sampled by stochastic, every 1048576 cycles",
        "GPU 2 is sampled by host_trap, every 1000 microseconds",
    ];
    assert_eq!(
        (column(&methods), column(&kernels)),
        (expected.map(Value::from).into(), vec![json!(3)])
    );
}

#[test]
fn a_choice_that_the_gpu_does_not_offer_is_named() {
    let rounded = run("--pc-sampling-unit cycles --pc-sampling-interval 1000000", "launch sync");
    assert_eq!(
        rounded.lines_with("every 1048576 cycles, since it does not offer 1000000").len(),
        2
    );
    let refused = run("--pc-sampling-unit instructions", "launch sync");
    let offer = "on GPU 0, 1: it offers only host_trap in microseconds and stochastic in cycles";
    assert_eq!(refused.lines_with(offer).len(), 1, "{}", refused.ran.stderr);
}

#[test]
fn sampling_is_off_unless_asked_for_and_beside_counters() {
    let script = "duration=5000 launch sync";
    let gate = ("ROCPROFILER_PC_SAMPLING_BETA_ENABLED", "1");
    let unasked = run_with("", script, |command| command.envs([gate]));
    let counting =
        run_with("--pc-sampling", script, |command| command.env("ROCPROF_COUNTER_COLLECTION", "1"));
    assert_eq!(counting.lines_with("no PC sampling: rocprofv3 is collecting counters").len(), 1);
    for run in [unasked, counting] {
        assert_eq!(numbers(&run.trace(), [SAMPLES, KERNELS]), [0, 1]);
    }
}

#[test]
fn a_pause_stops_samples_and_thread_traces() {
    let script = "duration=2000 kernel=before launch sync pause kernel=during launch sync resume \
        kernel=after launch sync";
    let run = run(&format!("{EVERY_100_MICROS} --att"), script);
    let [valid, _, _, invalid] = run.sample_accounts();
    let [due, kernels] = numbers(&run.trace(), [SAMPLES_DUE, KERNELS]);
    assert_eq!([valid + invalid, kernels], [due * WAVES, 2]);
    assert_eq!(run.saved_dispatches(), [1, 3]);
}

#[test]
fn a_forked_child_does_nothing() {
    let script = "duration=2000 launch sync fork sleep=1 end kernel=second launch sync";
    let run = run(&format!("{EVERY_100_MICROS} --att"), script);
    let [valid, _, _, invalid] = run.sample_accounts();
    assert_eq!([valid + invalid], numbers(&run.trace(), [SAMPLES_DUE]).map(|due| due * WAVES));
    assert_eq!(run.saved_dispatches(), [1, 2]);
    assert_eq!(run.lines_with("thread traces:").len(), 1);
}

#[test]
fn filters_and_the_limit_choose_the_dispatches() {
    let script = "kernel=gemm_a launch launch launch kernel=gemm_b launch launch kernel=copy launch \
        gpu=1 launch sync";
    for (flags, expected) in [
        ("", &[1, 4, 6, 7][..]),
        ("--kernel-include-regex ^gemm --kernel-exclude-regex _b$", &[1]),
        ("--kernel-iteration-range 2-3", &[2, 3, 5]),
        ("--att-gpu-index 1", &[7]),
        ("--att-limit 2", &[1, 4]),
        ("--kernel-include-regex nothing", &[]),
    ] {
        let run = run(&format!("--att {flags}"), script);
        assert_eq!(run.saved_dispatches(), expected, "{flags}");
        assert_eq!(run.lines_with("raise --att-limit").len(), usize::from(flags.contains("limit")));
        assert_eq!(
            run.lines_with("no dispatch was selected").len(),
            usize::from(expected.is_empty())
        );
    }
}

#[test]
fn gpus_that_the_program_chooses_late_have_its_numbers() {
    let machine = [("ROCTAP_SIM_GPUS", "4"), ("ROCTAP_SIM_GFX_TARGETS", "110000,90010,110000")];
    let script = "load-tools show-gpus=3,2,1 duration=5000 launch sync gpu=2 launch sync";
    let flags = "--pc-sampling --att --att-gpu-index 2,3";
    let run = run_with(flags, script, |command| command.envs(machine));
    for line in [
        "no PC sampling on GPU 1: it is unsupported",
        "no thread trace on GPU 3: the program has no such GPU",
    ] {
        assert_eq!(run.lines_with(line).len(), 1, "{}", run.ran.stderr);
    }
    assert_eq!(run.saved_dispatches(), [2]);
    let methods = "select name from slice where name glob '* is sampled *' order by name";
    let expected = [
        "GPU 0 is sampled by stochastic, every 1048576 cycles",
        "GPU 2 is sampled by host_trap, every 1000 microseconds",
    ];
    assert_eq!(column(&query(&run.trace(), [methods])[0]), expected);
}

#[test]
fn samples_are_counted_for_the_gpu_that_the_program_chose_late() {
    let run = run("--pc-sampling -f otlp-json", "load-tools show-gpus=1 duration=5000 launch sync");
    fn gpus_in(value: &Value, of_samples: bool, into: &mut Vec<String>) {
        let of_samples =
            of_samples || value["name"].as_str().is_some_and(|name| name.contains("samples"));
        match value {
            _ if of_samples && value["key"] == "roctap.gpu.index" => {
                into.push(value["value"]["intValue"].to_string())
            }
            Value::Array(items) => items.iter().for_each(|each| gpus_in(each, of_samples, into)),
            Value::Object(members) => {
                members.values().for_each(|each| gpus_in(each, of_samples, into))
            }
            _ => {}
        }
    }
    let mut gpus = Vec::new();
    for file in outputs(run.folder.path(), ".otlp.jsonl") {
        let text = std::fs::read_to_string(file).unwrap();
        text.lines().for_each(|line| gpus_in(&line.parse().unwrap(), false, &mut gpus));
    }
    gpus.dedup();
    assert_eq!(gpus, ["\"0\""]);
}

#[test]
fn a_gpu_that_was_hidden_at_the_start_is_left_alone_and_named() {
    let script = "load-tools show-gpus=1,0 launch sync gpu=1 launch sync";
    let run =
        run_with("--pc-sampling --att", script, |command| command.env("HIP_VISIBLE_DEVICES", "0"));
    assert_eq!(run.lines_with("on GPU 0: it was hidden").len(), 2, "{}", run.ran.stderr);
    assert_eq!(run.saved_dispatches(), [2]);
}

#[test]
fn a_kernel_that_runs_at_exit_keeps_its_thread_trace() {
    let run = run("--att", "duration=200000 launch kernel=second launch");
    assert_eq!(run.saved_dispatches(), [1, 2]);
}

#[test]
fn counters_that_cannot_be_recorded_are_named_and_the_trace_is_taken() {
    for (flags, expected) in [
        ("--att-activity 8", "no SQ counters on GPU 1: only gfx9"),
        (
            "--att-perfcounters SQ_BUSY_CU_CYCLES,SQ_NONE --att-gpu-index 0",
            "GPU 0: SQ_NONE is none",
        ),
        ("--att-perfcounters GRBM_COUNT --att-gpu-index 0", "GPU 0: GRBM_COUNT is none"),
        ("--att-activity 8 --att-gpu-index 0 --pc-sampling", "no PC sampling: the thread trace"),
    ] {
        let run = run_with(&format!("--att {flags}"), "launch sync", |command| {
            command.env("ROCTAP_SIM_GFX_TARGETS", "90402,110000")
        });
        let [line] = run.lines_with("tracing goes on")[..] else { panic!("{}", run.ran.stderr) };
        assert!(line.contains(expected), "{line}");
        assert_eq!(run.saved_dispatches(), [1]);
    }
}

#[test]
fn each_known_signature_is_read_and_another_is_refused() {
    for signature in ["1", "2", "3", "4", "5"] {
        let run = run_with("--att --att-shader-engine-mask 0x5", "launch sync", |command| {
            command.env("ROCTAP_SIM_TRACE_SIGNATURE", signature)
        });
        let is_known = signature != "5";
        assert_eq!(run.saved(), if is_known { &[(0, 1), (2, 1)][..] } else { &[] });
        assert_eq!(
            run.lines_with("in a form that roctap does not know").len(),
            usize::from(!is_known)
        );
        for file in outputs(run.folder.path(), ".att") {
            assert!(roctap_decode::Gfx9Header::parse(&std::fs::read(file).unwrap()).is_some());
        }
        assert_eq!(numbers(&run.trace(), [KERNELS]), [1]);
    }
}

#[test]
fn the_raw_files_are_saved_whole_and_private_without_a_decoder() {
    let run = demo(&["--att", "--kernel-include-regex", "attention"], None);
    let objects = outputs(run.folder.path(), ".out");
    assert_eq!((run.saved().len(), objects.len()), (2, 2));
    for object in &objects {
        assert!(object.to_str().unwrap().contains("_gfx942_code_object_id_"));
        let original = include_bytes!("../../decode/fixtures/training.gfx942.hsaco");
        assert!(std::fs::read(object).unwrap() == original);
    }
    for file in objects.iter().chain(&outputs(run.folder.path(), ".att")) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o007, 0);
    }
    // A machine with ROCm may have the decoder after all.
    let was_decoded = run.lines_with("0 decoded").is_empty();
    assert_eq!(run.lines_with("roctap convert --att-library-path").is_empty(), was_decoded);
}

#[test]
fn the_disk_guard_covers_thread_traces() {
    let run = run("--att --min-free 1000PB", "launch kernel=other launch sync");
    assert_eq!(run.saved(), []);
    assert_eq!(run.lines_with("a file of a thread trace is not saved").len(), 1);
    assert_eq!(run.lines_with("2 thread traces: 0 saved").len(), 1);
}

#[test]
fn waves_are_drawn_under_a_gpu_that_the_program_chose_late() {
    let Some(decoder) = decoder("thread traces on a GPU that is chosen late") else { return };
    let flags = "--att --att-gpu-index 1";
    let run = run_with(flags, "load-tools show-gpus=2,0 gpu=1 launch sync", |command| {
        command.env("ROCTAP_SIM_GPUS", "3").env("ROCTAP_ATT_LIBRARY_PATH", decoder)
    });
    let gpus = "select substr(gpu.name, 1, 5) from track engine join track gpu
        on gpu.id = engine.parent_id where engine.name glob 'Shader engine*'";
    assert_eq!(column(&query(&run.trace(), [gpus])[0]), ["GPU 1"]);
}

#[test]
fn waves_lie_inside_their_kernels_and_the_saved_files_give_the_same() {
    let Some(decoder) = decoder("live thread traces") else { return };
    let flags = ["--att", "--pc-sampling", "--kernel-include-regex", "attention|gemm"];
    let run = demo(&flags, Some(&decoder));
    assert_eq!(run.lines_with("4 decoded (0 partial)").len(), 1, "{}", run.ran.stderr);
    let waves = "select count(*) from slice where category = 'wave'";
    let stalls = "select sum(extract_arg(arg_set_id, 'debug.stall_cycles')) from slice
        where category = 'instruction'";
    let inside = "with dispatch as materialized (select category, name, ts, dur,
            extract_arg(arg_set_id, 'debug.dispatch_id') id from slice where name in ('attention', 'gemm'))
        select count(*) from dispatch w join dispatch k using (id, name) where w.category = 'wave'
        and k.category = 'kernel_dispatch' and w.ts >= k.ts and w.ts + w.dur <= k.ts + k.dur";
    let slowest_line = "select extract_arg(arg_set_id, 'debug.line') from slice
        where category = 'instruction' order by extract_arg(arg_set_id, 'debug.stall_cycles') desc limit 1";
    let [live_waves, live_stalls, inside, line] =
        numbers(&run.trace(), [waves, stalls, inside, slowest_line]);
    assert!(live_waves > 0 && live_stalls > 0);
    assert_eq!([inside, line], [live_waves, 29]);

    std::fs::remove_file(run.trace()).unwrap();
    let later = tempdir().unwrap();
    let mut convert = roctap(later.path());
    convert.args(["convert", "--att-library-path"]).arg(decoder);
    succeed(convert.arg(run.folder.path().join("roctap-out")));
    assert_eq!(numbers(&trace(later.path()), [waves, stalls]), [live_waves, live_stalls]);
}

#[test]
fn amds_sdk_without_a_gpu_says_why_it_cannot_sample_and_traces_on() {
    let Some(rocm) = rocm("sampling on AMD's SDK") else { return };
    if Path::new("/dev/kfd").exists() {
        return skip("sampling on AMD's SDK", "simulated GPUs must not reach a real driver");
    }
    let script = format!("--rocm {} launch launch sync", rocm.display());
    let run = run_with("--pc-sampling", &script, |command| command.env("ROCM_PATH", &rocm));
    let [line] = run.lines_with("no PC sampling")[..] else { panic!("{}", run.ran.stderr) };
    assert!(line.contains("/dev/kfd") && line.ends_with("tracing goes on"), "{line}");
    assert_eq!(numbers(&run.trace(), [SAMPLES, KERNELS]), [0, 2]);
}

#[test]
fn a_run_counts_once_however_it_was_decoded_and_converted() {
    let Some(decoder) = decoder("counting a run once") else { return };
    for live_decoder in [Some(decoder.as_path()), None] {
        let run =
            demo(&["--att", "--kernel-include-regex", "attention", "-o", "named"], live_decoder);
        let execute = |arguments: &[&str]| {
            let mut command = roctap(run.folder.path());
            succeed(command.env("ROCTAP_ATT_LIBRARY_PATH", &decoder).args(arguments)).stdout
        };
        let sums = |input: &str| {
            let stats: Value = execute(&["stats", "--json", input]).parse().unwrap();
            let count = stats["processes"].as_array().unwrap().len();
            (count, stats["kernels"].clone(), stats["stalls"].clone())
        };
        let before = sums("roctap-out");
        assert!(before.0 == 1 && before.2[0].is_object());
        if live_decoder.is_some() {
            assert_eq!(sums("roctap-out/named.pftrace"), before);
        }
        let kernels = |name: &str| numbers(&run.folder.path().join(name), [KERNELS]);
        let launched = kernels("roctap-out/named.pftrace");
        execute(&["convert", "roctap-out"]);
        assert_eq!(sums("roctap-out"), before);
        execute(&["merge", "roctap-out", "-o", "merged.pftrace"]);
        assert_eq!((sums("merged.pftrace"), kernels("merged.pftrace")), (before, launched));
    }
}

#[test]
fn a_merge_takes_a_copy_for_its_source_only_if_both_are_complete() {
    let run = demo(&["-o", "source"], None);
    let folder = run.folder.path();
    let execute = |arguments: &str| succeed(roctap(folder).args(arguments.split(' ')));
    let cut = |whole: &str, half: &str| {
        let bytes = std::fs::read(folder.join(whole)).unwrap();
        std::fs::write(folder.join(half), &bytes[..bytes.len() / 2]).unwrap();
    };
    let source = "roctap-out/source.pftrace";
    cut(source, "cut-source.pftrace");
    execute(&format!("convert {source} -d . -o copy"));
    execute("convert copy.pftrace -d . -o second");
    execute("convert cut-source.pftrace -d . -o of-cut");
    cut("copy.pftrace", "cut-copy.pftrace");
    let kernels = |name: &str| numbers(&folder.join(name), [KERNELS])[0];

    let said = execute(&format!("merge {source} copy.pftrace second.pftrace -o once.pftrace"));
    assert_eq!(kernels("once.pftrace"), kernels(source));
    assert!(said.stderr.contains("source.pftrace: the same run as "), "{}", said.stderr);
    for partial in ["cut-copy", "of-cut"] {
        execute(&format!("merge {source} {partial}.pftrace -o with-{partial}.pftrace"));
        assert!(kernels(&format!("with-{partial}.pftrace")) >= kernels(source), "{partial}");
    }
}
