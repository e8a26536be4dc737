//! What the plugin records, as the trace processor sees it.

use roctap_integration::command::{built, command, outputs, roctap, run, succeed, trace};
use roctap_integration::perfetto::{column, numbers, query};
use roctap_integration::rocm;
use roctap_integration::simulation::{Sdk, on_each_sdk, report};
use serde_json::{Value, json};

const COUNTS: [&str; 7] = [
    "select count(*) from slice where category = 'hip_api'",
    "select count(*) from slice where category = 'rccl_api'",
    "select count(*) from slice where category = 'kernel_dispatch'",
    "select count(*) from slice where category = 'memory_copy'",
    "select count(*) from slice where category = 'marker_api'",
    "select count(distinct work.id) from flow join slice call on call.id = slice_out join slice work on work.id = slice_in
     where call.category in ('hip_api', 'rccl_api') and call.ts <= work.ts
       and extract_arg(call.arg_set_id, 'debug.corr_id') = extract_arg(work.arg_set_id, 'debug.corr_id')",
    "select count(*) from args where key = 'debug.odd'",
];

/// What [`COUNTS`] must be for a program that reported `counts`.
fn expected(counts: &Value, hip_calls: &str) -> [i64; 7] {
    let count = |name: &str| counts[name].as_i64().unwrap();
    assert!(count("kernels") > 0);
    let work = count("kernels") + count("copies");
    [
        count(hip_calls),
        count("rccl_calls"),
        count("kernels"),
        count("copies"),
        count("ranges") + count("marks"),
        work,
        0,
    ]
}

#[test]
fn every_call_range_and_kernel_is_recorded_and_joined() {
    for (flags, hip_calls) in [("", "hip_work_calls"), ("--hip-trace", "hip_calls")] {
        on_each_sdk("the training job", |sdk, folder| {
            let ran = succeed(&mut sdk.traced(folder, flags, "demo"));
            assert!(ran.stderr.contains("none lost"), "{}", ran.stderr);
            assert_eq!(
                numbers(&trace(folder), COUNTS),
                expected(&report(&ran)["counts"], hip_calls)
            );
        });
    }
}

#[test]
fn beside_rocprofv3_both_see_everything() {
    let Some(rocm) = rocm("a run beside rocprofv3") else { return };
    let folder = tempfile::tempdir().unwrap();
    let mut both = roctap(folder.path());
    both.env("ROCM_PATH", &rocm).args(["run", "--hip-trace", "--"]).arg(rocm.join("bin/rocprofv3"));
    both.args("--hip-trace --kernel-trace --marker-trace -f csv -d peer -o out --".split(' '));
    // Enough launches that roctap alone would share correlation ids.
    let script =
        "stream repeat=200 push=step repeat=150 launch end call=hipGetDevice sync pop sleep=1 end";
    let counts = report(&succeed(both.args(Sdk::Real(rocm).program(script))))["counts"].clone();
    assert_eq!(numbers(&trace(folder.path()), COUNTS), expected(&counts, "hip_calls"));
    let rows = |name: &str| {
        std::fs::read_to_string(folder.path().join(format!("peer/out_{name}_trace.csv")))
            .unwrap()
            .lines()
            .count()
            - 1
    };
    assert_eq!(
        json!([rows("hip_api"), rows("kernel"), rows("marker_api")]),
        json!([counts["hip_calls"], counts["kernels"], counts["ranges"]])
    );
}

#[test]
fn the_demo_needs_no_rocm_and_says_that_it_is_simulated() {
    let folder = tempfile::tempdir().unwrap();
    let ran = succeed(roctap(folder.path()).arg("demo"));
    let trace = trace(folder.path());
    assert!(
        ran.stderr.contains("simulated")
            && ran.stderr.contains(trace.file_name().unwrap().to_str().unwrap()),
        "{}",
        ran.stderr
    );
    let [simulated, gpus, ranges_on_gpus, counters] = numbers(
        &trace,
        [
            "select count(*) from process where name like '%simulated%'",
            "select count(distinct int_value) from args where key = 'debug.gpu'",
            "select count(*) > 0 from slice where category = 'gpu_range'",
            "select count(distinct name) from counter_track where name in ('Kernels in flight', 'Memory in use')",
        ],
    );
    assert_eq!([simulated, gpus, ranges_on_gpus, counters], [1, 2, 1, 2]);
}

