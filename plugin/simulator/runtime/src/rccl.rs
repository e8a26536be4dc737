//! What programs do with RCCL.

use std::cell::Cell;

use crate::{Kernel, Runtime, Stream};

const FLOAT32: u64 = 7;
const SUM: u64 = 0;

/// One GPU's end of a communicator.
#[derive(Clone, Copy, Debug)]
pub struct Communicator(u64);

impl Runtime {
    /// `ncclCommInitAll`, for all GPUs.
    pub fn communicators(&self) -> Vec<Communicator> {
        let handles = vec![Cell::new(0); self.devices.len()];
        let words = [handles.as_ptr() as u64, handles.len() as u64];
        self.hip.init_communicators.call(&words, 0, || {
            self.spend(300_000);
            // AMD's tool may print what a handle points to.
            handles
                .iter()
                .for_each(|handle| handle.set(Box::into_raw(Box::new([0_u64; 8])) as u64));
        });
        handles.into_iter().map(|handle| Communicator(handle.get())).collect()
    }

    /// `ncclAllReduce` of `count` floats on each of these ranks. Their kernels end together,
    /// `nanos` after the last could start; never, if that is `u64::MAX`.
    pub fn all_reduce(
        &self,
        ranks: &[(Communicator, &Stream)],
        kernel: &Kernel,
        count: u64,
        nanos: u64,
    ) {
        let ready = |stream: &Stream| stream.busy_until().max(roctap_sdk::boot_nanos());
        let last = ranks.iter().map(|(_, stream)| ready(stream)).max().unwrap_or(0);
        for (communicator, stream) in ranks {
            let words = [0, 0, count, FLOAT32, SUM, communicator.0];
            self.hip.all_reduce.call(&words, stream.handle(), || {
                self.spend(6_000);
                let nanos = nanos.saturating_add(last.saturating_sub(ready(stream)));
                self.launch_by(&self.hip.launch_module, stream, kernel, nanos);
            });
        }
    }
}
