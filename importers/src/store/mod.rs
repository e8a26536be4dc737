//! What every format is read into: the records of one process, in any order and bounded memory.

mod agents;
mod block;
mod details;
mod rows;
mod sort;
mod spill;
mod waves;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use agents::{Agent, AgentId, AgentKey, Agents, Gpus};
pub(crate) use details::{Details, DetailsId, DetailsReader, lasting};
use foldhash::HashMap;
use roctap_timeline::{
    Category, ClockPair, CopyDirection, Gpu, KernelSymbol, Location, Name, Process, Registers,
    StreamId, ThreadId, demangle, short_name,
};
pub(crate) use rows::*;
pub(crate) use sort::{Cursor, Row, Sorted, Sorter};
pub(crate) use waves::{OccupancyRow, Seat, StoredWaves, WaveRow, Waves};

/// Beyond this many sampled dispatches, a sample joins its kernel only while that runs.
const MOST_SAMPLED_DISPATCHES: usize = 900_000;

/// What a [`HostRow`] is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Call(Category),
    /// A push/pop range, unless it turns out not to nest.
    PushedRange,
    StartedRange,
    Mark,
    Transfer,
    /// A remark about the trace. In place of a correlation id it has the number of lost events.
    Notice,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Function {
    pub(crate) role: Role,
    /// For a range or mark, the name to show if it has no text.
    pub(crate) name: Name,
    /// Whether its rows had not ended when their thread or the trace did.
    pub(crate) unfinished: bool,
}

impl Function {
    pub(crate) fn new(role: Role, name: &str) -> Self {
        Self { role, name: Name::new(name), unfinished: false }
    }
}

