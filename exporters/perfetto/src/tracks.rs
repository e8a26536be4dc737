//! The tree of tracks. A track is described when it is first used, and again wherever the earlier
//! description may be missing.

use foldhash::HashMap;
use roctap_protos::counter_descriptor::Unit;
use roctap_protos::track_descriptor::Ordering;
use roctap_protos::{
    CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TracePacket, TrackDescriptor,
};
use roctap_timeline::{Gpu, GpuId, Interval, Name, Process, StreamId, ThreadId, Timestamp};

use crate::lanes::{FlatLane, NestedLane};
use crate::stream::{Stream, random};

/// Beyond this many, tracks and names are forgotten; a track that comes back is a new one of the
/// same name, which the UI shows as one with the old.
const MOST_REMEMBERED: usize = 16_384;
/// Beyond this many lanes of a track, the first is replaced.
const MOST_LANES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Notices,
    Thread(ThreadId),
    /// What does not nest with the rest of the thread.
    Overlapping(ThreadId),
    StartStopRanges(ThreadId),
    Transfers(ThreadId),
    Gpu(GpuId),
    GpuRanges(GpuId, u32),
    Stream(Option<GpuId>, StreamId),
    Queue(Option<GpuId>, u64),
    Copies(Option<GpuId>),
    Waiting(Option<GpuId>),
    Allocations(Option<GpuId>),
    InFlight(Option<GpuId>),
    MemoryInUse(GpuId),
    Counter(Option<GpuId>, Name),
    Engine(GpuId, u8),
    Occupancy(GpuId, u8),
    Cu(GpuId, u8, u8),
    Simd(GpuId, u8, u8, u8),
    Wave(GpuId, u8, u8, u8, u8),
    Instructions(GpuId, u8, u8, u8, u8),
}

struct Lane {
    uuid: u64,
    /// The epoch in which it was described.
    described: u64,
    flat: FlatLane,
}

/// Lanes share a name and a parent, so the UI draws them as one track.
#[derive(Default)]
struct Track {
    lanes: Vec<Lane>,
    nested: NestedLane,
}

/// Where a slice was put.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) key: Key,
    pub(crate) uuid: u64,
}

pub(crate) struct Tracks {
    pub(crate) process_uuid: u64,
    process_name: String,
    pub(crate) pid: u32,
    id_offset: u32,
    uuids_used: u64,
    epoch: u64,
    tracks: HashMap<Key, Track>,
    forget_at: usize,
    gpus: HashMap<GpuId, String>,
    thread_names: HashMap<ThreadId, Name>,
    stream_names: HashMap<StreamId, Name>,
}

impl Tracks {
    /// `id_offset` is added to the pid and to thread ids.
    pub(crate) fn new(process: &Process, id_offset: u32) -> Self {
        let mut process_name = process.name.clone();
        if let Some(rank) = process.rank {
            process_name = format!("rank {}: {process_name}", rank.index);
            process_name.extend(process.host.iter().map(|host| format!(" on {host}")));
        }
        if process.simulated {
            process_name.push_str(" (simulated GPU)");
        }
        Self {
            process_uuid: random() >> 8,
            process_name,
            // Perfetto keeps pid 0 for the idle task.
            pid: process.pid.max(1).wrapping_add(id_offset),
            id_offset,
            uuids_used: 0,
            epoch: 1,
            tracks: HashMap::default(),
            forget_at: MOST_REMEMBERED,
            gpus: HashMap::default(),
            thread_names: HashMap::default(),
            stream_names: HashMap::default(),
        }
    }

    /// Describes the process, and makes every other track be described again.
    pub(crate) fn describe_anew(&mut self, stream: &mut Stream) {
        self.epoch += 1;
        let process = ProcessDescriptor {
            pid: Some(self.pid as i32),
            process_name: Some(self.process_name.clone()),
        };
        let descriptor = TrackDescriptor {
            uuid: Some(self.process_uuid),
            process: Some(process),
            ..TrackDescriptor::default()
        };
        stream.put_plain(&TracePacket {
            track_descriptor: Some(descriptor),
            ..TracePacket::default()
        });
    }

    pub(crate) fn tid(&self, thread: ThreadId) -> u32 {
        if thread.0 == 0 { self.pid } else { thread.0.wrapping_add(self.id_offset) }
    }

    /// The track's first lane.
    pub(crate) fn uuid(&mut self, stream: &mut Stream, key: &Key) -> u64 {
        self.lane(stream, key, |track| (!track.lanes.is_empty()).then_some(0))
    }

    /// A lane of the track on which `slice` overlaps nothing.
    #[inline]
    pub(crate) fn flat(&mut self, stream: &mut Stream, key: &Key, slice: Interval) -> u64 {
        self.lane(stream, key, |track| {
            track.lanes.iter_mut().position(|lane| lane.flat.take(slice))
        })
    }

