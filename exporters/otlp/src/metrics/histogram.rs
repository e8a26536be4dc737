//! A histogram of durations.

use opentelemetry_proto::tonic::metrics::v1::HistogramDataPoint;

/// The buckets' upper bounds in nanoseconds: 1, 2 and 5 of each decade, from 1 µs to 10 s.
const BOUNDS: [u64; 22] = {
    let mut bounds = [0; 22];
    let mut index = 0;
    while index < bounds.len() {
        bounds[index] = [1, 2, 5][index % 3] * 10u64.pow(3 + index as u32 / 3);
        index += 1;
    }
    bounds
};

#[derive(Default)]
pub(super) struct Histogram {
    buckets: [u64; BOUNDS.len() + 1],
    nanos: u64,
    shortest: Option<u64>,
    longest: u64,
}

pub(super) fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

impl Histogram {
    #[inline]
    pub(super) fn add(&mut self, nanos: u64) {
        self.buckets[BOUNDS.partition_point(|&bound| bound < nanos)] += 1;
        self.nanos = self.nanos.saturating_add(nanos);
        self.shortest = Some(self.shortest.unwrap_or(nanos).min(nanos));
        self.longest = self.longest.max(nanos);
    }

    /// Without attributes and times; `None` while it is empty.
    pub(super) fn point(&self) -> Option<HistogramDataPoint> {
        let count = self.buckets.iter().sum();
        (count > 0).then(|| HistogramDataPoint {
            count,
            sum: Some(seconds(self.nanos)),
            // Left out, it becomes `null` in JSON, which the Collector refuses.
            min: self.shortest.map(seconds),
            max: Some(seconds(self.longest)),
            bucket_counts: self.buckets.to_vec(),
            explicit_bounds: BOUNDS.map(seconds).to_vec(),
            ..Default::default()
        })
    }
}
