//! From a recording's agents, which are CPUs and GPUs, to the GPU numbers that the program knows.

use bytemuck::{Pod, Zeroable};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use roctap_timeline::{Gpu, GpuId};

/// How a record names an agent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum AgentKey {
    /// By its number among the GPUs.
    Gpu(u32),
    /// By its number among all agents.
    Node(u64),
    /// By an id that means nothing to a user.
    Handle(u64),
}

/// An agent that a row refers to; by default the host, or none.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct AgentId(u32);

/// An entry of a recording's list of agents.
pub(crate) struct Agent {
    /// The keys that name it. An earlier key outranks another agent's later one.
    pub(crate) keys: Vec<AgentKey>,
    pub(crate) node: u64,
    pub(crate) is_gpu: bool,
    /// Whether `HIP_VISIBLE_DEVICES` or the like kept it from the program.
    pub(crate) hidden: bool,
    pub(crate) product: String,
    pub(crate) architecture: String,
    /// The PCI domain, and the bus, device and function in 8, 5 and 3 bits.
    pub(crate) pci: Option<(u32, u32)>,
}

#[derive(Default)]
pub(crate) struct Agents {
    pub(crate) listed: Vec<Agent>,
    /// With whether a record shows it to be a GPU.
    used: IndexMap<AgentKey, bool, RandomState>,
}

impl Agents {
    #[inline]
    pub(crate) fn id(&mut self, key: AgentKey) -> AgentId {
        let entry = self.used.entry(key);
        let id = AgentId(entry.index() as u32 + 1);
        entry.or_default();
        id
    }

    #[inline]
    pub(super) fn note_gpu(&mut self, AgentId(id): AgentId) {
        if let Some(index) = id.checked_sub(1) {
            self.used[index as usize] = true;
        }
    }

    /// Numbers the listed GPUs, and after them those that only records name. `known` are GPUs that
    /// have their numbers already.
    pub(crate) fn number(mut self, known: Vec<Gpu>) -> Gpus {
        self.listed.sort_by_key(|agent| (!agent.is_gpu, agent.hidden, agent.node));
        let listed = self.listed.iter().filter(|agent| agent.is_gpu);
        let mut all: Vec<Gpu> = (0..).zip(listed).map(|(index, agent)| agent.gpu(index)).collect();
        let mut by_key = foldhash::HashMap::default();
        for (index, agent) in (0..).zip(&self.listed) {
            for (rank, key) in agent.keys.iter().enumerate() {
                let named = (rank, agent.is_gpu.then_some(GpuId(index)));
                let best = by_key.entry(*key).or_insert(named);
                *best = named.min(*best);
            }
        }
        all.extend(known);
        let mut by_id = vec![None; self.used.len() + 1];
        let mut used: Vec<_> = self.used.into_iter().zip(1..).collect();
        used.sort_unstable();
        let mut next = all.iter().map(|gpu| gpu.id.0.saturating_add(1)).max().unwrap_or(0);
        for ((key, is_gpu), id) in used {
            by_id[id] = match (key, by_key.get(&key)) {
                (AgentKey::Gpu(number), _) => {
                    next = next.max(number.saturating_add(1));
                    Some(GpuId(number))
                }
                (_, Some((_, Some(gpu)))) => Some(*gpu),
                (_, None) if is_gpu => {
                    let name = match key {
                        AgentKey::Node(node) => Some(format!("Agent {node}")),
                        _ => None,
                    };
                    let id = GpuId(next);
                    all.push(Gpu { id, model: None, architecture: None, pci_address: None, name });
                    next = next.saturating_add(1);
                    Some(id)
                }
                _ => None,
            };
        }
        Gpus { all, by_id }
    }
}

impl Agent {
    fn gpu(&self, number: u32) -> Gpu {
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        Gpu {
            id: GpuId(number),
            model: given(&self.product),
            architecture: given(&self.architecture),
            pci_address: self.pci.map(|(domain, location)| {
                let (bus, device, function) =
                    (location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
                format!("{domain:04x}:{bus:02x}:{device:02x}.{function}")
            }),
            name: None,
        }
    }
}

pub(crate) struct Gpus {
    pub(crate) all: Vec<Gpu>,
    by_id: Vec<Option<GpuId>>,
}

impl Gpus {
    #[inline]
    pub(crate) fn of(&self, AgentId(id): AgentId) -> Option<GpuId> {
        self.by_id[id as usize]
    }
}
