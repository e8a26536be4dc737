//! Hands each event to the exporters that the options ask for.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;
use roctap_perfetto::{PerfettoExporter, Pids, Settings};
use roctap_timeline::{ClockPair, Event, Process, Sink};

use crate::folder::Folder;
use crate::otlp::{Otlp, OtlpSummary};
use crate::series::Series;
use crate::trace_file::{TraceFile, Written};
use crate::{Error, Format, OutputOptions};

/// Whose events are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A running program's. The caller never waits for I/O; what cannot be written is dropped and counted.
    Live,
    /// Recordings'. The caller waits, and a file appears whole or not at all.
    Convert,
}

/// The outputs of a run. Each [`Event::Process`] begins another process, in the same trace file
/// unless the file's name depends on the process.
pub struct Output {
    options: OutputOptions,
    live: bool,
    folder: Arc<Folder>,
    perfetto: Option<Perfetto>,
    otlp: Otlp,
    otlp_clock: Option<ClockPair>,
    messages: Vec<String>,
    summary: Summary,
}

struct Perfetto {
    exporter: PerfettoExporter<TraceFile>,
    stem: PathBuf,
    pids: Pids,
    told_of_stall: bool,
    /// The file that spans name for their detail.
    path: Option<PathBuf>,
}

/// What became of a run. It displays as the closing lines.
#[derive(Debug, Default)]
pub struct Summary {
    traces: Vec<Written>,
    /// The events that are not in any trace file.
    pub lost_events: u64,
    deleted_files: u64,
    otlp: Option<OtlpSummary>,
    /// What went wrong and has not been taken as a message.
    pub errors: Vec<Error>,
}

impl Summary {
    /// The latest file of each trace.
    pub fn trace_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.traces.iter().filter_map(|trace| trace.latest.as_ref())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for error in &self.errors {
            writeln!(formatter, "{error}")?;
        }
        let loss = match self.lost_events {
            0 => "none lost".to_owned(),
            lost => format!("{lost} events LOST"),
        };
        for Written { events, bytes, files, latest } in &self.traces {
            let Some(path) = latest else {
                writeln!(formatter, "no trace was written; {loss}")?;
                continue;
            };
            write!(
                formatter,
                "wrote {events} events ({}, {loss}) to {}",
                ByteSize(*bytes),
                path.display()
            )?;
            match (files - 1, self.deleted_files) {
                (0, _) => writeln!(formatter)?,
                (earlier, 0) => writeln!(formatter, " and {earlier} earlier segments")?,
                (earlier, deleted) => writeln!(
                    formatter,
                    " and {earlier} earlier segments; --keep deleted {deleted} files"
                )?,
            }
        }
        self.otlp.as_ref().map_or(Ok(()), |otlp| otlp.fmt(formatter))
    }
}

impl Output {
    /// Touches no file yet.
    pub fn open(options: &OutputOptions, mode: Mode) -> Result<Self, Error> {
        if mode == Mode::Convert {
            options.check()?;
        }
        let folder = Arc::new(Folder::new(options));
        Ok(Self {
            options: options.clone(),
            live: mode == Mode::Live,
            folder,
            perfetto: None,
            otlp: Otlp::default(),
            otlp_clock: None,
            messages: Vec::new(),
            summary: Summary::default(),
        })
    }

    /// Places the spans of the following processes by `clock` instead of their own. A Perfetto
    /// trace never gets it: there it would pass for a measured one.
    pub fn set_otlp_clock(&mut self, clock: Option<ClockPair>) {
        self.otlp_clock = clock;
    }

    /// What the user should be told now, a line each.
    pub fn take_messages(&mut self) -> Vec<String> {
        if let Some(perfetto) = &mut self.perfetto {
            let file = perfetto.exporter.destination();
            self.messages.extend(
                file.take_error().map(|error| {
                    format!("{error}; the program goes on, and what is lost is counted")
                }),
            );
            if file.has_stalled && !std::mem::replace(&mut perfetto.told_of_stall, true) {
                let path = file.current_path().unwrap_or_else(|| perfetto.stem.clone());
                self.messages.push(format!("the disk does not keep up with {}; events are dropped and counted until it does", path.display()));
            }
        }
        self.messages.extend(self.otlp.take_messages());
        std::mem::take(&mut self.messages)
    }

