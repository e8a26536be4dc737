//! SQ counters. Each compute unit reports what it counted in the last period, unless that is nothing.

use super::abi::CounterReading;

const COUNTERS_IN_BANK: u8 = 4;

/// Calls `take` with a counter's index, a cycle, and the sum over one engine's compute units of what
/// they counted in the period that includes that cycle. Each counter's sums come in order and end with 0.
pub(super) fn sum_up(mut readings: Vec<CounterReading>, mut take: impl FnMut(u8, i64, u32)) {
    // Some decoders add empty readings, even at the time of a real one.
    readings.retain(|each| each.counts != [0; 4]);
    readings.sort_unstable_by_key(|each| (each.bank, each.cu, each.time));
    let gap = |earlier: &CounterReading, later: &CounterReading| {
        let is_same_series = (earlier.bank, earlier.cu) == (later.bank, later.cu);
        is_same_series.then(|| later.time.saturating_sub(earlier.time))
    };
    let gaps = readings.array_windows().filter_map(|[earlier, later]| gap(earlier, later));
    let period = gaps.filter(|gap| *gap > 0).min().unwrap_or(1);
    for bank in readings.chunk_by(|one, next| one.bank == next.bank) {
        for counter in 0..COUNTERS_IN_BANK {
            let mut changes = Vec::new();
            for (nth, reading) in bank.iter().enumerate() {
                let earlier = nth.checked_sub(1).and_then(|earlier| gap(&bank[earlier], reading));
                let length = earlier.filter(|gap| gap / 2 < period).unwrap_or(period);
                let count = i64::from(reading.counts[usize::from(counter)]);
                changes
                    .extend([(reading.time.saturating_sub(length), count), (reading.time, -count)]);
            }
            changes.sort_unstable();
            let (index, mut sum) = ((bank[0].bank & 1) * COUNTERS_IN_BANK + counter, 0);
            for together in changes.chunk_by(|one, next| one.0 == next.0) {
                let change: i64 = together.iter().map(|(_, change)| change).sum();
                sum += change;
                if change != 0 {
                    take(index, together[0].0, sum as u32);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compute_units_add_up_and_a_missing_reading_is_zero() {
        let reading =
            |(cu, time, count)| CounterReading { time, counts: [0, count, 0, 0], cu, bank: 1 };
        let readings =
            [(0, 100, 5), (1, 150, 1), (0, 201, 7), (0, 500, 0), (0, 500, 2), (0, 600, 2)]
                .map(reading);
        let mut sums = Vec::new();
        sum_up(readings.into(), |index, cycle, sum| sums.push((index, cycle, sum)));
        let expected = [(0, 5), (50, 6), (100, 8), (150, 7), (201, 0), (400, 2), (600, 0)];
        assert_eq!(sums, expected.map(|(cycle, sum)| (5, cycle, sum)));
    }
}