    /// The thread's own track if `slice` nests there, or else a lane beside it.
    #[inline]
    pub(crate) fn on_thread(
        &mut self,
        stream: &mut Stream,
        thread: ThreadId,
        slice: Interval,
    ) -> Place {
        let (key, mut nests) = (Key::Thread(thread), false);
        let uuid = self.lane(stream, &key, |track| {
            track.lanes.first()?;
            nests = track.nested.take(slice);
            Some(0)
        });
        if nests {
            return Place { key, uuid };
        }
        let key = Key::Overlapping(thread);
        Place { uuid: self.flat(stream, &key, slice), key }
    }

    /// Describes a lane that an open slice is on, if need be.
    pub(crate) fn revisit(&mut self, stream: &mut Stream, place: &Place) {
        let index = self
            .tracks
            .get(&place.key)
            .and_then(|track| track.lanes.iter().position(|lane| lane.uuid == place.uuid));
        match index {
            Some(index) => drop(self.lane(stream, &place.key, |_| Some(index))),
            None => self.describe(stream, &place.key, place.uuid),
        }
    }

    /// Ends the slice that is open at `place`.
    pub(crate) fn close(&mut self, place: &Place, end: Timestamp) {
        let Some(track) = self.tracks.get_mut(&place.key) else { return };
        if let Key::Thread(_) = place.key {
            track.nested.close(end);
        } else if let Some(lane) = track.lanes.iter_mut().find(|lane| lane.uuid == place.uuid) {
            lane.flat.close(end);
        }
    }

    /// The lane that `choose` picks; lanes are added until it picks one.
    #[inline]
    fn lane(
        &mut self,
        stream: &mut Stream,
        key: &Key,
        mut choose: impl FnMut(&mut Track) -> Option<usize>,
    ) -> u64 {
        loop {
            if let Some(track) = self.tracks.get_mut(key)
                && let Some(index) = choose(track)
            {
                let lane = &mut track.lanes[index];
                let uuid = lane.uuid;
                if std::mem::replace(&mut lane.described, self.epoch) != self.epoch {
                    self.describe(stream, key, uuid);
                }
                return uuid;
            }
            self.add_lane(key);
        }
    }

    #[cold]
    fn add_lane(&mut self, key: &Key) {
        if self.tracks.len() >= self.forget_at {
            let endless =
                |key: &Key| matches!(key, Key::Stream(..) | Key::Queue(..) | Key::Counter(..));
            self.tracks.retain(|key, track| {
                !endless(key) || track.lanes.iter().any(|lane| lane.flat.is_open())
            });
            self.forget_at = self.tracks.len() + MOST_REMEMBERED;
        }
        self.uuids_used += 1;
        let lanes = &mut self.tracks.entry(key.clone()).or_default().lanes;
        if lanes.len() >= MOST_LANES {
            lanes.remove(0);
        }
        lanes.push(Lane {
            uuid: self.process_uuid + self.uuids_used,
            described: 0,
            flat: FlatLane::default(),
        });
    }

    pub(crate) fn name_gpu(&mut self, stream: &mut Stream, gpu: &Gpu) {
        let details = [&gpu.name, &gpu.model, &gpu.architecture, &gpu.pci_address];
        let details: Vec<&str> = details.into_iter().flatten().map(String::as_str).collect();
        if !details.is_empty() {
            self.gpus.insert(gpu.id, format!("GPU {} ({})", gpu.id.0, details.join(", ")));
            self.describe_again(stream, &Key::Gpu(gpu.id));
        }
    }

    pub(crate) fn name_thread(&mut self, stream: &mut Stream, thread: ThreadId, name: &Name) {
        self.thread_names.insert(thread, name.clone());
        self.describe_again(stream, &Key::Thread(thread));
    }

    pub(crate) fn name_stream(&mut self, stream: &mut Stream, id: StreamId, name: &Name) {
        if self.stream_names.len() >= MOST_REMEMBERED {
            self.stream_names.clear();
        }
        self.stream_names.insert(id, name.clone());
        for gpu in self.gpus.keys().copied().map(Some).chain([None]).collect::<Vec<_>>() {
            self.describe_again(stream, &Key::Stream(gpu, id));
        }
    }

    pub(crate) fn end_thread(&mut self, thread: ThreadId) {
        self.thread_names.remove(&thread);
        for key in [
            Key::Thread(thread),
            Key::Overlapping(thread),
            Key::StartStopRanges(thread),
            Key::Transfers(thread),
        ] {
            self.tracks.remove(&key);
        }
    }

    fn describe_again(&mut self, stream: &mut Stream, key: &Key) {
        let lanes = self.tracks.get(key).into_iter().flat_map(|track| &track.lanes);
        for uuid in lanes
            .filter(|lane| lane.described == self.epoch)
            .map(|lane| lane.uuid)
            .collect::<Vec<_>>()
        {
            self.describe(stream, key, uuid);
        }
    }

