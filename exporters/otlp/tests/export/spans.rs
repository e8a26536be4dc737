//! What spans say, and where they hang.

use std::path::Path;

use roctap_otlp::Detail;
use roctap_timeline::{
    Argument, Call, Category, ClockPair, CorrelationId, Event, Frame, Interval, Location, Name,
    Oddities, Place, RangeId, Sample, ThreadId, ThreadTraceSummary, Timestamp, Transfer, UnixNanos,
    Value, WaveState, WorkKey,
};

use crate::program::{MAIN, Program, SECOND, UNIX_START, to_file};
use crate::received::{nanos, text, trace_of};

#[test]
fn a_kernel_belongs_to_the_range_that_launched_it() {
    let mut program = Program::new(&[]);
    program.timeline.sink().set_trace_file(Path::new("out/a.pftrace"));
    program.push("step");
    program.push("forward");
    let trace = program.timeline.sink().trace_id_of(RangeId(2)).unwrap();
    let late = program.launch("gemm");
    program.pop();
    program.thread = ThreadId(101);
    program.kernel("backward", 700);
    program.thread = MAIN;
    program.pop();
    program.push("idle");
    program.wait(3 * SECOND);
    program.complete(late, 300);
    program.pop();
    program.wait(10);
    program.kernel("stray", 5);
    let received = program.finish_within_budget();
    let expected = "\
step
  forward
    hipLaunchKernel
    gemm
  hipLaunchKernel
  backward
idle
GPU activity
  hipLaunchKernel
  stray
";
    assert_eq!(received.tree(), expected);
    let step = received.one("step");
    assert_eq!((trace_of(step), step.start_time_unix_nano), (trace.0, UNIX_START));
    assert_eq!(text(&step.attributes, "roctap.gpu_time_ns"), "1000");
    assert_eq!(text(&step.attributes, "roctap.kernel_count"), "2");
    assert_eq!(text(&step.attributes, "roctap.launch_delay_ns"), "1500000150");
    assert_eq!(text(&step.attributes, "roctap.trace_file"), "out/a.pftrace");
    assert_eq!(text(&received.one("backward").attributes, "roctap.parent_inferred"), "true");
}

#[test]
fn an_activity_waits_for_its_kernels() {
    let mut program = Program::new(&[]);
    let late = program.launch("gemm");
    program.wait(3 * SECOND);
    program.complete(late, 300);
    let received = program.finish_within_budget();
    assert_eq!(received.tree(), "GPU activity\n  hipLaunchKernel\n  gemm\n");
    assert_eq!(nanos(received.one("GPU activity")), 3 * SECOND + 400);
}

#[test]
fn a_stuck_kernel_does_not_hold_its_range_for_ever() {
    let mut program = Program::new(&[]);
    program.push("step");
    let stuck = program.launch("all_reduce");
    program.pop();
    program.wait(60 * SECOND);
    program.complete(stuck, 300);
    let received = program.finish_within_budget();
    assert_eq!(text(&received.one("step").attributes, "roctap.overdue"), "true");
    assert_eq!(received.parent_of(received.one("all_reduce")).name, "step");
}

#[test]
fn a_clock_step_moves_only_later_traces() {
    let mut program = Program::new(&[]);
    program.push("before");
    let stepped = ClockPair { boot: Timestamp(program.now), unix: UnixNanos(UNIX_START - SECOND) };
    program.timeline.emit(&Event::Clock(stepped));
    program.kernel("gemm", 5);
    program.pop();
    program.step("after", "other");
    let received = program.finish_within_budget();
    assert_eq!(received.one("gemm").start_time_unix_nano, UNIX_START + 100);
    assert_eq!(received.one("after").start_time_unix_nano, UNIX_START - SECOND + 100);
}

