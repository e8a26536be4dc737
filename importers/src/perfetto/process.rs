//! The packets of one process: its tracks, and the pairing of each slice's begin and end.

use std::path::Path;

use foldhash::HashMap;
use roctap_protos::marker::Kind;
use roctap_protos::track_event::Type;
use roctap_protos::{
    BOOTTIME, ClockSnapshot, Marker, REALTIME, TracePacket, TrackDescriptor, TrackEvent,
};
use roctap_timeline::{
    ClockPair, Frame, Gpu, GpuId, Location, Name, Notice, Place, Process, Rank, StreamId, ThreadId,
    Timestamp, UnixNanos, Value, WaveState,
};

use super::sequence::Sequence;
use super::slices::{Owner, Slice, Slices};
use crate::sdk_names;
use crate::store::{AgentKey, CounterRow, OccupancyRow, SampleRow, Store, index_for};

#[derive(Default)]
struct Track {
    owner: Owner,
    name: String,
    open: Vec<Slice>,
}

/// Where a reader is in a trace of roctap's.
struct Segment {
    process: u64,
    number: u32,
    /// The marker that came last.
    state: Kind,
}

#[derive(Default)]
pub(super) struct Reader {
    slices: Slices,
    segment: Option<Segment>,
    sequences: HashMap<u32, Sequence>,
    tracks: HashMap<u64, Track>,
    /// What a merge added to the ids of the process and its threads.
    id_offset: u32,
    latest: u64,
    is_incomplete: bool,
    counters: HashMap<Name, u32>,
    locations: HashMap<Vec<Name>, u32>,
}

impl Reader {
    pub(super) fn new(path: &Path, begin: Option<&Marker>) -> Self {
        let mut store = Store::new(path);
        if let Some(begin) = begin {
            store.setting.process = Process {
                pid: begin.pid(),
                name: begin.program().into(),
                host: begin.host.clone(),
                boot_id: begin.boot_id.clone(),
                rank: begin.rank.map(|index| Rank { index, world_size: begin.world_size }),
                job: begin.job.clone(),
                simulated: begin.simulated(),
                traces_calls: begin.traces_calls(),
                copy_of: Some(begin.copy_of.unwrap_or(begin.process)),
            };
        }
        Self { slices: Slices::new(store, begin.is_some()), ..Self::default() }
    }

    /// Whether `begin` starts the next segment of this process.
    pub(super) fn goes_on_in(&self, begin: &Marker) -> bool {
        self.segment.as_ref().is_some_and(|segment| {
            (segment.process, segment.number.wrapping_add(1), segment.state)
                == (begin.process, begin.segment, Kind::SegmentEnd)
        })
    }

    pub(super) fn begin_segment(&mut self, path: &Path, begin: &Marker) {
        self.slices.store.path = path.into();
        if self.segment.is_none() && begin.segment > 0 {
            self.lacks_a_part(format!(
                "{}: the segment before it is not among the inputs",
                path.display()
            ));
        }
        self.segment =
            Some(Segment { process: begin.process, number: begin.segment, state: Kind::Begin });
    }

    pub(super) fn cut_off(&mut self, warning: String) {
        self.lacks_a_part(warning);
        self.segment = None;
    }

    /// The notice keeps that known in whatever is made of this trace.
    fn lacks_a_part(&mut self, warning: String) {
        self.slices.store.warnings.push(warning);
        self.slices.store.setting.process.copy_of = None;
        self.is_incomplete = true;
    }

    pub(super) fn finish(mut self) -> Store {
        let mut tracks: Vec<(u64, Track)> = self.tracks.drain().collect();
        tracks.sort_unstable_by_key(|(uuid, _)| *uuid);
        for (_, track) in tracks {
            for slice in track.open {
                self.slices
                    .add(&Slice { end: self.latest, still_open: true, ..slice }, track.owner);
            }
        }
        let cause = match self.segment.as_ref().map(|segment| segment.state) {
            None | Some(Kind::End) => None,
            Some(Kind::SegmentEnd) => {
                Some("the run goes on in a segment that is not among the inputs")
            }
            Some(_) => Some(
                "the trace has no end marker; its process was killed, could not write, or is still running",
            ),
        };
        if let Some(cause) = cause {
            self.lacks_a_part(format!("{}: {cause}", self.slices.store.path.display()));
        }
        if self.is_incomplete && self.latest != 0 {
            self.slices.store.add_notice(self.latest, Notice::INCOMPLETE, 0);
        }
        self.slices.store
    }

