//! Slices whose begin is written before their end is known. Either half may fall into a dropped
//! chunk or another segment, and is then written again.

use std::ops::Range;

use foldhash::HashMap;
use roctap_protos::marker::Kind;
use roctap_protos::track_event::Type;
use roctap_timeline::{
    CallId, CorrelationId, LaunchId, Name, Oddities, RangeId, StreamId, Timestamp,
};

use super::Canvas;
use crate::stream::{EventWriter, Stream};
use crate::tracks::{Key, Place};

/// A slice that goes on in the next segment begins there at most this long before the cut, so that
/// an hour-long range does not squeeze the segment into a corner of the screen. No end is so late.
const LEAD_NANOS: u64 = 2_000_000_000;

/// How often the longest wait is drawn, and from which age on.
const WAIT_STEP_NANOS: u64 = 250_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Range(RangeId),
    Call(CallId),
    Launch(LaunchId),
}

#[derive(Clone)]
pub(super) struct OpenSlice {
    place: Place,
    pub(super) start: Timestamp,
    category: &'static str,
    name: Name,
    correlation: Option<CorrelationId>,
    stream: Option<StreamId>,
    /// The flow ids on its begin.
    arrows: Range<u64>,
    /// Its end and the flow ids on that, once they are known.
    end: Option<(Timestamp, Range<u64>)>,
    /// Counts the slices opened; outer ones come first.
    order: u64,
}

impl OpenSlice {
    #[inline]
    pub(super) fn new(
        place: Place,
        start: Timestamp,
        category: &'static str,
        name: Name,
        correlation: Option<CorrelationId>,
    ) -> Self {
        let (stream, arrows, end, order) = (None, 0..0, None, 0);
        Self { place, start, category, name, correlation, stream, arrows, end, order }
    }

    pub(super) fn on_stream(self, stream: Option<StreamId>) -> Self {
        Self { stream, ..self }
    }

    pub(super) fn with_arrows(self, arrows: Range<u64>) -> Self {
        Self { arrows, ..self }
    }

    #[inline]
    fn write_begin<'a>(&self, stream: &'a mut Stream) -> EventWriter<'a> {
        let mut event = stream.event(Type::SliceBegin, self.place.track, self.start);
        event
            .category(self.category)
            .passing_name(&self.name)
            .unsigned("stream_ID", self.stream.map(|stream| stream.0))
            .correlation(self.correlation)
            .arrows(self.arrows.clone());
        event
    }

    #[inline]
    fn write_end<'a>(&self, stream: &'a mut Stream) -> Option<EventWriter<'a>> {
        let (end, arrows) = self.end.clone()?;
        let mut event = stream.event(Type::SliceEnd, self.place.track, end);
        event.arrows(arrows);
        Some(event)
    }
}

#[derive(Default)]
pub(super) struct OpenSlices {
    slices: HashMap<Owner, OpenSlice>,
    opened: u64,
    /// The begins up to this one are in accepted chunks.
    safely_begun: u64,
    /// Such slices whose ends are not in an accepted chunk yet.
    ended: Vec<OpenSlice>,
    /// Slices that had to end with the one around them, each with the start of its rest.
    cut_short: HashMap<Owner, OpenSlice>,
    /// When the longest wait was last looked at, and what was drawn for it.
    longest_wait: (Timestamp, u64),
}

impl OpenSlices {
    pub(super) fn get(&self, owner: Owner) -> Option<&OpenSlice> {
        self.slices.get(&owner)
    }

    /// Outer first.
    fn sorted(&self, safely_begun: bool) -> Vec<OpenSlice> {
        let all = self.slices.values().chain(&self.ended);
        let chosen = all.filter(|slice| (slice.order <= self.safely_begun) == safely_begun);
        let mut slices: Vec<OpenSlice> = chosen.cloned().collect();
        slices.sort_unstable_by_key(|slice| slice.order);
        slices
    }
}