#[test]
fn names_graphs_and_ranges_across_threads() {
    on_each_sdk("names and ranges", |sdk, folder| {
        let long = "x".repeat(5000);
        let script = format!(
            "name-thread=trainer stream=compute kernel=_Z5scaleIfEvPT_i start=request graph=3 push={long} mark=é'\" pop sync threads=1 stop end pop"
        );
        succeed(&mut sdk.traced(folder, "", &script));
        let [threads, kernels, graph_arrows, markers] = query(&trace(folder), [
            "select name from thread where name = 'trainer'",
            "select distinct s.name, extract_arg(arg_set_id, 'debug.kernel_name') as whole, t.name as track
             from slice s join track t on t.id = track_id where category = 'kernel_dispatch'",
            "select count(*) from flow join slice on slice.id = slice_out where name = 'hipGraphLaunch'",
            "select name, dur > 0 as lasts, extract_arg(arg_set_id, 'debug.odd') as odd from slice where category = 'marker_api' order by ts",
        ]);
        assert_eq!(
            (column(&threads), column(&graph_arrows)),
            (vec![json!("trainer")], vec![json!(3)])
        );
        assert_eq!(
            kernels,
            json!([{"name": "scale<float>", "whole": "void scale<float>(float*, int)", "track": "Stream 1 (compute)"}])
        );
        let marker = |name: &str, lasts: u8, odd: Option<&str>| json!({"name": name, "lasts": lasts, "odd": odd});
        let never_begun = marker("roctxRangePop", 0, Some("never begun"));
        assert_eq!(
            markers,
            json!([
                marker("request", 1, None),
                marker(&long, 1, None),
                marker("é'\"", 0, None),
                never_begun
            ])
        );
    });
}

#[test]
fn a_pause_hides_work_and_keeps_ranges_whole() {
    on_each_sdk("pause and resume", |sdk, folder| {
        let script = "push=outer launch pause push=hidden repeat=5 launch end resume launch pop sync pause pop launch resume sync";
        succeed(&mut sdk.traced(folder, "", script));
        let [markers, kernels] = query(
            &trace(folder),
            [
                "select name, extract_arg(arg_set_id, 'debug.odd') as odd from slice where category = 'marker_api'",
                "select count(*) from slice where category = 'kernel_dispatch'",
            ],
        );
        assert_eq!(
            (markers, column(&kernels)),
            (json!([{"name": "outer", "odd": null}]), vec![json!(2)])
        );
    });
}

#[test]
fn flags_choose_what_is_traced() {
    on_each_sdk("the tracing flags", |sdk, folder| {
        let script = "stream push=step launch copy malloc scratch=4096 sync pop";
        for (flags, expected) in [
            ("--kernel-trace -o narrow", "kernel_dispatch"),
            (
                "--hsa-trace -o wide",
                "gpu_range hip_api hsa_api kernel_dispatch marker_api memory_allocation memory_copy scratch_memory",
            ),
        ] {
            succeed(&mut sdk.traced(folder, flags, script));
            let file = folder
                .join("roctap-out")
                .join(flags.rsplit(' ').next().unwrap())
                .with_extension("pftrace");
            let [categories, streams] = query(
                &file,
                [
                    "select distinct category from slice where category != 'waiting' order by 1",
                    "select extract_arg(arg_set_id, 'debug.stream_ID') from slice where category = 'kernel_dispatch'",
                ],
            );
            assert_eq!(json!(column(&categories)), json!(expected.split(' ').collect::<Vec<_>>()));
            assert_eq!(column(&streams), [1]);
        }
    });
}