    pub(super) fn packet(&mut self, packet: &TracePacket) {
        if let (Some(marker), Some(segment)) = (packet.marker(), &mut self.segment) {
            segment.state = marker.kind();
        }
        if let Some(snapshot) = &packet.clock_snapshot {
            self.anchor(snapshot);
        }
        if let Some(descriptor) = &packet.track_descriptor {
            self.describe(descriptor);
        }
        let Some(id) = packet.trusted_packet_sequence_id else { return };
        // roctap never returns to an earlier sequence.
        if self.segment.is_some() && !self.sequences.contains_key(&id) {
            self.sequences.clear();
        }
        let time = self.sequences.entry(id).or_default().advance(packet);
        if let Some(event) = &packet.track_event {
            self.event(id, event, time);
        } else if let Some(sample) = &packet.perf_sample {
            let frames = self.sequences[&id].callstack(sample.callstack_iid());
            self.sample(frames, time);
        }
    }

    fn anchor(&mut self, snapshot: &ClockSnapshot) {
        let read = |id| snapshot.clocks.iter().find(|clock| clock.clock_id() == id)?.timestamp;
        if let (Some(boot), Some(unix)) = (read(BOOTTIME), read(REALTIME)) {
            let pair = ClockPair { boot: Timestamp(boot), unix: UnixNanos(unix) };
            self.slices.store.setting.anchor.get_or_insert(pair);
        }
    }

    fn describe(&mut self, descriptor: &TrackDescriptor) {
        let Store { setting, gpus, .. } = &mut self.slices.store;
        let parent = self.tracks.get(&descriptor.parent_uuid());
        let mut owner = parent.map(|parent| parent.owner).unwrap_or_default();
        let name = descriptor.name();
        match (&descriptor.process, &mut setting.process) {
            (Some(described), process) if self.segment.is_some() => {
                self.id_offset = described.pid().cast_unsigned().wrapping_sub(process.pid.max(1));
            }
            (Some(described), process) => {
                process.pid = described.pid().cast_unsigned();
                process.name = sdk_names::program_name(described.process_name());
            }
            (None, _) => {}
        }
        if let Some(thread) = &descriptor.thread {
            owner.thread = thread.tid().cast_unsigned().wrapping_sub(self.id_offset);
            setting.thread_names.extend(
                thread.thread_name.iter().map(|name| (ThreadId(owner.thread), Name::new(name))),
            );
        }
        if let Some((number, details)) = numbered(name, "GPU ") {
            owner.gpu = Some(number);
            gpus.retain(|known| known.id.0 != number);
            gpus.push(gpu(GpuId(number), details));
        } else if let Some((number, Some(name))) = numbered(name, "Stream ") {
            setting.stream_names.insert(StreamId(number), Name::new(name));
        }
        for (place, prefix) in
            owner.seat.iter_mut().zip(["Shader engine ", "CU ", "SIMD ", "Wave "])
        {
            *place = numbered(name, prefix).map_or(*place, |(number, _)| number);
        }
        owner.starts_and_stops = name == "Start/stop ranges";
        let track = self.tracks.entry(descriptor.uuid()).or_default();
        (track.owner, track.name) = (owner, name.into());
    }

