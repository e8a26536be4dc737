//! What roctap writes to a trace, it reads back.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use roctap_importers::{ImportOptions, Loaded, discover};
use roctap_perfetto::{Chunk, Destination, PerfettoExporter, Settings};
use roctap_timeline::*;
use tempfile::TempDir;

fn load(path: &Path) -> Vec<Loaded> {
    let recordings = discover(&[path.into()], &ImportOptions::default()).unwrap();
    recordings.iter().flat_map(|recording| recording.load(&|_| {}).unwrap()).collect()
}

/// A line for an event, with all that a trace holds of it.
fn describe(event: &Event<'_>) -> Option<String> {
    Some(match *event {
        Event::Process(process) => format!("{:?}", Process { copy_of: None, ..process.clone() }),
        Event::Call(call) | Event::CallEnd(call) => {
            let Call {
                category,
                name,
                thread,
                interval,
                correlation,
                stream,
                arguments,
                launches,
                oddities,
                ..
            } = call;
            format!(
                "call {:?}",
                (
                    name,
                    category,
                    thread,
                    interval,
                    correlation,
                    stream,
                    arguments,
                    launches,
                    oddities
                )
            )
        }
        Event::RangeEnd { range, end, oddities, .. } => {
            format!(
                "range {:?}",
                (
                    &range.name,
                    range.kind,
                    range.thread,
                    range.start,
                    end,
                    &range.contexts,
                    oddities
                )
            )
        }
        Event::Mark(mark) => format!("mark {:?}", (&mark.name, mark.thread, mark.time)),
        Event::Executed(&Execution { launch, interval, oddities, .. }) => {
            let work = match &launch.work {
                Work::Kernel(kernel) => format!(
                    "kernel {:?}",
                    (&kernel.symbol.name, kernel.dispatch_id, kernel.queue, kernel.grid)
                ),
                Work::Copy(copy) => format!("copy {copy:?}"),
            };
            let launched = launch.call.and(launch.time);
            format!(
                "{work} {:?}",
                (launch.gpu, launch.stream, launch.thread, interval, launched, oddities)
            )
        }
        Event::Allocation(allocation) => format!("{allocation:?}"),
        Event::Counter(counter) => format!(
            "counter {:?}",
            (&counter.name, counter.gpu, counter.interval.start, counter.value)
        ),
        Event::Transfer(transfer) => format!("{transfer:?}"),
        Event::Notice(notice) => format!("{notice:?}"),
        Event::Wave(wave) => format!("{wave:?}"),
        Event::Occupancy(occupancy) => format!("{occupancy:?}"),
        _ => return None,
    })
}

