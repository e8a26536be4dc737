//! What a slice means. roctap uses rocprofv3's categories, and its argument names where it has one.

use foldhash::HashMap;
use roctap_timeline::{Category, CopyDirection, Name, Oddity, Registers, Value};

use super::waves;
use crate::sdk_names;
use crate::store::{
    AgentId, AgentKey, AllocationRow, Function, HostRow, Role, Seat, Store, UNKNOWN, WorkRow,
    index_for, kernel_symbol,
};

/// Arguments that become fields of a row.
const COMMON: [&str; 3] = ["corr_id", "stream_ID", "odd"];
/// Arguments in which rocprofv3 repeats what the slice says.
const REPEATED: [&str; 7] =
    ["begin_ns", "end_ns", "delta_ns", "tid", "kind", "operation", "ancestor_id"];

/// What a track, or one above it, stands for.
#[derive(Clone, Copy, Default)]
pub(super) struct Owner {
    pub(super) thread: u32,
    pub(super) gpu: Option<u32>,
    pub(super) starts_and_stops: bool,
    pub(super) seat: Seat,
}

pub(super) struct Slice {
    pub(super) category: Name,
    pub(super) name: Name,
    pub(super) arguments: Vec<(Name, Value)>,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) instant: bool,
    /// Whether the trace ended before it did.
    pub(super) still_open: bool,
}

impl Slice {
    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.arguments.iter().find(|(name, _)| name.as_str() == key).map(|(_, value)| value)
    }

    pub(super) fn number(&self, key: &str) -> Option<u64> {
        match *self.get(key)? {
            Value::Unsigned(number) | Value::Pointer(number) => Some(number),
            Value::Signed(number) => number.try_into().ok(),
            Value::Text(_) => None,
        }
    }

    pub(super) fn small(&self, key: &str) -> Option<u32> {
        self.number(key)?.try_into().ok()
    }

    pub(super) fn text(&self, key: &str) -> Option<&Name> {
        if let Value::Text(text) = self.get(key)? { Some(text) } else { None }
    }

    /// rocprofv3 gives only the product.
    fn triple(&self, key: &str, product: &str) -> [u32; 3] {
        let sizes = self.text(key).and_then(|text| {
            let mut sizes = text.split('x').map(|size| size.parse().ok());
            Some([sizes.next()??, sizes.next()??, sizes.next()??])
        });
        sizes.unwrap_or_else(|| [self.small(product).unwrap_or(0), 1, 1])
    }

    fn is_unfinished(&self) -> bool {
        self.still_open
            || self.text("odd").is_some_and(|odd| odd.contains(Oddity::Unfinished.label()))
    }
}

#[derive(Default)]
pub(super) struct Slices {
    pub(super) store: Store,
    is_roctaps: bool,
    symbols: HashMap<(Name, Option<Registers>), u32>,
    code: waves::Code,
}

impl Slices {
    pub(super) fn new(store: Store, is_roctaps: bool) -> Self {
        Self { store, is_roctaps, ..Self::default() }
    }

    pub(super) fn add(&mut self, slice: &Slice, owner: Owner) {
        let category =
            Category::ALL.into_iter().find(|category| category.label() == slice.category.as_str());
        match (category, slice.category.as_str()) {
            (Some(Category::KernelDispatch), _) => {
                self.kernel(slice, slice.text("kernel_name").unwrap_or(&slice.name), owner)
            }
            (Some(Category::MemoryCopy), _) => self.copy(slice, &slice.name, owner),
            (Some(Category::MemoryAllocation | Category::ScratchMemory), _) => {
                self.allocation(slice)
            }
            (Some(Category::UcxTransfer), _) => self.call(Role::Transfer, slice, owner),
            (Some(Category::MarkerApi), _) if slice.instant || !slice.name.starts_with("roctx") => {
                self.marker(slice, owner)
            }
            (Some(Category::Wave), _) => waves::add_wave(&mut self.store, slice, owner),
            (Some(Category::Instruction), _) => {
                waves::add_instruction(&mut self.store, &mut self.code, slice, owner)
            }
            (Some(api), _) => self.call(Role::Call(api), slice, owner),
            (None, "roctap") => self.store.add_notice(
                slice.start,
                &slice.name,
                slice.number("lost_events").unwrap_or(0),
            ),
            // Of work that a killed job never finished, this is the only sign.
            (None, "waiting") if slice.still_open => {
                let name = Name::new(slice.name.trim_start_matches("waiting for "));
                match sdk_names::copy_direction(&name) {
                    CopyDirection::Unknown => self.kernel(slice, &name, owner),
                    _ => self.copy(slice, &name, owner),
                }
            }
            // These follow from the other slices.
            (None, "waiting" | "gpu_range") => {}
            (None, other) => self.store.leave_out(&format!("unknown category {other:?}"), 1),
        }
    }

    fn host(&mut self, role: Role, name: Name, slice: &Slice, owner: Owner) -> HostRow {
        HostRow {
            start: slice.start,
            end: slice.end,
            correlation: slice.number("corr_id").unwrap_or(0),
            thread: slice.small("tid").filter(|_| !self.is_roctaps).unwrap_or(owner.thread),
            function: self.store.function_index(Function {
                role,
                name,
                unfinished: slice.is_unfinished(),
            }),
            ..HostRow::default()
        }
    }