#[test]
fn calls_newer_than_our_table_work_and_are_recorded() {
    let folder = tempfile::tempdir().unwrap();
    succeed(&mut Sdk::StandIn.traced(
        folder.path(),
        "--hip-trace",
        "launch=hipLaunchFutureKernel call=hipGetFutureAttribute sync",
    ));
    let seen = numbers(
        &trace(folder.path()),
        [
            "select count(*) from slice where name = 'hipGetFutureAttribute'",
            "select count(*) from flow join slice on slice.id = slice_out where name = 'hipLaunchFutureKernel'",
        ],
    );
    assert_eq!(seen, [1, 1]);
}

#[test]
fn gpus_have_the_programs_numbers() {
    on_each_sdk("visible devices", |sdk, folder| {
        let mut command = sdk.traced(folder, "", "gpu=1 launch sync");
        succeed(
            command
                .env("ROCTAP_SIM_GPUS", "4")
                .env("ROCR_VISIBLE_DEVICES", "1,2,3")
                .env("HIP_VISIBLE_DEVICES", "2,0"),
        );
        let gpu = "select extract_arg(arg_set_id, 'debug.gpu') from slice where category = 'kernel_dispatch'";
        assert_eq!(numbers(&trace(folder), [gpu]), [1]);
    });
}

