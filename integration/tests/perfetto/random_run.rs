//! Runs whose records are late, unsorted, overlapping, tied and odd, with what each should show.

use std::collections::HashMap;

use fastrand::Rng;
use roctap_perfetto::{PerfettoExporter, Settings};
use roctap_timeline::*;

use crate::support::{Drawing, Files, SECOND, call, kernel, process};

/// Works out the drawing from the events.
struct Expecter<'a> {
    drawing: &'a mut Drawing,
    calls: HashMap<CallId, (Name, Timestamp)>,
}

impl Expecter<'_> {
    fn slice(&mut self, name: &str, start: Timestamp, end: Timestamp) {
        self.drawing.slices.insert(format!("{name} {} {}", start.0, end.0));
    }

    fn see(&mut self, event: &Event<'_>) {
        match *event {
            Event::Call(call) | Event::CallBegin(call) | Event::CallEnd(call) => {
                self.calls.insert(call.id, (call.name.clone(), call.interval.start));
                if !matches!(event, Event::CallBegin(_)) {
                    self.slice(&call.name, call.interval.start, call.interval.end);
                }
            }
            Event::RangeEnd { range, end, .. } => self.slice(&range.name, range.start, end),
            Event::Mark(mark) => self.slice(&mark.name, mark.time, mark.time),
            Event::Executed(&Execution { launch, interval, was_overdue, .. }) => {
                let Work::Kernel(kernel) = &launch.work else { unreachable!() };
                let name = &kernel.symbol.name;
                self.slice(name, interval.start, interval.end);
                if let Some(time) = launch.time.filter(|_| was_overdue) {
                    self.slice(&format!("waiting for {name}"), time, interval.end.max(time));
                }
                if let Some(launcher) = launch.call {
                    let (call, start) = &self.calls[&launcher.id];
                    // Perfetto points an arrow from the earlier slice to the later.
                    if *start < interval.start || (*start == interval.start && !launcher.late) {
                        self.drawing.arrows.insert(format!("{call} {name}"));
                    }
                }
            }
            _ => {}
        }
    }
}

fn play(seed: u32, timeline: &mut Timeline<impl Sink>) {
    let mut random = Rng::with_seed(seed.into());
    let mut now = (100 + u64::from(seed) * 7 % 20) * SECOND;
    // For each thread, whether what is open is a call or a range.
    let mut open: [Vec<bool>; 3] = Default::default();
    let (mut running, mut started) = (Vec::new(), Vec::new());
    timeline.emit(&Event::Clock(ClockPair { boot: Timestamp(0), unix: UnixNanos(1 << 60) }));
    for step in 1..=600 {
        now += [0, 0, 0, 1, 1, 2, 300, SECOND / 15][random.usize(..8)];
        let (time, name) = (Timestamp(now), format!("s{seed}_{step}"));
        let index = random.usize(..3);
        let (thread, open) = (ThreadId(seed * 10 + index as u32), &mut open[index]);
        match random.u8(..20) {
            0..3 => {
                let correlation = CorrelationId::new(step);
                timeline.begin_call(Call { correlation, ..call(&name, thread, now, now) });
                open.push(true);
            }
            3 => {
                timeline.push_range(thread, time, Name::new(&name), None);
                open.push(false);
            }
            4..9 => match open.pop() {
                Some(true) => timeline.end_call(thread, time, []),
                Some(false) => timeline.pop_range(thread, time),
                None => timeline.mark(thread, time, Name::new(&name)),
            },
            9..12 => {
                let (thread, stream) = (Some(thread), Some(StreamId(random.u64(..2))));
                let launch = Launch {
                    thread,
                    stream,
                    time: random.bool().then_some(time),
                    ..kernel(&name, step)
                };
                timeline.launch(WorkKey::Dispatch(step), launch);
                running.push((step, now));
            }
            12..15 if !running.is_empty() => {
                let (id, launched) = running.swap_remove(random.usize(..running.len()));
                let mut near = || {
                    [launched - 2, launched, launched + 1, now - 1, now, now, 0][random.usize(..7)]
                };
                timeline.finish(WorkKey::Dispatch(id), Interval::new(near(), near()));
            }
            15 if random.bool() => {
                timeline.start_range(step, thread, time, Name::new(&name), None);
                started.push(step);
            }
            15 if !started.is_empty() => {
                timeline.stop_range(started.swap_remove(random.usize(..started.len())), time);
            }
            // A recording's calls may cross, and may name no thread.
            16 | 17 => {
                let thread = ThreadId([0, seed * 10 + 9][random.usize(..2)]);
                timeline.call(call(&name, thread, now, now + random.u64(..6) - 1));
            }
            18 if index > 0 && random.u8(..4) == 0 => {
                timeline.end_thread(thread, time);
                open.clear();
            }
            18 => timeline.call(call(&name, thread, now, now)),
            _ => {}
        }
        timeline.advance(time);
    }
}

/// Adds what a run should show to `drawing`, and returns its segments.
pub(crate) fn random_run(seed: u32, files: Files, drawing: &mut Drawing) -> Vec<Vec<u8>> {
    let process = process(seed * 10, "random");
    let settings = Settings { live: true, ..Settings::default() };
    let mut exporter = PerfettoExporter::new(&process, files, settings);
    let mut expecter = Expecter { drawing, calls: HashMap::new() };
    let mut timeline = Timeline::new(|event: &Event<'_>| {
        expecter.see(event);
        exporter.accept(event);
    });
    timeline.begin_process(&process);
    play(seed, &mut timeline);
    drop(timeline.close());
    let (files, report) = exporter.finish();
    drawing.lost += report.dropped;
    files.segments
}
