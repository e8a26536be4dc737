//! What real GPUs recorded is exact in the trace processor, and small.

use roctap_importers::{ImportOptions, discover};
use roctap_integration::perfetto::numbers;
use roctap_integration::shared;
use roctap_perfetto::{PerfettoExporter, Settings};

use crate::support::Folder;

#[test]
fn a_pytorch_run_takes_a_tenth_of_rocprofv3s_bytes() {
    let Some(input) = shared("a real recording", "recordings/json/tracelens-mi350x-pytorch") else {
        return;
    };
    let recordings = discover(&[input], &ImportOptions::default()).unwrap();
    let run = &recordings[0].load(&|_| {}).unwrap()[0];
    let mut exporter = PerfettoExporter::new(run.process(), Vec::new(), Settings::default());
    run.play(&mut exporter).unwrap();
    let trace = exporter.finish().0;
    let queries = ["count(*)", "sum(dur)"]
        .map(|sum| format!("select {sum} from slice where category = 'kernel_dispatch'"));
    let found = numbers(&Folder::new().save("trace", &trace), [&queries[0], &queries[1]]);
    assert_eq!(found, [43_915, 4_441_741_378]);
    assert!(trace.len() <= 37 * 43_915, "{} bytes a launch", trace.len() as f64 / 43_915.0);
}
