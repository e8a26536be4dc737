//! The tree of tracks. A track is described when it is first used, and again wherever the earlier
//! description may be missing.

mod layout;

use foldhash::{HashMap, HashSet};
use roctap_protos::TracePacket;
use roctap_timeline::{Gpu, GpuId, Interval, Name, Process, StreamId, ThreadId, Timestamp};

use crate::lanes::{FlatLane, NestedLane, OPEN};
use crate::stream::{Stream, TrackRef};
pub(crate) use layout::Key;
use layout::{UNKNOWN_THREAD, process_packets};

/// Beyond this many, tracks and names are forgotten; a track that comes back is a new one of the
/// same name, which the UI shows as one with the old.
const MOST_REMEMBERED: usize = 16_384;
/// Beyond this many lanes of a track, the first is replaced.
const MOST_LANES: usize = 512;
/// A thread's uuid is the process's plus one plus its id, so that it outlasts the thread. The other
/// tracks' follow.
const THREAD_UUIDS: u64 = 1 << 32;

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
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) key: Key,
    pub(crate) track: TrackRef,
    /// On a thread's own track, the open slices up to and with this one; elsewhere 0.
    level: usize,
}

pub(crate) struct Tracks {
    process_uuid: u64,
    process_packets: Vec<TracePacket>,
    pub(crate) pid: u32,
    id_offset: u32,
    uuids_used: u64,
    epoch: u64,
    tracks: HashMap<Key, Track>,
    forget_at: usize,
    gpu_names: HashMap<GpuId, String>,
    gpus_with_streams: HashSet<Option<GpuId>>,
    thread_names: HashMap<ThreadId, Name>,
    stream_names: HashMap<StreamId, Name>,
}

impl Tracks {
    /// `id_offset` is added to the pid and to thread ids.
    pub(crate) fn new(process: &Process, process_uuid: u64, id_offset: u32) -> Self {
        // Perfetto keeps pid 0 for the idle task.
        let pid = process.pid.max(1).wrapping_add(id_offset);
        Self {
            process_uuid,
            process_packets: process_packets(process, pid, process_uuid),
            pid,
            id_offset,
            uuids_used: THREAD_UUIDS,
            epoch: 1,
            tracks: HashMap::default(),
            forget_at: MOST_REMEMBERED,
            gpu_names: HashMap::default(),
            gpus_with_streams: HashSet::default(),
            thread_names: HashMap::default(),
            stream_names: HashMap::default(),
        }
    }

    /// Describes the process, and makes every other track be described again.
    pub(crate) fn describe_anew(&mut self, stream: &mut Stream) {
        self.epoch += 1;
        self.process_packets.iter().for_each(|packet| stream.put_plain(packet));
    }

    pub(crate) fn tid(&self, thread: ThreadId) -> u32 {
        if thread == UNKNOWN_THREAD { self.pid } else { thread.0.wrapping_add(self.id_offset) }
    }

    #[inline]
    pub(crate) fn first_lane(&mut self, stream: &mut Stream, key: &Key) -> TrackRef {
        self.lane(stream, key, |track| (!track.lanes.is_empty()).then_some(0))
    }

    /// A lane of the track on which `slice` overlaps nothing.
    #[inline]
    pub(crate) fn flat(&mut self, stream: &mut Stream, key: &Key, slice: Interval) -> TrackRef {
        self.lane(stream, key, |track| {
            track.lanes.iter_mut().position(|lane| lane.flat.take(slice))
        })
    }

    /// Like [`Self::flat`], for a slice whose end is not known yet.
    pub(crate) fn flat_and_open(
        &mut self,
        stream: &mut Stream,
        key: Key,
        start: Timestamp,
    ) -> Place {
        Place { track: self.flat(stream, &key, Interval { start, end: OPEN }), key, level: 0 }
    }

    /// The thread's own track if `slice` nests there, or else a lane beside it.
    #[inline]
    pub(crate) fn on_thread(
        &mut self,
        stream: &mut Stream,
        thread: ThreadId,
        slice: Interval,
    ) -> Place {
        let (key, mut nests, mut level) = (Key::Thread(thread), false, 0);
        let track = self.lane(stream, &key, |track| {
            track.lanes.first()?;
            nests = track.nested.take(slice);
            level = track.nested.open();
            Some(0)
        });
        if nests {
            return Place { key, track, level };
        }
        let key = Key::Overlapping(thread);
        Place { track: self.flat(stream, &key, slice), key, level: 0 }
    }