#[test]
fn an_old_sdk_or_a_bad_variable_is_one_line_and_the_program_runs() {
    for (variable, value, words) in [
        ("ROCTAP_SIM_SDK_VERSION", "0.6.0", "rocprofiler-sdk 0.6"),
        ("ROCTAP_KEEP", "lots", "ROCTAP_KEEP"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let ran =
            succeed(Sdk::StandIn.traced(folder.path(), "", "launch sync").env(variable, value));
        assert!(ran.stderr.lines().count() == 1 && ran.stderr.contains(words), "{}", ran.stderr);
        assert_eq!(
            (report(&ran)["counts"]["kernels"].as_i64(), outputs(folder.path(), "")),
            (Some(1), vec![])
        );
    }
}

#[test]
fn run_checks_its_set_up_before_it_starts_the_program() {
    let folder = tempfile::tempdir().unwrap();
    let refused = |arguments: &str| {
        let ran =
            run(roctap(folder.path()).env("ROCM_PATH", folder.path()).args(arguments.split(' ')));
        assert!(!ran.status.success() && !folder.path().join("started").exists());
        ran.stderr
    };
    assert!(refused("run -- srun touch started").contains("srun roctap run"));
    assert!(refused("run -- mpirun --host a,b touch started").contains("srun roctap run"));
    if !std::path::Path::new("/opt/rocm").exists() {
        assert!(refused("run -- touch started").contains("found no rocprofiler-sdk"));
    }

    std::fs::create_dir(folder.path().join("lib")).unwrap();
    std::fs::write(folder.path().join("lib/librocprofiler-sdk.so.1"), "").unwrap();
    let mut with_sdk = roctap(folder.path());
    with_sdk.env("ROCM_PATH", folder.path()).env("ROCP_TOOL_LIBRARIES", "/theirs.so");
    let ran = run(with_sdk.args(["run", "--", "sh", "-c", "echo $ROCP_TOOL_LIBRARIES; exit 7"]));
    assert!(
        ran.stdout.starts_with("/theirs.so:") && ran.stdout.ends_with("/libroctap.so:\n"),
        "{}",
        ran.stdout
    );
    assert_eq!(ran.status.code(), Some(7));
}

#[test]
fn gpus_that_are_chosen_after_the_plugin_has_loaded_have_the_programs_numbers() {
    let Some(rocm) = rocm("a late choice of GPUs") else { return };
    let folder = tempfile::tempdir().unwrap();
    // rocprofv3 has the SDK load every tool before `main`.
    let mut both = roctap(folder.path());
    both.env("ROCM_PATH", &rocm)
        .args(["run", "--"])
        .arg(rocm.join("bin/rocprofv3"))
        .args("--marker-trace -f csv -d peer --".split(' '));
    succeed(both.args(Sdk::Real(rocm).program("show-gpus=1 launch sync")));
    let gpu = "select extract_arg(arg_set_id, 'debug.gpu') + 1 from slice where category = 'kernel_dispatch'";
    assert_eq!(numbers(&trace(folder.path()), [gpu]), [1]);
}

#[test]
fn two_copies_of_the_sdk_share_one_trace() {
    let Some(rocm) = rocm("two copies of the SDK") else { return };
    let folder = tempfile::tempdir().unwrap();
    let program =
        "import ctypes, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path).roctxMarkA(b'mark')";
    let mut python = roctap(folder.path());
    python.env("ROCM_PATH", &rocm).args(["run", "--", "python3", "-c", program]);
    succeed(
        python
            .arg(rocm.join("lib/librocprofiler-sdk-roctx.so.1"))
            .arg(built("libroctap_sim_sdk.so")),
    );
    assert_eq!(
        numbers(&trace(folder.path()), ["select count(*) from slice where name = 'mark'"]),
        [2]
    );
}

#[test]
fn roctx_is_loaded_only_at_its_first_call_and_takes_the_calls_to_an_older_one() {
    on_each_sdk("the older ROCTx", |sdk, folder| {
        let rocm = match sdk {
            Sdk::Real(rocm) => rocm,
            Sdk::StandIn => {
                std::fs::create_dir(folder.join("lib")).unwrap();
                for name in ["lib/librocprofiler-sdk.so.1", "lib/librocprofiler-sdk-roctx.so.1"] {
                    std::os::unix::fs::symlink(built("libroctap_sim_sdk.so"), folder.join(name))
                        .unwrap();
                }
                folder
            }
        };
        let old = "int roctxRangePushA() { return 7; } int roctxRangePop() { return 7; }";
        let program = "int roctxRangePushA(const char *), roctxRangePop(void);
            int main(void) { return roctxRangePushA(\"old\") + roctxRangePop(); }";
        std::fs::write(folder.join("old.c"), old)
            .and(std::fs::write(folder.join("main.c"), program))
            .unwrap();
        let build = "cc -shared -fPIC old.c -o libroctx64.so && cc main.c ./libroctx64.so";
        succeed(command("sh", folder).args(["-c", build]));
        let traced = |program: &str| {
            succeed(
                roctap(folder).env("ROCM_PATH", rocm).args(["run", "--"]).args(program.split(' ')),
            )
        };
        let maps = traced("cat /proc/self/maps").stdout;
        assert!(maps.contains("libroctap_roctx") && !maps.contains("libstdc++"), "{maps}");
        traced("./a.out");
        assert_eq!(column(&query(&trace(folder), ["select name from slice"])[0]), ["old"]);
    });
}

#[test]
fn times_are_those_of_the_boot_clock() {
    let folder = tempfile::tempdir().unwrap();
    let program = "import ctypes, sys, time
mark, now = ctypes.CDLL(sys.argv[1]).roctxMarkA, lambda: time.clock_gettime_ns(time.CLOCK_BOOTTIME)
for nth in range(3000):
    before = now(); mark(b'm'); after = now()
    print(before, after)
    if nth % 300 == 0: time.sleep(0.06)";
    let exports = succeed(roctap(folder.path()).arg("env")).stdout;
    let mut python = command("sh", folder.path());
    python.args(["-c", "eval \"$0\"; exec python3 -c \"$@\"", &exports, program]);
    let printed = succeed(python.arg(built("libroctap_sim_sdk.so"))).stdout;
    // As text, since these exceed what JavaScript's numbers hold after a long uptime.
    let times =
        column(&query(&trace(folder.path()), ["select '' || ts from slice order by ts"])[0]);
    assert_eq!(times.len(), 3000);
    for (line, time) in printed.lines().zip(times) {
        let (before, after) = line.split_once(' ').unwrap();
        let [before, time, after] =
            [before, time.as_str().unwrap(), after].map(|text| text.parse::<u64>().unwrap());
        assert!((before - 500..after + 500).contains(&time), "{time} is not within {line}");
    }
}