    #[cold]
    fn describe(&mut self, stream: &mut Stream, key: &Key, uuid: u64) {
        let mut descriptor = TrackDescriptor { uuid: Some(uuid), ..TrackDescriptor::default() };
        if let Key::Thread(thread) = *key {
            let thread_name = self.thread_names.get(&thread).map(ToString::to_string);
            descriptor.thread = Some(ThreadDescriptor {
                pid: Some(self.pid as i32),
                tid: Some(self.tid(thread) as i32),
                thread_name,
            });
            return stream.put_plain(&TracePacket {
                track_descriptor: Some(descriptor),
                ..TracePacket::default()
            });
        }
        let (parent, rank, name) = self.position(key);
        descriptor.parent_uuid =
            Some(parent.map_or(self.process_uuid, |parent| self.uuid(stream, &parent)));
        descriptor.sibling_order_rank = Some(rank.min(i32::MAX as u64) as i32);
        descriptor.name = Some(name);
        let counter = |unit: Option<Unit>| Some(CounterDescriptor { unit: unit.map(Into::into) });
        match key {
            Key::Gpu(_) | Key::Engine(..) | Key::Cu(..) | Key::Simd(..) => {
                descriptor.set_child_ordering(Ordering::Explicit)
            }
            Key::InFlight(_) | Key::Occupancy(..) => {
                descriptor.counter = counter(Some(Unit::Count))
            }
            Key::MemoryInUse(_) => descriptor.counter = counter(Some(Unit::SizeBytes)),
            Key::Counter(..) => descriptor.counter = counter(None),
            _ => {}
        }
        stream.put(&TracePacket { track_descriptor: Some(descriptor), ..TracePacket::default() });
    }

    /// The track's parent (`None` for the process), its rank among its siblings, and its name.
    fn position(&self, key: &Key) -> (Option<Key>, u64, String) {
        const WORK: u64 = 100;
        const BELOW_WORK: u64 = 1 << 30;
        let on = |gpu: Option<GpuId>| gpu.map(Key::Gpu);
        match *key {
            Key::Notices | Key::Thread(_) => (None, 0, "roctap".into()),
            Key::Overlapping(thread) => (Some(Key::Thread(thread)), 0, "Overlapping".into()),
            Key::StartStopRanges(thread) => {
                (Some(Key::Thread(thread)), 0, "Start/stop ranges".into())
            }
            Key::Transfers(thread) => (Some(Key::Thread(thread)), 0, "UCX transfers".into()),
            Key::Gpu(gpu) => (
                None,
                gpu.0.into(),
                self.gpus.get(&gpu).cloned().unwrap_or_else(|| format!("GPU {}", gpu.0)),
            ),
            Key::GpuRanges(gpu, 0) => (on(Some(gpu)), 0, "Ranges".into()),
            Key::GpuRanges(gpu, depth) => {
                (on(Some(gpu)), depth.into(), format!("Ranges, level {}", depth + 1))
            }
            Key::Stream(gpu, id) => {
                let name =
                    self.stream_names.get(&id).map(|name| format!(" ({name})")).unwrap_or_default();
                (on(gpu), WORK.saturating_add(id.0), format!("Stream {}{name}", id.0))
            }
            Key::Queue(gpu, queue) => {
                (on(gpu), BELOW_WORK / 2 + queue % 1024, format!("Queue {queue}"))
            }
            Key::Copies(gpu) => (on(gpu), BELOW_WORK, "Copies".into()),
            Key::Waiting(gpu) => (on(gpu), BELOW_WORK + 1, "Launched, not finished".into()),
            Key::InFlight(gpu) => (on(gpu), BELOW_WORK + 2, "Kernels in flight".into()),
            Key::MemoryInUse(gpu) => (on(Some(gpu)), BELOW_WORK + 3, "Memory in use".into()),
            Key::Allocations(None) => (None, 0, "Host allocations".into()),
            Key::Allocations(gpu) => (on(gpu), BELOW_WORK + 4, "Allocations".into()),
            Key::Counter(gpu, ref name) => (on(gpu), BELOW_WORK + 5, name.to_string()),
            Key::Engine(gpu, engine) => (
                on(Some(gpu)),
                BELOW_WORK + 6 + u64::from(engine),
                format!("Shader engine {engine}"),
            ),
            Key::Occupancy(gpu, engine) => {
                (Some(Key::Engine(gpu, engine)), 0, "Resident waves".into())
            }
            Key::Cu(gpu, engine, cu) => {
                (Some(Key::Engine(gpu, engine)), 1 + u64::from(cu), format!("CU {cu}"))
            }
            Key::Simd(gpu, engine, cu, simd) => {
                (Some(Key::Cu(gpu, engine, cu)), simd.into(), format!("SIMD {simd}"))
            }
            Key::Wave(gpu, engine, cu, simd, slot) => (
                Some(Key::Simd(gpu, engine, cu, simd)),
                2 * u64::from(slot),
                format!("Wave {slot}"),
            ),
            Key::Instructions(gpu, engine, cu, simd, slot) => (
                Some(Key::Simd(gpu, engine, cu, simd)),
                2 * u64::from(slot) + 1,
                format!("Wave {slot} instructions"),
            ),
        }
    }
}
