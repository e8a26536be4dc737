//! The functions behind an archive's ids: the slots of HIP's runtime table, then its compiler table.

use std::ops::RangeInclusive;

use roctap_sdk::tables::{HIP_COMPILER, HIP_RUNTIME};

/// The runtime's slots that follow those of HIP 7.1.
const FIRST_NEWER: usize = 506;
const NEWER: [&str; 41] = [
    "hipGetProcAddress_spt",
    "hipKernelGetParamInfo",
    "hipExtDisableLogging",
    "hipExtEnableLogging",
    "hipExtSetLoggingParams",
    "hipMemSetMemPool",
    "hipMemGetMemPool",
    "hipMipmappedArrayGetMemoryRequirements",
    "hipKernelGetAttribute",
    "hipKernelSetAttribute",
    "hipKernelGetFunction",
    "hipMemPrefetchBatchAsync",
    "hipOccupancyMaxPotentialClusterSize",
    "hipOccupancyMaxActiveClusters",
    "hipGreenCtxCreate",
    "hipExecutionCtxDestroy",
    "hipExecutionCtxStreamCreate",
    "hipDeviceGetDevResource",
    "hipDevSmResourceSplitByCount",
    "hipDevSmResourceSplit",
    "hipDevResourceGenerateDesc",
    "hipDeviceGetExecutionCtx",
    "hipExecutionCtxGetDevResource",
    "hipExecutionCtxGetDevice",
    "hipExecutionCtxGetId",
    "hipStreamGetDevResource",
    "hipExecutionCtxRecordEvent",
    "hipExecutionCtxSynchronize",
    "hipExecutionCtxWaitEvent",
    "hipLibraryGetGlobal",
    "hipLibraryGetManaged",
    "hipMemDiscardBatchAsync",
    "hipDrvMemDiscardBatchAsync",
    "hipMemDiscardAndPrefetchBatchAsync",
    "hipDrvMemDiscardAndPrefetchBatchAsync",
    "hipMemGetDefaultMemPool",
    "hipDeviceGetLuid",
    "hipInitDevice",
    "hipModuleEnumerateFunctions",
    "hipDeviceFlushGPUDirectRDMAWrites",
    "hipLibraryGetModule",
];

/// Where the compiler table may begin. Builds that write the same format version differ in this,
/// since each new runtime function shifts it.
const COMPILER_STARTS: RangeInclusive<usize> = 544..=560;
/// The compiler slot and payload size of `__hipRegisterFunction`. Every program with a kernel calls
/// it, and no other function near it has that size.
const REGISTER_FUNCTION: (usize, usize) = (3, 76);

#[derive(Default)]
pub(super) struct Functions {
    compiler_start: Option<usize>,
}

impl Functions {
    /// Learns from a record where the compiler table begins.
    pub(super) fn see(&mut self, id: u16, payload_bytes: usize) {
        let start = usize::from(id).wrapping_sub(REGISTER_FUNCTION.0);
        if payload_bytes == REGISTER_FUNCTION.1 && COMPILER_STARTS.contains(&start) {
            self.compiler_start.get_or_insert(start);
        }
    }

    pub(super) fn name(&self, id: u16) -> Option<&'static str> {
        let id = usize::from(id);
        let compiler_start = self.compiler_start.unwrap_or(FIRST_NEWER + NEWER.len());
        match (id.checked_sub(compiler_start), id.checked_sub(FIRST_NEWER)) {
            (Some(slot), _) => HIP_COMPILER.get(slot).map(|slot| slot.name),
            (None, Some(slot)) => NEWER.get(slot).copied(),
            (None, None) => HIP_RUNTIME.get(id).map(|slot| slot.name),
        }
    }
}
