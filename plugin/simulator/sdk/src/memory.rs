//! Allocations and scratch.

use roctap_sdk::abi::{AllocationData, ScratchData, allocation, kind, phase, scratch};
use roctap_simulator_link::Memory;

use crate::correlation::{self, Id};
use crate::tracing::Traced;
use crate::{agents, clock, contexts};

pub(crate) extern "C" fn report(memory: &Memory) {
    match (contexts::tracing(memory.kind, memory.operation), memory.kind) {
        (0, _) => {}
        (contexts, kind::SCRATCH_MEMORY) => report_scratch(memory, contexts),
        (contexts, _) => report_allocation(memory, contexts),
    }
}

/// Returns when the operation began and ended.
fn perform(memory: &Memory) -> (u64, u64) {
    let start = clock::now();
    clock::set_thread_time(memory.end);
    (start, clock::now())
}

fn report_allocation(memory: &Memory, contexts: u64) {
    let mut traced = Traced::new(memory.kind, contexts, correlation::for_work(), 0);
    let mut data =
        AllocationData { size: size_of::<AllocationData>() as u64, ..Default::default() };
    if matches!(memory.operation, allocation::FREE | allocation::VMEM_FREE) {
        data.address = memory.address;
    } else {
        (data.agent_id, data.allocation_size) = (agents::handle(memory.node), memory.bytes);
    }
    traced.report(memory.operation, phase::ENTER, data);
    (data.start_timestamp, data.end_timestamp) = perform(memory);
    traced.report(
        memory.operation,
        phase::EXIT,
        AllocationData { address: memory.address, ..data },
    );
}

fn report_scratch(memory: &Memory, contexts: u64) {
    let id = correlation::innermost().copied().unwrap_or_else(Id::none);
    let mut traced = Traced::new(memory.kind, contexts, &id, 0);
    let mut data = ScratchData {
        size: size_of::<ScratchData>() as u64,
        agent_id: agents::handle(memory.node),
        queue_id: memory.queue,
        // HSA numbers the start and the end of each operation in turn.
        args_kind: 2 * memory.operation - 1,
        ..ScratchData::default()
    };
    traced.report(memory.operation, phase::ENTER, data);
    perform(memory);
    data.args_kind += 1;
    if memory.operation == scratch::ALLOC {
        data.args[1] = memory.bytes;
    }
    traced.report(memory.operation, phase::EXIT, data);
}
