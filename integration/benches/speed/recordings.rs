//! Generated recordings, in rocprofv3's formats.

use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::Path;

use crate::events::START;

/// What a kernel launch looks like to `--hip-trace`: each function with its number of arguments.
const CALLS: [(&str, usize); 5] = [
    ("hipGetLastError", 0),
    ("hipGetDevice", 1),
    ("__hipPushCallConfiguration", 4),
    ("__hipPopCallConfiguration", 4),
    ("hipLaunchKernel", 6),
];
const THREADS: usize = 4;
const KERNELS: u64 = 200;

struct Record {
    /// An index into `CALLS`, or `None` for a kernel.
    call: Option<usize>,
    kernel: u64,
    thread: usize,
    id: u64,
    start: u64,
    end: u64,
}

/// Each thread's records come in bursts, so they are not in time order.
fn generate(events: u64, mut take: impl FnMut(&Record) -> Result<()>) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut clocks, mut id) = ([START; THREADS], 0);
    for launch in 0..events / 6 {
        let (thread, kernel) = (launch as usize / 500 % THREADS, launch % KERNELS);
        let now = &mut clocks[thread];
        for (call, (_, arguments)) in CALLS.iter().enumerate() {
            let start = *now + random.u64(50..900);
            (*now, id) = (start + random.u64(40..300 + 900 * *arguments as u64), id + 1);
            take(&Record { call: Some(call), kernel, thread, id, start, end: *now })?;
        }
        let start = *now + random.u64(5000..6000);
        take(&Record {
            call: None,
            kernel,
            thread,
            id,
            start,
            end: start + random.u64(500..4000),
        })?;
    }
    Ok(())
}

fn kernel_name(kernel: u64) -> String {
    format!("void kernel_{kernel}<float, 4>({}int)", "float const*, ".repeat(kernel as usize % 24))
}

pub(crate) fn write_csv(folder: &Path, events: u64) -> Result<()> {
    let mut calls = BufWriter::new(File::create(folder.join("1_hip_api_trace.csv"))?);
    let mut kernels = BufWriter::new(File::create(folder.join("1_kernel_trace.csv"))?);
    writeln!(
        calls,
        "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp"
    )?;
    writeln!(
        kernels,
        "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,Correlation_Id,\
         Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,\
         Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z"
    )?;
    generate(events, |&Record { call, kernel, thread, id, start, end }| match call {
        Some(call) => writeln!(
            calls,
            r#""HIP_RUNTIME_API_EXT","{}",268410,26841{thread},{id},{start},{end}"#,
            CALLS[call].0
        ),
        None => writeln!(
            kernels,
            r#""KERNEL_DISPATCH","Agent 1",{thread},{thread},26841{thread},{},{kernel},"{}",{id},{start},{end},0,0,16,0,128,256,1,1,{kernel}0,1,1"#,
            id / 5,
            kernel_name(kernel)
        ),
    })?;
    calls.flush().and(kernels.flush())
}

pub(crate) fn write_json(path: &Path, events: u64) -> Result<()> {
    use serde_json::json;
    let mut out = BufWriter::new(File::create(path)?);
    let strings = json!({"buffer_records": [{"kind": "HIP_RUNTIME_API_EXT", "operations": CALLS.map(|call| call.0)}]});
    let symbols: Vec<_> = (0..KERNELS)
        .map(|id| json!({"kernel_id": id, "formatted_kernel_name": kernel_name(id)}))
        .collect();
    write!(
        out,
        r#"{{"rocprofiler-sdk-tool":[{{"strings":{strings},"kernel_symbols":{},"buffer_records":{{"#,
        json!(symbols)
    )?;
    for (section, ending) in [("kernel_dispatch", "],"), ("hip_api", "]}}]}")] {
        write!(out, r#""{section}":["#)?;
        let mut separator = "";
        generate(events, |&Record { call, kernel, thread, id, start, end }| {
            if call.is_some() != (section == "hip_api") {
                return Ok(());
            }
            let mut record = json!({
                "size": 184, "kind": 0, "operation": call.unwrap_or(2), "thread_id": 268_410 + thread,
                "correlation_id": {"internal": id, "external": 0}, "stream_id": {"handle": thread},
                "start_timestamp": start, "end_timestamp": end,
            });
            if let Some(call) = call {
                let argument = |index| json!({"type": "Pv", "name": format!("argument{index}"), "value": format!("0x7ffe7db8{kernel:04x}")});
                record["args"] = (0..CALLS[call].1).map(argument).collect();
                record["retval"] = json!({"uint64_t_retval": 0});
            } else {
                record["dispatch_info"] = json!({
                    "size": 72, "agent_id": {"handle": 37946}, "queue_id": {"handle": thread}, "kernel_id": kernel,
                    "dispatch_id": id / 5, "private_segment_size": 0, "group_segment_size": 0,
                    "workgroup_size": {"x": 256, "y": 1, "z": 1}, "grid_size": {"x": kernel * 10, "y": 1, "z": 1},
                });
            }
            write!(out, "{}{record}", std::mem::replace(&mut separator, ","))
        })?;
        write!(out, "{ending}")?;
    }
    out.flush()
}

pub(crate) fn write_samples_csv(folder: &Path, samples: u64) -> Result<()> {
    let mut out = BufWriter::new(File::create(folder.join("1_pc_sampling_host_trap.csv"))?);
    writeln!(
        out,
        "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id"
    )?;
    let mut random = fastrand::Rng::with_seed(1);
    for sample in 0..samples {
        let (time, dispatch) = (START + sample * 200 + random.u64(..3000), 1 + sample / 500);
        let line = dispatch % KERNELS * 40 + random.u64(..40);
        let instruction = format!("v_add_f32 v{}, v1, v2", line % 64);
        writeln!(
            out,
            r#"{time},{},{dispatch},"{instruction}","kernels.hip:{line}",{dispatch}"#,
            u64::MAX
        )?;
    }
    out.flush()
}