/// Values that rows refer to by index.
pub(crate) struct Table<T>(indexmap::IndexSet<T, foldhash::fast::RandomState>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T: std::hash::Hash + Eq> Table<T> {
    #[inline]
    pub(crate) fn index_of(&mut self, value: T) -> u32 {
        self.0.insert_full(value).0 as u32
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

/// What rows refer to by index.
#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) functions: Vec<Function>,
    pub(crate) symbols: Vec<Arc<KernelSymbol>>,
    pub(crate) counters: Vec<Name>,
    pub(crate) locations: Vec<Location>,
}

/// The index of `key`'s value in `table`, which `make` gives the first time.
pub(crate) fn index_for<K: std::hash::Hash + Eq, T>(
    indices: &mut HashMap<K, u32>,
    key: K,
    table: &mut Vec<T>,
    make: impl FnOnce(&K) -> T,
) -> u32 {
    *indices.entry(key).or_insert_with_key(|key| {
        table.push(make(key));
        table.len() as u32 - 1
    })
}

/// A kernel keeps its recorded name, even one that the recorder left mangled.
pub(crate) fn kernel_symbol(
    id: u64,
    name: &str,
    registers: Option<Registers>,
) -> Arc<KernelSymbol> {
    let name = if name.is_empty() { &format!("kernel {id}") } else { name };
    let short_name = Name::new(&short_name(&demangle(name)));
    Arc::new(KernelSymbol { kernel_id: id, name: Name::new(name), short_name, registers })
}

/// What a recording says about its process, beside the events.
#[derive(Default)]
pub(crate) struct Setting {
    pub(crate) process: Process,
    pub(crate) anchor: Option<ClockPair>,
    pub(crate) thread_names: BTreeMap<ThreadId, Name>,
    pub(crate) stream_names: BTreeMap<StreamId, Name>,
}

#[derive(Default)]
pub(crate) struct Store {
    /// The file that messages name.
    pub(crate) path: PathBuf,
    pub(crate) setting: Setting,
    pub(crate) agents: Agents,
    /// GPUs that the recording has numbered itself.
    pub(crate) gpus: Vec<Gpu>,
    pub(crate) tables: Tables,
    pub(crate) details: Details,
    pub(crate) warnings: Vec<String>,
    pub(crate) rows: Rows,
    pub(crate) waves: Waves,
    /// Counts the records that roctap has no event for, by kind.
    pub(crate) left_out: BTreeMap<String, u64>,
    function_indices: HashMap<Function, u32>,
}

#[derive(Default)]
pub(crate) struct Rows {
    pub(crate) host: Sorter<HostRow>,
    pub(crate) work: Sorter<WorkRow>,
    pub(crate) allocations: Sorter<AllocationRow>,
    pub(crate) counters: Sorter<CounterRow>,
    pub(crate) samples: Sorter<SampleRow>,
    /// The time of each dispatch's first and last sample.
    pub(crate) sampled: HashMap<u64, (u64, u64)>,
    pub(crate) count: u64,
    /// The least time that is not 0, and the greatest.
    pub(crate) first: u64,
    pub(crate) last: u64,
}

impl Store {
    pub(crate) fn new(path: &Path) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Joins a store that has only host rows with one that has none.
    pub(crate) fn with_gpu_side_of(mut self, mut other: Self) -> Self {
        self.warnings.append(&mut other.warnings);
        self.left_out.append(&mut other.left_out);
        if self.setting.process.pid == 0 {
            self.setting = other.setting;
        }
        let rows = Rows {
            host: self.rows.host,
            count: self.rows.count + other.rows.count,
            first: first_moment(self.rows.first, other.rows.first),
            last: self.rows.last.max(other.rows.last),
            ..other.rows
        };
        let tables = Tables { functions: self.tables.functions, ..other.tables };
        Self { agents: other.agents, gpus: other.gpus, tables, rows, ..self }
    }

    pub(crate) fn function(&mut self, role: Role, name: &str) -> u32 {
        self.function_index(Function::new(role, name))
    }

    pub(crate) fn function_index(&mut self, function: Function) -> u32 {
        index_for(&mut self.function_indices, function, &mut self.tables.functions, Function::clone)
    }

    pub(crate) fn leave_out(&mut self, kind: &str, records: u64) {
        *self.left_out.entry(kind.into()).or_default() += records;
    }

    #[inline]
    pub(crate) fn add_host(&mut self, row: HostRow) {
        self.count(row.start, row.end);
        self.rows.host.push(row);
    }

    pub(crate) fn add_notice(&mut self, time: u64, text: &str, lost_events: u64) {
        let (details, function) =
            (self.details.add_text(text.as_bytes()), self.function(Role::Notice, ""));
        self.rows.host.push(HostRow {
            start: time,
            end: time,
            correlation: lost_events,
            details,
            thread: 0,
            function,
        });
    }

    #[inline]
    pub(crate) fn add_work(&mut self, row: WorkRow) {
        use CopyDirection::{DeviceToDevice, DeviceToHost, HostToDevice};
        self.count(row.start, row.end);
        if matches!(row.direction(), None | Some(HostToDevice | DeviceToDevice)) {
            self.agents.note_gpu(row.agent);
        }
        if matches!(row.direction(), Some(DeviceToHost | DeviceToDevice)) {
            self.agents.note_gpu(row.source);
        }
        self.rows.work.push(WorkRow { order: row.correlation, ..row });
    }

    pub(crate) fn add_allocation(&mut self, row: AllocationRow) {
        self.count(row.start, row.end);
        if row.operation().category() == Category::ScratchMemory {
            self.agents.note_gpu(row.agent);
        }
        self.rows.allocations.push(row);
    }

    pub(crate) fn add_counter(&mut self, row: CounterRow) {
        if !row.value.is_finite() {
            return self.leave_out("counter without a finite value", 1);
        }
        self.count(row.start, row.end);
        self.agents.note_gpu(row.agent);
        self.rows.counters.push(row);
    }

    #[inline]
    pub(crate) fn add_sample(&mut self, row: SampleRow) {
        if row.time == 0 {
            return self.leave_out("invalid PC sample", 1);
        }
        self.count(row.time, row.time);
        let sampled = &mut self.rows.sampled;
        if let Some((first, last)) = sampled.get_mut(&row.dispatch) {
            (*first, *last) = (row.time.min(*first), row.time.max(*last));
        } else if row.dispatch != 0 && sampled.len() < MOST_SAMPLED_DISPATCHES {
            sampled.insert(row.dispatch, (row.time, row.time));
        }
        self.rows.samples.push(row);
    }

    #[inline]
    fn count(&mut self, start: u64, end: u64) {
        let rows = &mut self.rows;
        rows.count += 1;
        rows.first = first_moment(rows.first, first_moment(start, end));
        rows.last = rows.last.max(start).max(end);
    }
}
