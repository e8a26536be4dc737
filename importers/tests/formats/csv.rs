use crate::{folder, gzip, import, import_file, utf16};

pub(crate) const CALLS: &str = r#""Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"
"#;
pub(crate) const HIP: &str = r#""Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"
"HIP_RUNTIME_API_EXT","hipMemcpyAsync",7,7,3,1300,1400
"HIP_RUNTIME_API_EXT","hipLaunchKernel",7,7,2,1100,1200
"#;
pub(crate) const KERNELS: &str = r#""Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id","Kernel_Id","Kernel_Name","Correlation_Id","Start_Timestamp","End_Timestamp","Grid_Size_X","Grid_Size_Y","Grid_Size_Z"
"KERNEL_DISPATCH","Agent 2",1,0,7,1,9,"add<1, 2>(int, int)",2,2000,2500,64,2,1
"#;
pub(crate) const SAMPLES: &str = r#""Sample_Timestamp","Exec_Mask","Dispatch_Id","Instruction","Instruction_Comment","Correlation_Id","Wave_Issued_Instruction","Instruction_Type","Stall_Reason","Wave_Count"
2600,1,1,"v_add v1, v2","/a,b/inner.h:3 -> main.hip:9",2,1,"VALU","NOT_ISSUED_REASON_OTHER_WAIT",4
2100,1,1,"","Unrecognized code object id, physical virtual address of PC:77",2,0,"NONE","NOT_ISSUED_REASON_WAITCNT",4
"#;
pub(crate) const COUNTERS: &str = r#""Agent_Id","Kernel_Name","Counter_Name","Counter_Value","Start_Timestamp","End_Timestamp"
"Agent 2","add<1, 2>(int, int)","SQ_WAVES",2.50000000e-01,2000,2500
"#;
pub(crate) const AGENTS: &str = r#""Node_Id","Logical_Node_Id","Agent_Type","Location_Id","Domain","Name","Product_Name"
0,0,"CPU",0,0,"cpu","cpu"
3,1,"GPU",3072,0,"gfx942","MI300X"
5,2,"GPU",49417,1,"gfx942","MI300X"
"#;
const COPIES: &str = r#""Kind","Direction","Stream_Id","Source_Agent_Id","Destination_Agent_Id","Correlation_Id","Start_Timestamp","End_Timestamp"
"MEMORY_COPY","MEMORY_COPY_DEVICE_TO_HOST",0,"Agent 1","Agent 0",3,3000,3100
"#;
const ALLOCATIONS: &str = r#""Kind","Operation","Agent_Id","Allocation_Size","Address","Correlation_Id","Start_Timestamp","End_Timestamp"
"MEMORY_ALLOCATION","MEMORY_ALLOCATION_FREE","",0,"0x00000000000000f0",8,4200,4300
"MEMORY_ALLOCATION","MEMORY_ALLOCATION_ALLOCATE","Agent 1",1024,"0x00000000000000f0",7,4000,4100
"#;

#[test]
fn the_tables_of_a_run_are_joined() {
    let markers = format!("{CALLS}\"MARKER_CORE_RANGE_API\",\"step\",7,7,1,1000,1250\n");
    let run = folder(&[
        ("a_hip_api_trace.csv", HIP.as_bytes()),
        ("a_marker_api_trace.csv", markers.as_bytes()),
        ("a_kernel_trace.csv", KERNELS.as_bytes()),
        ("a_memory_copy_trace.csv", COPIES.as_bytes()),
        ("a_memory_allocation_trace.csv", ALLOCATIONS.as_bytes()),
        ("a_counter_collection.csv", COUNTERS.as_bytes()),
        ("a_pc_sampling_stochastic.csv", SAMPLES.as_bytes()),
        ("a_agent_info.csv", AGENTS.as_bytes()),
    ]);
    let expected = [
        "process 7 a",
        "gpu 0 MI300X at 0000:0c:00.0",
        "gpu 1 MI300X at 0001:c1:01.1",
        "hip_api hipLaunchKernel 1100..1200 thread 7",
        "PushPop step 1000..1250",
        "hip_api hipMemcpyAsync 1300..1400 thread 7",
        "counter SQ_WAVES 2000..2500 0.25",
        "sample 2100 Waitcnt ?",
        "sample 2600 Issued v_add v1, v2 main.hip:9 /a,b/inner.h:3",
        "kernel add<1, 2>(int, int) 64x2x1 2000..2500 gpu 1 from 1100 in range 1 sampled 1 sampled 1",
        "copy DeviceToHost None 3000..3100 gpu 0 from 1300",
        "Allocate 0xf0 Some(1024)",
        "Free 0xf0 Some(1024)",
    ];
    assert_eq!(import(run.path()).unwrap(), expected);
}

#[test]
fn an_extension_in_capitals_and_an_agent_saved_as_a_float_change_nothing() {
    let run = |extension: &str, kernels: &str| {
        let names = ["hip_api_trace", "kernel_trace", "agent_info"]
            .map(|table| format!("a_{table}.{extension}"));
        let files = [
            (&*names[0], HIP.as_bytes()),
            (&names[1], kernels.as_bytes()),
            (&names[2], AGENTS.as_bytes()),
        ];
        import(folder(&files).path()).unwrap()
    };
    assert_eq!(run("CSV", &KERNELS.replace("\"Agent 2\"", "2.0")), run("csv", KERNELS));
}

