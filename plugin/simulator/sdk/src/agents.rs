//! The CPU and the GPUs. Hidden GPUs are listed too.

use std::ffi::{CString, c_void};
use std::sync::{LazyLock, OnceLock};

use roctap_sdk::abi::{AgentsCallback, RawAgent, Status, agent_info, agent_type, status};
use roctap_simulator_link::{Gpu, Node, Slice, visible_gpus};

use crate::{ERROR_AGENT_NOT_FOUND, answer, random_base, require};

static GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();
static BASE: LazyLock<u64> = LazyLock::new(random_base);

pub(crate) extern "C" fn describe(gpus: Slice<'_, Gpu>) {
    GPUS.get_or_init(|| gpus.to_vec());
}

fn gpus() -> &'static [Gpu] {
    GPUS.get_or_init(Gpu::machine)
}

pub(crate) fn handle(node: Node) -> u64 {
    *BASE + u64::from(node.0)
}

/// The GPU with this handle, and its index.
pub(crate) fn gpu(handle: u64) -> Result<(u32, &'static Gpu), Status> {
    let index = handle.wrapping_sub(*BASE + 1);
    gpus().get(index as usize).map(|gpu| (index as u32, gpu)).ok_or(ERROR_AGENT_NOT_FOUND)
}

fn agent(node: Node, name: &[u8], product: &[u8]) -> RawAgent {
    let for_ever = |text: &[u8]| CString::new(text).unwrap_or_default().into_raw().cast_const();
    RawAgent {
        size: size_of::<RawAgent>() as u64,
        id: handle(node),
        r#type: agent_type::CPU,
        name: for_ever(name),
        product_name: for_ever(product),
        node_id: node.0,
        logical_node_id: node.0 as i32,
        runtime_visibility: 0b1111,
        ..RawAgent::default()
    }
}

struct Agents(Vec<RawAgent>);

// SAFETY: the pointers are to strings that are never changed or freed.
unsafe impl Send for Agents {}
// SAFETY: as above.
unsafe impl Sync for Agents {}

static AGENTS: LazyLock<Agents> = LazyLock::new(|| {
    let visible = visible_gpus(gpus());
    let gpu_agent = |(index, gpu): (u32, &Gpu)| {
        let version = gpu.gfx_target_version;
        let name = format!("gfx{}{}{:x}", version / 10000, version / 100 % 100, version % 100);
        RawAgent {
            r#type: agent_type::GPU,
            num_shader_banks: Gpu::SHADER_ENGINES,
            gfx_target_version: version,
            location_id: gpu.pci_location,
            domain: gpu.pci_domain,
            logical_node_type_id: index as i32,
            runtime_visibility: if visible.contains(&index) { 0b1111 } else { 0 },
            uuid: [gpu.unique_id, 0],
            ..agent(Node::of(Some(index)), name.as_bytes(), &gpu.model)
        }
    };
    let cpu = agent(Node::HOST, b"CPU", b"CPU");
    Agents(std::iter::once(cpu).chain((0..).zip(gpus()).map(gpu_agent)).collect())
});

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_query_available_agents(
    version: u32,
    callback: AgentsCallback,
    agent_size: usize,
    data: *mut c_void,
) -> Status {
    answer(|| {
        require(version == agent_info::VERSION_0, status::ERROR_INVALID_ARGUMENT)?;
        require(agent_size <= size_of::<RawAgent>(), status::ERROR_INCOMPATIBLE_ABI)?;
        let agents: Vec<_> = AGENTS.0.iter().map(std::ptr::from_ref).collect();
        // SAFETY: the tool's callback, with its data.
        let answered = unsafe { callback(version, agents.as_ptr(), agents.len(), data) };
        require(answered == status::SUCCESS, answered)
    })
}
