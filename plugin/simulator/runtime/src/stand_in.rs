//! The driver for the stand-in SDK.

use std::sync::atomic::{AtomicU64, Ordering};

use roctap_sdk::Library;
use roctap_sdk::abi::{allocation, kind, table};
use roctap_simulator_link::{
    CodeObject, Dispatch, Gpu, LINK_SYMBOL, Link, Memory, Slice, Ticket, Transfer,
};

use crate::Error;
use crate::driver::{self, Driver};

/// The functions that the SDK knows beyond roctap's tables.
pub(crate) struct Vocabulary {
    pub(crate) hip: Vec<String>,
    pub(crate) hsa: Vec<String>,
}

/// The HSA functions beneath a launch, a copy, an allocation and a release.
const HSA_FUNCTIONS: [&str; 4] = [
    "hsa_signal_store_screlease",
    "hsa_amd_memory_async_copy",
    "hsa_amd_memory_pool_allocate",
    "hsa_amd_memory_pool_free",
];

impl Vocabulary {
    /// That of an SDK which is newer than roctap.
    pub(crate) fn usual() -> Self {
        Self {
            hip: ["hipLaunchFutureKernel", "hipGetFutureAttribute"].map(String::from).into(),
            hsa: HSA_FUNCTIONS.map(String::from).into(),
        }
    }
}

pub(crate) struct StandIn {
    pub(crate) link: &'static Link,
    /// Whether work makes HSA calls. A replay must make only the recorded ones.
    calls_hsa: bool,
    queues: AtomicU64,
}

impl StandIn {
    /// # Safety
    /// `library` is the stand-in SDK.
    pub(crate) unsafe fn new(
        library: &Library,
        gpus: &[Gpu],
        vocabulary: &Vocabulary,
    ) -> Result<Self, Error> {
        // SAFETY: the stand-in exports it with this type.
        let link =
            unsafe { driver::find::<extern "C" fn() -> &'static Link>(library, LINK_SYMBOL) }?();
        (link.describe)(Slice::new(gpus));
        for (kind, names) in
            [(kind::HIP_RUNTIME_API, &vocabulary.hip), (kind::HSA_CORE_API, &vocabulary.hsa)]
        {
            let names: Vec<_> = names.iter().map(|name| Slice::new(name.as_bytes())).collect();
            (link.name_operations)(kind, Slice::new(&names));
        }
        Ok(Self { link, calls_hsa: true, queues: AtomicU64::new(0) })
    }

    pub(crate) fn without_hsa_calls(self) -> Self {
        Self { calls_hsa: false, ..self }
    }

    /// Runs `body` inside the HSA function with this place in the vocabulary.
    #[inline]
    pub(crate) fn in_hsa_call<T>(&self, operation: u32, body: impl FnOnce() -> T) -> T {
        let call = (self.link.enter)(kind::HSA_CORE_API, operation);
        let result = body();
        if let Some(call) = call {
            // SAFETY: `enter` made the ticket.
            unsafe { (self.link.exit)(call) };
        }
        result
    }

    #[inline]
    fn beneath<T>(&self, operation: u32, body: impl FnOnce() -> T) -> T {
        if self.calls_hsa { self.in_hsa_call(operation, body) } else { body() }
    }

    /// Tells the tools that HSA has started. Its functions are never called through the table.
    pub(crate) fn start_hsa(&self) {
        // SAFETY: the table is HSA's.
        unsafe { (self.link.register)(table::HSA_TABLE, crate::hsa::root_table()) };
    }
}

impl Driver for StandIn {
    unsafe fn register(&self, which: u32, table: *mut usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { (self.link.register)(which, table) };
        Ok(())
    }

    fn load(&self, gpu: u32, object: &CodeObject<'_>) -> Vec<u64> {
        ((self.link.load)(gpu, object)..).take(object.symbols.len()).collect()
    }

    fn create_queue(&self, _: u32) -> u64 {
        self.queues.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn dispatch(&self, dispatch: &Dispatch) -> Option<Ticket> {
        self.beneath(0, || (self.link.dispatch)(dispatch))
    }

    fn copy(&self, transfer: &Transfer) -> Option<Ticket> {
        self.beneath(1, || (self.link.copy)(transfer))
    }

    unsafe fn complete(&self, ticket: Ticket, start: u64, end: u64) {
        // SAFETY: the caller's promise.
        unsafe { (self.link.complete)(ticket, start, end) };
    }

    fn memory(&self, memory: &Memory) {
        let report = || (self.link.memory)(memory);
        match (memory.kind, memory.operation) {
            (kind::MEMORY_ALLOCATION, allocation::ALLOCATE) => self.beneath(2, report),
            (kind::MEMORY_ALLOCATION, allocation::FREE) => self.beneath(3, report),
            _ => report(),
        }
    }
}
