//! Slices whose begin is written before their end is known. Either half may fall into a dropped
//! chunk or another segment, and is then written again.

use foldhash::HashMap;
use roctap_protos::track_event::Type;
use roctap_timeline::{CallId, LaunchId, Name, RangeId, Timestamp};

use super::Canvas;
use crate::stream::EventWriter;
use crate::tracks::Place;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Range(RangeId),
    Call(CallId),
    Launch(LaunchId),
}

#[derive(Clone)]
pub(super) struct OpenSlice {
    pub(super) place: Place,
    pub(super) start: Timestamp,
    category: &'static str,
    name: Name,
    /// Counts the slices opened; outer ones come first.
    order: u64,
}

#[derive(Default)]
pub(super) struct OpenSlices {
    slices: HashMap<Owner, OpenSlice>,
    opened: u64,
    /// The begins up to this one are in accepted chunks.
    safely_begun: u64,
    /// Such slices whose ends are not in an accepted chunk yet.
    ended: Vec<(OpenSlice, Timestamp)>,
}

impl OpenSlices {
    pub(super) fn get(&self, owner: Owner) -> Option<&OpenSlice> {
        self.slices.get(&owner)
    }

    /// Outer first.
    fn sorted(&self, safely_begun: bool) -> Vec<OpenSlice> {
        let ended = self.ended.iter().map(|(slice, _)| slice);
        let mut slices: Vec<OpenSlice> = self
            .slices
            .values()
            .chain(ended)
            .filter(|slice| (slice.order <= self.safely_begun) == safely_begun)
            .cloned()
            .collect();
        slices.sort_unstable_by_key(|slice| slice.order);
        slices
    }
}

impl Canvas {
    #[inline]
    pub(super) fn open_slice(
        &mut self,
        owner: Owner,
        place: Place,
        start: Timestamp,
        category: &'static str,
        name: &Name,
    ) -> EventWriter<'_> {
        let mut event = self.stream.event(Some(Type::SliceBegin), place.uuid, start);
        event.category(category).passing_name(name);
        self.open.opened += 1;
        self.open.slices.insert(
            owner,
            OpenSlice { place, start, category, name: name.clone(), order: self.open.opened },
        );
        event
    }

    #[inline]
    pub(super) fn close_slice(&mut self, owner: Owner, end: Timestamp) -> Option<EventWriter<'_>> {
        let slice = self.open.slices.remove(&owner)?;
        let (end, track) = (end.max(slice.start), slice.place.uuid);
        self.tracks.close(&slice.place, end);
        if slice.order <= self.open.safely_begun {
            self.open.ended.push((slice, end));
        }
        Some(self.stream.event(Some(Type::SliceEnd), track, end))
    }

    pub(crate) fn end_chunk(&mut self, accepted: bool) {
        if accepted {
            self.open.safely_begun = self.open.opened;
            self.open.ended.clear();
        }
    }

    /// Describes the tracks of the slices that earlier chunks left open. Returns whether there are any.
    pub(crate) fn prepare_carry_over(&mut self) -> bool {
        let slices = self.open.sorted(true);
        slices.iter().for_each(|slice| self.tracks.revisit(&mut self.stream, &slice.place));
        !slices.is_empty()
    }

    /// Begins those slices again, in a packet and a sequence of their own, which a merge leaves out.
    pub(crate) fn carry_over(&mut self) {
        self.begin_again(true);
        self.stream.seal();
        self.restart();
    }

    /// Writes again the halves that were in dropped chunks.
    pub(crate) fn repair(&mut self) {
        for (slice, end) in &self.open.ended {
            self.tracks.revisit(&mut self.stream, &slice.place);
            self.stream.event(Some(Type::SliceEnd), slice.place.uuid, *end);
        }
        self.begin_again(false);
    }

    fn begin_again(&mut self, safely_begun: bool) {
        for slice in self.open.sorted(safely_begun) {
            self.tracks.revisit(&mut self.stream, &slice.place);
            self.stream
                .event(Some(Type::SliceBegin), slice.place.uuid, slice.start)
                .category(slice.category)
                .passing_name(&slice.name);
        }
    }
}
