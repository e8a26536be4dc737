//! Drives a timeline with sorted rows, as the plugin would have while the program ran.

mod gpu;
mod host;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashSet;
use gpu::InFlight;
use host::Open;
use roctap_timeline::{Event, Sink, ThreadId, Timeline, Timestamp};

use super::Loaded;
use super::nesting::Ordinal;
use crate::Error;
use crate::store::{Cursor, DetailsReader, Row, WorkRow};

const PROGRESS_NANOS: u64 = 10_000_000;

struct Player<'a, S> {
    loaded: &'a Loaded,
    timeline: Timeline<S>,
    details: DetailsReader<'a>,
    joined: Cursor<'a, WorkRow>,
    now: u64,
    next_progress: u64,
    /// The place of the current host row.
    ordinal: u64,
    keys: u64,
    open: BinaryHeap<Reverse<(u64, Open)>>,
    crossing: Cursor<'a, Ordinal>,
    in_flight: BinaryHeap<Reverse<InFlight>>,
    dispatches_in_flight: HashSet<u64>,
}

pub(super) fn play(loaded: &Loaded, sink: impl Sink) -> Result<(), Error> {
    let mut player = Player {
        loaded,
        timeline: Timeline::new(sink),
        details: loaded.details.reader()?,
        joined: loaded.work.joined.cursor()?,
        now: 0,
        next_progress: 0,
        ordinal: 0,
        keys: 0,
        open: BinaryHeap::new(),
        crossing: loaded.crossing.cursor()?,
        in_flight: BinaryHeap::new(),
        dispatches_in_flight: HashSet::default(),
    };
    player.begin();
    let mut host = loaded.host.cursor()?;
    let mut alone = loaded.work.alone.cursor()?;
    let mut allocations = loaded.allocations.cursor()?;
    let mut counters = loaded.counters.cursor()?;
    let mut samples = loaded.samples.cursor()?;
    loop {
        let times = [time(&alone), time(&allocations), time(&counters), time(&samples)];
        let next = times.into_iter().flatten().min();
        while let Some(row) = host.next_if(|row| next.is_none_or(|next| row.key().0 <= next))? {
            player.reach(row.key().0);
            player.host(&row)?;
        }
        let Some(next) = next else { break };
        player.reach(next);
        while let Some(row) = alone.next_if(|row| row.key().0 == next)? {
            player.launch(&row, known_thread(row.thread))?;
        }
        while let Some(row) = allocations.next_if(|row| row.key().0 == next)? {
            player.allocation(&row);
        }
        while let Some(row) = counters.next_if(|row| row.key().0 == next)? {
            player.counter(&row);
        }
        while let Some(row) = samples.next_if(|row| row.key().0 == next)? {
            player.sample(&row);
        }
    }
    for traced in &loaded.thread_traces.alone {
        traced.play(&mut player.timeline)?;
    }
    loaded.waves.play(|event| player.timeline.emit(event))?;
    player.end();
    Ok(())
}

fn time<R: Row>(rows: &Cursor<'_, R>) -> Option<u64> {
    rows.peek().map(|row| row.key().0)
}

fn known_thread(thread: u32) -> Option<ThreadId> {
    (thread != 0).then_some(ThreadId(thread))
}

impl<S: Sink> Player<'_, S> {
    fn begin(&mut self) {
        let Loaded { setting, gpus, span, .. } = self.loaded;
        self.timeline.begin_process(&setting.process);
        let events = (setting.anchor.map(Event::Clock).into_iter())
            .chain(gpus.all.iter().map(Event::Gpu))
            .chain(setting.thread_names.iter().map(|(id, name)| Event::ThreadName(*id, name)))
            .chain(setting.stream_names.iter().map(|(id, name)| Event::StreamName(*id, name)));
        events.for_each(|event| self.timeline.emit(&event));
        if let Some(span) = span {
            self.reach(span.start.0);
        }
    }

    fn end(mut self) {
        if let Some(span) = self.loaded.span {
            self.reach(span.end.0);
        }
        while self.finish_first() {}
        if self.now != 0 {
            self.timeline.advance(Timestamp(self.now));
        }
        self.timeline.close();
    }

    /// Ends what is over by `time`. Work stays a moment longer, for a sample of that very time.
    #[inline]
    fn reach(&mut self, time: u64) {
        self.now = self.now.max(time);
        while let Some(&Reverse((end, open))) =
            self.open.peek().filter(|first| first.0.0 <= self.now)
        {
            self.open.pop();
            self.end_range(open, Timestamp(end));
        }
        while self.in_flight.peek().is_some_and(|first| first.0.due < self.now) {
            self.finish_first();
        }
        if self.now >= self.next_progress && self.now != 0 {
            self.next_progress = self.now.saturating_add(PROGRESS_NANOS);
            self.timeline.advance(Timestamp(self.now));
        }
    }
}
