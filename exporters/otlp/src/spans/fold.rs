//! Many events as one span.

use roctap_timeline::{GpuId, Interval};

use super::interior::Interior;
use super::leaf::Leaf;
use super::wire::Body;

#[derive(Default)]
pub(super) struct Fold {
    pub(super) count: u64,
    nanos: u64,
    longest: u64,
    /// From the first start to the last end.
    pub(super) extent: Interval,
    /// If all are on one.
    gpu: Option<GpuId>,
    pub(super) interior: Option<Box<Interior>>,
}

impl Fold {
    #[inline]
    pub(super) fn add(&mut self, leaf: &Leaf<'_>) {
        let (extent, gpu) = (leaf.interval(), leaf.gpu());
        let nanos = extent.nanos();
        self.absorb(&Self { count: 1, nanos, longest: nanos, extent, gpu, interior: None });
        if let Leaf::Execution(execution) = leaf
            && Interior::exists_in(execution)
        {
            self.interior.get_or_insert_default().add(execution);
        }
    }

    /// Adds the other's events, but not their interior: hot lines of different kernels do not mix.
    #[inline]
    pub(super) fn absorb(&mut self, other: &Self) {
        if self.count == 0 {
            (self.extent, self.gpu) = (other.extent, other.gpu);
        }
        self.count += other.count;
        self.nanos = self.nanos.saturating_add(other.nanos);
        self.longest = self.longest.max(other.longest);
        self.extent = self.extent.hull(other.extent);
        self.gpu = self.gpu.filter(|_| self.gpu == other.gpu);
    }

    pub(super) fn describe(&self, body: &mut Body) {
        body.number("roctap.folded.count", self.count);
        body.number("roctap.folded.duration_ns", self.nanos);
        body.number("roctap.folded.longest_ns", self.longest);
        body.optional("roctap.gpu.index", self.gpu.map(|gpu| gpu.0));
    }
}
