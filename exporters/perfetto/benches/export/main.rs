//! What the exporter costs per event, compression included.
//!
//! `cargo bench -p roctap-perfetto --features peer -- [FOLDER]` also runs Perfetto's own SDK on the
//! same calls. The traces are kept in the folder, if one is given.

#[cfg(feature = "peer")]
mod peer;
mod workloads;

use std::path::PathBuf;
use std::time::Instant;

use roctap_perfetto::{PerfettoExporter, Settings};
use roctap_protos::track_event::Type;
use roctap_protos::{Packets, TracePacket};
use roctap_timeline::{Event, Process, Sink};
use rustix::time::{ClockId, clock_gettime};

const EVENTS: usize = 1_000_000;

/// Per event.
#[derive(Clone, Copy)]
struct Cost {
    cpu_nanos: f64,
    wall_nanos: f64,
}

fn cpu_nanos() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

fn events_in(trace: &[u8]) -> usize {
    let mut packets = Packets::new(trace);
    let packets = std::iter::from_fn(|| packets.next_packet().expect("the trace is whole"));
    let ends = |packet: &TracePacket| {
        packet.track_event.as_ref().is_some_and(|event| event.r#type() == Type::SliceEnd)
    };
    packets.filter(|packet| ends(packet) || packet.perf_sample.is_some()).count()
}

/// Prints and returns the best of three runs of `write`, which returns a trace.
fn measure(name: &str, mut write: impl FnMut() -> Vec<u8>) -> Cost {
    let mut best = Cost { cpu_nanos: f64::MAX, wall_nanos: f64::MAX };
    let mut trace = Vec::new();
    for _ in 0..3 {
        let (cpu, wall) = (cpu_nanos(), Instant::now());
        trace = write();
        best.cpu_nanos = best.cpu_nanos.min((cpu_nanos() - cpu) / EVENTS as f64);
        best.wall_nanos = best.wall_nanos.min(wall.elapsed().as_nanos() as f64 / EVENTS as f64);
    }
    println!(
        "{name:<16} {:6.0} ns of CPU {:6.1} million a second {:6.1} bytes",
        best.cpu_nanos,
        1e3 / best.wall_nanos,
        trace.len() as f64 / EVENTS as f64
    );
    assert!(events_in(&trace) >= EVENTS, "{name}: every event is in the trace");
    if let Some(folder) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) {
        let path = PathBuf::from(folder).join(name.replace([',', ' '], "_") + ".pftrace");
        std::fs::write(path, trace).expect("the folder takes the trace");
    }
    best
}

fn export(name: &str, live: bool, play: impl Fn(&mut PerfettoExporter<Vec<u8>>)) -> Cost {
    measure(name, || {
        let process = Process { pid: 4242, name: "bench".into(), ..Process::default() };
        let settings = Settings { live, ..Settings::default() };
        let mut exporter = PerfettoExporter::new(&process, Vec::new(), settings);
        play(&mut exporter);
        exporter.finish().0
    })
}

fn main() {
    let calls = workloads::calls(EVENTS);
    let play = |sink: &mut PerfettoExporter<_>| {
        calls.iter().for_each(|call| sink.accept(&Event::Call(call)));
    };
    let ours = export("call", true, play);
    export("call, from file", false, play);
    export("launch", true, |sink| workloads::launches(EVENTS, sink));
    export("range", true, |sink| workloads::ranges(EVENTS, sink));
    export("sample", true, |sink| workloads::samples(EVENTS, sink));
    #[cfg(feature = "peer")]
    let peer = Some(measure("call, peer", peer::writer(&calls)));
    #[cfg(not(feature = "peer"))]
    let peer: Option<Cost> = None;
    if let Some(peer) = peer {
        println!(
            "{:.1} times the calls a second of perfetto-sdk, at 1/{:.1} of its CPU time",
            peer.wall_nanos / ours.wall_nanos,
            peer.cpu_nanos / ours.cpu_nanos
        );
    }
}