#[test]
fn the_users_resource_overrides_ours() {
    let attributes = "service.name=a,k8s.pod.name=pod%2C1, process.pid=7";
    let variables = [("OTEL_RESOURCE_ATTRIBUTES", attributes), ("OTEL_SERVICE_NAME", "b")];
    let mut program = Program::with(to_file(Detail::Auto), &variables, Some(8));
    program.kernel("gemm", 5);
    let resource = program.finish_within_budget().resource;
    let keys = ["service.name", "k8s.pod.name", "process.pid", "roctap.rank", "roctap.world_size"];
    assert_eq!(keys.map(|key| text(&resource, key)), ["b", "pod,1", "7", "0", "8"]);
}

#[test]
fn detail_levels_choose_the_spans() {
    for (detail, expected) in [(Detail::All, 3 * 3000), (Detail::Ranges, 2 * 1500)] {
        let mut program = Program::with(to_file(detail), &[], None);
        for _ in 0..3000 {
            program.step("step", "gemm");
            program.wait(SECOND / 1500);
        }
        let (report, received) = program.finish();
        assert_eq!((report.produced, received.all("step").len()), (expected, 3000));
    }
}

#[test]
fn a_transfer_joins_the_range_of_its_call() {
    let mut program = Program::new(&[]);
    let (name, correlation) = (Name::new("ucp_tag_send_nbx"), CorrelationId::new(9));
    let interval = Interval::new(program.now, program.now + 50);
    let arguments = vec![
        Argument { key: "tag", value: Value::Pointer(0xbeef) },
        Argument { key: "count", value: Value::Unsigned(u64::MAX) },
        Argument { key: "root", value: Value::Signed(-1) },
    ];
    program.push("exchange");
    let call = Call::new(Category::UcxApi, name.clone(), MAIN, interval);
    program.timeline.call(Call { correlation, arguments: arguments.clone(), ..call });
    program.pop();
    let (thread, oddities) = (MAIN, Oddities::NONE);
    let transfer = Transfer { name, thread, interval, bytes: 64, correlation, arguments, oddities };
    program.timeline.emit(&Event::Transfer(&transfer));
    let (_, received) = program.finish();
    assert_eq!(received.tree(), "exchange\n  ucp_tag_send_nbx\n  ucp_tag_send_nbx\n");
    for span in received.all("ucp_tag_send_nbx") {
        let shown =
            ["roctap.tag", "roctap.count", "roctap.root"].map(|key| text(&span.attributes, key));
        assert_eq!(shown, ["0xbeef", "18446744073709551615", "-1"]);
    }
}

fn at_line(line: u32) -> Location {
    let frames = vec![Frame { function: None, line: Some((Name::new("gemm.hip"), line)) }];
    Location::new(Place { frames, instruction: Some(Name::new("s_waitcnt")), address: None })
}

#[test]
fn whole_and_folded_kernels_tell_where_they_stalled() {
    let mut program = Program::new(&[]);
    for _ in 0..5000 {
        let key @ WorkKey::Dispatch(dispatch_id) = program.launch("gemm") else { unreachable!() };
        let (time, gpu, correlation) = (Timestamp(program.now), None, None);
        let waiting = (12, WaveState::Waitcnt);
        for (line, state) in [waiting, waiting, waiting, (40, WaveState::Issued)] {
            let location = at_line(line);
            program.timeline.sample(&Sample {
                time,
                gpu,
                dispatch_id,
                correlation,
                location,
                state,
            });
        }
        let most_stalled = vec![(at_line(12), 5)];
        let trace = ThreadTraceSummary { stall_cycles: 10, most_stalled, ..Default::default() };
        program.timeline.end_thread_trace(dispatch_id, Some(trace));
        program.complete(key, 1000);
    }
    let received = program.finish_within_budget();
    let mut waits = 0;
    for span in received.all("gemm") {
        let get = |key| text(&span.attributes, key);
        assert_eq!(get("roctap.samples.hottest"), "75% gemm.hip:12; 25% gemm.hip:40");
        assert_eq!(get("roctap.thread_trace.most_stalled"), "50% gemm.hip:12 s_waitcnt");
        waits += get("roctap.samples.stall.waitcnt").parse::<u64>().unwrap();
    }
    assert_eq!(waits, 15_000);
    assert_eq!(received.sum("roctap.gpu.samples", ("roctap.stall", "WAITCNT")), 15_000.0);
}