fn lines(process: &Loaded) -> Vec<String> {
    let mut lines = Vec::new();
    process.play(&mut |event: &Event<'_>| lines.extend(describe(event))).unwrap();
    lines.sort();
    lines
}

fn save(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    path
}

/// A kind, a thread or GPU, a correlation id, a start and a length. Times are coarse so that they
/// tie, and some calls and kernels are long enough to be reported early.
fn records() -> impl Strategy<Value = Vec<(u8, u32, u64, u64, u64)>> {
    let time = |steps: std::ops::Range<u64>| steps.prop_map(|step| step * 5_000_001);
    prop::collection::vec((0..6_u8, 1..4_u32, 0..25_u64, time(1..100), time(0..40)), 0..60)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn calls_kernels_copies_and_ranges_survive(records in records()) {
        let mut tables = [
            ("hip_api_trace.csv", "Domain,Function,Process_Id,Thread_Id"),
            ("kernel_trace.csv", "Kernel_Name,Agent_Id,Stream_Id,Thread_Id,Dispatch_Id,Grid_Size_X"),
            ("memory_copy_trace.csv", "Direction,Source_Agent_Id,Destination_Agent_Id"),
            ("counter_collection.csv", "Counter_Name,Counter_Value,Agent_Id"),
        ]
        .map(|(name, columns)| (name, format!("{columns},Correlation_Id,Start_Timestamp,End_Timestamp\n")));
        for (index, (kind, place, id, start, length)) in records.into_iter().enumerate() {
            let (table, fields) = match kind {
                0 | 1 => (0, format!("HIP_RUNTIME_API,f{index},1,{place}")),
                2 => (0, format!("MARKER_CORE_API,range {index},1,{place}")),
                3 => (1, format!("void k{id}<int>(),GPU {place},{},{place},{index},{length}", id % 3)),
                4 => (2, format!("MEMORY_COPY_DEVICE_TO_HOST,GPU {place},CPU 0")),
                _ => (3, format!("SQ_WAVES,{id}.5,GPU {place}")),
            };
            writeln!(tables[table].1, "{fields},{id},{start},{}", start + length).unwrap();
        }
        let (input, output) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        tables.iter().for_each(|(name, table)| drop(save(&input, name, table)));
        let original = &load(input.path())[0];
        let mut exporter = PerfettoExporter::new(original.process(), Vec::new(), Settings::default());
        original.play(&mut exporter).unwrap();
        let again = &load(&save(&output, "trace", exporter.finish().0))[0];
        prop_assert_eq!(lines(again), lines(original));
    }
}

#[test]
fn waves_instructions_and_occupancy_survive() {
    let process = Process { pid: 7, name: "train".into(), ..Process::default() };
    let mut exporter = PerfettoExporter::new(&process, Vec::new(), Settings::default());
    let mut written = vec![format!("{process:?}")];
    let mut write = |event: &Event<'_>| {
        written.extend(describe(event));
        exporter.accept(event);
    };
    let known = Location::new(Place {
        frames: vec![Frame { function: None, line: Some((Name::new("k.hip"), 5)) }],
        instruction: Some(Name::new("s_waitcnt vmcnt(0)")),
        address: Some((1, 0x40)),
    });
    let code = [(known, "OTHER"), (Location::new(Place::default()), "VALU")];
    // Enough to span chunks. Waves of one slot overlap, and so do instructions.
    for index in 0..400_u64 {
        let (gpu, engine, start) = (GpuId(index as u32 / 200), index as u8 % 3, 1000 + index * 10);
        let instruction = |step: u64| Instruction {
            location: code[step as usize % 2].0.clone(),
            kind: code[step as usize % 2].1,
            interval: Interval::new(start + step, start + step + step % 3),
            start_cycle: step as i64 - 4,
            cycles: step as u32,
            stall_cycles: step as u32 / 2,
        };
        let (dispatch_id, kernel) = (index / 100, Some(Name::new("gemm")));
        let (fitted, partial) = (dispatch_id == 1, dispatch_id == 2);
        write(&Event::Wave(&Wave {
            dispatch: TracedDispatch { gpu, dispatch_id, kernel, fitted, partial }.into(),
            engine,
            cu: 9,
            simd: index as u8 % 2,
            slot: 4,
            interval: Interval::new(start, start + 200),
            start_cycle: -4,
            cycles: index,
            instructions: (0..index % 150).map(instruction).collect(),
        }));
        write(&Event::Occupancy(&Occupancy {
            gpu,
            engine,
            time: Timestamp(start),
            waves: index as u32,
        }));
    }
    written.sort();
    let read = &load(&save(&TempDir::new().unwrap(), "trace", exporter.finish().0))[0];
    assert_eq!(read.summary().warnings, [""; 0]);
    let read = lines(read);
    assert_eq!(read.len(), written.len());
    read.iter().zip(&written).for_each(|(read, written)| assert_eq!(read, written));
}

/// Starts a segment after each chunk, and drops the chunk whose number is `dropped`.
#[derive(Default)]
struct Segments {
    files: Vec<Vec<u8>>,
    chunks: usize,
    dropped: Option<usize>,
}

impl Destination for Segments {
    fn write(&mut self, chunk: Chunk) -> bool {
        self.chunks += 1;
        let kept = self.dropped != Some(self.chunks);
        self.files.extend(kept.then_some(chunk.bytes));
        kept
    }

    fn segment_is_full(&self) -> bool {
        self.dropped.is_none()
    }
}

const STEP_NANOS: u64 = 200_000_000;

/// Traces five steps as the plugin would, inside one range; the last kernel never ends. Returns the
/// chunks, the lines of what was traced, and the number of events dropped.
fn live_run(pid: u32, dropped: Option<usize>) -> (Vec<Vec<u8>>, Vec<String>, u64) {
    let process = Process { pid, name: "train".into(), traces_calls: true, ..Process::default() };
    let settings = Settings { live: true, ..Settings::default() };
    let mut exporter =
        PerfettoExporter::new(&process, Segments { dropped, ..Segments::default() }, settings);
    let mut lines = Vec::new();
    let mut timeline = Timeline::new(|event: &Event<'_>| {
        lines.extend(describe(event));
        exporter.accept(event);
    });
    let thread = ThreadId(pid);
    timeline.begin_process(&process);
    timeline.emit(&Event::Clock(ClockPair { boot: Timestamp(1), unix: UnixNanos(1 << 60) }));
    timeline.advance(Timestamp(STEP_NANOS));
    let text = "run 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    timeline.push_range(thread, Timestamp(STEP_NANOS), Name::new(text), None);
    for step in 1..=5 {
        let interval = Interval::new(step * STEP_NANOS + 10, step * STEP_NANOS + 20);
        let call = Call::new(Category::HipApi, Name::new("hipLaunchKernel"), thread, interval);
        timeline.begin_call(Call {
            correlation: CorrelationId::new(step),
            stream: Some(StreamId(2)),
            ..call
        });
        let kernel = Kernel {
            symbol: KernelSymbol::new(1, "all_reduce", None).into(),
            dispatch_id: step,
            queue: 1,
            grid: Dim3([4, 2, 1]),
            workgroup: Dim3([1, 1, 1]),
            lds_bytes: 0,
            scratch_bytes: 0,
        };
        let launch = Launch::new(Work::Kernel(kernel), Some(GpuId(1)));
        timeline.launch(WorkKey::Dispatch(step), Launch { thread: Some(thread), ..launch });
        timeline.end_call(
            thread,
            interval.end,
            [Argument { key: "result", value: Value::Signed(-2) }],
        );
        if step < 5 {
            timeline.finish(
                WorkKey::Dispatch(step),
                Interval::new(interval.end.0, interval.end.0 + 50),
            );
        }
        let arguments = vec![Argument { key: "tag", value: Value::Pointer(step) }];
        let (name, oddities) = (Name::new("ucp_tag_send_nbx"), Oddities::NONE);
        timeline.emit(&Event::Transfer(&Transfer {
            name,
            thread,
            interval,
            bytes: 8,
            correlation: None,
            arguments,
            oddities,
        }));
        timeline.advance(Timestamp((step + 1) * STEP_NANOS));
    }
    timeline.pop_range(thread, Timestamp(6 * STEP_NANOS));
    drop(timeline.close());
    lines.sort();
    let (segments, report) = exporter.finish();
    (segments.files, lines, report.dropped)
}

