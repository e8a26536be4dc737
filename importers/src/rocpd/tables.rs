//! What the rows of each table mean.

use std::path::Path;

use foldhash::HashMap;
use roctap_timeline::{AllocationOperation, Category, Name, Registers, ThreadId};
use rusqlite::{Result, Row};

use super::database::{Database, number, optional, small, text};
use crate::json::schema;
use crate::sdk_names;
use crate::store::{
    Agent, AgentId, AgentKey, AllocationRow, CounterRow, HostRow, Role, Store, UNKNOWN, WorkRow,
    index_for, kernel_symbol,
};

fn agent(store: &mut Store, row: &Row<'_>, column: usize) -> Result<AgentId> {
    Ok(optional(row, column)?.map(|id| store.agents.id(AgentKey::Handle(id))).unwrap_or_default())
}

pub(super) struct Reader<'a> {
    database: Database<'a>,
    pub(super) store: Store,
}

impl<'a> Reader<'a> {
    pub(super) const TABLES: [fn(&mut Self) -> Result<()>; 6] =
        [Self::setting, Self::host, Self::kernels, Self::copies, Self::allocations, Self::counters];

    pub(super) fn new(database: Database<'a>, path: &Path) -> Self {
        Self { database, store: Store::new(path) }
    }

    fn setting(&mut self) -> Result<()> {
        let Store { setting, agents, .. } = &mut self.store;
        setting.process.pid = self.database.process.pid;
        let query = "SELECT n.hostname FROM @info_node@ n JOIN @info_process@ p ON p.nid = n.id WHERE p.id = ?1";
        self.database.each(query, |row| {
            setting.process.host = Some(text(row, 0)?.into());
            Ok(())
        })?;
        let query = "SELECT tid, name FROM @info_thread@ WHERE pid = ?1 AND name != ''";
        self.database.each(query, |row| {
            setting.thread_names.insert(ThreadId(small(row, 0)?), Name::new(&text(row, 1)?));
            Ok(())
        })?;
        let query = "SELECT id, absolute_index, type, product_name, name, extdata FROM @info_agent@ WHERE pid = ?1";
        self.database.each(query, |row| {
            let more: schema::Agent = serde_json::from_str(&text(row, 5)?).unwrap_or_default();
            agents.listed.push(Agent {
                keys: vec![AgentKey::Handle(number(row, 0)?)],
                node: number(row, 1)?,
                is_gpu: text(row, 2)? == "GPU",
                hidden: more.is_hidden(),
                product: text(row, 3)?.into(),
                architecture: text(row, 4)?.into(),
                pci: more.pci(),
            });
            Ok(())
        })
    }

