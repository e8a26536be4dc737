//! CPUs and GPUs, and the numbers by which a program knows the GPUs.

use crate::abi::{self, RawAgent};
use crate::c_bytes;

/// A CPU or GPU.
#[derive(Clone, Debug, Default)]
pub struct Agent {
    /// The SDK's handle, which differs from run to run.
    pub handle: u64,
    /// Its index among all GPUs; `None` for a CPU.
    pub gpu_index: Option<u32>,
    /// Such as 90402 for gfx942.
    pub gfx_target_version: u32,
    /// The number of its shader engines.
    pub shader_engines: u32,
    /// Such as "AMD Instinct MI300X"; may be empty.
    pub product_name: String,
    /// The PCI domain.
    pub pci_domain: u32,
    /// The PCI bus, device and function.
    pub pci_location: u32,
    /// What follows `GPU-` in its UUID.
    pub unique_id: u64,
}

impl Agent {
    /// # Safety
    /// `agent` is one that the SDK has passed.
    pub(crate) unsafe fn read(agent: *const RawAgent) -> Self {
        // SAFETY: an agent starts with its size, and its name is a C string or null.
        let (raw, product_name) = unsafe {
            let raw: RawAgent = abi::read_sized(agent.cast());
            (raw, String::from_utf8_lossy(c_bytes(raw.product_name, 256)).into_owned())
        };
        Self {
            handle: raw.id,
            gpu_index: (raw.r#type == abi::agent_type::GPU)
                .then_some(raw.logical_node_type_id as u32),
            gfx_target_version: raw.gfx_target_version,
            shader_engines: raw.num_shader_banks,
            product_name,
            pci_domain: raw.domain,
            pci_location: raw.location_id,
            unique_id: raw.uuid[0],
        }
    }
}

/// The GPUs that a HIP program sees, in the order of its device numbers. `variable` reads the
/// environment. ROCr filters first and HIP filters the rest.
pub fn program_gpu_numbers(
    agents: &[Agent],
    variable: impl Fn(&str) -> Option<String>,
) -> Vec<&Agent> {
    let mut gpus: Vec<&Agent> = agents.iter().filter(|agent| agent.gpu_index.is_some()).collect();
    gpus.sort_by_key(|agent| agent.gpu_index);
    let hip_variables = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];
    let hip_list =
        hip_variables.into_iter().find_map(|name| variable(name).filter(|list| !list.is_empty()));
    [variable("ROCR_VISIBLE_DEVICES"), hip_list]
        .into_iter()
        .flatten()
        .fold(gpus, |gpus, list| select(&gpus, &list))
}

/// A list ends at its first entry that names no GPU.
fn select<'a>(gpus: &[&'a Agent], list: &str) -> Vec<&'a Agent> {
    let named = |entry: &str| match entry.trim().to_ascii_lowercase().strip_prefix("gpu-") {
        Some(prefix) => {
            gpus.iter().find(|gpu| format!("{:016x}", gpu.unique_id).starts_with(prefix)).copied()
        }
        None => gpus.get(entry.trim().parse::<usize>().ok()?).copied(),
    };
    let mut selected: Vec<&Agent> = Vec::new();
    for gpu in list.split(',').map_while(named) {
        if selected.iter().all(|known| known.handle != gpu.handle) {
            selected.push(gpu);
        }
    }
    selected
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_have_the_programs_numbers() {
        let gpu = |index: u32| Agent {
            handle: 10 + u64::from(index),
            gpu_index: Some(index),
            unique_id: u64::from(0xa + index) << 60,
            ..Agent::default()
        };
        let agents = [Agent::default(), gpu(0), gpu(1), gpu(2), gpu(3)];
        for (variables, expected) in [
            (vec![], vec![0, 1, 2, 3]),
            (vec![("HIP_VISIBLE_DEVICES", "3,1")], vec![3, 1]),
            (vec![("ROCR_VISIBLE_DEVICES", "2, 3"), ("HIP_VISIBLE_DEVICES", "1")], vec![3]),
            (vec![("ROCR_VISIBLE_DEVICES", "GPU-C000,0,0,9,1")], vec![2, 0]),
            (vec![("CUDA_VISIBLE_DEVICES", "0"), ("HIP_VISIBLE_DEVICES", "2")], vec![2]),
            (vec![("CUDA_VISIBLE_DEVICES", "1,-1,2")], vec![1]),
        ] {
            let variable = |name: &str| {
                variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
            };
            let seen: Vec<u32> = program_gpu_numbers(&agents, variable)
                .iter()
                .filter_map(|gpu| gpu.gpu_index)
                .collect();
            assert_eq!(seen, expected, "{variables:?}");
        }
    }
}
