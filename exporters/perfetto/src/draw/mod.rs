//! What each event looks like.

mod arrows;
mod gpu;
mod host;
mod kernel_interior;
mod open_slices;

use std::collections::BTreeMap;

use roctap_protos::track_event::Type;
use roctap_timeline::{
    Argument, Category, CorrelationId, Event, GpuId, Interval, Location, Name, Oddities, Process,
    Timestamp, Value,
};

use crate::in_flight::InFlight;
use crate::stream::{Encoded, EventWriter, Stream, TrackRef};
use crate::tracks::{Key, Tracks};
use crate::wire::field;
use arrows::Arrows;

/// The category of roctap's own remarks.
const NOTICE: &str = "roctap";

pub(crate) struct Canvas {
    pub(crate) stream: Stream,
    pub(crate) tracks: Tracks,
    /// The calls, kernels, ranges and so on in the chunk so far.
    pub(crate) events: u64,
    arrows: Arrows,
    open: open_slices::OpenSlices,
    in_flight: InFlight,
    /// The bytes on each GPU, which a new segment repeats.
    memory_in_use: BTreeMap<GpuId, u64>,
    /// These hold interned ids, and so last as long as the sequence.
    functions: [Encoded<Name>; Category::ALL.len()],
    kernel_shapes: Encoded<gpu::Shape>,
    places: Encoded<Location>,
    callstacks: kernel_interior::Callstacks,
}

impl Canvas {
    pub(crate) fn new(process: &Process, id_offset: u32) -> Self {
        let stream = Stream::new();
        Self {
            tracks: Tracks::new(process, stream.process, id_offset),
            stream,
            events: 0,
            arrows: Arrows::new(),
            open: Default::default(),
            in_flight: InFlight::default(),
            memory_in_use: BTreeMap::new(),
            functions: Default::default(),
            kernel_shapes: Default::default(),
            places: Default::default(),
            callstacks: Default::default(),
        }
    }

    /// Starts a new sequence.
    pub(crate) fn restart(&mut self) {
        self.stream.restart();
        self.functions = Default::default();
        self.kernel_shapes = Default::default();
        self.places = Default::default();
        self.callstacks = Default::default();
    }

    pub(crate) fn describe_anew(&mut self) {
        self.tracks.describe_anew(&mut self.stream);
    }

    #[inline]
    pub(crate) fn draw(&mut self, event: &Event<'_>) {
        let (stream, tracks) = (&mut self.stream, &mut self.tracks);
        match *event {
            Event::Call(call) => self.call(call),
            Event::CallBegin(call) => self.begin_call(call),
            Event::CallEnd(call) => self.end_call(call),
            Event::RangeBegin(range) => self.begin_range(range),
            Event::RangeEnd { range, end, oddities, trace_id } => {
                self.end_range(range, end, oddities, trace_id)
            }
            Event::RangeDone(range, work) => self.range_on_gpus(range, work),
            Event::Mark(mark) => self.mark(mark),
            Event::Transfer(transfer) => self.transfer(transfer),
            Event::Launched(launch) => self.launched(launch),
            Event::Overdue(launch) => self.overdue(launch),
            Event::Executed(execution) => self.executed(execution),
            Event::Allocation(allocation) => self.allocation(allocation),
            Event::MemoryInUse { gpu, time, bytes } => {
                self.memory_in_use.insert(gpu, bytes);
                self.count(&Key::MemoryInUse(gpu), time, bytes);
            }
            Event::Counter(counter) => self.counter(counter),
            Event::Sample(sample, launch) => self.sample(sample, launch),
            Event::Wave(wave) => self.wave(wave),
            Event::Occupancy(at) => {
                self.count(&Key::Occupancy(at.gpu, at.engine), at.time, at.waves.into())
            }
            Event::Gpu(gpu) => tracks.name_gpu(stream, gpu),
            Event::ThreadName(thread, name) => tracks.name_thread(stream, thread, name),
            Event::StreamName(id, name) => tracks.name_stream(id, name),
            Event::ThreadEnd(thread) => tracks.end_thread(thread),
            Event::Notice(notice) => {
                let track = tracks.first_lane(stream, &Key::Notices);
                let lost = Some(notice.lost_events).filter(|&lost| lost > 0);
                stream
                    .event(Type::Instant, track, notice.time)
                    .category(NOTICE)
                    .passing_name(&notice.text)
                    .unsigned("lost_events", lost);
            }
            Event::Process(_) | Event::Clock(_) | Event::Progress(_) => {}
        }
    }

    /// A whole slice; `fields` adds to its begin.
    #[inline(always)]
    fn slice(
        stream: &mut Stream,
        track: TrackRef,
        interval: Interval,
        fields: impl FnOnce(&mut EventWriter<'_>),
    ) {
        fields(&mut stream.event(Type::SliceBegin, track, interval.start));
        stream.event(Type::SliceEnd, track, interval.end);
    }

    fn count(&mut self, key: &Key, time: Timestamp, value: u64) {
        let track = self.tracks.first_lane(&mut self.stream, key);
        self.stream.event(Type::Counter, track, time).number(field::COUNTER_VALUE, value);
    }
}

impl EventWriter<'_> {
    #[inline]
    fn correlation(&mut self, id: Option<CorrelationId>) -> &mut Self {
        self.unsigned("corr_id", id.map(|id| id.0.get()))
    }

    #[inline]
    fn oddities(&mut self, oddities: Oddities) -> &mut Self {
        if oddities.is_empty() { self } else { self.passing_text("odd", oddities) }
    }

    #[inline]
    fn arguments(&mut self, arguments: &[Argument]) -> &mut Self {
        for Argument { key, value } in arguments {
            match value {
                Value::Unsigned(value) => self.unsigned(key, *value),
                Value::Signed(value) => self.argument(key, field::SIGNED, *value as u64),
                Value::Pointer(value) => self.argument(key, field::POINTER, *value),
                Value::Text(text) => self.text(key, text),
            };
        }
        self
    }
}
