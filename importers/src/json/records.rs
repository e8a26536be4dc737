//! What the records of one process mean.

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use roctap_timeline::{
    AllocationOperation, Category, CopyDirection, Name, Registers, Value, WaveState,
};

use super::schema;
use crate::store::{
    Agent, AgentId, AgentKey, AllocationRow, CounterRow, DetailsId, Function, HostRow, Role, Row,
    SampleRow, Sorter, Store, Table, UNKNOWN, WorkRow, kernel_symbol,
};
use crate::{Error, sdk_names};

/// HIP's error codes are below this. A larger value is a pointer that the call returned.
const RESULT_CODES: u64 = 4096;

/// A marker or its text, on the way to be joined by correlation id.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct ById(HostRow);

impl Row for ById {
    fn key(&self) -> (u64, u64) {
        (self.0.correlation, 0)
    }
}

#[derive(Default)]
pub(super) struct Strings {
    pub(super) kinds: Vec<schema::Kind>,
    pub(super) counters: HashMap<u64, String>,
    pub(super) instructions: Vec<String>,
    pub(super) comments: Vec<String>,
}

#[derive(Default)]
pub(super) struct Reader {
    pub(super) store: Store,
    pub(super) strings: Strings,
    /// A large library has many kernels that never run, so their names wait outside memory.
    symbols: HashMap<u64, (DetailsId, Option<Registers>)>,
    markers: Sorter<ById>,
    messages: Sorter<ById>,
    /// The keys of what will be in the store's tables.
    functions: Table<(Category, u32, u32)>,
    kernels: Table<u64>,
    counters: Table<u64>,
    locations: Table<(u64, u64, i64)>,
}

impl Reader {
    pub(super) fn new(path: &Path) -> Self {
        Self { store: Store::new(path), ..Self::default() }
    }

    pub(super) fn metadata(&mut self, metadata: schema::Metadata) {
        let process = &mut self.store.setting.process;
        (process.pid, process.host) = (metadata.pid, metadata.node.hostname);
        process.name =
            metadata.command.first().map(|path| sdk_names::program_name(path)).unwrap_or_default();
    }

    pub(super) fn agent(&mut self, agent: schema::Agent) {
        self.store.agents.listed.push(Agent {
            keys: vec![AgentKey::Handle(agent.id.handle)],
            node: agent.node_id,
            is_gpu: agent.kind == schema::Agent::GPU,
            hidden: agent.is_hidden(),
            pci: agent.pci(),
            product: agent.product_name,
            architecture: agent.name,
        });
    }

    fn agent_id(&mut self, agent: schema::Handle) -> AgentId {
        self.store.agents.id(AgentKey::Handle(agent.handle))
    }

    pub(super) fn symbol(&mut self, symbol: &schema::Symbol<'_>) {
        let registers = symbol.arch_vgpr_count.map(|vgprs| Registers {
            vgprs,
            accum_vgprs: symbol.accum_vgpr_count,
            sgprs: symbol.sgpr_count,
        });
        let name = match (&*symbol.formatted_kernel_name, &*symbol.kernel_name) {
            // A placeholder's formatted name is "0".
            ("" | "0", name) | (name, _) => self.store.details.add_text(name.as_bytes()),
        };
        self.symbols.insert(symbol.kernel_id, (name, registers));
    }

    pub(super) fn message(&mut self, message: &schema::Message) {
        let details = self.store.details.add_text(message.value.as_bytes());
        self.messages.push(ById(HostRow {
            correlation: message.key,
            details,
            ..HostRow::default()
        }));
    }

    #[inline]
    pub(super) fn call(&mut self, api: Category, call: &schema::Api<'_>) {
        let row = HostRow {
            start: call.start_timestamp,
            end: call.end_timestamp,
            correlation: call.correlation_id.internal,
            details: DetailsId::NONE,
            thread: call.thread_id,
            function: self.functions.index_of((api, call.kind, call.operation)),
        };
        if api == Category::MarkerApi {
            return self.markers.push(ById(row));
        }
        let details = &mut self.store.details;
        // Every HIP call has the field; 0 there does not tell the null stream from none.
        if let Some(stream) = call.stream_id.filter(|stream| stream.handle != 0) {
            details.stream(stream.handle);
        }
        for argument in &call.args {
            details.formatted_argument(&argument.name, &argument.value);
        }
        if let Some(code @ 1..RESULT_CODES) =
            call.retval.as_ref().map(|value| value.uint64_t_retval)
        {
            details.argument("result", &Value::Signed(code.cast_signed()));
        }
        let details = details.end_arguments();
        self.store.add_host(HostRow { details, ..row });
    }

    #[inline]
    pub(super) fn kernel(&mut self, dispatch: &schema::Dispatch) {
        let info = &dispatch.dispatch_info;
        let row = WorkRow {
            start: dispatch.start_timestamp,
            end: dispatch.end_timestamp,
            correlation: dispatch.correlation_id.internal,
            stream: dispatch.stream_id.map_or(UNKNOWN, |stream| stream.handle),
            dispatch_or_bytes: info.dispatch_id,
            queue: info.queue_id.handle,
            thread: dispatch.thread_id,
            agent: self.agent_id(info.agent_id),
            symbol: self.kernels.index_of(info.kernel_id),
            grid: info.grid_size.into(),
            workgroup: info.workgroup_size.into(),
            lds_bytes: info.group_segment_size,
            scratch_bytes: info.private_segment_size,
            ..WorkRow::default()
        };
        self.store.add_work(row);
    }

