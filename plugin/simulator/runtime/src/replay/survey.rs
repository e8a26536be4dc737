//! What the SDK must know of a recording before it loads a tool.

use std::collections::{BTreeMap, HashSet};

use roctap_sdk::tables;
use roctap_simulator_link::{Gpu, Slice};
use roctap_timeline::{Category, Event, GpuId, Name, Sink, Timestamp, Work};

use crate::stand_in::Vocabulary;

/// More GPUs, or function names of one API, than any machine has. Events beyond them are left out.
pub(super) const MOST_GPUS: u32 = 255;
const MOST_FUNCTIONS: usize = 1024;

#[derive(Default)]
pub(super) struct Survey {
    described: BTreeMap<u32, roctap_timeline::Gpu>,
    gpu_count: u32,
    hip: HashSet<Name>,
    hsa: HashSet<Name>,
    first_time: Option<Timestamp>,
}

impl Sink for Survey {
    fn accept(&mut self, event: &Event<'_>) {
        match *event {
            Event::Gpu(gpu) => {
                self.see(Some(gpu.id));
                self.described.insert(gpu.id.0, gpu.clone());
            }
            Event::Call(call) | Event::CallBegin(call) => {
                let names = match call.category {
                    Category::HipApi => &mut self.hip,
                    Category::HsaApi => &mut self.hsa,
                    _ => return,
                };
                if names.len() < MOST_FUNCTIONS && !names.contains(&call.name) {
                    names.insert(call.name.clone());
                }
            }
            Event::Launched(launch) => match launch.work {
                Work::Kernel(_) => self.see(launch.gpu.or(Some(GpuId(0)))),
                Work::Copy(copy) => [copy.source, copy.destination, Some(GpuId(0))]
                    .into_iter()
                    .for_each(|gpu| self.see(gpu)),
            },
            Event::Allocation(allocation) => self.see(allocation.gpu),
            Event::Progress(time) => _ = self.first_time.get_or_insert(time),
            _ => {}
        }
    }
}

/// From `gfx90a` to 90010.
fn target_version(architecture: &str) -> Option<u32> {
    let digits = architecture.strip_prefix("gfx")?.split(':').next()?;
    let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
    let rest = u32::from_str_radix(rest, 16).ok()?;
    Some(u32::from(major.parse::<u8>().ok()?) * 10_000 + (rest >> 4) * 100 + (rest & 15))
}

/// From `0000:0c:00.0` to the domain and the location.
fn pci(address: &str) -> Option<(u32, u32)> {
    let mut parts = address.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok());
    let mut next = || parts.next().flatten();
    Some((next()?, next()? << 8 | next()? << 3 | next()?))
}

impl Survey {
    fn see(&mut self, gpu: Option<GpuId>) {
        if let Some(GpuId(number @ ..MOST_GPUS)) = gpu {
            self.gpu_count = self.gpu_count.max(number + 1);
        }
    }

    /// Never 0, which would be the real clock.
    pub(super) fn first_time(&self) -> u64 {
        self.first_time.unwrap_or_default().0.max(1)
    }

    /// What the recording does not say of a GPU stays empty.
    pub(super) fn gpus(&self) -> Vec<Gpu> {
        let gpu = |index: u32| {
            let known = self.described.get(&index);
            let model = known.and_then(|gpu| gpu.model.clone()).unwrap_or_default();
            let (pci_domain, pci_location) =
                known.and_then(|gpu| pci(gpu.pci_address.as_ref()?)).unwrap_or_default();
            let version = known.and_then(|gpu| target_version(gpu.architecture.as_ref()?));
            Gpu {
                model: Slice::new(model.leak().as_bytes()),
                gfx_target_version: version.unwrap_or(0),
                pci_domain,
                pci_location,
                unique_id: index.into(),
            }
        };
        (0..self.gpu_count).map(gpu).collect()
    }

    pub(super) fn vocabulary(&self) -> Vocabulary {
        let known = || tables::HIP_RUNTIME.iter().chain(&*tables::HIP_COMPILER);
        let newer = self.hip.iter().filter(|name| known().all(|slot| slot.name != &***name));
        Vocabulary {
            hip: newer.map(Name::to_string).collect(),
            hsa: self.hsa.iter().map(Name::to_string).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpus_description_is_read_back() {
        let versions =
            ["gfx90a", "gfx942:xnack-", "gfx1151", "gfx9", "gfxé1", ""].map(target_version);
        assert_eq!(versions, [Some(90_010), Some(90_402), Some(110_501), None, None, None]);
        assert_eq!([pci("0001:8c:02.3"), pci("8c:02")], [Some((1, 0x8c13)), None]);
    }
}