    /// Describes a lane that an open slice is on, if need be.
    pub(crate) fn revisit(&mut self, stream: &mut Stream, place: &Place) {
        let index = self
            .tracks
            .get(&place.key)
            .and_then(|track| track.lanes.iter().position(|lane| lane.uuid == place.track.uuid));
        match index {
            Some(index) => _ = self.lane(stream, &place.key, |_| Some(index)),
            None => self.describe(stream, &place.key, place.track.uuid),
        }
    }

    /// A time from `earliest` on at which the slices open at `place` can begin again, inside none
    /// of the others.
    pub(crate) fn cut(&mut self, place: &Place, earliest: Timestamp) -> Timestamp {
        match self.tracks.get_mut(&place.key) {
            Some(track) if matches!(place.key, Key::Thread(_)) => track.nested.cut(earliest),
            _ => earliest,
        }
    }

    /// Ends the slice that is open at `place`, unless one inside it is open too. Returns whether it did.
    #[inline]
    pub(crate) fn close(&mut self, place: &Place, end: Timestamp) -> bool {
        let Some(track) = self.tracks.get_mut(&place.key) else { return true };
        if track.nested.open() > place.level {
            return false;
        } else if let Key::Thread(_) = place.key {
            track.nested.close(end);
        } else if let Some(lane) = track.lanes.iter_mut().find(|lane| lane.uuid == place.track.uuid)
        {
            lane.flat.close(end);
        }
        true
    }

    /// The lane that `choose` picks; lanes are added until it picks one.
    #[inline]
    fn lane(
        &mut self,
        stream: &mut Stream,
        key: &Key,
        mut choose: impl FnMut(&mut Track) -> Option<usize>,
    ) -> TrackRef {
        loop {
            if let Some(track) = self.tracks.get_mut(key)
                && let Some(index) = choose(track)
            {
                let lane = &mut track.lanes[index];
                let uuid = lane.uuid;
                if std::mem::replace(&mut lane.described, self.epoch) != self.epoch {
                    self.describe(stream, key, uuid);
                }
                return TrackRef { uuid, section: key.section() };
            }
            self.add_lane(key);
        }
    }

    #[cold]
    fn add_lane(&mut self, key: &Key) {
        if self.tracks.len() >= self.forget_at {
            self.tracks.retain(|key, track| {
                !key.is_endless()
                    || track.nested.open() > 0
                    || track.lanes.iter().any(|lane| lane.flat.is_open())
            });
            self.forget_at = self.tracks.len() + MOST_REMEMBERED;
        }
        self.uuids_used += 1;
        let number = match *key {
            Key::Thread(thread) => 1 + u64::from(thread.0),
            _ => self.uuids_used,
        };
        if let Key::Stream(gpu, _) = *key {
            self.gpus_with_streams.insert(gpu);
        }
        let lanes = &mut self.tracks.entry(key.clone()).or_default().lanes;
        if lanes.len() >= MOST_LANES {
            lanes.remove(0);
        }
        lanes.push(Lane {
            uuid: self.process_uuid + number,
            described: 0,
            flat: FlatLane::default(),
        });
    }

    pub(crate) fn name_gpu(&mut self, stream: &mut Stream, gpu: &Gpu) {
        let details = [&gpu.name, &gpu.model, &gpu.architecture, &gpu.pci_address];
        let details: Vec<&str> = details.into_iter().flatten().map(String::as_str).collect();
        if !details.is_empty() {
            self.gpu_names.insert(gpu.id, format!("GPU {} ({})", gpu.id.0, details.join(", ")));
            self.describe_again(stream, &Key::Gpu(gpu.id));
        }
    }

    pub(crate) fn name_thread(&mut self, stream: &mut Stream, thread: ThreadId, name: &Name) {
        self.thread_names.insert(thread, name.clone());
        self.describe_again(stream, &Key::Thread(thread));
    }

    /// Perfetto cannot rename a track that has lanes, so later work goes on a new one.
    pub(crate) fn name_stream(&mut self, id: StreamId, name: &Name) {
        if self.stream_names.len() >= MOST_REMEMBERED {
            self.stream_names.clear();
        }
        if self.stream_names.insert(id, name.clone()).as_ref() != Some(name) {
            for &gpu in &self.gpus_with_streams {
                self.tracks.remove(&Key::Stream(gpu, id));
            }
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
}
