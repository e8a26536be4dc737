//! Cumulative metrics over every event, whatever becomes of its span.

mod collect;
mod histogram;

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use foldhash::HashMap;
use roctap_timeline::{
    BusyTime, Category, CopyDirection, Event, Execution, GpuId, Interval, Name, Oddity, Timestamp,
    WaveState, Work,
};

use self::histogram::Histogram;
use crate::names::kernel_label;
use crate::variables::Variables;

/// Beyond this many pairs of kernel and GPU, new kernels share one series per GPU.
const MOST_KERNEL_SERIES: usize = 2000;
const DEFAULT_INTERVAL_MILLIS: u64 = 60_000;

#[derive(Default)]
pub(crate) struct Metrics {
    interval_nanos: u64,
    /// The latest progress.
    now: Option<Timestamp>,
    /// From the first event's start to the last one's end.
    extent: Option<Interval>,
    collected_at: Timestamp,
    /// The start of every series in Unix time, which a step of the clock must not move.
    start_unix: Option<u64>,
    last_unix: u64,
    /// The count and summed duration of each category.
    events: [(u64, u64); Category::ALL.len()],
    lost_events: u64,
    transferred_bytes: u64,
    gpus: BTreeMap<Option<GpuId>, GpuMetrics>,
    kernel_series: usize,
}

#[derive(Default)]
struct GpuMetrics {
    /// By full name, with the label.
    kernels: HashMap<Name, (String, Histogram)>,
    other_kernels: Histogram,
    launch_delay: Histogram,
    busy: BusyTime,
    copied_bytes: HashMap<CopyDirection, u64>,
    memory_in_use: Option<u64>,
    samples: BTreeMap<WaveState, u64>,
}

impl Metrics {
    pub(crate) fn new(variables: &mut Variables<'_>) -> Self {
        let interval = variables.parse(variables.get("OTEL_METRIC_EXPORT_INTERVAL"));
        let millis = interval.map_or(DEFAULT_INTERVAL_MILLIS, NonZeroU64::get);
        Self { interval_nanos: millis.saturating_mul(1_000_000), ..Self::default() }
    }

    #[inline]
    pub(crate) fn accept(&mut self, event: &Event<'_>) {
        match *event {
            Event::Call(call) | Event::CallEnd(call) => self.count(call.category, call.interval),
            Event::Executed(execution) => self.execute(execution),
            Event::RangeEnd { range, end, .. } => {
                self.count(Category::MarkerApi, Interval { start: range.start, end });
            }
            Event::Mark(mark) => self.count(Category::MarkerApi, Interval::at(mark.time)),
            Event::Allocation(allocation) => {
                self.count(allocation.operation.category(), allocation.interval);
            }
            Event::Transfer(transfer) => {
                self.count(Category::UcxTransfer, transfer.interval);
                self.transferred_bytes = self.transferred_bytes.saturating_add(transfer.bytes);
            }
            Event::MemoryInUse { gpu, bytes, .. } => {
                self.gpus.entry(Some(gpu)).or_default().memory_in_use = Some(bytes);
            }
            Event::Sample(sample, launch) => {
                self.see(Interval::at(sample.time));
                let gpu = self.gpus.entry(sample.gpu.or_else(|| launch?.gpu)).or_default();
                *gpu.samples.entry(sample.state).or_default() += 1;
            }
            Event::Notice(notice) if notice.lost_events > 0 => {
                self.see(Interval::at(notice.time));
                self.lost_events = self.lost_events.saturating_add(notice.lost_events);
            }
            Event::Progress(now) => {
                if self.now.is_none() {
                    self.collected_at = now;
                }
                self.now = Some(now);
            }
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.now.is_some_and(|now| now.since(self.collected_at) >= self.interval_nanos)
    }

    #[inline]
    fn see(&mut self, interval: Interval) {
        self.extent = Some(self.extent.map_or(interval, |extent| extent.hull(interval)));
    }

    #[inline]
    fn count(&mut self, category: Category, interval: Interval) {
        self.see(interval);
        let (count, nanos) = &mut self.events[category as usize];
        *count += 1;
        *nanos = nanos.saturating_add(interval.nanos());
    }

    fn execute(&mut self, execution: &Execution<'_>) {
        let Execution { launch, interval, oddities, .. } = *execution;
        self.count(launch.work.category(), interval);
        let gpu = self.gpus.entry(launch.gpu).or_default();
        let symbol = match &launch.work {
            Work::Kernel(kernel) => &kernel.symbol,
            Work::Copy(copy) => {
                if let Some(bytes) = copy.bytes {
                    let total = gpu.copied_bytes.entry(copy.direction).or_default();
                    *total = total.saturating_add(bytes);
                }
                return;
            }
        };
        if oddities.contains(Oddity::Unfinished) || oddities.contains(Oddity::MissingTimes) {
            return;
        }
        gpu.busy.add(interval);
        if let Some(delay) = execution.launch_delay() {
            gpu.launch_delay.add(delay);
        }
        let histogram = match gpu.kernels.get_mut(&symbol.name) {
            Some((_, histogram)) => histogram,
            None if self.kernel_series >= MOST_KERNEL_SERIES => &mut gpu.other_kernels,
            None => {
                self.kernel_series += 1;
                let series = (kernel_label(symbol).into_owned(), Histogram::default());
                &mut gpu.kernels.entry(symbol.name.clone()).or_insert(series).1
            }
        };
        histogram.add(interval.nanos());
    }
}