    fn event(&mut self, sequence: u32, event: &TrackEvent, time: u64) {
        let sequence = &self.sequences[&sequence];
        let track = self.tracks.entry(sequence.track(event)).or_default();
        let arguments =
            event.debug_annotations.iter().filter_map(|annotation| sequence.argument(annotation));
        match event.r#type.map(|_| event.r#type()) {
            Some(Type::SliceEnd) => {
                let Some(mut slice) = track.open.pop() else { return };
                for (name, value) in arguments {
                    slice.arguments.retain(|(earlier, _)| *earlier != name);
                    slice.arguments.push((name, value));
                }
                self.slices.add(&Slice { end: time, ..slice }, track.owner);
            }
            Some(kind @ (Type::SliceBegin | Type::Instant)) => {
                let [category, name] = [sequence.category(event), sequence.name(event)]
                    .map(|text| text.unwrap_or_else(|| Name::new("")));
                // A slice that goes on from an earlier segment says when it began.
                let mut arguments: Vec<_> = arguments.collect();
                let time = match arguments.pop_if(|(name, _)| name.as_str() == "began_ns") {
                    Some((_, Value::Unsigned(began))) => began,
                    _ => time,
                };
                if let Some(segment) =
                    self.segment.as_mut().filter(|segment| segment.state == Kind::CarriedOver)
                {
                    if kind == Type::SliceBegin
                        && track.open.iter().any(|open| (open.start, &open.name) == (time, &name))
                    {
                        return;
                    }
                    segment.state = Kind::Begin;
                }
                let instant = kind == Type::Instant;
                let slice = Slice {
                    category,
                    name,
                    arguments,
                    start: time,
                    end: time,
                    instant,
                    still_open: false,
                };
                if instant { self.slices.add(&slice, track.owner) } else { track.open.push(slice) }
            }
            Some(Type::Counter) if self.segment.is_none() => {
                return self.slices.store.leave_out("point of a counter track", 1);
            }
            Some(Type::Counter) if track.name == "Resident waves" => {
                self.slices.store.waves.occupancy.push(OccupancyRow {
                    time,
                    gpu: track.owner.gpu.unwrap_or(0),
                    waves: event.counter_value() as u32,
                    engine: track.owner.seat[0].into(),
                });
            }
            // roctap's other counters follow from the slices.
            Some(Type::Counter) if let Some(value) = event.double_counter_value => {
                let store = &mut self.slices.store;
                let name = index_for(
                    &mut self.counters,
                    Name::new(&track.name),
                    &mut store.tables.counters,
                    Name::clone,
                );
                let agent = track
                    .owner
                    .gpu
                    .map(|gpu| store.agents.id(AgentKey::Gpu(gpu)))
                    .unwrap_or_default();
                store.add_counter(CounterRow { start: time, end: time, value, name, agent });
            }
            Some(Type::Counter) => {}
            _ => return,
        }
        self.latest = self.latest.max(time);
    }

    /// The frames are kernel, functions, source line, instruction and state, as far as known.
    fn sample(&mut self, mut frames: Vec<Name>, time: u64) {
        let named = |name: &Name| {
            WaveState::STALLS
                .into_iter()
                .chain([WaveState::Issued])
                .find(|state| state.label() == &**name)
        };
        let state = frames.last().and_then(named);
        frames.truncate(frames.len() - usize::from(state.is_some()));
        let store = &mut self.slices.store;
        let location =
            index_for(&mut self.locations, frames, &mut store.tables.locations, |frames| {
                location(frames)
            });
        let state = state.unwrap_or(WaveState::Unknown) as u32;
        store.add_sample(SampleRow { time, location, state, ..SampleRow::default() });
    }
}

fn location(names: &[Name]) -> Location {
    let line = |name: &Name| {
        name.rsplit_once(':').and_then(|(file, line)| Some((Name::new(file), line.parse().ok()?)))
    };
    let mut names = names.to_vec();
    // An instruction such as `global_load v1, v0 offset:8` can look like a source line.
    let is_instruction = names.len() > 1
        && names.last().is_some_and(|name| name.contains(", ") || line(name).is_none());
    let instruction = names.pop_if(|_| is_instruction);
    let line = names.pop_if(|name| line(name).is_some()).as_ref().and_then(line);
    let mut frames: Vec<Frame> =
        names.into_iter().map(|name| Frame { function: Some(name), line: None }).collect();
    if let Some(innermost) = frames.last_mut() {
        innermost.line = line;
    }
    Location::new(Place { frames, instruction, address: None })
}

/// The parts of a track name such as `Stream 3 (name)`.
fn numbered<'a, N: std::str::FromStr>(name: &'a str, prefix: &str) -> Option<(N, Option<&'a str>)> {
    let rest = name.strip_prefix(prefix)?;
    Some(match rest.split_once(" (") {
        Some((number, details)) => (number.parse().ok()?, details.strip_suffix(')')),
        None => (rest.parse().ok()?, None),
    })
}

/// `details` are those that are known of name, model, architecture and PCI address.
fn gpu(id: GpuId, details: Option<&str>) -> Gpu {
    let mut details: Vec<&str> =
        details.into_iter().flat_map(|details| details.split(", ")).collect();
    let pci_address = details.pop_if(|last| last.matches(':').count() == 2).map(Into::into);
    let architecture = details.pop_if(|last| last.starts_with("gfx")).map(Into::into);
    let model = details.pop_if(|last| !last.starts_with("Agent ")).map(Into::into);
    Gpu {
        id,
        model,
        architecture,
        pci_address,
        name: (!details.is_empty()).then(|| details.join(", ")),
    }
}
