//! Threads: calls, ranges, marks and transfers.

use roctap_protos::track_event::Type;
use roctap_timeline::{
    Call, Category, Interval, Mark, Oddities, Range, RangeKind, Timestamp, TraceContext, TraceId,
    Transfer,
};

use super::Canvas;
use super::open_slices::{OpenSlice, Owner};
use crate::lanes::OPEN;
use crate::stream::EventWriter;
use crate::tracks::Key;

impl EventWriter<'_> {
    #[inline]
    fn contexts(&mut self, contexts: &[TraceContext]) -> &mut Self {
        if contexts.is_empty() {
            return self;
        }
        self.passing_text(
            "traceparent",
            contexts.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        )
    }
}

impl Canvas {
    #[inline]
    pub(super) fn call(&mut self, call: &Call) {
        self.events += 1;
        let track = self.tracks.on_thread(&mut self.stream, call.thread, call.interval).track;
        self.stream.prefer_track(track);
        Self::slice(&mut self.stream, track, call.interval, |event| {
            let functions = &mut self.functions[call.category as usize];
            event
                .cached(functions, &call.name, |event| {
                    event.name(&call.name).category(call.category.label());
                })
                .unsigned("stream_ID", call.stream.map(|stream| stream.0))
                .correlation(call.correlation)
                .arrows(self.arrows.ids(call.id, 0..call.launches))
                .arguments(&call.arguments)
                .oddities(call.oddities);
        });
    }

    pub(super) fn begin_call(&mut self, call: &Call) {
        let start = call.interval.start;
        let place =
            self.tracks.on_thread(&mut self.stream, call.thread, Interval { start, end: OPEN });
        let slice = OpenSlice::new(
            place,
            start,
            call.category.label(),
            call.name.clone(),
            call.correlation,
        );
        let arrows = self.arrows.ids(call.id, 0..call.launches);
        self.open_slice(Owner::Call(call.id), slice.on_stream(call.stream).with_arrows(arrows))
            .arguments(&call.arguments);
    }

    pub(super) fn end_call(&mut self, call: &Call) {
        self.events += 1;
        let arrows = self.arrows.ids(call.id, 0..call.launches);
        if let Some(mut event) =
            self.close_slice(Owner::Call(call.id), call.interval.end, arrows, call.oddities)
        {
            event.arguments(&call.arguments);
        }
    }

    #[inline]
    pub(super) fn begin_range(&mut self, range: &Range) {
        let slice = Interval { start: range.start, end: OPEN };
        let place = match range.kind {
            RangeKind::PushPop => self.tracks.on_thread(&mut self.stream, range.thread, slice),
            RangeKind::StartStop => {
                let key = Key::StartStopRanges(range.thread);
                self.tracks.flat_and_open(&mut self.stream, key, range.start)
            }
        };
        self.stream.prefer_track(place.track);
        let category = Category::MarkerApi.label();
        let slice =
            OpenSlice::new(place, range.start, category, range.name.clone(), range.correlation);
        self.open_slice(Owner::Range(range.id), slice).contexts(&range.contexts);
    }

    #[inline]
    pub(super) fn end_range(
        &mut self,
        range: &Range,
        end: Timestamp,
        oddities: Oddities,
        trace_id: Option<TraceId>,
    ) {
        self.events += 1;
        if let Some(mut event) = self.close_slice(Owner::Range(range.id), end, 0..0, oddities)
            && let Some(trace_id) = trace_id
        {
            event.passing_text("trace_id", trace_id);
        }
    }

    pub(super) fn mark(&mut self, mark: &Mark) {
        self.events += 1;
        let track =
            self.tracks.on_thread(&mut self.stream, mark.thread, Interval::at(mark.time)).track;
        let mut event = self.stream.event(Type::Instant, track, mark.time);
        event
            .category(Category::MarkerApi.label())
            .passing_name(&mark.name)
            .contexts(&mark.contexts)
            .oddities(mark.oddities);
    }

    pub(super) fn transfer(&mut self, transfer: &Transfer) {
        self.events += 1;
        let track =
            self.tracks.flat(&mut self.stream, &Key::Transfers(transfer.thread), transfer.interval);
        Self::slice(&mut self.stream, track, transfer.interval, |event| {
            event
                .category(Category::UcxTransfer.label())
                .name(&transfer.name)
                .unsigned("bytes", transfer.bytes);
            event
                .arguments(&transfer.arguments)
                .correlation(transfer.correlation)
                .oddities(transfer.oddities);
        });
    }
}
