//! GPUs: kernels, copies, the ranges over them, allocations and counters.

use std::sync::Arc;

use roctap_protos::track_event::Type;
use roctap_timeline::{
    Allocation, Category, Counter, Dim3, Execution, GpuId, Kernel, KernelSymbol, Launch,
    MemoryCopy, Name, Oddities, Range, RangeWork, Timestamp, Work,
};

use super::Canvas;
use super::open_slices::{OpenSlice, Owner};
use crate::stream::EventWriter;
use crate::tracks::Key;
use crate::wire::field;

/// The categories of slices that repeat others, so that sums by rocprofv3's categories stay right.
const GPU_RANGE: &str = "gpu_range";
const WAITING: &str = "waiting";
/// Deeper ranges share the last level.
const DEEPEST_LEVEL: u32 = 7;

/// A kernel's code, grid, workgroup, LDS and scratch.
pub(super) type Shape = (Arc<KernelSymbol>, Dim3, Dim3, u32, u32);

fn number(gpu: Option<GpuId>) -> Option<u64> {
    gpu.map(|gpu| gpu.0.into())
}

impl EventWriter<'_> {
    fn kernel_shape(&mut self, kernel: &Kernel) {
        let symbol = &kernel.symbol;
        self.name(&symbol.short_name)
            .category(Category::KernelDispatch.label())
            .text("kernel_name", &symbol.name);
        if let Some(registers) = symbol.registers {
            self.unsigned("VGPR_Count", u64::from(registers.vgprs))
                .unsigned("Accum_VGPR_Count", u64::from(registers.accum_vgprs));
            self.unsigned("SGPR_Count", u64::from(registers.sgprs));
        }
        self.unsigned("LDS_Block_Size", u64::from(kernel.lds_bytes))
            .unsigned("Scratch_Size", u64::from(kernel.scratch_bytes));
        for (total, triple, size) in
            [("workgroup_size", "workgroup", kernel.workgroup), ("grid_size", "grid", kernel.grid)]
        {
            self.unsigned(total, size.total()).text(triple, &Name::new(&size.to_string()));
        }
    }

    fn copy(&mut self, copy: &MemoryCopy) {
        self.category(Category::MemoryCopy.label())
            .fixed_name(copy.direction.label())
            .unsigned("copy_bytes", copy.bytes);
        self.unsigned("src_gpu", number(copy.source)).unsigned("dst_gpu", number(copy.destination));
    }
}

impl Canvas {
    pub(super) fn launched(&mut self, launch: &Launch) {
        if let (Work::Kernel(_), Some(time)) = (&launch.work, launch.time) {
            self.in_flight.change(launch.gpu, time, 1);
        }
        if let Some(call) = launch.call.filter(|call| call.late)
            && let Some(slice) = self.open.get(Owner::Call(call.id))
        {
            self.arrows.launched_late(launch.id, slice.start);
        }
    }

    pub(super) fn overdue(&mut self, launch: &Launch) {
        let Some(start) = launch.time else { return };
        let place = self.tracks.flat_and_open(&mut self.stream, Key::Waiting(launch.gpu), start);
        let name = match &launch.work {
            Work::Kernel(kernel) => kernel.symbol.short_name.as_str(),
            Work::Copy(copy) => copy.direction.label(),
        };
        let name = Name::new(&format!("waiting for {name}"));
        let slice = OpenSlice::new(place, start, WAITING, name, launch.correlation);
        self.open_slice(Owner::Launch(launch.id), slice.on_stream(launch.stream));
    }

