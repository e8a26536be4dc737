//! A traced program for a test to act out.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use roctap_otlp::{Detail, OtlpExporter, Report, Settings};
use roctap_timeline::{
    Call, Category, ClockPair, Dim3, Event, GpuId, Interval, Kernel, KernelSymbol, Launch, Name,
    Process, Rank, ThreadId, Timeline, Timestamp, UnixNanos, Work, WorkKey,
};

use crate::received::Received;

pub(crate) const SECOND: u64 = 1_000_000_000;
pub(crate) const BOOT_START: u64 = 5 * SECOND;
pub(crate) const UNIX_START: u64 = 1_800_000_000 * SECOND;
pub(crate) const MAIN: ThreadId = ThreadId(100);

/// The count and summed duration of each kind.
pub(crate) type Totals = BTreeMap<String, (u64, u64)>;
pub(crate) type SharedFile = Arc<Mutex<Vec<u8>>>;

/// Settings that write everything to the file returned.
pub(crate) fn to_file(detail: Detail) -> (Settings, SharedFile) {
    let text = SharedFile::default();
    let shared = Arc::clone(&text);
    let file = Box::new(move |line: &[u8]| {
        shared.lock().unwrap().extend(line);
        Ok(())
    });
    let prepare_thread = || {};
    (Settings { detail, network: false, write_all: false, live: false, file, prepare_thread }, text)
}

pub(crate) fn lookup<'a>(variables: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
    |name| variables.iter().rfind(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
}

pub(crate) fn traceparent(trace: u128, sampled: bool) -> String {
    format!("00-{trace:032x}-{:016x}-0{}", 0xabc, u8::from(sampled))
}

pub(crate) struct Program {
    pub(crate) timeline: Timeline<OtlpExporter>,
    pub(crate) now: u64,
    pub(crate) thread: ThreadId,
    /// What has been reported.
    pub(crate) totals: Totals,
    file: SharedFile,
    range_starts: Vec<u64>,
    dispatches: u64,
}

impl Program {
    pub(crate) fn new(variables: &[(&str, &str)]) -> Self {
        Self::with(to_file(Detail::Auto), variables, None)
    }

    pub(crate) fn with(
        (settings, file): (Settings, SharedFile),
        variables: &[(&str, &str)],
        world_size: Option<u32>,
    ) -> Self {
        let mut timeline = Timeline::new(OtlpExporter::new(settings, &lookup(variables)).unwrap());
        let rank = world_size.map(|_| Rank { index: 0, world_size });
        let name = "serve".to_owned();
        timeline.begin_process(&Process { pid: MAIN.0, name, rank, ..Process::default() });
        let (boot, unix) = (Timestamp(BOOT_START), UnixNanos(UNIX_START));
        timeline.emit(&Event::Clock(ClockPair { boot, unix }));
        timeline.advance(boot);
        let (totals, range_starts, dispatches) = Default::default();
        Self { timeline, now: BOOT_START, thread: MAIN, totals, file, range_starts, dispatches }
    }

    fn count(&mut self, category: Category, nanos: u64) {
        let total = self.totals.entry(category.label().to_owned()).or_default();
        *total = (total.0 + 1, total.1 + nanos);
    }

    pub(crate) fn wait(&mut self, nanos: u64) {
        self.now += nanos;
        self.timeline.advance(Timestamp(self.now));
    }

    pub(crate) fn push(&mut self, text: &str) {
        self.range_starts.push(self.now);
        self.timeline.push_range(self.thread, Timestamp(self.now), Name::new(text), None);
    }

    pub(crate) fn pop(&mut self) {
        let start = self.range_starts.pop().unwrap();
        self.count(Category::MarkerApi, self.now - start);
        self.timeline.pop_range(self.thread, Timestamp(self.now));
    }

    pub(crate) fn mark(&mut self, text: &str) {
        self.count(Category::MarkerApi, 0);
        self.timeline.mark(self.thread, Timestamp(self.now), Name::new(text));
    }

    /// Launches a kernel in a call of 100 ns.
    pub(crate) fn launch(&mut self, name: &str) -> WorkKey {
        self.dispatches += 1;
        let (key, start) = (WorkKey::Dispatch(self.dispatches), Interval::at(Timestamp(self.now)));
        let kernel = Kernel {
            symbol: Arc::new(KernelSymbol::new(1, name, None)),
            dispatch_id: self.dispatches,
            queue: 1,
            grid: Dim3([1024, 1, 1]),
            workgroup: Dim3([256, 1, 1]),
            lds_bytes: 0,
            scratch_bytes: 0,
        };
        let launch = Launch::new(Work::Kernel(kernel), Some(GpuId(0)));
        let call = Call::new(Category::HipApi, Name::new("hipLaunchKernel"), self.thread, start);
        self.timeline.begin_call(call);
        self.timeline.launch(key, Launch { thread: Some(self.thread), ..launch });
        self.now += 100;
        self.timeline.end_call(self.thread, Timestamp(self.now), []);
        self.count(Category::HipApi, 100);
        key
    }

    /// The kernel runs from now, while the program goes on.
    pub(crate) fn complete(&mut self, key: WorkKey, nanos: u64) {
        self.count(Category::KernelDispatch, nanos);
        self.timeline.finish(key, Interval::new(self.now, self.now + nanos));
    }

    pub(crate) fn kernel(&mut self, name: &str, nanos: u64) {
        let key = self.launch(name);
        self.complete(key, nanos);
    }

    /// A range with one kernel.
    pub(crate) fn step(&mut self, text: &str, kernel: &str) {
        self.push(text);
        self.kernel(kernel, 1000);
        self.pop();
    }

    /// The report, and what is in the file.
    pub(crate) fn finish(self) -> (Report, Received) {
        let report = self.timeline.close().finish();
        let Report { produced, delivered, rejected, saved, dropped, .. } = report;
        assert_eq!(produced, delivered + rejected + saved + dropped);
        (report, Received::from_json(&self.file.lock().unwrap()))
    }

    /// Checks that totals are exact and that every bound holds.
    pub(crate) fn finish_within_budget(self) -> Received {
        let (totals, seconds) = (self.totals.clone(), (self.now - BOOT_START) / SECOND + 1);
        let (report, received) = self.finish();
        assert_eq!(received.totals(), totals);
        assert_eq!(report.saved, received.spans.len() as u64);
        assert!(report.produced <= 2000 * seconds, "{report} in {seconds} s");
        received.assert_sound();
        received
    }
}
