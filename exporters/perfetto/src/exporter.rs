//! Chunks and segments: when bytes leave, and what is repeated so that each part stands alone.

use roctap_protos::Marker;
use roctap_protos::marker::Kind;
use roctap_timeline::{Event, Name, Notice, Process, Sink, Timestamp};

use crate::deflate::{DeflateThreads, Deflater};
use crate::draw::Canvas;

/// Uncompressed. Perfetto asks for compressed packets below 512 KB.
const CHUNK_BYTES: usize = 384 << 10;
/// With the delays before it, data reaches the file within 250 ms.
const LIVE_FLUSH_NANOS: u64 = 120_000_000;
/// How late a kernel's end may be reported and still count in time.
const LIVE_LATENESS_NANOS: u64 = 50_000_000;

/// The chunks that may wait for the threads that compress them.
const BACKLOG: usize = 8;

/// Whole packets.
#[derive(Debug)]
pub struct Chunk {
    /// The packets.
    pub bytes: Vec<u8>,
    /// The events in them.
    pub events: u64,
}

/// Where the trace goes.
pub trait Destination {
    /// Appends a chunk, or drops it and returns false. After losing a chunk that it had accepted,
    /// it must write no other.
    fn write(&mut self, chunk: Chunk) -> bool;

    /// Whether it is time for the next segment.
    fn segment_is_full(&self) -> bool {
        false
    }

    /// What is written from now on goes to a new file.
    fn next_segment(&mut self) {}
}

impl Destination for Vec<u8> {
    fn write(&mut self, chunk: Chunk) -> bool {
        self.extend(chunk.bytes);
        true
    }
}

/// How a process is exported.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Whether events come as they happen, and must reach the file soon. If not, other threads
    /// compress, and nothing is written after a chunk that the destination refused.
    pub live: bool,
    /// Added to the process's and threads' ids; see [`crate::Pids`].
    pub id_offset: u32,
}

/// What became of the events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Handed to the destination.
    pub written: u64,
    /// Refused by it.
    pub dropped: u64,
}

/// Writes one process's events as Perfetto packets.
pub struct PerfettoExporter<D> {
    destination: D,
    live: bool,
    process: Process,
    canvas: Canvas,
    deflater: Deflater,
    /// Started by the first full chunk, unless live.
    deflate_threads: Option<DeflateThreads>,
    /// Whether the segment's first packets are written or under way.
    begun: bool,
    /// Whether any chunk of the segment has been accepted.
    segment_exists: bool,
    now: Timestamp,
    last_flush: Timestamp,
    /// Since when events have been dropped, and how many, if the trace does not say so yet.
    untold_loss: Option<(Timestamp, u64)>,
    /// Whether the destination has ever refused a chunk.
    refused: bool,
    report: Report,
}

impl<D: Destination> PerfettoExporter<D> {
    /// An exporter for `process`, whose events follow.
    pub fn new(process: &Process, destination: D, settings: Settings) -> Self {
        Self {
            destination,
            live: settings.live,
            process: process.clone(),
            canvas: Canvas::new(process, settings.id_offset),
            deflater: Deflater::new(),
            deflate_threads: None,
            begun: false,
            segment_exists: false,
            now: Timestamp::default(),
            last_flush: Timestamp::default(),
            untold_loss: None,
            refused: false,
            report: Report::default(),
        }
    }

    /// The destination.
    pub fn destination(&mut self) -> &mut D {
        &mut self.destination
    }

    /// Writes the rest and the end marker.
    pub fn finish(mut self) -> (D, Report) {
        self.begin();
        self.canvas.draw_in_flight(Timestamp(u64::MAX));
        self.canvas.stream.mark(Kind::End);
        self.hand_over(0);
        (self.destination, self.report)
    }

    /// Writes what a reader needs first, at the start of a segment and after a loss.
    #[inline]
    fn begin(&mut self) {
        if !self.begun {
            self.begin_anew();
        }
    }