    pub(super) fn executed(&mut self, execution: &Execution<'_>) {
        self.events += 1;
        let Execution { launch, interval, .. } = *execution;
        if execution.was_overdue {
            self.close_slice(Owner::Launch(launch.id), interval.end, 0..0, Oddities::NONE);
        }
        let key = match (launch.stream, &launch.work) {
            (Some(stream), _) => Key::Stream(launch.gpu, stream),
            (None, Work::Kernel(kernel)) => Key::Queue(launch.gpu, kernel.queue),
            (None, Work::Copy(_)) => Key::Copies(launch.gpu),
        };
        let track = self.tracks.flat(&mut self.stream, &key, interval);
        let mut event = self.stream.event(Type::SliceBegin, track, interval.start);
        match &launch.work {
            Work::Kernel(kernel) => {
                let shape = (
                    Arc::clone(&kernel.symbol),
                    kernel.grid,
                    kernel.workgroup,
                    kernel.lds_bytes,
                    kernel.scratch_bytes,
                );
                event.cached(&mut self.kernel_shapes, &shape, |event| event.kernel_shape(kernel));
                event.unsigned("queue", kernel.queue);
                if launch.time.is_none() {
                    self.in_flight.change(launch.gpu, interval.start, 1);
                }
                self.in_flight.change(
                    launch.gpu,
                    interval.end.max(launch.time.unwrap_or_default()),
                    -1,
                );
            }
            Work::Copy(copy) => event.copy(copy),
        }
        event
            .unsigned("gpu", number(launch.gpu))
            .unsigned("stream_ID", launch.stream.map(|stream| stream.0));
        event
            .unsigned("tid", launch.thread.map(|thread| thread.0.into()))
            .correlation(launch.correlation);
        if launch.time.is_some_and(|launched| interval.start < launched) {
            let others = Some(execution.oddities).filter(|others| !others.is_empty());
            let others = others.map(|others| format!(", {others}")).unwrap_or_default();
            event.passing_text("odd", format!("started before its launch{others}"));
        } else {
            event.oddities(execution.oddities);
        }
        if let Work::Kernel(kernel) = &launch.work {
            event.unsigned("dispatch_id", kernel.dispatch_id);
        }
        self.arrows.end_at(&mut event, launch, interval.start);
        drop(event);
        self.stream.event(Type::SliceEnd, track, interval.end);
    }

    pub(crate) fn draw_in_flight(&mut self, until: Timestamp) {
        let mut in_flight = std::mem::take(&mut self.in_flight);
        in_flight.count(until, |gpu, time, kernels| self.count(&Key::InFlight(gpu), time, kernels));
        self.in_flight = in_flight;
    }

    #[inline]
    pub(super) fn range_on_gpus(&mut self, range: &Range, work: &RangeWork) {
        for &(gpu, extent) in &work.extents {
            let track = self.tracks.flat(
                &mut self.stream,
                &Key::GpuRanges(gpu, range.depth.min(DEEPEST_LEVEL)),
                extent,
            );
            Self::slice(&mut self.stream, track, extent, |event| {
                event.category(GPU_RANGE).passing_name(&range.name);
                event
                    .unsigned("kernels", work.kernels)
                    .unsigned("kernel_ns", work.kernel_nanos)
                    .unsigned("copies", work.copies);
            });
        }
    }

    pub(super) fn allocation(&mut self, allocation: &Allocation) {
        self.events += 1;
        let track = self.tracks.flat(
            &mut self.stream,
            &Key::Allocations(allocation.gpu),
            allocation.interval,
        );
        Self::slice(&mut self.stream, track, allocation.interval, |event| {
            event
                .category(allocation.operation.category().label())
                .fixed_name(allocation.operation.label());
            event
                .unsigned("gpu", number(allocation.gpu))
                .unsigned("tid", allocation.thread.map(|thread| thread.0.into()));
            event
                .unsigned("allocation_size", allocation.bytes)
                .correlation(allocation.correlation)
                .oddities(allocation.oddities);
            if allocation.address != 0 {
                event.argument("address", field::POINTER, allocation.address);
            }
        });
    }

    /// One point per value, at the start of its interval, so that the track's sum is the counter's.
    pub(super) fn counter(&mut self, counter: &Counter) {
        self.events += 1;
        let track = self
            .tracks
            .first_lane(&mut self.stream, &Key::Counter(counter.gpu, counter.name.clone()));
        self.stream
            .event(Type::Counter, track, counter.interval.start)
            .fixed64(field::DOUBLE_COUNTER_VALUE, counter.value.to_bits());
    }
}
