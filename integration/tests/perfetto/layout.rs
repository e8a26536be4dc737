//! Tracks, names, counters, samples and waves.

use std::sync::Arc;

use roctap_timeline::*;

use crate::support::{Files, Folder, SECOND, call, kernel, process, texts, trace};

/// Each slice under the names of its tracks.
const PATHS: &str = "with recursive up(slice, track, path) as (
      select id, track_id, name from slice union all
      select slice, parent_id, name || ' > ' || path from up join track on track.id = up.track)
    select path from up where track is null order by 1";

pub(crate) fn run_kernel(
    timeline: &mut Timeline<impl Sink>,
    name: &str,
    launched: u64,
    ran: Interval,
) {
    let thread = ThreadId(7);
    let call =
        Call { correlation: CorrelationId::new(launched), ..call("launch", thread, launched, 0) };
    timeline.begin_call(call);
    timeline.launch(WorkKey::Dispatch(1), Launch { thread: Some(thread), ..kernel(name, 1) });
    timeline.end_call(thread, Timestamp(launched + 1), []);
    let line = Some((Name::new("attention.hip"), 24));
    let location = Location::new(Place {
        frames: vec![Frame { function: Some(Name::new("gather(int)")), line }],
        instruction: Some(Name::new("s_waitcnt vmcnt(0)")),
        address: Some((1, 64)),
    });
    let (time, gpu, state) = (ran.start, Some(GpuId(0)), WaveState::Waitcnt);
    timeline.sample(&Sample { time, gpu, dispatch_id: 1, correlation: None, location, state });
    timeline.finish(WorkKey::Dispatch(1), ran);
}

#[test]
fn names_that_come_late_are_shown() {
    let segments = trace(&process(7, "train"), Files::default(), |timeline| {
        timeline.advance(Timestamp(SECOND));
        run_kernel(timeline, "before", SECOND, Interval::new(SECOND + 5, SECOND + 9));
        timeline.advance(Timestamp(2 * SECOND));
        let (model, name) = (Some("MI300X".into()), Some("left".into()));
        let gpu = Gpu { id: GpuId(0), model, architecture: None, pci_address: None, name };
        timeline.emit(&Event::Gpu(&gpu));
        timeline.emit(&Event::StreamName(StreamId(1), &Name::new("compute")));
        timeline.emit(&Event::ThreadName(ThreadId(7), &Name::new("trainer")));
        run_kernel(timeline, "after", 2 * SECOND, Interval::new(2 * SECOND + 5, 2 * SECOND + 9));
    });
    let thread = "select name from thread where tid = 7";
    let [paths, thread] = texts(&Folder::new().save("trace", &segments[0]), [PATHS, thread]);
    let expected = [
        "GPU 0 (left, MI300X) > Stream 1 (compute) > after",
        "GPU 0 (left, MI300X) > Stream 1 > before",
    ];
    assert_eq!(paths[paths.len() - 2..], expected);
    assert_eq!(thread, ["trainer"]);
}

#[test]
fn a_kernel_that_starts_before_its_call_is_marked_and_has_no_arrow() {
    let segments = trace(&process(7, "train"), Files::default(), |timeline| {
        run_kernel(timeline, "early", 100, Interval::new(99, 110));
        run_kernel(timeline, "timely", 105, Interval::new(110, 120));
    });
    let queries = [
        "select name || ': ' || extract_arg(arg_set_id, 'debug.odd') t from slice where t not null",
        "select name from flow join slice on slice.id in (slice_in, slice_out) order by 1",
        "select ts || '=' || cast(value as int) t from counter
         join track on track.id = track_id where name = 'Kernels in flight' order by ts",
    ];
    let [odd, joined, in_flight] = texts(&Folder::new().save("trace", &segments[0]), queries);
    assert_eq!(odd, ["early: started before its launch"]);
    assert_eq!(joined, ["launch", "timely"]);
    assert_eq!(in_flight, ["100=1", "105=2", "110=1", "120=0"]);
}

#[test]
fn a_sample_has_the_stack_from_kernel_to_stall_reason() {
    let segments = trace(&process(7, "train"), Files::default(), |timeline| {
        run_kernel(timeline, "attention", 100, Interval::new(110, 120));
    });
    let queries = [
        "select name from stack_profile_callsite
         join stack_profile_frame frame on frame.id = frame_id order by depth",
        "select ts || ' ' || tid || ' ' || depth t from perf_sample join thread using (utid)
         join stack_profile_callsite site on site.id = callsite_id",
    ];
    let [stack, samples] = texts(&Folder::new().save("trace", &segments[0]), queries);
    assert_eq!(stack, ["attention", "gather", "attention.hip:24", "s_waitcnt vmcnt(0)", "WAITCNT"]);
    assert_eq!(samples, ["110 7 4"]);
}

#[test]
fn waves_and_their_overlapping_instructions_are_exact() {
    let instruction = |(kind, start, end)| Instruction {
        location: Location::new(Place::default()),
        kind,
        interval: Interval::new(start, end),
        start_cycle: -4,
        cycles: 8,
        stall_cycles: 3,
    };
    let (gpu, kernel) = (GpuId(0), Some(Name::new("gemm")));
    let wave = Wave {
        dispatch: Arc::new(TracedDispatch {
            gpu,
            dispatch_id: 1,
            kernel,
            fitted: true,
            partial: false,
        }),
        engine: 1,
        cu: 2,
        simd: 3,
        slot: 4,
        interval: Interval::new(100, 200),
        start_cycle: 0,
        cycles: 50,
        instructions: [("VMEM", 100, 150), ("VALU", 120, 160), ("SALU", 160, 160)]
            .map(instruction)
            .into(),
    };
    let segments = trace(&process(7, "train"), Files::default(), |timeline| {
        timeline.emit(&Event::Wave(&wave));
    });
    let times = "select category || ' ' || ts || '+' || dur || ' '
        || extract_arg(arg_set_id, 'debug.start_cycle') t from slice order by ts, dur";
    let [paths, times] = texts(&Folder::new().save("trace", &segments[0]), [PATHS, times]);
    let simd = "GPU 0 > Shader engine 1 > CU 2 > SIMD 3 > Wave 4";
    let leaves =
        [" > gemm", " instructions > SALU", " instructions > VALU", " instructions > VMEM"];
    assert_eq!(paths, leaves.map(|leaf| format!("{simd}{leaf}")));
    assert_eq!(
        times,
        [
            "instruction 100+50 -4",
            "wave 100+100 0",
            "instruction 120+40 -4",
            "instruction 160+0 -4"
        ]
    );
}
