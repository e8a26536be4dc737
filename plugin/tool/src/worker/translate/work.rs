//! Kernels, copies and allocations.

use std::sync::Arc;

use roctap_timeline::{
    Allocation, CopyDirection, Dim3, Event, GpuId, Interval, Kernel, KernelSymbol, Launch,
    MemoryCopy, Oddities, Timestamp, Work, WorkKey,
};

use super::{ThreadState, Translator};
use crate::record::What;
use crate::symbols;
use crate::worker::trace;

/// Demangled kernels are kept until their names take this many bytes.
const KERNEL_CACHE_BYTES: usize = 8 << 20;

fn gpu_id(number: Option<u8>) -> Option<GpuId> {
    number.map(|number| GpuId(number.into()))
}

impl Translator {
    pub(super) fn deliver_work(&mut self, thread: &mut ThreadState, time: Timestamp, what: What) {
        match what {
            What::Dispatch { id, kernel, queue, gpu, grid, workgroup, lds, scratch } => {
                let kernel = Kernel {
                    symbol: self.kernel(kernel),
                    dispatch_id: id,
                    queue: queue.into(),
                    grid: Dim3(grid),
                    workgroup: Dim3(workgroup.map(u32::from)),
                    lds_bytes: lds,
                    scratch_bytes: scratch,
                };
                self.launch(
                    thread,
                    time,
                    WorkKey::Dispatch(id),
                    Launch::new(Work::Kernel(kernel), gpu_id(gpu)),
                );
            }
            What::Copy { id, direction, bytes, source, destination } => {
                let copy = MemoryCopy {
                    direction,
                    bytes: Some(bytes),
                    source: gpu_id(source),
                    destination: gpu_id(destination),
                };
                let gpu = if direction == CopyDirection::HostToDevice {
                    copy.destination
                } else {
                    copy.source
                };
                self.launch(thread, time, WorkKey::Other(id), Launch::new(Work::Copy(copy), gpu));
            }
            What::Allocation { operation, gpu, end, address, bytes, shown } => {
                self.describe_gpus();
                let allocation = Allocation {
                    operation,
                    gpu: gpu_id(gpu),
                    thread: Some(thread.id),
                    interval: Interval::new(time.0, end),
                    address,
                    bytes: Some(bytes).filter(|&bytes| bytes != 0),
                    correlation: None,
                    oddities: Oddities::NONE,
                };
                if shown {
                    self.timeline.allocation(allocation)
                } else {
                    self.timeline.hidden_allocation(allocation)
                }
            }
            _ => {}
        }
    }

    /// Not before the program uses one, since their numbers may change until then.
    pub(super) fn describe_gpus(&mut self) {
        if !std::mem::replace(&mut self.gpus_described, true) {
            trace::gpus().iter().for_each(|gpu| self.timeline.emit(&Event::Gpu(gpu)));
        }
    }

    fn launch(&mut self, thread: &mut ThreadState, time: Timestamp, key: WorkKey, launch: Launch) {
        self.describe_gpus();
        let correlation =
            if self.timeline.is_in_call(thread.id) { None } else { self.next_correlation_id() };
        let stream = thread.next_stream.take();
        self.timeline.launch(
            key,
            Launch { thread: Some(thread.id), time: Some(time), stream, correlation, ..launch },
        );
    }

    fn kernel(&mut self, id: u32) -> Arc<KernelSymbol> {
        if self.kernel_bytes > KERNEL_CACHE_BYTES {
            self.kernels.clear();
            self.kernel_bytes = 0;
        }
        let symbol = self.kernels.entry(id).or_insert_with(|| {
            let symbol = symbols::resolve(id.into());
            self.kernel_bytes += symbol.name.len() + 256;
            Arc::new(symbol)
        });
        Arc::clone(symbol)
    }
}