    /// Calls and ranges are regions. Those of no length, such as marks, are samples.
    fn host(&mut self) -> Result<()> {
        #[derive(serde::Deserialize)]
        struct Marker {
            message: String,
        }
        // Arguments have no index, so both are read in the order of their events and merged.
        let mut arguments = self
            .database
            .prepare("SELECT event_id, name, value FROM @arg@ ORDER BY event_id, position")?;
        let mut arguments = arguments.query([])?;
        let mut argument = arguments.next()?;
        let query = "
            SELECT e.id, r.start, r.end, e.stack_id, coalesce(t.tid, r.tid), c.string, n.string, e.extdata
            FROM (SELECT pid, tid, start, end, name_id, event_id FROM @region@
                  UNION ALL
                  SELECT k.pid, k.tid, s.timestamp, s.timestamp, NULL, s.event_id
                  FROM @sample@ s JOIN @track@ k ON k.id = s.track_id) r
            LEFT JOIN @event@ e ON e.id = r.event_id
            LEFT JOIN @info_thread@ t ON t.id = r.tid
            LEFT JOIN @string@ c ON c.id = e.category_id
            LEFT JOIN @string@ n ON n.id = r.name_id
            WHERE r.pid = ?1 ORDER BY e.id";
        let mut statement = self.database.prepare(query)?;
        let mut rows = statement.query([self.database.process.row])?;
        let store = &mut self.store;
        while let Some(row) = rows.next()? {
            let (event, domain, name) = (number(row, 0)?, text(row, 5)?, text(row, 6)?);
            let Some(api) = sdk_names::api_category(&domain) else {
                store.leave_out(&format!("unknown category {domain:?}"), 1);
                continue;
            };
            let (start, end) = (number(row, 1)?, number(row, 2)?);
            let marker = (api == Category::MarkerApi).then_some(text(row, 7)?);
            let marker = marker.and_then(|data| serde_json::from_str::<Marker>(&data).ok());
            // Some writers put the text in place of the function's name.
            let is_text =
                domain.starts_with("MARKER_CORE") && !name.is_empty() && !name.starts_with("roctx");
            let marker = marker.or_else(|| is_text.then(|| Marker { message: name.to_string() }));
            let name = if is_text { "".into() } else { name };
            let role = match (sdk_names::role(api, &name), &marker) {
                (Role::Call(_), Some(marker)) if marker.message != name => {
                    sdk_names::marker_role(start, end)
                }
                (role, _) => role,
            };
            while let Some(given) = argument {
                match number(given, 0)? {
                    of if of > event => break,
                    of if of == event && matches!(role, Role::Call(_)) => {
                        store.details.formatted_argument(&text(given, 1)?, &text(given, 2)?);
                    }
                    _ => {}
                }
                argument = arguments.next()?;
            }
            let details = match marker.filter(|_| !matches!(role, Role::Call(_))) {
                Some(marker) => store.details.add_text(marker.message.as_bytes()),
                None => store.details.end_arguments(),
            };
            let function = store.function(role, if name.is_empty() { &domain } else { &name });
            let (correlation, thread) = (number(row, 3)?, small(row, 4)?);
            store.add_host(HostRow { start, end, correlation, details, thread, function });
        }
        Ok(())
    }

    fn kernels(&mut self) -> Result<()> {
        let query = "
            SELECT k.start, k.end, e.stack_id, k.stream_id, coalesce(t.tid, k.tid), k.agent_id,
                   k.dispatch_id, k.queue_id, k.grid_size_x, k.grid_size_y, k.grid_size_z,
                   k.workgroup_size_x, k.workgroup_size_y, k.workgroup_size_z,
                   k.group_segment_size, k.private_segment_size, k.kernel_id
            FROM @kernel_dispatch@ k
            LEFT JOIN @event@ e ON e.id = k.event_id
            LEFT JOIN @info_thread@ t ON t.id = k.tid
            WHERE k.pid = ?1";
        let mut symbol = self.database.prepare(
            "SELECT coalesce(nullif(display_name, ''), kernel_name), arch_vgpr_count, accum_vgpr_count, sgpr_count
             FROM @info_kernel_symbol@ WHERE id = ?1",
        )?;
        let (store, mut symbols) = (&mut self.store, HashMap::default());
        self.database.each(query, |row| {
            let id = number(row, 16)?;
            let mut known = None;
            if !symbols.contains_key(&id)
                && let Some(row) = symbol.query([id.cast_signed()])?.next()?
            {
                let registers = Registers {
                    vgprs: small(row, 1)?,
                    accum_vgprs: small(row, 2)?,
                    sgprs: small(row, 3)?,
                };
                known = Some(kernel_symbol(id, &text(row, 0)?, Some(registers)));
            }
            let make = |_: &u64| known.unwrap_or_else(|| kernel_symbol(id, "", None));
            let kernel = WorkRow {
                symbol: index_for(&mut symbols, id, &mut store.tables.symbols, make),
                dispatch_or_bytes: number(row, 6)?,
                queue: number(row, 7)?,
                grid: [small(row, 8)?, small(row, 9)?, small(row, 10)?],
                workgroup: [small(row, 11)?, small(row, 12)?, small(row, 13)?],
                lds_bytes: small(row, 14)?,
                scratch_bytes: small(row, 15)?,
                ..WorkRow::default()
            };
            add_work(store, row, kernel)
        })
    }

