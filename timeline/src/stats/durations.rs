//! The distribution of many durations.

/// Durations in nanoseconds. All but the percentiles is exact.
#[derive(Debug, Default)]
pub struct Durations {
    count: u64,
    total: u64,
    min: u64,
    /// Welford's running mean and sum of squared deviations.
    mean: f64,
    squares: f64,
    /// Those in use, in order.
    buckets: Vec<Bucket>,
}

/// The durations that agree in their first [`Durations::BITS`] significant bits.
#[derive(Debug)]
struct Bucket {
    longest: u64,
    count: u64,
}

impl Durations {
    const BITS: u32 = 8;

    pub(super) fn add(&mut self, nanos: u64) {
        self.min = if self.count == 0 { nanos } else { self.min.min(nanos) };
        self.count += 1;
        self.total = self.total.saturating_add(nanos);
        let deviation = nanos as f64 - self.mean;
        self.mean += deviation / self.count as f64;
        self.squares += deviation * (nanos as f64 - self.mean);

        let ignored = (u64::BITS - nanos.leading_zeros()).saturating_sub(Self::BITS);
        let index = self.buckets.partition_point(|at| at.longest >> ignored < nanos >> ignored);
        match self.buckets.get_mut(index) {
            Some(bucket) if bucket.longest >> ignored == nanos >> ignored => {
                *bucket = Bucket { longest: bucket.longest.max(nanos), count: bucket.count + 1 };
            }
            _ => self.buckets.insert(index, Bucket { longest: nanos, count: 1 }),
        }
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The shortest.
    pub fn min(&self) -> u64 {
        self.min
    }

    /// The longest.
    pub fn max(&self) -> u64 {
        self.buckets.last().map_or(0, |bucket| bucket.longest)
    }

    /// Their mean.
    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count.max(1) as f64
    }

    /// The sample standard deviation, which is rocprofv3's.
    pub fn standard_deviation(&self) -> f64 {
        (self.squares / (self.count.max(2) - 1) as f64).sqrt()
    }

    /// A duration that occurred, and that `percent` of them do not exceed. It is less than 0.8%
    /// above the shortest such one.
    pub fn percentile(&self, percent: u64) -> u64 {
        let mut wanted = (self.count * percent).div_ceil(100);
        let reached = self.buckets.iter().find(|bucket| {
            wanted = wanted.saturating_sub(bucket.count);
            wanted == 0
        });
        reached.map_or(0, |bucket| bucket.longest)
    }
}
