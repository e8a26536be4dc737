//! Drives a timeline with sorted rows, as the plugin would have while the program ran.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashSet;
use roctap_timeline::{
    Allocation, Call, CopyDirection, CorrelationId, Counter, Dim3, Event, Interval, Kernel, Launch,
    MemoryCopy, Oddities, Sample, Sink, StreamId, ThreadId, Timeline, Timestamp, Work, WorkKey,
};

use super::Loaded;
use super::nesting::Ordinal;
use crate::Error;
use crate::store::{
    AllocationRow, CounterRow, Cursor, DetailsId, DetailsReader, HostRow, Role, Row, SampleRow,
    UNKNOWN, WorkRow,
};

const PROGRESS_NANOS: u64 = 10_000_000;
/// Under the timeline's own limit, at which it would give work up.
const MOST_IN_FLIGHT: usize = 50_000;

/// Something that has begun.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Open {
    Pushed(ThreadId),
    Started(u64),
}

/// Work that has been launched, by when it is due.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct InFlight {
    due: u64,
    key: u64,
    is_dispatch: bool,
    ran: Interval,
}

struct Player<'a, S> {
    loaded: &'a Loaded,
    timeline: Timeline<S>,
    details: DetailsReader<'a>,
    joined: Cursor<'a, WorkRow>,
    now: u64,
    next_progress: u64,
    host_rows: u64,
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
        host_rows: 0,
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
            player.launch(&row, known_thread(row.thread));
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

    #[inline]
    fn host(&mut self, row: &HostRow) -> Result<(), Error> {
        let ordinal = self.host_rows;
        self.host_rows += 1;
        let function = &self.loaded.tables.functions[row.function as usize];
        let thread = known_thread(row.thread).unwrap_or(self.loaded.process().main_thread());
        let interval = Interval::new(row.start, row.end);
        if let Role::Call(category) = function.role {
            let mut call = Call::new(category, function.name.clone(), thread, interval);
            call.correlation = CorrelationId::new(row.correlation);
            if row.details != DetailsId::NONE {
                (call.arguments, call.stream) = self.details.arguments(row.details)?;
            }
            if self.joined.peek().is_none_or(|work| work.order != ordinal) {
                self.timeline.call(call);
                return Ok(());
            }
            self.timeline.begin_call(call);
            self.launch_joined(ordinal, thread)?;
            self.timeline.end_call(thread, interval.end, []);
            return Ok(());
        }
        let text = Some(self.details.text(row.details)?).filter(|text| !text.is_empty());
        let text = text.unwrap_or_else(|| function.name.clone());
        if function.role == Role::Mark {
            self.timeline.mark(thread, interval.start, text);
            return Ok(());
        }
        let (Interval { start, end }, _) = interval.repaired(Timestamp(self.now));
        let correlation = CorrelationId::new(row.correlation);
        let crosses = self.crossing.next_if(|range| range.0 == ordinal)?.is_some();
        if function.role == Role::PushedRange && !crosses {
            self.open.push(Reverse((end.0, Open::Pushed(thread))));
            self.timeline.push_range(thread, start, text, correlation);
        } else {
            self.open.push(Reverse((end.0, Open::Started(ordinal))));
            self.timeline.start_range(ordinal, thread, start, text, correlation);
        }
        self.launch_joined(ordinal, thread)
    }

    fn end_range(&mut self, open: Open, end: Timestamp) {
        match open {
            Open::Pushed(thread) => {
                self.timeline.pop_range(thread, end);
            }
            Open::Started(key) => _ = self.timeline.stop_range(key, end),
        }
    }

    fn launch_joined(&mut self, ordinal: u64, thread: ThreadId) -> Result<(), Error> {
        while let Some(row) = self.joined.next_if(|work| work.order == ordinal)? {
            self.launch(&row, Some(thread));
        }
        Ok(())
    }

    fn launch(&mut self, row: &WorkRow, thread: Option<ThreadId>) {
        if self.in_flight.len() >= MOST_IN_FLIGHT {
            self.finish_first();
        }
        let launch = Launch {
            thread,
            stream: (row.stream != UNKNOWN).then_some(StreamId(row.stream)),
            correlation: CorrelationId::new(row.correlation),
            ..self.loaded.launch(row)
        };
        // A recording may repeat a dispatch id, so that is the key only where samples need it.
        let last_sample = (self.loaded.sampled.get(&row.dispatch_or_bytes)).map(|(_, last)| *last);
        let is_dispatch = row.copy == 0
            && !self.loaded.samples.is_empty()
            && self.dispatches_in_flight.insert(row.dispatch_or_bytes);
        self.keys += 1;
        let work = InFlight {
            due: row.start.max(row.end).max(last_sample.filter(|_| is_dispatch).unwrap_or(0)),
            key: if is_dispatch { row.dispatch_or_bytes } else { self.keys },
            is_dispatch,
            ran: Interval::new(row.start, row.end),
        };
        self.timeline.launch(work.key(), launch);
        if row.unfinished == 0 {
            self.in_flight.push(Reverse(work));
        }
    }

    /// Returns whether any work was in flight.
    fn finish_first(&mut self) -> bool {
        let Some(Reverse(work)) = self.in_flight.pop() else { return false };
        if work.is_dispatch {
            self.dispatches_in_flight.remove(&work.key);
        }
        self.timeline.finish(work.key(), work.ran);
        true
    }

    fn allocation(&mut self, row: &AllocationRow) {
        self.timeline.allocation(Allocation {
            operation: row.operation(),
            gpu: self.loaded.gpus.of(row.agent),
            thread: known_thread(row.thread),
            interval: Interval::new(row.start, row.end),
            address: row.address,
            bytes: (row.bytes != 0).then_some(row.bytes),
            correlation: CorrelationId::new(row.correlation),
            oddities: Oddities::NONE,
        });
    }

    fn counter(&mut self, row: &CounterRow) {
        self.timeline.emit(&Event::Counter(&Counter {
            name: self.loaded.tables.counters[row.name as usize].clone(),
            gpu: self.loaded.gpus.of(row.agent),
            interval: Interval::new(row.start, row.end).repaired(Timestamp(self.now)).0,
            value: row.value,
        }));
    }

    fn sample(&mut self, row: &SampleRow) {
        self.timeline.sample(&Sample {
            time: Timestamp(row.time),
            gpu: None,
            dispatch_id: row.dispatch,
            correlation: CorrelationId::new(row.correlation),
            location: self.loaded.tables.locations[row.location as usize].clone(),
            state: row.state(),
        });
    }
}

impl InFlight {
    fn key(&self) -> WorkKey {
        if self.is_dispatch { WorkKey::Dispatch(self.key) } else { WorkKey::Other(self.key) }
    }
}

impl Loaded {
    fn launch(&self, row: &WorkRow) -> Launch {
        let gpu = self.gpus.of(row.agent);
        let Some(direction) = row.direction() else {
            let kernel = Kernel {
                symbol: Arc::clone(&self.tables.symbols[row.symbol as usize]),
                dispatch_id: row.dispatch_or_bytes,
                queue: row.queue,
                grid: Dim3(row.grid),
                workgroup: Dim3(row.workgroup),
                lds_bytes: row.lds_bytes,
                scratch_bytes: row.scratch_bytes,
            };
            return Launch::new(Work::Kernel(kernel), gpu);
        };
        let (source, destination) = (self.gpus.of(row.source), gpu);
        let bytes = (row.dispatch_or_bytes != UNKNOWN).then_some(row.dispatch_or_bytes);
        let gpu = match direction {
            CopyDirection::HostToDevice => destination.or(source),
            _ => source.or(destination),
        };
        Launch::new(Work::Copy(MemoryCopy { direction, bytes, source, destination }), gpu)
    }
}
