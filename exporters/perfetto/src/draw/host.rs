//! Threads: calls, ranges, marks and transfers.

use foldhash::HashMap;
use roctap_protos::track_event::Type;
use roctap_timeline::{
    Call, Category, Interval, Mark, Name, Oddities, Range, RangeKind, Timestamp, TraceContext,
    TraceId, Transfer,
};

use super::open_slices::Owner;
use super::{Canvas, flow_id};
use crate::lanes::OPEN;
use crate::stream::EventWriter;
use crate::tracks::{Key, Place};
use crate::wire::field;

/// The encoded category and name of each function.
#[derive(Default)]
pub(super) struct Functions(HashMap<Name, (Category, Vec<u8>)>);

impl EventWriter<'_> {
    #[inline]
    fn call_and_arrows(&mut self, call: &Call, flow_salt: u64) -> &mut Self {
        self.correlation(call.correlation)
            .unsigned("stream_ID", call.stream.map(|stream| stream.0));
        for index in 0..call.launches {
            self.fixed64(field::FLOW, flow_id(flow_salt, call.id, index));
        }
        self
    }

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
        let track = self.tracks.on_thread(&mut self.stream, call.thread, call.interval).uuid;
        self.stream.prefer_track(track);
        Self::slice(&mut self.stream, track, call.interval, |event| {
            let identify = |event: &mut EventWriter<'_>| {
                event.category(call.category.label()).name(&call.name);
            };
            match self.functions.0.get_mut(&call.name) {
                Some((category, cache)) if *category == call.category => {
                    drop(event.cached(cache, identify))
                }
                _ => {
                    identify(event);
                    self.functions.0.insert(call.name.clone(), (call.category, Vec::new()));
                }
            }
            event
                .call_and_arrows(call, self.flow_salt)
                .arguments(&call.arguments)
                .oddities(call.oddities);
        });
    }

    pub(super) fn begin_call(&mut self, call: &Call) {
        let (start, salt) = (call.interval.start, self.flow_salt);
        let place =
            self.tracks.on_thread(&mut self.stream, call.thread, Interval { start, end: OPEN });
        self.open_slice(Owner::Call(call.id), place, start, call.category.label(), &call.name)
            .call_and_arrows(call, salt)
            .arguments(&call.arguments);
    }

    pub(super) fn end_call(&mut self, call: &Call) {
        self.events += 1;
        if let Some(mut event) = self.close_slice(Owner::Call(call.id), call.interval.end) {
            event.arguments(&call.arguments).oddities(call.oddities);
        }
    }

    #[inline]
    pub(super) fn begin_range(&mut self, range: &Range) {
        let slice = Interval { start: range.start, end: OPEN };
        let place = match range.kind {
            RangeKind::PushPop => self.tracks.on_thread(&mut self.stream, range.thread, slice),
            RangeKind::StartStop => {
                let key = Key::StartStopRanges(range.thread);
                Place { uuid: self.tracks.flat(&mut self.stream, &key, slice), key }
            }
        };
        self.stream.prefer_track(place.uuid);
        let mut event = self.open_slice(
            Owner::Range(range.id),
            place,
            range.start,
            Category::MarkerApi.label(),
            &range.name,
        );
        event.correlation(range.correlation).contexts(&range.contexts);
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
        if let Some(mut event) = self.close_slice(Owner::Range(range.id), end) {
            event.oddities(oddities);
            trace_id.map(|trace_id| event.passing_text("trace_id", trace_id));
        }
    }

    pub(super) fn mark(&mut self, mark: &Mark) {
        self.events += 1;
        let track =
            self.tracks.on_thread(&mut self.stream, mark.thread, Interval::at(mark.time)).uuid;
        let mut event = self.stream.event(Some(Type::Instant), track, mark.time);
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
