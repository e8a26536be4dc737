//! What the rows of each table mean.

use std::path::Path;

use foldhash::HashMap;
use roctap_timeline::{Name, Registers, WaveState};

use super::header::{Column, Layout};
use super::rows::{Fault, Fields, unescaped, wrong};
use crate::sdk_names;
use crate::store::{
    Agent, AgentId, AgentKey, AllocationRow, CounterRow, HostRow, Role, SampleRow, Store, UNKNOWN,
    WorkRow, kernel_symbol,
};

/// A spreadsheet keeps 15 digits; from here on a time has more.
const SIXTEEN_DIGITS: u64 = 1_000_000_000_000_000;

/// Table indices by the fields that they were made from, so that a text is decoded once.
#[derive(Default)]
struct Seen {
    indices: HashMap<Box<[u8]>, u32>,
    key: Vec<u8>,
}

impl Seen {
    #[inline]
    fn index(
        &mut self,
        fields: &[&[u8]],
        add: impl FnOnce() -> Result<u32, Fault>,
    ) -> Result<u32, Fault> {
        self.key.clear();
        for field in fields {
            self.key.extend_from_slice(field);
            self.key.push(0);
        }
        if let Some(index) = self.indices.get(self.key.as_slice()) {
            return Ok(*index);
        }
        let index = add()?;
        self.indices.insert(self.key.as_slice().into(), index);
        Ok(index)
    }
}

fn push<T>(table: &mut Vec<T>, value: T) -> Result<u32, Fault> {
    table.push(value);
    Ok(table.len() as u32 - 1)
}

/// In place of a function's index.
const UNKNOWN_API: u32 = u32::MAX - 1;

pub(super) struct Reader {
    pub(super) store: Store,
    functions: Seen,
    symbols: Seen,
    counters: Seen,
    locations: Seen,
    /// The functions of a mark and of a range.
    markers: Option<[u32; 2]>,
    other_pid: Option<u32>,
    /// Of the table's long times: how many there are, and whether any ends in a digit but 0.
    long_times: (u64, bool),
}

impl Reader {
    pub(super) fn new(store: Store) -> Self {
        Self {
            store,
            functions: Seen::default(),
            symbols: Seen::default(),
            counters: Seen::default(),
            locations: Seen::default(),
            markers: None,
            other_pid: None,
            long_times: (0, false),
        }
    }

    /// Adds nothing if the row is wrong.
    #[inline]
    pub(super) fn take(&mut self, layout: Layout, row: &Fields<'_>) -> Result<(), Fault> {
        match layout {
            Layout::Calls => self.call(row),
            Layout::Kernels => self.kernel(row),
            Layout::Copies => self.copy(row),
            Layout::Allocations => self.allocation(row),
            Layout::Counters => self.counter(row),
            Layout::Samples => self.sample(row),
            Layout::Agents => self.listed_agent(row),
            Layout::Statistics => Ok(()),
        }
    }

    pub(super) fn end_table(&mut self, path: &Path) {
        let path = path.display();
        if let (8.., false) = std::mem::take(&mut self.long_times) {
            let cause =
                "every time ends in 0: a spreadsheet seems to have rounded them to 15 digits";
            self.store.warnings.push(format!("{path}: {cause}"));
        }
        if let Some(other) = self.other_pid.take() {
            let pid = self.store.setting.process.pid;
            let cause =
                format!("it has rows of processes {pid} and {other}; all are shown as {pid}");
            self.store.warnings.push(format!("{path}: {cause}"));
        }
    }

    #[inline]
    fn times(&mut self, row: &Fields<'_>) -> Result<(u64, u64), Fault> {
        let (start, end) = row.times()?;
        let (count, exact) = &mut self.long_times;
        if !*exact && start >= SIXTEEN_DIGITS {
            (*count, *exact) = (*count + 1, start % 10 != 0 || end % 10 != 0);
        }
        Ok((start, end))
    }

