//! What a packet's sequence has defined earlier: interned text, clocks and defaults.

use foldhash::HashMap;
use roctap_protos::{BOOTTIME, DebugAnnotation, InternedString, TracePacket, TrackEvent};
use roctap_timeline::{Name, Value};

const STATE_CLEARED: u32 = 1;
/// The clock ids that belong to a sequence.
const OWN_CLOCKS: std::ops::Range<u32> = 64..128;

#[derive(Default)]
struct Texts(HashMap<u64, Name>);

impl Texts {
    fn define(&mut self, strings: &[InternedString]) {
        self.0.extend(strings.iter().map(|string| (string.iid(), Name::new(string.text()))));
    }

    fn get(&self, iid: Option<u64>, inline: Option<&String>) -> Option<Name> {
        inline.map(|text| Name::new(text)).or_else(|| self.0.get(&iid?).cloned())
    }
}

struct Clock {
    /// One moment on this clock and in boot time.
    origin: (u64, u64),
    unit_nanos: u64,
    /// For a clock that counts in deltas, its latest reading.
    latest: Option<u64>,
}

#[derive(Default)]
pub(super) struct Sequence {
    categories: Texts,
    names: Texts,
    argument_names: Texts,
    argument_values: Texts,
    functions: Texts,
    frames: HashMap<u64, u64>,
    callstacks: HashMap<u64, Vec<u64>>,
    clocks: HashMap<u32, Clock>,
    default_clock: Option<u32>,
    default_track: u64,
}

impl Sequence {
    /// Takes in what the packet defines, and returns its time.
    pub(super) fn advance(&mut self, packet: &TracePacket) -> u64 {
        if packet.sequence_flags() & STATE_CLEARED != 0 {
            *self = Self { clocks: std::mem::take(&mut self.clocks), ..Self::default() };
        }
        if let Some(defaults) = &packet.trace_packet_defaults {
            self.default_clock = defaults.timestamp_clock_id;
            self.default_track =
                defaults.track_event_defaults.map_or(0, |track| track.track_uuid());
        }
        if let Some(snapshot) = &packet.clock_snapshot
            && let Some(boot) = snapshot.clocks.iter().find(|clock| clock.clock_id() == BOOTTIME)
        {
            for clock in
                snapshot.clocks.iter().filter(|clock| OWN_CLOCKS.contains(&clock.clock_id()))
            {
                let own = Clock {
                    origin: (clock.timestamp(), boot.timestamp()),
                    unit_nanos: clock.unit_multiplier_ns.unwrap_or(1),
                    latest: clock.is_incremental().then_some(clock.timestamp()),
                };
                self.clocks.insert(clock.clock_id(), own);
            }
        }
        if let Some(data) = &packet.interned_data {
            self.categories.define(&data.event_categories);
            self.names.define(&data.event_names);
            self.argument_names.define(&data.debug_annotation_names);
            self.argument_values.define(&data.debug_annotation_string_values);
            self.functions.define(&data.function_names);
            self.frames
                .extend(data.frames.iter().map(|frame| (frame.iid(), frame.function_name_id())));
            self.callstacks
                .extend(data.callstacks.iter().map(|stack| (stack.iid(), stack.frame_ids.clone())));
        }
        let Some(mut reading) = packet.timestamp else { return 0 };
        let clock = packet
            .timestamp_clock_id
            .or(self.default_clock)
            .and_then(|id| self.clocks.get_mut(&id));
        let Some(Clock { origin, unit_nanos, latest }) = clock else { return reading };
        if let Some(latest) = latest {
            reading = reading.wrapping_add(*latest);
            *latest = reading;
        }
        origin.1.wrapping_add(reading.wrapping_sub(origin.0).wrapping_mul(*unit_nanos))
    }

    pub(super) fn track(&self, event: &TrackEvent) -> u64 {
        event.track_uuid.unwrap_or(self.default_track)
    }

    pub(super) fn category(&self, event: &TrackEvent) -> Option<Name> {
        self.categories.get(event.category_iids.first().copied(), event.categories.first())
    }

    pub(super) fn name(&self, event: &TrackEvent) -> Option<Name> {
        self.names.get(event.name_iid, event.name.as_ref())
    }

    pub(super) fn argument(&self, annotation: &DebugAnnotation) -> Option<(Name, Value)> {
        let text = || {
            self.argument_values.get(annotation.string_value_iid, annotation.string_value.as_ref())
        };
        let value = (annotation.uint_value.map(Value::Unsigned))
            .or(annotation.int_value.map(Value::Signed))
            .or(annotation.pointer_value.map(Value::Pointer))
            .or_else(|| text().map(Value::Text))?;
        Some((self.argument_names.get(annotation.name_iid, annotation.name.as_ref())?, value))
    }

    /// The names of a callstack's frames, outermost first.
    pub(super) fn callstack(&self, iid: u64) -> Vec<Name> {
        let frames = self.callstacks.get(&iid).into_iter().flatten();
        frames
            .filter_map(|frame| self.functions.get(self.frames.get(frame).copied(), None))
            .collect()
    }
}
