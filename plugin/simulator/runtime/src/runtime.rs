//! Starts the runtime on one of the two SDKs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::SyncSender;

use roctap_simulator_link::{Gpu, visible_gpus};

use crate::driver::{self, Driver};
use crate::engine::Scheduled;
use crate::hip::Hip;
use crate::hsa::Hsa;
use crate::stand_in::{StandIn, Vocabulary};
use crate::{Error, Function, Roctx, dispatch_tables};

/// The SDK to run on.
#[derive(Clone, Debug)]
pub enum Backend {
    /// The stand-in, by the path of `libroctap_sim_sdk.so`.
    StandIn(PathBuf),
    /// AMD's, by the folder of its ROCm. It looks for the simulated GPUs under `/sys`, where only
    /// `roctap-sim` shows them.
    Real(PathBuf),
}

impl Backend {
    /// Has the SDK load the tools before any runtime starts, as importing PyTorch does. It sets an
    /// environment variable, as [`Runtime::start`] does.
    pub fn load_tools(&self) -> Result<(), Error> {
        mark_simulated();
        let path = match self {
            Self::StandIn(path) => path.clone(),
            Self::Real(rocm) => rocm.join(ROCTX),
        };
        // SAFETY: the caller says that this is the stand-in SDK or a ROCm.
        unsafe { Roctx::new(&driver::open(&path)?) }.map(|roctx| roctx.wake())
    }
}

const ROCTX: &str = "lib/librocprofiler-sdk-roctx.so.1";

/// How long things take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Calls and work take time, and another thread reports completions.
    Lifelike,
    /// Nothing takes time, and the launching thread reports completions: for benchmarks.
    Instant,
}

/// HIP has this many hardware queues per GPU, which its streams share.
pub(crate) const QUEUES_PER_GPU: usize = 4;

/// A GPU that the program sees.
pub(crate) struct Device {
    /// Its index in the machine.
    pub(crate) index: u32,
    pub(crate) queues: [OnceLock<u64>; QUEUES_PER_GPU],
    pub(crate) streams: AtomicU64,
}

/// The stand-in HIP, HSA and RCCL. Methods take GPUs by the program's numbers.
pub struct Runtime {
    /// ROCTx.
    pub roctx: Roctx,
    pub(crate) driver: &'static dyn Driver,
    pub(crate) hip: Hip,
    pub(crate) devices: Vec<Device>,
    pub(crate) pace: Pace,
    pub(crate) engine: OnceLock<SyncSender<Scheduled>>,
    functions: HashMap<&'static str, Function>,
}

/// Has tools mark their output as simulated. Fails the second time.
pub(crate) fn claim_process() -> Result<(), Error> {
    static CLAIMED: AtomicBool = AtomicBool::new(false);
    if CLAIMED.swap(true, Ordering::Relaxed) {
        return Err(Error("a process can run only one simulation".into()));
    }
    mark_simulated();
    Ok(())
}

fn mark_simulated() {
    if std::env::var_os("ROCTAP_SIMULATED").is_none_or(|value| value != "1") {
        // SAFETY: no SDK or tool has started a thread yet, and Rust's own readers take a lock.
        unsafe { std::env::set_var("ROCTAP_SIMULATED", "1") };
    }
}

/// Drops a selection that was meant for the machine's real GPUs.
pub(crate) fn show_all_gpus() {
    for name in [
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
    ] {
        // SAFETY: as in `mark_simulated`.
        unsafe { std::env::remove_var(name) };
    }
}

impl Runtime {
    /// Registers with the SDK, which loads the tools. It sets an environment variable, so no other
    /// thread may be running C code that reads one.
    pub fn start(backend: &Backend, pace: Pace) -> Result<&'static Self, Error> {
        claim_process()?;
        let gpus = Gpu::machine();
        let (driver, roctx, functions): (&'static dyn Driver, _, _) = match backend {
            Backend::StandIn(path) => {
                let vocabulary = Vocabulary::usual();
                // SAFETY: the caller says that this is the stand-in SDK, which is ROCTx too.
                let (driver, roctx) = unsafe {
                    let library = driver::open(path)?;
                    (StandIn::new(&library, &gpus, &vocabulary)?, Roctx::new(&library)?)
                };
                let functions = dispatch_tables::register(&driver, &vocabulary.hip)?;
                driver.start_hsa();
                // A tool cannot load this ROCTx by its usual name, as it can AMD's.
                roctx.wake();
                (Box::leak(Box::new(driver)), roctx, functions)
            }
            Backend::Real(rocm) => {
                // SAFETY: the caller says that this is a ROCm.
                let (driver, roctx) = unsafe {
                    let roctx = driver::open(&rocm.join(ROCTX))?;
                    (Hsa::new(rocm, gpus.len())?, Roctx::new(&roctx)?)
                };
                let functions = dispatch_tables::register(&driver, &[])?;
                driver.start()?;
                (Box::leak(Box::new(driver)), roctx, functions)
            }
        };
        let device =
            |index| Device { index, queues: Default::default(), streams: AtomicU64::new(0) };
        let (hip, devices) =
            (Hip::new(&functions), visible_gpus(&gpus).into_iter().map(device).collect());
        Ok(Box::leak(Box::new(Self {
            roctx,
            driver,
            hip,
            devices,
            pace,
            engine: OnceLock::new(),
            functions,
        })))
    }

    /// The number of GPUs that the program sees.
    pub fn gpus(&self) -> u32 {
        self.devices.len() as u32
    }

    /// A HIP or RCCL function.
    pub fn function(&self, name: &str) -> Option<Function> {
        self.functions.get(name).copied()
    }
}