    fn call(&mut self, role: Role, slice: &Slice, owner: Owner) {
        let row = self.host(role, slice.name.clone(), slice, owner);
        let details = &mut self.store.details;
        if let Some(stream) =
            slice.number("stream_ID").filter(|stream| self.is_roctaps || *stream != 0)
        {
            details.stream(stream);
        }
        for (name, value) in &slice.arguments {
            if !COMMON.contains(&name.as_str())
                && (self.is_roctaps || !REPEATED.contains(&name.as_str()))
            {
                details.argument(name, value);
            }
        }
        let details = details.end_arguments();
        self.store.add_host(HostRow { details, ..row });
    }

    fn marker(&mut self, slice: &Slice, owner: Owner) {
        let role = match self.is_roctaps {
            false => sdk_names::marker_role(slice.start, slice.end),
            true if slice.instant => Role::Mark,
            true if owner.starts_and_stops => Role::StartedRange,
            true => Role::PushedRange,
        };
        let row = self.host(role, Name::new(""), slice, owner);
        let details = match slice.text("traceparent") {
            Some(parents) => {
                self.store.details.add_text(format!("{} {parents}", slice.name).as_bytes())
            }
            None => self.store.details.add_text(slice.name.as_bytes()),
        };
        self.store.add_host(HostRow { details, ..row });
    }

    /// roctap gives a GPU's number, and rocprofv3 a label such as `Agent-2`.
    fn agent(&mut self, slice: &Slice, number: &str, label: &str) -> Option<AgentId> {
        let labelled = || sdk_names::agent_key(slice.text(label)?.as_bytes());
        Some(self.store.agents.id(slice.small(number).map(AgentKey::Gpu).or_else(labelled)?))
    }

    fn work(&mut self, slice: &Slice, rest: WorkRow) {
        self.store.add_work(WorkRow {
            start: slice.start,
            end: if slice.still_open { slice.start } else { slice.end },
            correlation: slice.number("corr_id").unwrap_or(0),
            stream: slice.number("stream_ID").unwrap_or(UNKNOWN),
            thread: slice.small("tid").unwrap_or(0),
            unfinished: slice.is_unfinished().into(),
            ..rest
        });
    }

    fn gpu_of(&mut self, owner: Owner) -> AgentId {
        owner.gpu.map(|gpu| self.store.agents.id(AgentKey::Gpu(gpu))).unwrap_or_default()
    }

    fn kernel(&mut self, slice: &Slice, name: &Name, owner: Owner) {
        let small = |key| slice.small(key).unwrap_or(0);
        let registers = slice.small("VGPR_Count").map(|vgprs| Registers {
            vgprs,
            accum_vgprs: small("Accum_VGPR_Count"),
            sgprs: small("SGPR_Count"),
        });
        let id = slice.number("kernel_id").unwrap_or(self.symbols.len() as u64 + 1);
        let symbol = index_for(
            &mut self.symbols,
            (name.clone(), registers),
            &mut self.store.tables.symbols,
            |_| {
                kernel_symbol(
                    id,
                    name.trim_end_matches(" [clone .kd]").trim_end_matches(".kd"),
                    registers,
                )
            },
        );
        let kernel = WorkRow {
            symbol,
            agent: self.agent(slice, "gpu", "agent").unwrap_or_else(|| self.gpu_of(owner)),
            dispatch_or_bytes: slice.number("dispatch_id").unwrap_or(0),
            // Here rocprofv3 counts queues from 0, and in its other formats from 1.
            queue: slice
                .number("queue")
                .map_or(0, |queue| queue.saturating_add((!self.is_roctaps).into())),
            grid: slice.triple("grid", "grid_size"),
            workgroup: slice.triple("workgroup", "workgroup_size"),
            lds_bytes: small("LDS_Block_Size"),
            scratch_bytes: small("Scratch_Size"),
            ..WorkRow::default()
        };
        self.work(slice, kernel);
    }

    fn copy(&mut self, slice: &Slice, label: &str, owner: Owner) {
        let (source, destination) =
            (self.agent(slice, "src_gpu", "src_agent"), self.agent(slice, "dst_gpu", "dst_agent"));
        let copy = WorkRow {
            source: source.unwrap_or_default(),
            agent: destination.unwrap_or_else(|| {
                source.map_or_else(|| self.gpu_of(owner), |_| AgentId::default())
            }),
            dispatch_or_bytes: slice.number("copy_bytes").unwrap_or(UNKNOWN),
            ..WorkRow::copy(sdk_names::copy_direction(label))
        };
        self.work(slice, copy);
    }

    fn allocation(&mut self, slice: &Slice) {
        let Some(operation) = sdk_names::allocation_operation(&slice.name) else {
            return self.store.leave_out("unknown memory operation", 1);
        };
        let row = AllocationRow {
            start: slice.start,
            end: slice.end,
            correlation: slice.number("corr_id").unwrap_or(0),
            address: slice.number("address").unwrap_or(0),
            bytes: slice.number("allocation_size").unwrap_or(0),
            thread: slice.small("tid").unwrap_or(0),
            agent: self.agent(slice, "gpu", "agent").unwrap_or_default(),
            ..AllocationRow::of(operation)
        };
        self.store.add_allocation(row);
    }
}
