//! Calls the tools' tracing callbacks.

use std::ffi::c_void;

use roctap_sdk::abi::{CallbackRecord, CorrelationId};

use crate::correlation::Id;
use crate::{contexts, poison};

/// Something that is traced, with the contexts that were running when it began.
pub(crate) struct Traced {
    kind: u32,
    thread: u64,
    pub(crate) correlation: CorrelationId,
    /// Each context, with the word that its callbacks keep from phase to phase.
    listeners: Vec<(usize, u64)>,
}

impl Traced {
    pub(crate) fn new(kind: u32, contexts: u64, id: &Id, external: u64) -> Self {
        Self {
            kind,
            thread: id.thread,
            correlation: CorrelationId { internal: id.internal, external, ancestor: id.ancestor() },
            listeners: contexts::members(contexts).map(|index| (index, 0)).collect(),
        }
    }

    /// The payload does not outlive the callbacks.
    pub(crate) fn report<T: Copy>(&mut self, operation: u32, phase: u32, payload: T) {
        let mut lent = [payload];
        for (index, word) in &mut self.listeners {
            let Some(service) = contexts::service(*index, self.kind, operation) else { continue };
            let record = CallbackRecord {
                context_id: contexts::handle(*index),
                thread_id: self.thread,
                correlation_id: self.correlation,
                kind: self.kind,
                operation,
                phase,
                payload: lent.as_ptr().cast(),
            };
            // SAFETY: the tool's callback, with its data and the payload of its kind.
            unsafe { (service.callback)(record, word, service.data as *mut c_void) };
        }
        poison(&mut lent);
    }
}