    #[inline]
    fn note_pid(&mut self, row: &Fields<'_>) -> Result<(), Fault> {
        let (pid, known) = (row.number(Column::Process)?, &mut self.store.setting.process.pid);
        if *known == 0 {
            *known = pid;
        } else if pid != *known && pid != 0 {
            self.other_pid = Some(pid);
        }
        Ok(())
    }

    #[inline]
    fn call(&mut self, row: &Fields<'_>) -> Result<(), Fault> {
        let (start, end) = self.times(row)?;
        let (correlation, thread) = (row.number(Column::Correlation)?, row.number(Column::Thread)?);
        let mut host = HostRow { start, end, correlation, thread, ..HostRow::default() };
        self.note_pid(row)?;
        let (domain, function) = (row.bytes(Column::Domain), row.bytes(Column::Function));
        let store = &mut self.store;
        if domain.trim_ascii_start().starts_with(b"MARKER_CORE") {
            let is_mark = sdk_names::marker_role(start, end) == Role::Mark;
            let [mark, range] = *self.markers.get_or_insert_with(|| {
                [
                    store.function(Role::Mark, "roctxMarkA"),
                    store.function(Role::PushedRange, "roctxThreadRangeA"),
                ]
            });
            host.function = if is_mark { mark } else { range };
            host.details = store.details.add_text(unescaped(function).as_bytes());
        } else {
            host.function = self.functions.index(&[domain, function], || {
                let Some(category) = sdk_names::api_category(&row.text(Column::Domain)) else {
                    return Ok(UNKNOWN_API);
                };
                Ok(store.function(Role::Call(category), &row.name(Column::Function)?))
            })?;
        }
        if host.function == UNKNOWN_API {
            store.leave_out(&format!("unknown API {:?}", row.text(Column::Domain)), 1);
        } else {
            store.add_host(host);
        }
        Ok(())
    }

    /// What kernels and copies have in common.
    #[inline]
    fn work(&mut self, row: &Fields<'_>, rest: WorkRow) -> Result<(), Fault> {
        let (start, end) = self.times(row)?;
        self.store.add_work(WorkRow {
            start,
            end,
            correlation: row.number(Column::Correlation)?,
            stream: if row.has(Column::Stream) { row.number(Column::Stream)? } else { UNKNOWN },
            thread: row.number(Column::Thread)?,
            ..rest
        });
        Ok(())
    }

    #[inline]
    fn kernel(&mut self, row: &Fields<'_>) -> Result<(), Fault> {
        use Column::*;
        let symbol = self.symbols.index(&[row.bytes(KernelId), row.bytes(KernelName)], || {
            let registers = Registers {
                vgprs: row.number(Vgprs)?,
                accum_vgprs: row.number(AccumVgprs)?,
                sgprs: row.number(Sgprs)?,
            };
            let registers = row.has(Vgprs).then_some(registers);
            let symbol = kernel_symbol(row.number(KernelId)?, &row.name(KernelName)?, registers);
            push(&mut self.store.tables.symbols, symbol)
        })?;
        let kernel = WorkRow {
            symbol,
            agent: if row.has(Agent) {
                self.agent(row, Agent)?
            } else {
                self.store.agents.id(AgentKey::Gpu(0))
            },
            dispatch_or_bytes: row.number(Dispatch)?,
            queue: row.number(Queue)?,
            grid: [row.number(GridX)?, row.number(GridY)?, row.number(GridZ)?],
            workgroup: [row.number(WorkgroupX)?, row.number(WorkgroupY)?, row.number(WorkgroupZ)?],
            lds_bytes: row.number(Lds)?,
            scratch_bytes: row.number(Scratch)?,
            ..WorkRow::default()
        };
        self.work(row, kernel)
    }