#[test]
fn segments_and_their_merge_are_read_as_one_run_per_process() {
    let folder = TempDir::new().unwrap();
    let runs = [7, 8].map(|pid| live_run(pid, None));
    assert!(runs[0].0.len() > 3);
    let files = runs.iter().flat_map(|(segments, ..)| segments).enumerate();
    let paths: Vec<PathBuf> =
        files.map(|(index, segment)| save(&folder, &index.to_string(), segment)).collect();
    let mut merged = Vec::new();
    roctap_perfetto::merge(&paths, &mut merged).unwrap();
    for input in [&save(&folder, "merged", merged), folder.path()] {
        let mut processes = load(input);
        processes.sort_by_key(|loaded| loaded.process().pid);
        assert_eq!(
            processes.iter().map(lines).collect::<Vec<_>>(),
            [runs[0].1.clone(), runs[1].1.clone()]
        );
        assert_eq!(processes[0].summary().warnings, [""; 0]);
        assert_eq!(processes[0].anchor().unwrap().unix_at(Timestamp(1)), UnixNanos(1 << 60));
    }
}

#[test]
fn losses_are_read_back() {
    let (chunks, _, dropped) = live_run(7, Some(2));
    let mut lost = 0;
    let mut count = |event: &Event<'_>| {
        if let Event::Notice(notice) = event {
            lost += notice.lost_events;
        }
    };
    load(&save(&TempDir::new().unwrap(), "trace", chunks.concat()))[0].play(&mut count).unwrap();
    assert!(dropped > 0);
    assert_eq!(lost, dropped);
}

#[test]
fn a_killed_run_is_reported_and_shows_what_was_open() {
    let (chunks, ..) = live_run(7, Some(usize::MAX));
    let (last, before) = chunks.split_last().unwrap();
    let folder = TempDir::new().unwrap();
    for (tail, warning) in [(&[][..], "has no end marker"), (&last[..9], "is cut off at byte")] {
        let process = &load(&save(&folder, "trace", [&before.concat(), tail].concat()))[0];
        assert!(process.summary().warnings.concat().contains(warning), "{:?}", process.summary());
        let mut unfinished = Vec::new();
        let mut note = |event: &Event<'_>| match event {
            Event::RangeEnd { range, oddities, .. } if oddities.contains(Oddity::Unfinished) => {
                unfinished.push(range.name.to_string())
            }
            Event::Executed(Execution { launch, oddities, .. })
                if oddities.contains(Oddity::Unfinished) =>
            {
                unfinished.push(format!("{:?} {:?}", launch.gpu, launch.time));
            }
            _ => {}
        };
        process.play(&mut note).unwrap();
        assert_eq!(unfinished, ["Some(GpuId(1)) Some(Timestamp(1000000010))", "run"]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The packets are damaged after inflating, since a checksum guards the compressed ones.
    #[test]
    fn a_damaged_trace_is_read_or_refused_by_name(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let (written, mut trace) = (live_run(7, None).0.concat(), Vec::new());
        let mut packets = roctap_protos::Packets::new(written.as_slice());
        while let Some(packet) = packets.next_packet().unwrap() {
            packet.append_to(&mut trace);
        }
        changes.iter().for_each(|(place, byte)| *place.get_mut(&mut trace) = *byte);
        let folder = TempDir::new().unwrap();
        let found = discover(&[save(&folder, "damaged", trace)], &ImportOptions::default());
        match found.and_then(|recordings| recordings[0].load(&|_| {})) {
            Ok(processes) => processes.iter().for_each(|process| drop(lines(process))),
            Err(error) => prop_assert!(error.to_string().contains("/damaged: ")),
        }
    }
}