#[test]
fn without_the_agent_file_a_gpu_keeps_its_recorded_name() {
    let expected =
        ["process 12 12", "gpu 0 Agent 2", "kernel add<1, 2>(int, int) 64x2x1 2000..2500 gpu 0"];
    assert_eq!(import_file("12_kernel_trace.csv", KERNELS).unwrap(), expected);
}

#[test]
fn a_markers_text_is_read_although_rocprofv3_escapes_nothing() {
    for text in
        [r#"{"step":1,"rank":"a","b":2}"#, "5\"", "two\nlines, \"three\",\n\nfour", "a,1,2,3,4,5"]
    {
        let table = format!(
            "{CALLS}\"MARKER_CORE_API\",\"{text}\",7,7,1,10,10\n\"MARKER_CORE_API\",\"next\",7,7,2,20,20\n"
        );
        assert_eq!(
            import_file("m.csv", table).unwrap()[1..],
            [&format!("mark {text} 10"), "mark next 20"]
        );
    }
    let resaved = format!("{CALLS}MARKER_CORE_API,\"say \"\"a, b\"\"\",7,7,1,10,10\n");
    assert_eq!(import_file("m.csv", resaved).unwrap()[1], "mark say \"a, b\" 10");
}

#[test]
fn a_bad_marker_row_does_not_swallow_the_next() {
    let table = HIP.replace("HIP_RUNTIME_API_EXT", "MARKER_CORE_API").replace("1300", "n/a");
    assert_eq!(
        import_file("m.csv", table).unwrap_err(),
        "m.csv: line 2: Start_Timestamp \"n/a\" is not a whole number"
    );
}

#[test]
fn a_table_saved_again_gives_the_same_events() {
    for table in [HIP, KERNELS, SAMPLES, COUNTERS] {
        let separated = |by: &str| {
            table
                .replace(", ", "\0")
                .replace("a,b", "\x01")
                .replace(',', by)
                .replace('\0', ", ")
                .replace('\x01', "a,b")
        };
        let header = table.lines().next().unwrap();
        let variants = [
            format!("\u{feff}{}", table.replace('\n', "\r\n")).into_bytes(),
            table.replace('\n', "\r").into_bytes(),
            utf16(&separated("\t")),
            separated(";").replace("2.50000000e-01", "0,25").into_bytes(),
            format!("Run 4\n\n{table}\n,,,\n{header}\n").into_bytes(),
            table.trim_end().into(),
            table
                .replace("1100", "1.100E+03")
                .replace("Start_Timestamp", "start timestamp")
                .into_bytes(),
            gzip(table.as_bytes()),
        ];
        for (index, variant) in variants.iter().enumerate() {
            assert_eq!(
                import_file("t.csv", variant),
                Ok(import_file("t.csv", table).unwrap()),
                "variant {index}"
            );
        }
    }
}

#[test]
fn an_error_names_file_line_and_cause() {
    for (from, to, message) in [
        (
            "1100",
            "1.55E+15",
            "line 3: Start_Timestamp \"1.55E+15\" has lost its digits to a spreadsheet",
        ),
        ("1100", "soon", "line 3: Start_Timestamp \"soon\" is not a whole number"),
        ("1100", "\"1,100\"", "line 3: the number 1,100 has separators between its digits"),
        (
            ",7,3,1300",
            ",\"1,007\",3,\"1,300\"",
            "line 2: the number 1,007 has separators between its digits",
        ),
        ("1100", "1,100", "line 3: the row has 8 fields, but the header has 7"),
        ("7,7,3", "\"7\",7,7,3", "line 2: the row has more fields than the header's 7"),
        (",1300", "", "line 2: the row has 6 fields, but the header has 7"),
        ("7,7,3", "7,99999999999,3", "line 2: Thread_Id 99999999999 is too large"),
        ("Function", "Call", "line 1: the header lacks the column Function"),
        ("End_Timestamp", "Stop", "line 1: the header lacks the column End_Timestamp"),
    ] {
        let error = import_file("t.csv", HIP.replace(from, to)).unwrap_err();
        assert!(error.starts_with(&format!("t.csv: {message}")), "{error}");
    }
}

#[test]
fn times_that_a_spreadsheet_rounded_are_reported() {
    let row = "HIP_RUNTIME_API,hipFree,7,7,1,1550151853029630,1550151853042440\n";
    let lines = import_file("t.csv", format!("{CALLS}{}", row.repeat(8))).unwrap();
    assert!(lines.last().unwrap().contains("rounded them to 15 digits"));
}

#[test]
fn a_table_cut_anywhere_yields_its_whole_rows() {
    let second_row = HIP.trim_end().rfind('\n').unwrap() + 1;
    for end in second_row + 1..HIP.len() - 1 {
        let expected = [
            "hip_api hipMemcpyAsync 1300..1400 thread 7",
            "warning t.csv: the file is cut off in line 3; the whole records before that are kept",
        ];
        assert_eq!(
            import_file("t.csv", &HIP[..end]).unwrap()[1..],
            expected,
            "{:?}",
            &HIP[second_row..end]
        );
    }
    assert_eq!(
        import_file("t.csv", CALLS).unwrap()[1..],
        ["warning t.csv: the recording has no events"]
    );
}
