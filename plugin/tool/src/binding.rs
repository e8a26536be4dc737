//! Our subscriptions with one copy of the SDK.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use roctap_options::Domains;
use roctap_sdk::abi::{TracingCallback, code_object, kind};
use roctap_sdk::{Agent, Error, Sdk, tables};
use roctap_timeline::{Gpu, GpuId};

use crate::plugin::Plugin;
use crate::{callbacks, interior, shared_ids};

pub(crate) struct Binding {
    pub(crate) sdk: Sdk,
    pub(crate) plugin: &'static Plugin,
    pub(crate) contexts: OnceLock<Contexts>,
    /// The GPUs that the program sees, in the order of its numbers.
    gpus_at_load: OnceLock<Vec<Agent>>,
    /// The same when HSA started: Python programs often choose GPUs after importing their libraries.
    gpus_at_start: OnceLock<Vec<Agent>>,
    exiting: AtomicBool,
    finalized: AtomicBool,
    /// The number by which the SDK knows us.
    pub(crate) client: u32,
}

pub(crate) struct Contexts {
    /// Kernel names. Never stopped: a name is reported only once.
    pub(crate) symbols: u64,
    /// Runs during a pause too, so that the memory in use stays right.
    allocations: u64,
    /// Kernels, copies and scratch.
    work: u64,
    /// The calls that are traced through the SDK. Each makes it leak a correlation id.
    calls: u64,
    /// PC sampling, if any GPU does it.
    pub(crate) samples: Option<u64>,
    /// See [`shared_ids`].
    pub(crate) ranges: u64,
}

/// Which contexts run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Running {
    pub(crate) allocations: bool,
    pub(crate) work: bool,
    pub(crate) calls: bool,
}

impl Binding {
    pub(crate) fn new(sdk: Sdk, plugin: &'static Plugin, client: u32) -> Self {
        Self {
            sdk,
            plugin,
            client,
            contexts: OnceLock::new(),
            gpus_at_load: OnceLock::new(),
            gpus_at_start: OnceLock::new(),
            exiting: AtomicBool::new(false),
            finalized: AtomicBool::new(false),
        }
    }

    /// Subscribes to all that the options ask for. Only `initialize` may do this.
    pub(crate) fn subscribe(&'static self) -> Result<(), Error> {
        let (sdk, domains) = (&self.sdk, self.plugin.domains);
        let _ = self.gpus_at_load.set(self.visible_gpus()?);

        let create = || sdk.create_context();
        let contexts = Contexts {
            symbols: create()?,
            allocations: create()?,
            work: create()?,
            calls: create()?,
            samples: interior::subscribe(self),
            ranges: create()?,
        };
        let symbol_only = [code_object::DEVICE_KERNEL_SYMBOL_REGISTER];
        let services: [(bool, u64, u32, &[u32], TracingCallback); 5] = [
            (
                domains.kernels,
                contexts.symbols,
                kind::CODE_OBJECT,
                &symbol_only,
                callbacks::kernel_symbol,
            ),
            (domains.kernels, contexts.work, kind::KERNEL_DISPATCH, &[], callbacks::dispatch),
            (domains.copies, contexts.work, kind::MEMORY_COPY, &[], callbacks::copy),
            (domains.scratch, contexts.work, kind::SCRATCH_MEMORY, &[], callbacks::scratch),
            (
                domains.allocations,
                contexts.allocations,
                kind::MEMORY_ALLOCATION,
                &[],
                callbacks::allocation,
            ),
        ];
        for (_, context, kind, operations, callback) in
            services.into_iter().filter(|(wanted, ..)| *wanted)
        {
            sdk.trace(context, kind, operations, callback, self)?;
        }
        self.subscribe_to_calls(contexts.calls, domains)?;
        shared_ids::subscribe(self, contexts.ranges)?;
        sdk.set_active(contexts.symbols, true)?;
        self.contexts.get_or_init(|| contexts);
        Ok(())
    }

