//! A loaded process, and the one way from its records to a sink.

mod join;
mod nesting;
mod player;
mod thread_traces;

use foldhash::HashMap;
use roctap_timeline::{Category, ClockPair, Event, Interval, Process, Sink};
pub(crate) use thread_traces::{RecordedKernel, ThreadTrace};

use crate::Error;
use crate::store::{
    AllocationRow, CounterRow, Details, Gpus, HostRow, Role, SampleRow, Setting, Sorted, Store,
    StoredWaves, Tables, WorkRow, first_moment,
};

/// The events of one process: read, checked and sorted. Most of a large one is in temporary files.
pub struct Loaded {
    setting: Setting,
    summary: Summary,
    span: Option<Interval>,
    gpus: Gpus,
    tables: Tables,
    details: Details,
    host: Sorted<HostRow>,
    crossing: Sorted<nesting::Ordinal>,
    work: join::Work,
    allocations: Sorted<AllocationRow>,
    counters: Sorted<CounterRow>,
    samples: Sorted<SampleRow>,
    sampled: HashMap<u64, (u64, u64)>,
    thread_traces: thread_traces::ThreadTraces,
    waves: StoredWaves,
}

/// What was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The number of calls, ranges, marks, kernels, copies, allocations, counter values and samples,
    /// and of the waves and instructions of thread traces.
    pub events: u64,
    /// What the user should be told, such as that a file is cut off. Each line names its file.
    pub warnings: Vec<String>,
}

impl Loaded {
    pub(crate) fn new(store: Store) -> Result<Self, Error> {
        let Store { path, mut setting, tables, rows, mut warnings, .. } = store;
        let path = path.display();
        for (kind, records) in store.left_out {
            warnings.push(format!("{path}: {records} records are left out ({kind})"));
        }
        if rows.count == 0 {
            warnings.push(format!("{path}: the recording has no events"));
        }
        let launches = |role| matches!(role, Role::Call(Category::HipApi | Category::HsaApi));
        setting.process.traces_calls |= tables.functions.iter().any(|known| launches(known.role));
        store.details.reader()?;
        let host = rows.host.finish()?;
        let launch_time = |row: &WorkRow| {
            let sampled = rows.sampled.get(&row.dispatch_or_bytes).filter(|_| row.copy == 0);
            first_moment(first_moment(row.start, row.end), sampled.map_or(0, |(first, _)| *first))
        };
        Ok(Self {
            work: join::join(&rows.work.finish()?, &host, &tables.functions, launch_time)?,
            crossing: nesting::crossing_ranges(&host, &tables.functions)?,
            summary: Summary { events: rows.count, warnings },
            span: (rows.first != 0).then(|| Interval::new(rows.first, rows.last)),
            gpus: store.agents.number(store.gpus),
            details: store.details,
            allocations: rows.allocations.finish()?,
            counters: rows.counters.finish()?,
            samples: rows.samples.finish()?,
            sampled: rows.sampled,
            thread_traces: Default::default(),
            waves: store.waves.finish()?,
            setting,
            tables,
            host,
        })
    }

    /// Who was traced.
    pub fn process(&self) -> &Process {
        &self.setting.process
    }

    /// For a caller that knows more about the process than the recording does.
    pub fn process_mut(&mut self) -> &mut Process {
        &mut self.setting.process
    }

    /// From the first event's start to the last one's end; `None` if no event has a time.
    pub fn span(&self) -> Option<Interval> {
        self.span
    }

    /// The tie to the wall clock. Only Perfetto files have one.
    pub fn anchor(&self) -> Option<ClockPair> {
        self.setting.anchor
    }

    /// The number of events, and the warnings.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Hands the events to `sink`, from `Event::Process` on. It can be done more than once, and
    /// fails only if a temporary file does.
    pub fn play(&self, sink: &mut dyn Sink) -> Result<(), Error> {
        player::play(self, |event: &Event<'_>| sink.accept(event))
    }
}
