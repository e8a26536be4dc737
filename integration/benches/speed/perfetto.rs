//! The Perfetto exporter alone, beside Perfetto's own SDK.

use std::fs::File;
use std::io::{BufReader, Seek, Write};

use roctap_perfetto::{Chunk, Destination, PerfettoExporter, Settings};
use roctap_protos::Packets;
use roctap_protos::track_event::Type;
use roctap_timeline::{Event, Process, Sink};

use crate::measure::{self, best};
use crate::table::{Goal, beside};

const CALLS: usize = 1_000_000;

pub(crate) struct ToFile(pub(crate) File);

impl Destination for ToFile {
    fn write(&mut self, chunk: Chunk) -> bool {
        self.0.write_all(&chunk.bytes).is_ok()
    }
}

/// An exporter as the plugin has it, which compresses on the caller's thread.
pub(crate) fn live_exporter(file: File) -> PerfettoExporter<ToFile> {
    let process = Process { pid: 4242, ..Process::default() };
    PerfettoExporter::new(&process, ToFile(file), Settings { live: true, id_offset: 0 })
}

/// Millions of calls a second, for a function that writes them all to a file.
fn rate(mut write: impl FnMut(File)) -> f64 {
    let cost = best(3, || {
        let mut file = tempfile::tempfile().expect("a temporary file");
        let cost = measure::of(|| write(file.try_clone().expect("a descriptor")));
        file.rewind().expect("a file can be read again");
        let mut packets = Packets::new(BufReader::new(file));
        let packets = std::iter::from_fn(|| packets.next_packet().expect("the trace is whole"));
        let events = packets.filter_map(|packet| packet.track_event);
        assert_eq!(events.filter(|event| event.r#type() == Type::SliceEnd).count(), CALLS);
        cost
    });
    CALLS as f64 / cost.wall_nanos * 1e3
}

pub(crate) fn beside_its_sdk() {
    let calls = crate::events::calls(CALLS);
    let ours = rate(|file| {
        let mut exporter = live_exporter(file);
        calls.iter().for_each(|call| exporter.accept(&Event::Call(call)));
        exporter.finish();
    });
    let theirs = std::cfg_select! {
        feature = "perfetto-sdk" => Some(rate(crate::perfetto_sdk::writer(&calls))),
        _ => None,
    };
    let measure = "Calls into a file, million/s";
    beside(measure, ours, "Perfetto's SDK", theirs, Goal::RatioAtLeast(2.0));
}