    /// HSA calls, and the HIP calls that are too new for our tables and so cannot be wrapped.
    fn subscribe_to_calls(&'static self, context: u64, domains: Domains) -> Result<(), Error> {
        if domains.hsa {
            for kind in [
                kind::HSA_CORE_API,
                kind::HSA_AMD_EXT_API,
                kind::HSA_IMAGE_EXT_API,
                kind::HSA_FINALIZE_EXT_API,
            ] {
                self.sdk.trace(context, kind, &[], callbacks::call, self)?;
            }
        }
        for (kind, known, all) in [
            (kind::HIP_RUNTIME_API, tables::HIP_RUNTIME.len(), domains.hip_queries),
            (kind::HIP_COMPILER_API, tables::HIP_COMPILER.len(), domains.hip_compiler),
        ] {
            let wanted = |(number, name): (u32, String)| {
                (number as usize >= known
                    && (all || (domains.hip_work && tables::does_work(&name))))
                .then_some(number)
            };
            let newer: Vec<u32> =
                self.sdk.operations(kind)?.into_iter().filter_map(wanted).collect();
            if !newer.is_empty() {
                self.sdk.trace(context, kind, &newer, callbacks::call, self)?;
            }
        }
        Ok(())
    }

    /// Starts and stops contexts.
    pub(crate) fn run(&self, running: Running) {
        let Some(contexts) = self.contexts.get().filter(|_| !self.is_finalized()) else { return };
        let running =
            if self.exiting.load(Ordering::SeqCst) { Running::default() } else { running };
        for (context, active) in [
            (contexts.allocations, running.allocations),
            (contexts.work, running.work),
            (contexts.calls, running.calls),
        ]
        .into_iter()
        .chain(contexts.samples.map(|context| (context, running.work)))
        {
            if self.sdk.is_active(context) == Some(!active)
                && let Err(error) = self.sdk.set_active(context, active)
            {
                crate::guest::say(format_args!(
                    "cannot {} tracing: {error}",
                    if active { "start" } else { "stop" }
                ));
            }
        }
    }

    fn visible_gpus(&self) -> Result<Vec<Agent>, Error> {
        let agents = self.sdk.agents()?;
        let visible = roctap_sdk::program_gpu_numbers(&agents, |name| std::env::var(name).ok());
        Ok(visible.into_iter().cloned().collect())
    }

    /// The runtimes have just read which GPUs are visible, and will not again.
    pub(crate) fn settle_gpu_numbers(&self) {
        if let Ok(gpus) = self.visible_gpus() {
            let _ = self.gpus_at_start.set(gpus);
        }
    }

    /// The program's number for an agent; `None` for a CPU.
    #[inline]
    pub(crate) fn gpu(&self, agent: u64) -> Option<u8> {
        self.agents().iter().position(|gpu| gpu.handle == agent).map(|number| number as u8)
    }

    /// The GPUs that the program sees, in the order of its numbers.
    pub(crate) fn agents(&self) -> &[Agent] {
        self.gpus_at_start.get().or(self.gpus_at_load.get()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn describe_gpus(&self) -> Vec<Gpu> {
        let describe = |(number, agent): (u32, &Agent)| {
            let (version, location) = (agent.gfx_target_version, agent.pci_location);
            Gpu {
                id: GpuId(number),
                model: Some(agent.product_name.clone()).filter(|name| !name.is_empty()),
                architecture: (version != 0).then(|| {
                    format!("gfx{}{}{:x}", version / 10000, version / 100 % 100, version % 100)
                }),
                pci_address: Some(format!(
                    "{:04x}:{:02x}:{:02x}.{}",
                    agent.pci_domain,
                    location >> 8,
                    location >> 3 & 31,
                    location & 7
                )),
                name: None,
            }
        };
        (0..).zip(self.agents()).map(describe).collect()
    }

    /// From now on no context runs.
    pub(crate) fn set_exiting(&self) {
        self.exiting.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_sampling(&self) -> bool {
        self.contexts.get().is_some_and(|contexts| contexts.samples.is_some())
    }

    pub(crate) fn set_finalized(&self) {
        self.finalized.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_finalized(&self) -> bool {
        self.finalized.load(Ordering::SeqCst)
    }
}