impl Canvas {
    #[inline]
    pub(super) fn open_slice(&mut self, owner: Owner, slice: OpenSlice) -> EventWriter<'_> {
        let event = slice.write_begin(&mut self.stream);
        self.open.opened += 1;
        self.open.slices.insert(owner, OpenSlice { order: self.open.opened, ..slice });
        event
    }

    /// `arrows` are all that leave the slice; the end takes those that the begin lacks.
    #[inline]
    pub(super) fn close_slice(
        &mut self,
        owner: Owner,
        end: Timestamp,
        arrows: Range<u64>,
        oddities: Oddities,
    ) -> Option<EventWriter<'_>> {
        let mut slice = self.open.slices.remove(&owner).or_else(|| self.begin_rest(owner, end))?;
        let end = end.max(slice.start);
        while !self.tracks.close(&slice.place, end) && self.cut_innermost(&slice, end, oddities) {}
        slice.end = Some((end, slice.arrows.end..arrows.end));
        let mut event = slice.write_end(&mut self.stream)?;
        event.oddities(oddities);
        if slice.order <= self.open.safely_begun {
            self.open.ended.push(slice);
        }
        Some(event)
    }

    /// Ends the innermost slice inside `outer`, which would otherwise take the end of `outer`.
    /// Returns whether there is one.
    #[cold]
    fn cut_innermost(&mut self, outer: &OpenSlice, end: Timestamp, oddities: Oddities) -> bool {
        let inside = self.open.slices.iter().filter(|(_, slice)| {
            slice.place.track.uuid == outer.place.track.uuid && slice.order > outer.order
        });
        let Some((&owner, inner)) = inside.max_by_key(|(_, slice)| slice.order) else {
            return false;
        };
        self.open.cut_short.insert(owner, OpenSlice { start: end, ..inner.clone() });
        if let Some(mut event) = self.close_slice(owner, end, 0..0, oddities)
            && oddities.is_empty()
        {
            event.passing_text("odd", "outlasts the slice around it");
        }
        true
    }

    /// Begins what remains until `end` of a slice that was cut short.
    #[cold]
    fn begin_rest(&mut self, owner: Owner, end: Timestamp) -> Option<OpenSlice> {
        let rest = self.open.cut_short.remove(&owner).filter(|rest| rest.start < end)?;
        let Key::Thread(thread) = rest.place.key else { return None };
        let place =
            self.tracks.flat_and_open(&mut self.stream, Key::Overlapping(thread), rest.start);
        let arrows = rest.arrows.end..rest.arrows.end;
        self.open_slice(owner, OpenSlice { place, arrows, ..rest });
        self.open.slices.remove(&owner)
    }

    /// A hung job has no events, so without this its trace would not show for how long it hung.
    pub(crate) fn draw_longest_wait(&mut self, now: Timestamp) {
        let (looked, drawn) = self.open.longest_wait;
        if now.since(looked) < WAIT_STEP_NANOS {
            return;
        }
        let waits = self.open.slices.iter().filter(|(owner, _)| !matches!(owner, Owner::Range(_)));
        let longest = waits.map(|(_, slice)| now.since(slice.start)).max();
        let longest = longest.filter(|&nanos| nanos >= WAIT_STEP_NANOS).unwrap_or(0);
        self.open.longest_wait = (now, longest);
        if longest != drawn {
            self.count(&Key::LongestWait, now, longest);
        }
    }

    pub(crate) fn end_chunk(&mut self, accepted: bool) {
        if accepted {
            self.open.safely_begun = self.open.opened;
            self.open.ended.clear();
        }
    }

    /// Begins again the slices that the segment before left open, and repeats the memory in use, in
    /// a packet and a sequence of their own, which a merge leaves out.
    pub(crate) fn carry_over(&mut self, now: Timestamp) {
        let slices = self.open.sorted(true);
        if slices.is_empty() && self.memory_in_use.is_empty() {
            return;
        }
        slices.iter().for_each(|slice| self.tracks.revisit(&mut self.stream, &slice.place));
        let memory = self.memory_in_use.iter().map(|(&gpu, &bytes)| (Key::MemoryInUse(gpu), bytes));
        let memory: Vec<_> = memory.collect();
        memory.iter().for_each(|(key, _)| _ = self.tracks.first_lane(&mut self.stream, key));
        self.stream.mark(Kind::CarriedOver);
        let earliest = Timestamp(now.0.saturating_sub(LEAD_NANOS));
        memory.iter().for_each(|(key, bytes)| self.count(key, now, *bytes));
        for slice in slices {
            let began = slice.start;
            let cut = self.tracks.cut(&slice.place, earliest);
            let start = slice.end.as_ref().map_or(cut, |(end, _)| cut.min(*end)).max(began);
            OpenSlice { start, arrows: 0..0, ..slice }
                .write_begin(&mut self.stream)
                .unsigned("began_ns", began.0);
        }
        self.restart();
    }

    /// Writes again the halves that were in dropped chunks.
    pub(crate) fn repair(&mut self) {
        for slice in &self.open.ended {
            self.tracks.revisit(&mut self.stream, &slice.place);
            slice.write_end(&mut self.stream);
        }
        for slice in self.open.sorted(false) {
            self.tracks.revisit(&mut self.stream, &slice.place);
            slice.write_begin(&mut self.stream);
        }
    }
}
