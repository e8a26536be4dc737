//! Traces a little work on the real GPU, and holds the trace against what was done.

use std::path::Path;

use anyhow::{Context, Result};
use roctap_importers::{ImportOptions, discover};
use roctap_timeline::{Event, Interval, Work};

use super::finding::Finding;
use super::probe;

const REPORT: &str = "report this as a bug, with all of this output";

pub(super) fn check(hip: &Path) -> Vec<Finding> {
    let fix = format!("mend any failure above; if there is none, {REPORT}");
    trace(hip).unwrap_or_else(|error| vec![Finding::fails("self-test", format!("{error:#}"), fix)])
}

fn trace(hip: &Path) -> Result<Vec<Finding>> {
    let (folder, roctap) = (tempfile::tempdir()?, std::env::current_exe()?);
    let answer = probe::ask("use-gpu", hip, |command| {
        command.args(["run", "-d"]).arg(folder.path()).arg("--").arg(roctap);
    })?;
    let said = format!("ran with {}\n{}", answer.stdout, answer.stderr);
    let recordings = discover(&[folder.path().to_owned()], &ImportOptions::default());
    let mut seen = Seen::default();
    for recording in recordings.with_context(|| format!("{said}\nbut left no trace"))? {
        for loaded in recording.load(&|_| {})? {
            loaded.play(&mut |event: &Event<'_>| seen.add(event))?;
        }
    }
    Ok([Finding::works("self-test", said)].into_iter().chain(seen.findings()).collect())
}

#[derive(Default)]
struct Seen {
    calls: Vec<String>,
    range: Option<Interval>,
    /// The first kernel that has a launching call and a range, and when it ran.
    joined_kernel: Option<(String, Interval)>,
    kernels: u64,
    copied_bytes: u64,
    lost_events: u64,
}

impl Seen {
    fn add(&mut self, event: &Event<'_>) {
        match *event {
            Event::Call(call) | Event::CallEnd(call) => self.calls.push(call.name.to_string()),
            Event::RangeEnd { range, end, .. }
                if range.name.as_bytes() == probe::RANGE.to_bytes() =>
            {
                self.range = Some(Interval { start: range.start, end });
            }
            Event::Executed(ran) => match &ran.launch.work {
                Work::Kernel(kernel) => {
                    self.kernels += 1;
                    if ran.launch.call.is_some() && ran.launch.parent.is_some() {
                        self.joined_kernel
                            .get_or_insert((kernel.symbol.name.to_string(), ran.interval));
                    }
                }
                Work::Copy(copy) => self.copied_bytes += copy.bytes.unwrap_or(0),
            },
            Event::Notice(notice) => self.lost_events += notice.lost_events,
            _ => {}
        }
    }

    fn findings(&self) -> Vec<Finding> {
        let expect = |subject, holds, seen: String| {
            if holds {
                Finding::works(subject, seen)
            } else {
                Finding::fails(subject, seen, REPORT)
            }
        };
        let made = ["hipMalloc", "hipMemset", "hipMemcpy", "hipDeviceSynchronize", "hipFree"];
        let traced = made.iter().filter(|name| self.calls.iter().any(|call| call == *name)).count();
        let range = if self.range.is_some() { "traced" } else { "not traced" };
        let kernel = match &self.joined_kernel {
            Some((name, _)) => format!("{name}, joined to its call and range"),
            None => format!("{} traced, none joined to its call and range", self.kernels),
        };
        // The range is closed only after the GPU has finished.
        let clocks = self.range.zip(self.joined_kernel.as_ref()).map(|(range, (_, ran))| {
            let (start, length) =
                (ran.start.0.wrapping_sub(range.start.0).cast_signed(), range.nanos());
            let seen = format!(
                "the kernel ran for {} ns, {start} ns into a range of {length} ns",
                ran.nanos()
            );
            expect("clocks", ran.nanos() > 0 && range.hull(*ran) == range, seen)
        });
        let copied = format!("{} of {} bytes traced", self.copied_bytes, probe::BYTES);
        let copies = if self.copied_bytes == 0 && self.kernels > 1 {
            Finding::works("copies", "HIP copied with a kernel")
        } else {
            expect("copies", self.copied_bytes == probe::BYTES as u64, copied)
        };
        let findings = [
            expect("calls", traced == made.len(), format!("{traced} of {} traced", made.len())),
            expect("range", self.range.is_some(), range.into()),
            expect("kernel", self.joined_kernel.is_some(), kernel),
            copies,
            expect("losses", self.lost_events == 0, format!("{} events", self.lost_events)),
        ];
        findings.into_iter().chain(clocks).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use roctap_timeline::{
        Call, Category, CopyDirection, Dim3, GpuId, Kernel, KernelSymbol, Launch, MemoryCopy, Name,
        ThreadId, Timeline, Timestamp, WorkKey,
    };

    use super::*;
    use crate::doctor::Verdict;

    /// The failures of a self-test whose range lasts from 150 to 600.
    fn failures(kernel_ran: Interval) -> Vec<String> {
        let (mut seen, thread) = (Seen::default(), ThreadId(1));
        let call = |name, at| {
            Call::new(Category::HipApi, Name::new(name), thread, Interval::new(at, at + 9))
        };
        let kernel = Work::Kernel(Kernel {
            symbol: Arc::new(KernelSymbol::new(1, "fill", None)),
            dispatch_id: 1,
            queue: 1,
            grid: Dim3::default(),
            workgroup: Dim3::default(),
            lds_bytes: 0,
            scratch_bytes: 0,
        });
        let (direction, bytes) = (CopyDirection::DeviceToHost, Some(probe::BYTES as u64));
        let copy = Work::Copy(MemoryCopy { direction, bytes, source: None, destination: None });
        let mut timeline = Timeline::new(|event: &Event<'_>| seen.add(event));
        timeline.call(call("hipMalloc", 100));
        let range = Name::new(probe::RANGE.to_str().unwrap());
        timeline.push_range(thread, Timestamp(150), range, None);
        for (name, at, work, ran) in [
            ("hipMemset", 200, kernel, kernel_ran),
            ("hipMemcpy", 300, copy, Interval::new(310, 400)),
        ] {
            timeline.begin_call(call(name, at));
            timeline.launch(
                WorkKey::Other(at),
                Launch { thread: Some(thread), ..Launch::new(work, Some(GpuId(0))) },
            );
            timeline.end_call(thread, Timestamp(at + 9), []);
            timeline.finish(WorkKey::Other(at), ran);
        }
        timeline.call(call("hipDeviceSynchronize", 500));
        timeline.pop_range(thread, Timestamp(600));
        timeline.call(call("hipFree", 700));
        drop(timeline.close());
        let failed =
            seen.findings().into_iter().filter(|finding| finding.verdict == Verdict::Fails);
        failed.map(|finding| finding.to_string()).collect()
    }

    #[test]
    fn passes_only_if_the_gpus_clock_agrees_with_the_hosts() {
        assert_eq!(failures(Interval::new(220, 280)), [""; 0]);
        let [failure] = failures(Interval::new(20, 80)).try_into().unwrap();
        assert!(failure.contains("-130 ns into a range of 450 ns"), "{failure}");
    }
}
