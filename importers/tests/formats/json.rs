use serde_json::{Value, json};

use crate::{gzip, import_file, utf16};

/// `serde_json` sorts keys, which puts the records before the strings that name them.
pub(crate) fn process(pid: u32) -> Value {
    let api = |kind, operation, id, start, end| {
        json!({"kind": kind, "operation": operation, "correlation_id": {"internal": id, "external": 0},
               "start_timestamp": start, "end_timestamp": end, "thread_id": pid})
    };
    let with = |mut record: Value, more: Value| {
        record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        record
    };
    let gpu = |handle, node, visible| {
        json!({"id": {"handle": handle}, "type": 2, "node_id": node, "product_name": "MI350X", "domain": 0,
               "location_id": node << 8, "runtime_visibility": {"hip": visible}})
    };
    let info = json!({"agent_id": {"handle": 52}, "kernel_id": 4, "dispatch_id": 1, "grid_size": {"x": 8, "y": 1, "z": 1}});
    let counter = |id, value| json!({"counter_id": {"handle": id}, "value": value});
    json!({
        "metadata": {"pid": pid, "command": ["/bin/train", "--token=secret"]},
        "agents": [{"id": {"handle": 50}, "type": 1, "node_id": 0}, gpu(51, 1, 0), gpu(52, 2, 1)],
        "counters": [{"id": {"handle": 3}, "name": "SQ_WAVES"}],
        "kernel_symbols": [{"kernel_id": 4, "kernel_name": "_Z1kv.kd", "formatted_kernel_name": "k()"}],
        "strings": {
            "buffer_records": [
                {"kind": "HIP_RUNTIME_API_EXT", "operations": ["hipFree", "hipLaunchKernel"]},
                {"kind": "MARKER_CORE_RANGE_API", "operations": ["roctxMarkA", "roctxThreadRangeA", "roctxProcessRangeA"]},
                {"kind": "RCCL_API", "operations": ["ncclAllReduce"]},
            ],
            "marker_api": [{"key": 9, "value": "tick"}, {"key": 1, "value": "step \"é\""}, {"key": 8, "value": "load"}],
            "pc_sample_instructions": ["s_endpgm"],
            "pc_sample_comments": ["k.hip:5"],
        },
        "callback_records": {"counter_collection": [{
            "dispatch_data": {"start_timestamp": 200, "end_timestamp": 250, "dispatch_info": info},
            "records": [counter(3, 1.5), counter(3, 2.0)],
        }]},
        "buffer_records": {
            "hip_api": [with(api(0, 1, 2, 110, 120), json!({"retval": {"uint64_t_retval": 98},
                "args": [{"name": "function", "value": "0x20"}, {"name": "blocks", "value": "{z=1}"}]}))],
            "marker_api": [api(1, 0, 9, 130, 130), api(1, 1, 1, 100, 140), api(1, 2, 8, 150, 160)],
            "rccl_api": [api(2, 0, 3, 170, 180)],
            "kernel_dispatch": [with(api(11, 2, 2, 200, 250), json!({"dispatch_info": info}))],
            "memory_copy": [with(api(10, 2, 4, 300, 310),
                json!({"src_agent_id": {"handle": 50}, "dst_agent_id": {"handle": 51}, "bytes": 64}))],
            "memory_allocation": [with(api(15, 1, 5, 400, 410),
                json!({"agent_id": {"handle": 52}, "address": "0x00f0", "allocation_size": 32}))],
            "scratch_memory": [with(api(13, 3, 6, 500, 510), json!({"agent_id": {"handle": 52}}))],
            "pc_sample_host_trap": [{"inst_index": 0, "record": {"timestamp": 210, "dispatch_id": 1,
                "corr_id": {"internal": 2}, "pc": {"code_object_id": 1, "code_object_offset": 4}}}],
            "kfd": [{}, {}],
        },
    })
}

pub(crate) fn document() -> String {
    json!({"rocprofiler-sdk-tool": [process(7)]}).to_string()
}

