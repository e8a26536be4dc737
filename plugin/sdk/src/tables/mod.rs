//! What a wrapper must know of each slot of the runtimes' dispatch tables.
//!
//! Each line of the text files is one slot, in order: the function, the stack words that its
//! arguments take under the System V ABI, the word that holds its stream (registers first) or `-`,
//! and `status` if it returns an error code. Tables only grow at their ends.

mod rccl;

use std::sync::LazyLock;

pub use rccl::{CollectiveShape, data_type};

/// One function of a dispatch table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The function.
    pub name: &'static str,
    /// The stack words that its arguments take.
    pub stack_words: u8,
    /// The argument word that holds its stream.
    pub stream_word: Option<u8>,
    /// Whether it returns an error code.
    pub returns_status: bool,
}

fn parse(lines: &'static str) -> Vec<Slot> {
    let slot = |line: &'static str| {
        let mut fields = line.split(' ');
        Some(Slot {
            name: fields.next()?,
            stack_words: fields.next()?.parse().ok()?,
            stream_word: fields.next()?.parse().ok(),
            returns_status: fields.next()? == "status",
        })
    };
    lines.lines().map_while(slot).collect()
}

/// `HipDispatchTable`, as of HIP 7.1. Slot *i* is the SDK's operation *i*.
pub static HIP_RUNTIME: LazyLock<Vec<Slot>> =
    LazyLock::new(|| parse(include_str!("hip_runtime.txt")));
/// `HipCompilerDispatchTable`.
pub static HIP_COMPILER: LazyLock<Vec<Slot>> =
    LazyLock::new(|| parse(include_str!("hip_compiler.txt")));
/// `rcclApiFuncTable`, as of ROCm 7.0.
pub static RCCL: LazyLock<Vec<Slot>> = LazyLock::new(|| parse(include_str!("rccl.txt")));

/// `roctxCoreApiTable_t`. All ROCTx functions take their arguments in registers.
pub const ROCTX_CORE: [&str; 6] = [
    "roctxMarkA",
    "roctxRangePushA",
    "roctxRangePop",
    "roctxRangeStartA",
    "roctxRangeStop",
    "roctxGetThreadId",
];
/// `roctxControlApiTable_t`.
pub const ROCTX_CONTROL: [&str; 2] = ["roctxProfilerPause", "roctxProfilerResume"];
/// `roctxNameApiTable_t`.
pub const ROCTX_NAME: [&str; 4] =
    ["roctxNameOsThread", "roctxNameHsaAgent", "roctxNameHipDevice", "roctxNameHipStream"];

/// Whether a HIP function launches, copies, allocates or waits: what is traced by default.
pub fn does_work(name: &str) -> bool {
    let describes_graph = name.contains("Graph") && !name.contains("GraphLaunch");
    let verbs = [
        "Launch",
        "Memcpy",
        "Memset",
        "Prefetch",
        "Malloc",
        "HostAlloc",
        "MemAlloc",
        "Free",
        "Synchronize",
        "Wait",
    ];
    let others = [
        "hipHostRegister",
        "hipHostUnregister",
        "hipMemCreate",
        "hipMemRelease",
        "hipMemMap",
        "hipMemUnmap",
    ];
    (!describes_graph && verbs.iter().any(|verb| name.contains(verb))) || others.contains(&name)
}

/// The slots of a dispatch table, which starts with its size in bytes.
///
/// # Safety
/// `table` is such a table, and nothing else touches it during `'a`.
pub unsafe fn slots<'a>(table: *mut usize) -> &'a mut [usize] {
    // SAFETY: the size covers the size field and the slots.
    unsafe {
        std::slice::from_raw_parts_mut(
            table.add(1),
            (table.read() / size_of::<usize>()).saturating_sub(1),
        )
    }
}
