//! Which tracks there are: their names, their order and their descriptors.

use roctap_protos::counter_descriptor::Unit;
use roctap_protos::track_descriptor::{Merging, Ordering, ProcessOrdering};
use roctap_protos::{
    CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TracePacket, TrackDescriptor,
};
use roctap_timeline::{GpuId, Name, Process, StreamId, ThreadId};

use super::Tracks;
use crate::stream::{Section, Stream};

/// What a recording gives for a thread that it does not know.
pub(super) const UNKNOWN_THREAD: ThreadId = ThreadId(0);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Notices,
    LongestWait,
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

impl Key {
    #[inline]
    pub(super) fn section(&self) -> Section {
        match self {
            Self::Notices
            | Self::Thread(_)
            | Self::Overlapping(_)
            | Self::StartStopRanges(_)
            | Self::Transfers(_) => Section::Host,
            Self::LongestWait
            | Self::InFlight(_)
            | Self::MemoryInUse(_)
            | Self::Counter(..)
            | Self::Occupancy(..) => Section::Counters,
            _ => Section::Gpu,
        }
    }

    /// Whether a program can have any number of such tracks.
    pub(super) fn is_endless(&self) -> bool {
        matches!(self.section(), Section::Host)
            || matches!(self, Self::Stream(..) | Self::Queue(..) | Self::Counter(..))
    }

    /// What the UI's help icon says, where the name does not tell.
    fn explanation(&self) -> Option<&'static str> {
        Some(match self {
            Self::Notices => "Pauses and losses of the trace",
            Self::LongestWait => "The age of the oldest call or waiting work that has not ended",
            Self::Overlapping(_) => "Slices that cross another of the thread",
            Self::GpuRanges(..) => "Each ROCTx range, over the work that it launched on this GPU",
            Self::Waiting(_) => "The oldest work of a stream on which nothing finished for 100 ms",
            Self::InFlight(_) => "Launched and not finished; running, if launches are not recorded",
            _ => return None,
        })
    }
}

fn packet(descriptor: TrackDescriptor) -> TracePacket {
    TracePacket { track_descriptor: Some(descriptor), ..TracePacket::default() }
}

/// The packets that describe a process, whose track has `uuid`.
pub(super) fn process_packets(process: &Process, pid: u32, uuid: u64) -> Vec<TracePacket> {
    let mut name = process.name.clone();
    if let Some(rank) = process.rank {
        name = format!("rank {}: {name}", rank.index);
        name.extend(process.host.iter().map(|host| format!(" on {host}")));
    }
    if process.simulated {
        name.push_str(" (simulated GPU)");
    }
    let own = TrackDescriptor {
        uuid: Some(uuid),
        process: Some(ProcessDescriptor { pid: Some(pid as i32), process_name: Some(name) }),
        sibling_order_rank: process.rank.map(|rank| rank.index as i32),
        ..TrackDescriptor::default()
    };
    // Without this the UI sorts ranks by their number of slices.
    let root = process.rank.map(|_| TrackDescriptor {
        uuid: Some(0),
        process_ordering: Some(ProcessOrdering::ByRank.into()),
        ..TrackDescriptor::default()
    });
    root.into_iter().chain([own]).map(packet).collect()
}

impl Tracks {
    #[cold]
    pub(super) fn describe(&mut self, stream: &mut Stream, key: &Key, uuid: u64) {
        let mut descriptor = TrackDescriptor { uuid: Some(uuid), ..TrackDescriptor::default() };
        if let Key::Thread(thread) = *key
            && thread != UNKNOWN_THREAD
        {
            let thread_name = self.thread_names.get(&thread).map(ToString::to_string);
            descriptor.thread = Some(ThreadDescriptor {
                pid: Some(self.pid as i32),
                tid: Some(self.tid(thread) as i32),
                thread_name,
            });
            return stream.put_plain(&packet(descriptor));
        }
        let (parent, rank, name) = self.position(key);
        descriptor.parent_uuid =
            Some(parent.map_or(stream.process, |parent| self.first_lane(stream, &parent).uuid));
        descriptor.sibling_order_rank = Some(rank.min(i32::MAX as u64) as i32);
        descriptor.name = Some(name);
        descriptor.description = key.explanation().map(Into::into);
        let counter = |unit: Option<Unit>| Some(CounterDescriptor { unit: unit.map(Into::into) });
        match key {
            Key::Gpu(_) | Key::Engine(..) | Key::Cu(..) | Key::Simd(..) => {
                descriptor.set_child_ordering(Ordering::Explicit);
                // Perfetto lets only such a track be renamed.
                descriptor.set_sibling_merge_behavior(Merging::Never);
            }
            Key::InFlight(_) | Key::Occupancy(..) => {
                descriptor.counter = counter(Some(Unit::Count))
            }
            Key::MemoryInUse(_) => descriptor.counter = counter(Some(Unit::SizeBytes)),
            Key::LongestWait => descriptor.counter = counter(Some(Unit::TimeNs)),
            Key::Counter(..) => descriptor.counter = counter(None),
            _ => {}
        }
        stream.define(&packet(descriptor));
    }

    /// The track's parent (`None` for the process), its rank among its siblings, and its name.
    fn position(&self, key: &Key) -> (Option<Key>, u64, String) {
        const WORK: u64 = 100;
        const BELOW_WORK: u64 = 1 << 30;
        let on = |gpu: Option<GpuId>| gpu.map(Key::Gpu);
        match *key {
            Key::Notices => (None, 0, "roctap".into()),
            Key::LongestWait => (None, 0, "Longest wait".into()),
            Key::Thread(_) => (None, 0, "Unknown thread".into()),
            Key::Overlapping(thread) => (Some(Key::Thread(thread)), 0, "Overlapping".into()),
            Key::StartStopRanges(thread) => {
                (Some(Key::Thread(thread)), 0, "Start/stop ranges".into())
            }
            Key::Transfers(thread) => (Some(Key::Thread(thread)), 0, "UCX transfers".into()),
            Key::Gpu(gpu) => (
                None,
                gpu.0.into(),
                self.gpu_names.get(&gpu).cloned().unwrap_or_else(|| format!("GPU {}", gpu.0)),
            ),
            Key::GpuRanges(gpu, 0) => (on(Some(gpu)), 0, "Ranges".into()),
            Key::GpuRanges(gpu, depth) => {
                (on(Some(gpu)), depth.into(), format!("Ranges, level {}", depth + 1))
            }
            Key::Stream(gpu, id) => {
                let name =
                    self.stream_names.get(&id).map(|name| format!(" ({name})")).unwrap_or_default();
                (on(gpu), WORK + id.0.min(BELOW_WORK / 4), format!("Stream {}{name}", id.0))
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
