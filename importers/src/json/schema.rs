//! The parts of rocprofv3's JSON that roctap reads. What not every release writes is optional.

use std::borrow::Cow;

use serde::Deserialize;

use super::stream::Borrowing;

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Handle {
    pub(super) handle: u64,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Correlation {
    pub(super) internal: u64,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Triple {
    x: u32,
    y: u32,
    z: u32,
}

impl From<Triple> for [u32; 3] {
    fn from(Triple { x, y, z }: Triple) -> Self {
        [x, y, z]
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub(super) pid: u32,
    pub(super) node: Node,
    pub(super) command: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub(super) hostname: Option<String>,
}

/// A rocpd database has the same object in an agent's `extdata`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Agent {
    pub(super) id: Handle,
    #[serde(rename = "type")]
    pub(super) kind: u32,
    pub(super) node_id: u64,
    pub(super) name: String,
    pub(super) product_name: String,
    domain: u32,
    location_id: Option<u32>,
    runtime_visibility: Option<Visibility>,
}

#[derive(Deserialize)]
struct Visibility {
    hip: u8,
}

impl Agent {
    pub(super) const GPU: u32 = 2;

    pub(crate) fn pci(&self) -> Option<(u32, u32)> {
        self.location_id.map(|location| (self.domain, location))
    }

    pub(crate) fn is_hidden(&self) -> bool {
        self.runtime_visibility.as_ref().is_some_and(|visible| visible.hip == 0)
    }
}

#[derive(Deserialize)]
pub(super) struct CounterInfo {
    pub(super) id: Handle,
    pub(super) name: String,
}

/// The names of a record kind and of its operations.
#[derive(Deserialize)]
pub(super) struct Kind {
    pub(super) kind: String,
    pub(super) operations: Vec<String>,
}

/// A marker's text, by its correlation id.
#[derive(Deserialize)]
pub(super) struct Message {
    pub(super) key: u64,
    pub(super) value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Symbol<'a> {
    pub(super) kernel_id: u64,
    #[serde(borrow)]
    pub(super) kernel_name: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) formatted_kernel_name: Cow<'a, str>,
    pub(super) sgpr_count: u32,
    pub(super) arch_vgpr_count: Option<u32>,
    pub(super) accum_vgpr_count: u32,
}

impl Borrowing for Symbol<'_> {
    type Value<'a> = Symbol<'a>;
}

#[derive(Deserialize)]
pub(super) struct Api<'a> {
    pub(super) kind: u32,
    pub(super) operation: u32,
    pub(super) correlation_id: Correlation,
    pub(super) start_timestamp: u64,
    pub(super) end_timestamp: u64,
    pub(super) thread_id: u32,
    #[serde(borrow, default)]
    pub(super) args: Vec<Argument<'a>>,
    pub(super) retval: Option<Returned>,
    pub(super) stream_id: Option<Handle>,
}

impl Borrowing for Api<'_> {
    type Value<'a> = Api<'a>;
}

#[derive(Deserialize)]
pub(super) struct Argument<'a> {
    #[serde(borrow)]
    pub(super) name: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) value: Cow<'a, str>,
}

#[derive(Deserialize)]
pub(super) struct Returned {
    #[serde(default)]
    pub(super) uint64_t_retval: u64,
}

#[derive(Deserialize)]
pub(super) struct Dispatch {
    #[serde(default)]
    pub(super) thread_id: u32,
    #[serde(default)]
    pub(super) correlation_id: Correlation,
    pub(super) start_timestamp: u64,
    pub(super) end_timestamp: u64,
    pub(super) dispatch_info: DispatchInfo,
    pub(super) stream_id: Option<Handle>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DispatchInfo {
    pub(super) agent_id: Handle,
    pub(super) queue_id: Handle,
    pub(super) kernel_id: u64,
    pub(super) dispatch_id: u64,
    pub(super) private_segment_size: u32,
    pub(super) group_segment_size: u32,
    pub(super) workgroup_size: Triple,
    pub(super) grid_size: Triple,
}

#[derive(Deserialize)]
pub(super) struct Copy {
    pub(super) operation: usize,
    #[serde(default)]
    pub(super) thread_id: u32,
    pub(super) correlation_id: Correlation,
    pub(super) start_timestamp: u64,
    pub(super) end_timestamp: u64,
    pub(super) dst_agent_id: Handle,
    pub(super) src_agent_id: Handle,
    pub(super) bytes: Option<u64>,
    pub(super) stream_id: Option<Handle>,
}

/// Of memory or of scratch.
#[derive(Deserialize)]
pub(super) struct Allocation {
    pub(super) operation: usize,
    #[serde(default)]
    pub(super) thread_id: u32,
    #[serde(default)]
    pub(super) correlation_id: Correlation,
    pub(super) start_timestamp: u64,
    pub(super) end_timestamp: u64,
    #[serde(default)]
    pub(super) agent_id: Handle,
    pub(super) address: Option<Address>,
    #[serde(default)]
    pub(super) allocation_size: u64,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Address {
    Hexadecimal(String),
    Number(u64),
    Handle(Handle),
}

#[derive(Deserialize)]
pub(super) struct Collection {
    pub(super) dispatch_data: CollectedDispatch,
    pub(super) records: Vec<CounterValue>,
}

#[derive(Deserialize)]
pub(super) struct CollectedDispatch {
    #[serde(default)]
    pub(super) start_timestamp: u64,
    #[serde(default)]
    pub(super) end_timestamp: u64,
    pub(super) dispatch_info: DispatchInfo,
}

#[derive(Deserialize)]
pub(super) struct CounterValue {
    pub(super) counter_id: Handle,
    pub(super) value: Option<f64>,
}

#[derive(Deserialize)]
pub(super) struct Sampled<'a> {
    #[serde(borrow)]
    pub(super) record: Sample<'a>,
    /// Into the instruction and comment strings; -1 for code that is in no code object.
    pub(super) inst_index: i64,
}

impl Borrowing for Sampled<'_> {
    type Value<'a> = Sampled<'a>;
}

#[derive(Deserialize)]
pub(super) struct Sample<'a> {
    pub(super) pc: Pc,
    pub(super) timestamp: u64,
    pub(super) dispatch_id: u64,
    pub(super) corr_id: Correlation,
    #[serde(default)]
    pub(super) wave_issued: u8,
    #[serde(borrow)]
    pub(super) snapshot: Option<Snapshot<'a>>,
}

impl Borrowing for Sample<'_> {
    type Value<'a> = Sample<'a>;
}

#[derive(Deserialize)]
pub(super) struct Pc {
    pub(super) code_object_id: u64,
    pub(super) code_object_offset: u64,
}

#[derive(Deserialize)]
pub(super) struct Snapshot<'a> {
    #[serde(borrow)]
    pub(super) stall_reason: Cow<'a, str>,
}