    fn copy(&mut self, row: &Fields<'_>) -> Result<(), Fault> {
        let copy = WorkRow {
            source: self.agent(row, Column::Source)?,
            agent: self.agent(row, Column::Destination)?,
            dispatch_or_bytes: if row.has(Column::Bytes) {
                row.number(Column::Bytes)?
            } else {
                UNKNOWN
            },
            ..WorkRow::copy(sdk_names::copy_direction(&row.text(Column::Direction)))
        };
        self.work(row, copy)
    }

    fn allocation(&mut self, row: &Fields<'_>) -> Result<(), Fault> {
        let (start, end) = self.times(row)?;
        let (operation, address) = (row.text(Column::Operation), row.text(Column::Address));
        let Some(operation) = sdk_names::allocation_operation(&operation) else {
            self.store.leave_out(&format!("unknown operation {operation:?}"), 1);
            return Ok(());
        };
        let allocation = AllocationRow {
            start,
            end,
            correlation: row.number(Column::Correlation)?,
            address: sdk_names::hexadecimal(&address)
                .map_or_else(|| row.number(Column::Address), Ok)?,
            bytes: row.number(Column::Bytes)?,
            thread: row.number(Column::Thread)?,
            agent: self.agent(row, Column::Agent)?,
            ..AllocationRow::of(operation)
        };
        self.store.add_allocation(allocation);
        Ok(())
    }

    fn counter(&mut self, row: &Fields<'_>) -> Result<(), Fault> {
        let (start, end) = self.times(row)?;
        self.note_pid(row)?;
        let name = self.counters.index(&[row.bytes(Column::CounterName)], || {
            push(&mut self.store.tables.counters, Name::new(&row.text(Column::CounterName)))
        })?;
        let (value, agent) = (row.decimal(Column::CounterValue)?, self.agent(row, Column::Agent)?);
        self.store.add_counter(CounterRow { start, end, value, name, agent });
        Ok(())
    }

    fn sample(&mut self, row: &Fields<'_>) -> Result<(), Fault> {
        let (instruction, comment) = row.instruction();
        let location = self.locations.index(&[instruction, comment], || {
            let location =
                sdk_names::location(unescaped(instruction).trim(), unescaped(comment).trim(), None);
            push(&mut self.store.tables.locations, location)
        })?;
        let state = if row.has(Column::Issued) {
            sdk_names::wave_state(
                row.number::<u8>(Column::Issued)? != 0,
                row.bytes(Column::StallReason).trim_ascii(),
            )
        } else {
            WaveState::Unknown
        };
        self.store.add_sample(SampleRow {
            time: row.number(Column::SampleTime)?,
            dispatch: row.number(Column::Dispatch)?,
            correlation: row.number(Column::Correlation)?,
            location,
            state: state as u32,
        });
        Ok(())
    }

    #[inline]
    fn agent(&mut self, row: &Fields<'_>, column: Column) -> Result<AgentId, Fault> {
        let text = row.bytes(column).trim_ascii();
        if text.is_empty() || text.starts_with(b"CPU") {
            return Ok(AgentId::default());
        }
        let key = sdk_names::agent_key(text.strip_suffix(b".0").unwrap_or(text))
            .ok_or_else(|| wrong(column, &row.text(column), "names no agent"))?;
        Ok(self.store.agents.id(key))
    }

    fn listed_agent(&mut self, row: &Fields<'_>) -> Result<(), Fault> {
        let node = row.number(Column::Node)?;
        let logical =
            if row.has(Column::LogicalNode) { row.number(Column::LogicalNode)? } else { node };
        let pci = (row.number(Column::Domain)?, row.number(Column::PciLocation)?);
        self.store.agents.listed.push(Agent {
            // Records have the logical number, unless `--agent-index absolute` was given.
            keys: vec![AgentKey::Node(logical), AgentKey::Node(node)],
            node,
            is_gpu: row.text(Column::AgentType) == "GPU",
            hidden: false,
            product: row.text(Column::Product).into(),
            architecture: row.text(Column::Name).into(),
            pci: row.has(Column::PciLocation).then_some(pci),
        });
        Ok(())
    }
}
