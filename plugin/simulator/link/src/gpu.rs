//! The simulated machine's GPUs.

use roctap_sdk::Agent;

use crate::Slice;

/// A GPU.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Gpu {
    /// Such as "AMD Instinct MI300X".
    pub model: Slice<'static, u8>,
    /// Such as 90402 for gfx942.
    pub gfx_target_version: u32,
    /// The PCI domain.
    pub pci_domain: u32,
    /// The PCI bus, device and function.
    pub pci_location: u32,
    /// What follows `GPU-` in its UUID.
    pub unique_id: u64,
}

impl Gpu {
    /// The number of its shader engines.
    pub const SHADER_ENGINES: u32 = 32;
    /// Its shader clock.
    pub const MEGAHERTZ: u64 = 2100;

    /// The MI300X with this index.
    pub fn numbered(index: u32) -> Self {
        Self {
            model: Slice::new(b"AMD Instinct MI300X"),
            gfx_target_version: 90402,
            pci_domain: index / 8,
            pci_location: (0x0c + 0x20 * (index % 8)) << 8,
            unique_id: (0xa0 + u64::from(index)) << 56 | 0x51d,
        }
    }

    /// The machine, unless a recording describes another: `ROCTAP_SIM_GPUS` GPUs, or 2.
    /// `ROCTAP_SIM_GFX_TARGETS`, such as `90010,110000`, gives the first of them other versions.
    pub fn machine() -> Vec<Self> {
        let count = std::env::var("ROCTAP_SIM_GPUS").ok().and_then(|text| text.parse().ok());
        let mut gpus: Vec<_> = (0..count.unwrap_or(2).min(64)).map(Self::numbered).collect();
        let targets = std::env::var("ROCTAP_SIM_GFX_TARGETS").unwrap_or_default();
        for (gpu, target) in gpus.iter_mut().zip(targets.split(',')) {
            gpu.gfx_target_version = target.parse().unwrap_or(gpu.gfx_target_version);
        }
        gpus
    }
}

/// The indices of the GPUs that the environment lets a program see, in the order of its numbers.
pub fn visible_gpus(gpus: &[Gpu]) -> Vec<u32> {
    let agent = |(index, gpu): (u32, &Gpu)| Agent {
        handle: index.into(),
        gpu_index: Some(index),
        unique_id: gpu.unique_id,
        ..Agent::default()
    };
    let agents: Vec<Agent> = (0..).zip(gpus).map(agent).collect();
    let visible = roctap_sdk::program_gpu_numbers(&agents, |name| std::env::var(name).ok());
    visible.iter().filter_map(|agent| agent.gpu_index).collect()
}