#[test]
fn every_kind_of_record_is_read() {
    let expected = [
        "process 7 train",
        "gpu 0 MI350X at 0000:02:00.0",
        "gpu 1 MI350X at 0000:01:00.0",
        "hip_api hipLaunchKernel 110..120 thread 7 function=0x20 blocks={z=1} result=98",
        "mark tick 130",
        "PushPop step \"é\" 100..140",
        "StartStop load 150..160",
        "rccl_api ncclAllReduce 170..180 thread 7",
        "counter SQ_WAVES 200..250 3.5",
        "sample 210 Unknown s_endpgm k.hip:5",
        "kernel k() 8x1x1 200..250 gpu 0 from 110 in range 1 sampled 1",
        "copy HostToDevice Some(64) 300..310 gpu 1",
        "Allocate 0xf0 Some(32)",
        "ScratchReclaim 0x0 None",
        "warning r.json: 2 records are left out (unknown kind \"kfd\")",
    ];
    let pretty =
        format!("{:#}", json!({"rocprofiler-sdk-tool": [process(7)]})).replace('\n', "\r\n");
    for content in [document().into_bytes(), gzip(document().as_bytes()), utf16(&pretty)] {
        assert_eq!(import_file("r.json", content).unwrap(), expected);
    }
}

#[test]
fn each_process_of_a_file_is_read_wherever_the_window_ends() {
    let processes: Vec<Value> = (1000..1300).map(process).collect();
    let lines =
        import_file("r.json", json!({"rocprofiler-sdk-tool": processes}).to_string()).unwrap();
    let one = import_file("r.json", document()).unwrap();
    let of = |pid| {
        one.iter().map(move |line| {
            line.replace("process 7", &format!("process {pid}"))
                .replace("thread 7", &format!("thread {pid}"))
        })
    };
    assert!(lines.into_iter().eq((1000..1300).flat_map(of)));
}

#[test]
fn an_excerpt_of_one_sample_is_read_with_its_keys_sorted() {
    let sample = &process(7)["buffer_records"]["pc_sample_host_trap"][0];
    assert_eq!(import_file("r.json", sample.to_string()).unwrap()[1..], ["sample 210 Unknown ?"]);
}

#[test]
fn what_rocprofv3_writes_beyond_json_is_read() {
    for word in ["NaN", "Infinity", "-Infinity"] {
        let lines = import_file("r.json", document().replace("1.5", word)).unwrap();
        assert!(lines.contains(
            &"warning r.json: 1 records are left out (counter without a finite value)".into()
        ));
    }
    let latin1: Vec<u8> = document().chars().map(|letter| letter as u8).collect();
    assert!(
        import_file("r.json", latin1)
            .unwrap()
            .contains(&"PushPop step \"\u{fffd}\" 100..140".into())
    );
}

/// Mending them one by one would take many minutes.
#[test]
fn a_record_may_be_full_of_what_is_not_json() {
    let values =
        r#"NaN,"note":["é",-Infinity]},{"counter_id":{"handle":3},"value":"#.repeat(50_000);
    let text = document().replace("1.5", &(values + "1.5")).replace("tick", r#"\":NaN"#);
    let latin1: Vec<u8> = text.chars().map(|letter| letter as u8).collect();
    let lines = import_file("r.json", latin1).unwrap();
    assert!(lines.contains(&"mark \":NaN 130".into()), "{lines:?}");
    assert!(lines.concat().contains("left out (counter without a finite value)"));
}

#[test]
fn a_file_cut_anywhere_yields_its_whole_records() {
    let text = document();
    let after_kernel = text.find("],\"kfd\"").unwrap();
    for end in (24..text.len()).step_by(7) {
        let lines = import_file("r.json", &text.as_bytes()[..end]).unwrap();
        assert!(lines.iter().any(|line| line.contains("is cut off after byte")), "{end}");
        assert_eq!(
            lines.iter().any(|line| line.starts_with("kernel")),
            end >= after_kernel,
            "{end}"
        );
    }
    let packed = gzip(text.as_bytes());
    let lines = import_file("r.json", &packed[..packed.len() - 40]).unwrap();
    assert!(
        lines.iter().any(|line| line.contains("is cut off"))
            && lines.iter().any(|line| line.starts_with("kernel"))
    );
}

#[test]
fn an_error_names_file_line_and_cause() {
    let text = format!("{:#}", json!({"rocprofiler-sdk-tool": [process(7)]}))
        .replace(": 310", ": \"late\"");
    let line = text.lines().position(|line| line.contains("late")).unwrap() + 1;
    let error = import_file("r.json", text).unwrap_err();
    assert!(
        error.starts_with(&format!(
            "r.json: line {line}: invalid type: string \"late\", expected u64"
        )),
        "{error}"
    );
}
