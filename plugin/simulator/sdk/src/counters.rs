//! The names of a few counters, for thread traces. None is ever counted.

use std::ffi::{CStr, c_void};

use roctap_sdk::abi::{CounterInfo, CountersCallback, Status, counter_info, status};

use crate::{agents, answer, require};

/// A counter's id is its index.
const NAMES: [&CStr; 10] = [
    c"GRBM_COUNT",
    c"SQ_ACTIVE_INST_FLAT",
    c"SQ_ACTIVE_INST_LDS",
    c"SQ_ACTIVE_INST_MISC",
    c"SQ_ACTIVE_INST_SCA",
    c"SQ_ACTIVE_INST_VALU",
    c"SQ_ACTIVE_INST_VMEM",
    c"SQ_BUSY_CU_CYCLES",
    c"SQ_VALU_MFMA_BUSY_CYCLES",
    DERIVED,
];
const DERIVED: &CStr = c"SQ_WAVES_sum";

/// The real SDK drops any other without a word.
pub(crate) fn can_be_traced(id: u64) -> bool {
    (1..NAMES.len() as u64 - 1).contains(&id)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_iterate_agent_supported_counters(
    agent: u64,
    callback: CountersCallback,
    data: *mut c_void,
) -> Status {
    let ids: [u64; NAMES.len()] = std::array::from_fn(|id| id as u64);
    // SAFETY: the tool's callback, with its data.
    let tell = |_| unsafe { callback(agent, ids.as_ptr(), ids.len(), data) };
    agents::gpu(agent).map_or_else(|status| status, tell)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_counter_info(
    id: u64,
    version: u32,
    info: &mut CounterInfo,
) -> Status {
    answer(|| {
        require(version == counter_info::VERSION_0, status::ERROR_INVALID_ARGUMENT)?;
        let name = *NAMES.get(id as usize).ok_or(status::ERROR_INVALID_ARGUMENT)?;
        let is_derived = if name == DERIVED { CounterInfo::DERIVED_MASK } else { 0 };
        *info = CounterInfo { id, name: name.as_ptr(), is_derived, ..CounterInfo::default() };
        Ok(())
    })
}
