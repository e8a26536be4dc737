//! Makes traces, and reads their slices and arrows back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use roctap_integration::perfetto::{column, query};
use roctap_perfetto::{Chunk, Destination, PerfettoExporter, Settings};
use roctap_timeline::*;
use tempfile::TempDir;

pub(crate) const SECOND: u64 = 1_000_000_000;

/// Files in memory.
#[derive(Default)]
pub(crate) struct Files {
    pub(crate) segments: Vec<Vec<u8>>,
    /// Chunks per segment; 0 for one segment.
    pub(crate) segment_chunks: u32,
    /// Bit `n` refuses chunk `n`.
    pub(crate) refused: u64,
    offered: u32,
    in_segment: u32,
}

impl Files {
    pub(crate) fn new(segment_chunks: u32, refused: u64) -> Self {
        Self { segment_chunks, refused, ..Self::default() }
    }
}

impl Destination for Files {
    fn write(&mut self, chunk: Chunk) -> bool {
        self.offered += 1;
        if self.refused.unbounded_shr(self.offered - 1) & 1 == 1 {
            return false;
        }
        match self.segments.last_mut().filter(|_| self.in_segment > 0) {
            Some(segment) => segment.extend(chunk.bytes),
            None => self.segments.push(chunk.bytes),
        }
        self.in_segment += 1;
        true
    }

    fn segment_is_full(&self) -> bool {
        self.segment_chunks > 0 && self.in_segment + 1 >= self.segment_chunks
    }

    fn next_segment(&mut self) {
        self.in_segment = 0;
    }
}

pub(crate) fn process(pid: u32, name: &str) -> Process {
    Process { pid, name: name.into(), traces_calls: true, ..Process::default() }
}

/// The segments of a live run.
pub(crate) fn trace(
    process: &Process,
    files: Files,
    play: impl FnOnce(&mut Timeline<PerfettoExporter<Files>>),
) -> Vec<Vec<u8>> {
    let settings = Settings { live: true, ..Settings::default() };
    let mut timeline = Timeline::new(PerfettoExporter::new(process, files, settings));
    timeline.begin_process(process);
    play(&mut timeline);
    timeline.close().finish().0.segments
}

pub(crate) fn kernel(name: &str, id: u64) -> Launch {
    let kernel = Kernel {
        symbol: KernelSymbol::new(1, name, None).into(),
        dispatch_id: id,
        queue: 1,
        grid: Dim3([64, 2, 1]),
        workgroup: Dim3([64, 1, 1]),
        lds_bytes: 0,
        scratch_bytes: 0,
    };
    Launch { stream: Some(StreamId(1)), ..Launch::new(Work::Kernel(kernel), Some(GpuId(0))) }
}

pub(crate) fn call(name: &str, thread: ThreadId, start: u64, end: u64) -> Call {
    Call::new(Category::HipApi, Name::new(name), thread, Interval::new(start, end))
}

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn save(&self, name: impl ToString, content: &[u8]) -> PathBuf {
        let path = self.0.path().join(name.to_string());
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The merged file, and the warnings.
    pub(crate) fn merge(&self, traces: &[Vec<u8>]) -> (PathBuf, Vec<String>) {
        let paths: Vec<_> = traces.iter().enumerate().map(|(n, it)| self.save(n, it)).collect();
        let mut merged = Vec::new();
        let report = roctap_perfetto::merge(&paths, &mut merged).unwrap();
        (self.save("merged", &merged), report.warnings)
    }
}

/// The one text column that each query selects.
#[track_caller]
pub(crate) fn texts<const N: usize>(trace: &Path, queries: [&str; N]) -> [Vec<String>; N] {
    let text = |value: &serde_json::Value| value.as_str().unwrap_or("NULL").to_owned();
    query(trace, queries).map(|rows| column(&rows).iter().map(text).collect())
}

/// What a trace should or does show. Every slice has a name of its own.
#[derive(Default)]
pub(crate) struct Drawing {
    /// `name start end`; the end of an open slice is `open`.
    pub(crate) slices: BTreeSet<String>,
    /// `call work`.
    pub(crate) arrows: BTreeSet<String>,
    pub(crate) lost: u64,
}

impl Drawing {
    #[track_caller]
    pub(crate) fn of(trace: &Path) -> Self {
        let [slices, arrows, losses, unnamed] = texts(
            trace,
            [
                "select name || ' ' || ifnull(extract_arg(arg_set_id, 'debug.began_ns'), ts) || ' '
                   || iif(dur < 0, 'open', ts + dur) t
                 from slice where category not in ('roctap', 'gpu_range')",
                "select a.name || ' ' || b.name t
                 from flow join slice a on a.id = slice_out join slice b on b.id = slice_in
                 where extract_arg(b.arg_set_id, 'debug.began_ns') is null",
                "select '' || extract_arg(arg_set_id, 'debug.lost_events') t
                 from slice where category = 'roctap'",
                "select type t from track where name is null and type != 'thread_execution'
                 and id in (select track_id from slice)",
            ],
        );
        assert_eq!(unnamed, [""; 0], "every track is described");
        let closed = slices.iter().filter(|slice| !slice.ends_with("open"));
        for mut lines in [closed.collect::<Vec<_>>(), arrows.iter().collect()] {
            lines.sort();
            assert_eq!(lines.array_windows().find(|[a, b]| a == b), None, "nothing is there twice");
        }
        Self {
            slices: slices.into_iter().collect(),
            arrows: arrows.into_iter().collect(),
            lost: losses.iter().map(|lost| lost.parse::<u64>().unwrap()).sum(),
        }
    }

    /// Some of the closed slices and arrows that `other` lacks.
    pub(crate) fn beyond<'a>(&'a self, other: &'a Self) -> Vec<&'a String> {
        let slices = self.slices.difference(&other.slices).filter(|it| !it.ends_with("open"));
        slices.take(5).chain(self.arrows.difference(&other.arrows).take(5)).collect()
    }
}
