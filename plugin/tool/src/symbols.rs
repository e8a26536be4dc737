//! Kernel names. A program loads far more kernels than it runs, long before the worker exists, so
//! they wait here, mangled, until a dispatch needs one.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use roctap_timeline::{KernelSymbol, Registers, demangle};

/// Unloaded kernels are kept this many unloads longer, since their dispatches may be under way.
const KEPT_PAST_UNLOAD: usize = 16_384;

#[derive(Default)]
struct Symbols {
    kernels: HashMap<u64, (Arc<[u8]>, Registers)>,
    /// Each GPU loads its own copy of a kernel, with the same name.
    names: HashSet<Arc<[u8]>>,
    unloaded: VecDeque<u64>,
}

fn symbols() -> MutexGuard<'static, Symbols> {
    static SYMBOLS: LazyLock<Mutex<Symbols>> = LazyLock::new(Mutex::default);
    SYMBOLS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn load(kernel_id: u64, name: &[u8], registers: Registers) {
    let mut symbols = symbols();
    let name = symbols.names.get(name).cloned().unwrap_or_else(|| name.into());
    symbols.names.insert(Arc::clone(&name));
    symbols.kernels.insert(kernel_id, (name, registers));
}

pub(crate) fn unload(kernel_id: u64) {
    let mut symbols = symbols();
    symbols.unloaded.push_back(kernel_id);
    if symbols.unloaded.len() > KEPT_PAST_UNLOAD
        && let Some(oldest) = symbols.unloaded.pop_front()
        && let Some((name, _)) = symbols.kernels.remove(&oldest)
        && Arc::strong_count(&name) == 2
    {
        symbols.names.remove(&name);
    }
}

/// The kernel, demangled.
pub(crate) fn resolve(kernel_id: u64) -> KernelSymbol {
    let found = symbols().kernels.get(&kernel_id).cloned();
    match found {
        Some((name, registers)) => KernelSymbol::new(
            kernel_id,
            &demangle(&String::from_utf8_lossy(&name)),
            Some(registers),
        ),
        None => KernelSymbol::new(kernel_id, &format!("unknown kernel {kernel_id}"), None),
    }
}
