//! Metrics count every event.

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{HistogramDataPoint, NumberDataPoint};
use roctap_timeline::{Event, GpuId, Name, Notice, Timestamp};

use crate::program::{Program, SECOND};
use crate::received::{Received, text};

impl Received {
    fn data(&self, name: &str) -> impl Iterator<Item = &Data> {
        self.metrics
            .iter()
            .filter(move |metric| metric.name == name)
            .flat_map(|metric| &metric.data)
    }

    fn numbers(&self, name: &str) -> Vec<&NumberDataPoint> {
        let points = self.data(name).flat_map(|data| match data {
            Data::Sum(sum) => &sum.data_points,
            _ => panic!("{name} is no sum"),
        });
        points.collect()
    }

    fn histograms(&self, name: &str) -> Vec<&HistogramDataPoint> {
        let points = self.data(name).flat_map(|data| match data {
            Data::Histogram(histogram) => &histogram.data_points,
            _ => panic!("{name} is no histogram"),
        });
        points.collect()
    }

    /// The last value of the series with this attribute.
    pub(crate) fn sum(&self, name: &str, (key, value): (&str, &str)) -> f64 {
        let point =
            self.numbers(name).into_iter().rfind(|point| text(&point.attributes, key) == value);
        match point.and_then(|point| point.value).expect(name) {
            Value::AsDouble(number) => number,
            Value::AsInt(number) => number as f64,
        }
    }
}

#[test]
fn values_are_exact() {
    let mut program = Program::new(&[]);
    program.kernel("gemm", 2000);
    program.kernel("gemm", 2001);
    let time = Timestamp(program.now);
    program.timeline.emit(&Event::MemoryInUse { gpu: GpuId(0), time, bytes: 4096 });
    program.timeline.emit(&Event::Notice(&Notice {
        time,
        text: Name::new("lost"),
        lost_events: 7,
    }));
    let (report, received) = program.finish();
    let gpu = ("roctap.gpu.index", "0");
    assert_eq!(received.sum("roctap.gpu.busy_time", gpu), 2101e-9, "overlap counts once");
    assert_eq!(received.sum("roctap.gpu.memory.usage", gpu), 4096.0);
    assert_eq!(received.sum("roctap.events.lost", ("", "")), 7.0);
    let saved = received.sum("roctap.spans.exported", ("roctap.outcome", "saved"));
    assert_eq!((saved, report.saved), (5.0, 5));
    let [durations] = received.histograms("roctap.kernel.duration")[..] else { panic!() };
    assert_eq!((durations.sum, durations.explicit_bounds[1]), (Some(4001e-9), 2e-6));
    assert_eq!(durations.bucket_counts[..4], [0, 1, 1, 0]);
    assert_eq!(received.histograms("roctap.kernel.launch_delay")[0].sum, Some(200e-9));
}

#[test]
fn endless_kernel_names_share_a_series() {
    let mut program = Program::new(&[]);
    (0..10_000).for_each(|index| program.kernel(&format!("kernel_{index}"), 1000));
    let received = program.finish_within_budget();
    let points = received.histograms("roctap.kernel.duration");
    assert_eq!((points.len(), points.iter().map(|point| point.count).sum()), (2001, 10_000u64));
}

#[test]
fn metrics_are_sent_at_their_interval_with_one_start() {
    let mut program = Program::new(&[("OTEL_METRIC_EXPORT_INTERVAL", "2000")]);
    for _ in 0..5 {
        program.kernel("gemm", 1000);
        program.wait(SECOND);
    }
    let received = program.finish_within_budget();
    let points = received.histograms("roctap.kernel.duration");
    assert_eq!(points.iter().map(|point| point.count).collect::<Vec<_>>(), [2, 4, 5]);
    assert!(
        points.iter().all(|point| point.start_time_unix_nano == points[0].start_time_unix_nano)
    );
}