    pub(super) fn copy(&mut self, copy: &schema::Copy) {
        let direction = CopyDirection::ALL.get(copy.operation);
        let row = WorkRow {
            start: copy.start_timestamp,
            end: copy.end_timestamp,
            correlation: copy.correlation_id.internal,
            stream: copy.stream_id.map_or(UNKNOWN, |stream| stream.handle),
            dispatch_or_bytes: copy.bytes.unwrap_or(UNKNOWN),
            thread: copy.thread_id,
            agent: self.agent_id(copy.dst_agent_id),
            source: self.agent_id(copy.src_agent_id),
            ..WorkRow::copy(*direction.unwrap_or(&CopyDirection::Unknown))
        };
        self.store.add_work(row);
    }

    pub(super) fn allocation(
        &mut self,
        operations: &[AllocationOperation],
        record: schema::Allocation,
    ) {
        let Some(&operation) = operations.get(record.operation.wrapping_sub(1)) else {
            return self.store.leave_out("unknown memory operation", 1);
        };
        let row = AllocationRow {
            start: record.start_timestamp,
            end: record.end_timestamp,
            correlation: record.correlation_id.internal,
            address: match record.address {
                Some(schema::Address::Hexadecimal(text)) => {
                    sdk_names::hexadecimal(&text).unwrap_or(0)
                }
                Some(
                    schema::Address::Number(handle)
                    | schema::Address::Handle(schema::Handle { handle }),
                ) => handle,
                None => 0,
            },
            bytes: record.allocation_size,
            thread: record.thread_id,
            agent: match record.agent_id.handle {
                0 => AgentId::default(),
                _ => self.agent_id(record.agent_id),
            },
            ..AllocationRow::of(operation)
        };
        self.store.add_allocation(row);
    }

    /// A counter has a value per hardware instance. They are summed, as in rocprofv3's CSV.
    pub(super) fn counters(&mut self, mut collection: schema::Collection) {
        let dispatch = &collection.dispatch_data;
        let agent = self.agent_id(dispatch.dispatch_info.agent_id);
        collection.records.sort_by_key(|record| record.counter_id.handle);
        for instances in
            collection.records.chunk_by(|a, b| a.counter_id.handle == b.counter_id.handle)
        {
            self.store.add_counter(CounterRow {
                start: dispatch.start_timestamp,
                end: dispatch.end_timestamp,
                value: instances.iter().map(|record| record.value.unwrap_or(f64::NAN)).sum(),
                name: self.counters.index_of(instances[0].counter_id.handle),
                agent,
            });
        }
    }

    pub(super) fn sample(&mut self, sample: &schema::Sample<'_>, instruction: i64) {
        let place = (sample.pc.code_object_id, sample.pc.code_object_offset, instruction);
        let state = sample.snapshot.as_ref().map_or(WaveState::Unknown, |snapshot| {
            sdk_names::wave_state(sample.wave_issued != 0, snapshot.stall_reason.as_bytes())
        });
        self.store.add_sample(SampleRow {
            time: sample.timestamp,
            dispatch: sample.dispatch_id,
            correlation: sample.corr_id.internal,
            location: self.locations.index_of(place),
            state: state as u32,
        });
    }

    /// Looks up the names. What the file does not name is known by its number.
    pub(super) fn finish(self) -> Result<Store, Error> {
        let Self { mut store, strings, .. } = self;
        let tables = &mut store.tables;
        for &(api, kind, operation) in self.functions.iter() {
            let name = strings.kinds.get(kind as usize).and_then(|kind| {
                kind.operations
                    .get(operation as usize)
                    .filter(|_| sdk_names::api_category(&kind.kind) == Some(api))
            });
            let name = name.cloned().unwrap_or_else(|| format!("{} {operation}", api.label()));
            tables.functions.push(Function::new(sdk_names::role(api, &name), &name));
        }
        let mut texts = store.details.reader()?;
        for id in self.kernels.iter() {
            let (name, registers) = self.symbols.get(id).copied().unwrap_or_default();
            tables.symbols.push(kernel_symbol(*id, &texts.text(name)?, registers));
        }
        for id in self.counters.iter() {
            let name = strings.counters.get(id).cloned().unwrap_or_else(|| format!("counter {id}"));
            tables.counters.push(Name::new(&name));
        }
        for &(code_object, offset, index) in self.locations.iter() {
            let [instruction, comment] = [&strings.instructions, &strings.comments]
                .map(|texts| texts.get(index as usize).map_or("", String::as_str));
            tables.locations.push(sdk_names::location(
                instruction,
                comment,
                Some((code_object, offset)),
            ));
        }
        let (markers, messages) = (self.markers.finish()?, self.messages.finish()?);
        let (mut markers, mut messages) = (markers.cursor()?, messages.cursor()?);
        while let Some(ById(mut row)) = markers.next()? {
            while messages.next_if(|message| message.0.correlation < row.correlation)?.is_some() {}
            let is_call =
                matches!(store.tables.functions[row.function as usize].role, Role::Call(_));
            if let Some(message) =
                messages.peek().filter(|text| text.0.correlation == row.correlation && !is_call)
            {
                row.details = message.0.details;
            }
            store.add_host(row);
        }
        Ok(store)
    }
}
