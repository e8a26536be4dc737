//! CPUs and GPUs, and the numbers by which a program knows the GPUs.

use std::collections::HashSet;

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
    if let Some(list) = variable("ROCR_VISIBLE_DEVICES") {
        gpus = filter_as_rocr(&gpus, &list);
    }
    // `GPU_DEVICE_ORDINAL` is documented for HIP too, but only OpenCL reads it.
    let set = |name| variable(name).filter(|list| !list.is_empty());
    match set("HIP_VISIBLE_DEVICES").or_else(|| set("CUDA_VISIBLE_DEVICES")) {
        Some(list) => filter_as_hip(&gpus, &list),
        None => gpus,
    }
}

/// The list ends at an entry that names no GPU, several, or one that it has named before.
fn filter_as_rocr<'a>(gpus: &[&'a Agent], list: &str) -> Vec<&'a Agent> {
    let named = |entry: &str| match entry.strip_prefix("gpu-") {
        Some("") => None,
        Some(prefix) => {
            let mut matching = with_uuid(gpus, prefix);
            matching.next().filter(|_| matching.next().is_none())
        }
        None => entry.parse().ok().filter(|&index| index < gpus.len()),
    };
    let mut seen = HashSet::new();
    let indices = list.split(',').map_while(|entry| named(&entry.trim().to_ascii_lowercase()));
    indices.take_while(|&index| seen.insert(index)).map(|index| gpus[index]).collect()
}

/// The list ends at an entry that names no GPU, as one with a space does. A repeat is skipped.
fn filter_as_hip<'a>(gpus: &[&'a Agent], list: &str) -> Vec<&'a Agent> {
    let named = |entry: &str| match entry.strip_prefix("GPU-") {
        Some(prefix) => with_uuid(gpus, prefix).next(),
        None => (0..gpus.len()).find(|index| index.to_string() == entry),
    };
    let mut seen = HashSet::new();
    let indices = list.split(',').map_while(named);
    indices.filter(|&index| seen.insert(index)).map(|index| gpus[index]).collect()
}

/// The indices of the GPUs whose UUID begins with these lower-case digits.
fn with_uuid(gpus: &[&Agent], prefix: &str) -> impl Iterator<Item = usize> {
    let matches = move |id: u64| id != 0 && format!("{id:016x}").starts_with(prefix);
    (0..gpus.len()).filter(move |&index| matches(gpus[index].unique_id))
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
            (vec![("ROCR_VISIBLE_DEVICES", "gpu-C000,0,0,1")], vec![2, 0]),
            (vec![("ROCR_VISIBLE_DEVICES", "1,GPU-,2")], vec![1]),
            (vec![("ROCR_VISIBLE_DEVICES", "")], vec![]),
            (vec![("HIP_VISIBLE_DEVICES", "GPU-c000,0,0,1,9,3")], vec![2, 0, 1]),
            (vec![("HIP_VISIBLE_DEVICES", "2, 3")], vec![2]),
            (vec![("GPU_DEVICE_ORDINAL", "1")], vec![0, 1, 2, 3]),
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
