//! What a recorded thread does, at its recorded times.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use roctap_simulator_link::{Dispatch, Memory, Ticket, Transfer};
use roctap_timeline::{LaunchId, Name, RangeId};

use crate::driver::Driver;
use crate::stand_in::StandIn;
use crate::{Function, Roctx};

#[derive(Clone, Copy)]
pub(super) enum Callee {
    Table(Function),
    /// By its place in the vocabulary.
    Hsa(u32),
}

pub(super) enum Work {
    Kernel(Dispatch),
    Copy(Transfer),
}

pub(super) enum Action {
    Call { callee: Callee, stream: u64, end: u64, launches: Vec<(LaunchId, Work)> },
    Launch(LaunchId, Work),
    Memory(Memory),
    Push(Name),
    Pop,
    Start(RangeId, Name),
    Stop(RangeId),
    Mark(Name),
    NameThread(Name),
    NameStream(u64, Name),
    NameGpu(u32, Name),
}

/// What the threads share.
pub(super) struct Stage {
    pub(super) driver: StandIn,
    roctx: Roctx,
    in_flight: Mutex<HashMap<LaunchId, Ticket>>,
    started: Mutex<HashMap<RangeId, u64>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stage {
    pub(super) fn new(driver: StandIn, roctx: Roctx) -> Self {
        Self { driver, roctx, in_flight: Mutex::default(), started: Mutex::default() }
    }

    pub(super) fn perform(&self, time: u64, action: Action) {
        let set_time = self.driver.link.set_thread_time;
        set_time(time);
        match action {
            Action::Call { callee, stream, end, launches } => {
                let body = || {
                    launches.iter().for_each(|(id, work)| self.launch(*id, work));
                    set_time(end);
                };
                match callee {
                    Callee::Table(function) => function.call(&[], stream, body),
                    Callee::Hsa(operation) => self.driver.in_hsa_call(operation, body),
                }
            }
            Action::Launch(id, work) => self.launch(id, &work),
            Action::Memory(memory) => self.driver.memory(&memory),
            Action::Push(name) => _ = self.roctx.push(&name),
            Action::Pop => _ = self.roctx.pop(),
            Action::Start(id, name) => {
                _ = locked(&self.started).insert(id, self.roctx.start(&name))
            }
            Action::Stop(id) => {
                _ = locked(&self.started).remove(&id).map(|range| self.roctx.stop(range))
            }
            Action::Mark(name) => self.roctx.mark(&name),
            Action::NameThread(name) => self.roctx.name_thread(&name),
            Action::NameStream(handle, name) => self.roctx.name_stream(handle, &name),
            Action::NameGpu(number, name) => self.roctx.name_gpu(number, &name),
        }
    }

    fn launch(&self, id: LaunchId, work: &Work) {
        let ticket = match work {
            Work::Kernel(dispatch) => self.driver.dispatch(dispatch),
            Work::Copy(transfer) => self.driver.copy(transfer),
        };
        locked(&self.in_flight).extend(ticket.map(|ticket| (id, ticket)));
    }

    /// With an end of 0, the tool never hears of it again.
    pub(super) fn complete(&self, id: LaunchId, start: u64, end: u64) {
        if let Some(ticket) = locked(&self.in_flight).remove(&id) {
            // SAFETY: only tickets of dispatches and copies are kept.
            unsafe { self.driver.complete(ticket, start, end) };
        }
    }

    /// The SDK would wait at exit for what a failed reading has left in flight.
    pub(super) fn abandon_all(&self) {
        let ids: Vec<_> = locked(&self.in_flight).keys().copied().collect();
        ids.into_iter().for_each(|id| self.complete(id, 0, 0));
    }
}
