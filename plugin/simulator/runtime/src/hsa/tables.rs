//! HSA's dispatch tables, as of HSA 1.18. A function that is not listed does nothing, successfully.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{SUCCESS, Status, agents, executables, queues, signals};

/// The slots of `CoreApiTable` that we call.
pub(super) mod core {
    pub(crate) const INIT: usize = 0;
    pub(crate) const QUEUE_CREATE: usize = 7;
    pub(crate) const SIGNAL_STORE_SCRELEASE: usize = 42;
    pub(crate) const EXECUTABLE_FREEZE: usize = 86;
}

/// The slots of `AmdExtTable` that we call.
pub(super) mod amd {
    pub(crate) const MEMORY_POOL_ALLOCATE: usize = 13;
    pub(crate) const MEMORY_POOL_FREE: usize = 14;
    pub(crate) const MEMORY_ASYNC_COPY: usize = 15;
}

/// The major version and the size come first, and a word of padding.
const HEADER_WORDS: usize = 2;

pub(super) struct Table(Vec<AtomicUsize>);

extern "C" fn nothing() -> Status {
    SUCCESS
}

impl Table {
    fn new(major: usize, slots: usize, filled: &[(usize, *const ())]) -> Self {
        let mut words = vec![nothing as *const () as usize; HEADER_WORDS + slots];
        (words[0], words[1]) = (major | size_of_val(&*words) << 32, 0);
        filled.iter().for_each(|&(slot, entry)| words[HEADER_WORDS + slot] = entry as usize);
        Self(words.into_iter().map(AtomicUsize::new).collect())
    }

    fn address(&self) -> *const () {
        self.0.as_ptr().cast()
    }

    /// Calls a function with up to eight argument words; the rest are zero.
    ///
    /// # Safety
    /// The words are valid arguments.
    #[inline]
    pub(super) unsafe fn call<const N: usize>(&self, slot: usize, words: [u64; N]) {
        type Any = extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64);
        let [a, b, c, d, e, f, g, h] =
            std::array::from_fn(|nth| words.get(nth).copied().unwrap_or(0));
        let function = self.0[HEADER_WORDS + slot].load(Ordering::Relaxed);
        // SAFETY: under the System V ABI a function ignores the words beyond its own.
        unsafe { std::mem::transmute::<usize, Any>(function)(a, b, c, d, e, f, g, h) };
    }
}

pub(super) static CORE: LazyLock<Table> = LazyLock::new(|| {
    let filled = [
        (2, agents::system_get_info as _),
        (5, agents::iterate_agents as _),
        (6, agents::agent_get_info as _),
        (core::QUEUE_CREATE, queues::queue_create as _),
        (37, signals::create as _),
        (38, signals::destroy as _),
        (39, signals::load as _),
        (40, signals::load as _),
        (41, signals::store as _),
        (core::SIGNAL_STORE_SCRELEASE, signals::store as _),
        (43, signals::wait as _),
        (44, signals::wait as _),
        (61, signals::add as _),
        (63, signals::add as _),
        (65, signals::subtract as _),
        (67, signals::subtract as _),
        (93, executables::symbol_get_info as _),
        (98, executables::get_major_extension_table as _),
        (123, executables::iterate_agent_symbols as _),
    ];
    Table::new(2, 125, &filled)
});

pub(super) static AMD: LazyLock<Table> = LazyLock::new(|| {
    let filled = [
        (4, signals::get_dispatch_time as _),
        (5, signals::get_async_copy_time as _),
        (7, signals::async_handler as _),
        (11, agents::memory_pool_get_info as _),
        (12, agents::iterate_memory_pools as _),
        (amd::MEMORY_ASYNC_COPY, signals::memory_async_copy as _),
        (33, signals::create_with_attributes as _),
        (37, queues::queue_create as _),
        (38, queues::intercept_register as _),
    ];
    Table::new(2, 74, &filled)
});

/// The starts and ends of allocating, freeing and reclaiming scratch.
pub(super) static TOOLS: LazyLock<Table> = LazyLock::new(|| Table::new(1, 6, &[]));

/// `HsaApiTable`.
pub(crate) fn root_table() -> *mut usize {
    let empty = |major, slots| Box::leak(Box::new(Table::new(major, slots, &[]))).address();
    let (finalizer, image, pc_sampling) = (empty(2, 6), empty(2, 14), empty(1, 7));
    let parts = [CORE.address(), AMD.address(), finalizer, image, TOOLS.address(), pc_sampling];
    let root = Table::new(3, parts.len(), &parts.into_iter().enumerate().collect::<Vec<_>>());
    Box::leak(Box::new(root)).address().cast_mut().cast()
}