    fn copies(&mut self) -> Result<()> {
        let query = "
            SELECT c.start, c.end, e.stack_id, c.stream_id, coalesce(t.tid, c.tid), c.dst_agent_id,
                   c.src_agent_id, c.size, n.string
            FROM @memory_copy@ c
            LEFT JOIN @event@ e ON e.id = c.event_id
            LEFT JOIN @info_thread@ t ON t.id = c.tid
            LEFT JOIN @string@ n ON n.id = c.name_id
            WHERE c.pid = ?1";
        let store = &mut self.store;
        self.database.each(query, |row| {
            let copy = WorkRow {
                source: agent(store, row, 6)?,
                dispatch_or_bytes: optional(row, 7)?.unwrap_or(UNKNOWN),
                ..WorkRow::copy(sdk_names::copy_direction(&text(row, 8)?))
            };
            add_work(store, row, copy)
        })
    }

    fn allocations(&mut self) -> Result<()> {
        use AllocationOperation::*;
        let query = "
            SELECT a.start, a.end, e.stack_id, a.address, a.size, coalesce(t.tid, a.tid), a.agent_id, a.level, a.type
            FROM @memory_allocate@ a
            LEFT JOIN @event@ e ON e.id = a.event_id
            LEFT JOIN @info_thread@ t ON t.id = a.tid
            WHERE a.pid = ?1";
        let store = &mut self.store;
        self.database.each(query, |row| {
            let operation = match (&*text(row, 7)?, &*text(row, 8)?) {
                ("SCRATCH", "FREE") => ScratchFree,
                ("SCRATCH", "RECLAIM") => ScratchReclaim,
                ("SCRATCH", _) => ScratchAllocate,
                ("VIRTUAL", "FREE" | "RECLAIM") => VmemFree,
                ("VIRTUAL", _) => VmemAllocate,
                (_, "FREE" | "RECLAIM") => Free,
                _ => Allocate,
            };
            let allocation = AllocationRow {
                start: number(row, 0)?,
                end: number(row, 1)?,
                correlation: number(row, 2)?,
                address: number(row, 3)?,
                bytes: number(row, 4)?,
                thread: small(row, 5)?,
                agent: agent(store, row, 6)?,
                ..AllocationRow::of(operation)
            };
            store.add_allocation(allocation);
            Ok(())
        })
    }

    /// A counter has a value per hardware instance. They are summed, as in rocprofv3's CSV.
    fn counters(&mut self) -> Result<()> {
        let query = "
            SELECT k.start, k.end, k.agent_id, coalesce(i.name, 'counter ' || v.pmc_id), v.value
            FROM (SELECT event_id, pmc_id, sum(value) AS value FROM @pmc_event@ GROUP BY event_id, pmc_id) v
            JOIN @kernel_dispatch@ k ON k.event_id = v.event_id
            LEFT JOIN @info_pmc@ i ON i.id = v.pmc_id
            WHERE k.pid = ?1";
        let (store, mut names) = (&mut self.store, HashMap::default());
        self.database.each(query, |row| {
            let counter = CounterRow {
                start: number(row, 0)?,
                end: number(row, 1)?,
                agent: agent(store, row, 2)?,
                name: index_for(
                    &mut names,
                    Name::new(&text(row, 3)?),
                    &mut store.tables.counters,
                    Name::clone,
                ),
                value: row.get::<_, Option<f64>>(4)?.unwrap_or(f64::NAN),
            };
            store.add_counter(counter);
            Ok(())
        })
    }
}

/// Completes a kernel or copy from the first six columns, which their queries share.
fn add_work(store: &mut Store, row: &Row<'_>, rest: WorkRow) -> Result<()> {
    let work = WorkRow {
        start: number(row, 0)?,
        end: number(row, 1)?,
        correlation: number(row, 2)?,
        stream: optional(row, 3)?.unwrap_or(UNKNOWN),
        thread: small(row, 4)?,
        agent: agent(store, row, 5)?,
        ..rest
    };
    store.add_work(work);
    Ok(())
}