    #[cold]
    fn begin_anew(&mut self) {
        self.begun = true;
        if !self.segment_exists {
            let process = &self.process;
            let marker = Marker {
                pid: Some(process.pid),
                program: Some(process.name.clone()),
                host: process.host.clone(),
                boot_id: process.boot_id.clone(),
                rank: process.rank.map(|rank| rank.index),
                world_size: process.rank.and_then(|rank| rank.world_size),
                job: process.job.clone(),
                simulated: Some(process.simulated),
                traces_calls: Some(process.traces_calls),
                copy_of: process.copy_of,
                ..self.canvas.stream.marker(Kind::Begin)
            };
            self.canvas.stream.put_plain(&marker.into());
        }
        self.canvas.describe_anew();
        if !self.segment_exists && self.canvas.stream.segment > 0 {
            self.canvas.carry_over(self.now);
        }
        self.canvas.repair();
        if let Some((time, lost_events)) = self.untold_loss.filter(|&(_, lost)| lost > 0) {
            let text = Name::new(&format!(
                "{lost_events} events lost: the trace file could not take them"
            ));
            self.canvas.draw(&Event::Notice(&Notice { time, text, lost_events }));
        }
    }

    /// Returns whether the destination took the chunk.
    fn write(&mut self, chunk: Chunk) -> bool {
        let events = chunk.events;
        let accepted = (self.live || !self.refused) && self.destination.write(chunk);
        self.refused |= !accepted;
        *if accepted { &mut self.report.written } else { &mut self.report.dropped } += events;
        accepted
    }

    /// Ends the chunk, and leaves at most `backlog` unwritten. Returns whether later ones can build
    /// on it.
    fn hand_over(&mut self, backlog: usize) -> bool {
        let events = std::mem::take(&mut self.canvas.events);
        let raw = self.canvas.stream.take_chunk(events);
        let accepted = if let Some(threads) = &mut self.deflate_threads {
            threads.send(raw);
            while let Some(chunk) = self.deflate_threads.as_mut().and_then(|it| it.receive(backlog))
            {
                self.write(chunk);
            }
            !self.refused
        } else {
            let chunk = self.deflater.pack(&raw);
            self.write(chunk)
        };
        self.canvas.end_chunk(accepted);
        if accepted {
            self.segment_exists = true;
            self.untold_loss = None;
        } else {
            self.untold_loss.get_or_insert((self.last_flush, 0)).1 += events;
            self.begun = false;
        }
        self.last_flush = self.now;
        accepted
    }

    #[cold]
    fn flush(&mut self) {
        if !self.live && self.deflate_threads.is_none() {
            self.deflate_threads = DeflateThreads::start();
        }
        let last_of_segment = self.destination.segment_is_full();
        if last_of_segment {
            self.canvas.stream.mark(Kind::SegmentEnd);
        }
        if self.hand_over(if last_of_segment { 0 } else { BACKLOG }) && last_of_segment {
            self.destination.next_segment();
            self.canvas.stream.segment += 1;
            (self.begun, self.segment_exists) = (false, false);
        }
        if !self.begun || self.canvas.stream.interned.is_full() {
            self.canvas.restart();
        }
    }

    fn progress(&mut self, now: Timestamp) {
        if self.now == Timestamp::default() {
            self.last_flush = now;
        }
        self.now = now;
        if self.untold_loss.is_some() {
            self.begin();
        }
        let lateness = if self.live { LIVE_LATENESS_NANOS } else { 0 };
        let settled = Timestamp(now.0.saturating_sub(lateness));
        if self.begun {
            self.canvas.draw_in_flight(settled);
        }
        if self.begun && self.live {
            self.canvas.draw_longest_wait(now);
        }
        if self.live
            && self.canvas.stream.pending_bytes() > 0
            && now.since(self.last_flush) >= LIVE_FLUSH_NANOS
        {
            self.flush();
        }
    }
}

impl<D: Destination> Sink for PerfettoExporter<D> {
    #[inline]
    fn accept(&mut self, event: &Event<'_>) {
        match *event {
            Event::Process(_) => {}
            Event::Progress(now) => self.progress(now),
            Event::Clock(pair) => {
                // A sequence states the wall clock once, so a step needs a new one.
                self.canvas.stream.wall_clock = Some(pair);
                self.canvas.restart();
            }
            _ => {
                self.begin();
                self.canvas.draw(event);
            }
        }
        if self.canvas.stream.pending_bytes() >= CHUNK_BYTES {
            self.flush();
        }
    }

    fn wants_hotspots(&self) -> bool {
        false
    }
}
