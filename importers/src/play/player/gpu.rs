//! Plays what GPUs do.

use std::cmp::Reverse;
use std::sync::Arc;

use roctap_timeline::{
    Allocation, CopyDirection, CorrelationId, Counter, Dim3, Event, Interval, Kernel, Launch,
    MemoryCopy, Oddities, Sample, Sink, StreamId, ThreadId, Timestamp, Work, WorkKey,
};

use super::{Player, known_thread};
use crate::store::{AllocationRow, CounterRow, SampleRow, UNKNOWN, WorkRow};
use crate::{Error, Loaded};

/// Under the timeline's own limit, at which it would give work up.
const MOST_IN_FLIGHT: usize = 50_000;

/// Work that has been launched, by when it is due.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct InFlight {
    pub(super) due: u64,
    key: u64,
    is_dispatch: bool,
    ran: Interval,
}

impl<S: Sink> Player<'_, S> {
    pub(super) fn launch_joined(&mut self, thread: ThreadId) -> Result<(), Error> {
        while let Some(row) = self.joined.next_if(|work| work.order == self.ordinal)? {
            self.launch(&row, Some(thread))?;
        }
        Ok(())
    }

    pub(super) fn launch(&mut self, row: &WorkRow, thread: Option<ThreadId>) -> Result<(), Error> {
        if self.in_flight.len() >= MOST_IN_FLIGHT {
            self.finish_first();
        }
        let launch = Launch {
            thread,
            time: (row.unfinished != 0).then_some(Timestamp(row.start)),
            stream: (row.stream != UNKNOWN).then_some(StreamId(row.stream)),
            correlation: CorrelationId::new(row.correlation),
            ..self.loaded.launch(row)
        };
        // A recording may repeat a dispatch id, so that is the key only where something joins by it.
        let traced = self.loaded.thread_traces.of(row);
        let last_sample = (self.loaded.sampled.get(&row.dispatch_or_bytes)).map(|(_, last)| *last);
        let is_dispatch = row.copy == 0
            && (traced.is_some() || !self.loaded.samples.is_empty())
            && self.dispatches_in_flight.insert(row.dispatch_or_bytes);
        self.keys += 1;
        let work = InFlight {
            due: row.start.max(row.end).max(last_sample.filter(|_| is_dispatch).unwrap_or(0)),
            key: if is_dispatch { row.dispatch_or_bytes } else { self.keys },
            is_dispatch,
            ran: Interval::new(row.start, row.end),
        };
        self.timeline.launch(work.key(), launch);
        if let Some(traced) = traced {
            self.timeline.end_thread_trace(work.key, Some(traced.capture.summary().clone()));
            traced.play(&mut self.timeline)?;
        }
        if row.unfinished == 0 {
            self.in_flight.push(Reverse(work));
        }
        Ok(())
    }

    /// Returns whether any work was in flight.
    pub(super) fn finish_first(&mut self) -> bool {
        let Some(Reverse(work)) = self.in_flight.pop() else { return false };
        if work.is_dispatch {
            self.dispatches_in_flight.remove(&work.key);
        }
        self.timeline.finish(work.key(), work.ran);
        true
    }

    pub(super) fn allocation(&mut self, row: &AllocationRow) {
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

    pub(super) fn counter(&mut self, row: &CounterRow) {
        self.timeline.emit(&Event::Counter(&Counter {
            name: self.loaded.tables.counters[row.name as usize].clone(),
            gpu: self.loaded.gpus.of(row.agent),
            interval: Interval::new(row.start, row.end).repaired(Timestamp(self.now)).0,
            value: row.value,
        }));
    }

    pub(super) fn sample(&mut self, row: &SampleRow) {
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