    /// Writes the rest. Live, this takes a bounded time.
    pub fn finish(mut self) -> Summary {
        if let Some(perfetto) = self.perfetto.take() {
            self.finish_trace(perfetto.exporter.finish().0);
        }
        if self.options.wants_otlp() {
            self.summary.otlp = Some(self.otlp.finish(&self.options, &mut self.summary.errors));
        }
        self.summary.deleted_files = self.folder.deleted();
        self.summary
    }

    fn finish_trace(&mut self, file: TraceFile) {
        let offered = file.events;
        let (written, error) = file.finish();
        self.summary.lost_events += offered - written.events;
        self.summary.traces.push(written);
        self.summary.errors.extend(error);
    }

    fn stem(&self, process: &Process) -> PathBuf {
        let default_name = match (self.live, process.rank) {
            (false, _) => "trace",
            (true, None) => "%hostname%-%pid%",
            (true, Some(_)) => "rank%rank%-%hostname%-%pid%",
        };
        self.options.stem(process, default_name)
    }

    fn begin_trace(&mut self, process: &Process) {
        let stem = self.stem(process);
        let mut shared_file = None;
        if let Some(previous) = self.perfetto.take() {
            match previous.exporter.finish().0 {
                file if previous.stem == stem => {
                    shared_file = Some((file, previous.pids, previous.path))
                }
                file => self.finish_trace(file),
            }
        }
        let (file, mut pids, path) = shared_file.unwrap_or_else(|| {
            let series = Series::new(Arc::clone(&self.folder), stem.clone(), ".pftrace", self.live);
            let path = self.options.wants_otlp().then(|| series.expected_path()).flatten();
            (
                TraceFile::start(series, self.live, self.options.segment_bytes(self.live)),
                Pids::default(),
                path,
            )
        });
        let settings = Settings { live: self.live, id_offset: pids.claim(&[process.pid.max(1)]) };
        self.perfetto = Some(Perfetto {
            exporter: PerfettoExporter::new(process, file, settings),
            stem,
            pids,
            told_of_stall: false,
            path,
        });
    }

    fn begin_process(&mut self, process: &Process) {
        if self.options.output_format.contains(&Format::Pftrace) {
            self.begin_trace(process);
        }
        if self.options.wants_otlp() {
            let stem = self.stem(process);
            self.otlp.begin(&self.options, self.live, &self.folder, &stem);
            self.name_trace_file();
        }
    }

    /// Tells the spans which Perfetto file is being written.
    fn name_trace_file(&mut self) {
        let (Some(perfetto), Some(otlp)) = (&mut self.perfetto, &mut self.otlp.exporter) else {
            return;
        };
        // A conversion's files get their names only when they are complete.
        let current = self.live.then(|| perfetto.exporter.destination().current_path()).flatten();
        if let Some(path) = current.as_ref().or(perfetto.path.as_ref()) {
            otlp.set_trace_file(path);
        }
    }
}

impl Sink for Output {
    #[inline]
    fn accept(&mut self, event: &Event<'_>) {
        let mut event = *event;
        match &mut event {
            Event::Process(process) => self.begin_process(process),
            Event::Progress(_) if self.live => self.name_trace_file(),
            Event::Notice(notice) if self.live => self.summary.lost_events += notice.lost_events,
            Event::RangeEnd { range, trace_id, .. } => {
                *trace_id = self.otlp.exporter.as_ref().and_then(|otlp| otlp.trace_id_of(range.id));
            }
            _ => {}
        }
        if let Some(perfetto) = &mut self.perfetto {
            perfetto.exporter.accept(&event);
        }
        if let Some(otlp) = &mut self.otlp.exporter {
            otlp.accept(&event);
            if let (Event::Process(_) | Event::Clock(_), Some(clock)) = (event, self.otlp_clock) {
                otlp.accept(&Event::Clock(clock));
            }
        }
    }

    fn wants_hotspots(&self) -> bool {
        self.otlp.exporter.is_some()
    }
}
