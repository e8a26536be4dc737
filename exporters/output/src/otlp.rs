//! The OTLP exporter of each process, and the JSON-lines files that they write.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use roctap_otlp::{LineFile, OtlpExporter, Report, Settings};

use crate::folder::Folder;
use crate::series::Series;
use crate::trace_file::use_private_descriptors;
use crate::{Error, Format, OutputOptions};

/// The OpenTelemetry variables, read with the options: later the program may be changing its
/// environment.
#[derive(Clone)]
pub(crate) struct OtelVariables(BTreeMap<String, String>);

impl OtelVariables {
    pub(crate) fn of_this_process() -> Self {
        let all =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        let ours = all.filter(|(name, _)| name.starts_with("OTEL_") || name == "TRACEPARENT");
        Self(ours.map(|(name, value)| (name, value.to_string_lossy().into_owned())).collect())
    }
}

/// Only the names, since headers hold secrets.
impl fmt::Debug for OtelVariables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

impl OutputOptions {
    /// Refuses `OTEL_*` variables and certificates that the chosen formats cannot use.
    pub fn check(&self) -> Result<(), Error> {
        if self.output_format.contains(&Format::Otlp) {
            self.otlp_exporter(true, false, Box::new(|_: &[u8]| Ok(())))?;
        }
        Ok(())
    }

    /// Whether a format is made of spans and metrics.
    pub fn wants_otlp(&self) -> bool {
        self.output_format.iter().any(|format| matches!(format, Format::Otlp | Format::OtlpJson))
    }

    fn otlp_exporter(
        &self,
        network: bool,
        live: bool,
        file: LineFile,
    ) -> Result<OtlpExporter, roctap_otlp::Error> {
        let settings = Settings {
            detail: self.otlp_detail,
            network,
            write_all: self.output_format.contains(&Format::OtlpJson),
            live,
            file,
            prepare_thread: if live { use_private_descriptors } else { || {} },
        };
        OtlpExporter::new(settings, &|name| self.otel.0.get(name).cloned())
    }
}

/// The segments of a JSON-lines file. An exporter's file thread holds the lock while it writes.
struct Lines {
    series: Series,
    segment_bytes: Option<u64>,
    error: Option<Error>,
}

impl Lines {
    fn append(&mut self, line: &[u8]) -> Result<(), Error> {
        if self.segment_bytes.is_some_and(|limit| self.series.current_bytes >= limit) {
            self.series.end_file()?;
        }
        self.series.append(line)
    }
}

/// The exporter of the current process, and the files of all.
#[derive(Default)]
pub(crate) struct Otlp {
    pub(crate) exporter: Option<OtlpExporter>,
    files: BTreeMap<PathBuf, Arc<Mutex<Lines>>>,
    report: Report,
}

/// What became of the spans. It displays as closing lines.
#[derive(Debug)]
pub(crate) struct OtlpSummary {
    report: Report,
    /// The latest file of each series, and the number of those before it.
    files: Vec<(PathBuf, u64)>,
    was_for_collector: bool,
}

impl Otlp {
    /// Begins the next process, whose file is named after `stem`.
    pub(crate) fn begin(
        &mut self,
        options: &OutputOptions,
        live: bool,
        folder: &Arc<Folder>,
        stem: &Path,
    ) {
        self.end_process();
        let lines = self.files.entry(stem.to_owned()).or_insert_with(|| {
            let series = Series::new(Arc::clone(folder), stem.to_owned(), ".otlp.jsonl", live);
            let segment_bytes = options.segment_bytes(live);
            Arc::new(Mutex::new(Lines { series, segment_bytes, error: None }))
        });
        let start = |network| options.otlp_exporter(network, live, line_file(lines, live));
        let started = start(options.output_format.contains(&Format::Otlp)).or_else(|error| {
            self.report.messages.push(format!("{error}; spans and metrics go to a file instead"));
            start(false)
        });
        self.exporter = started.ok();
    }

    pub(crate) fn take_messages(&mut self) -> Vec<String> {
        let mut messages = std::mem::take(&mut self.report.messages);
        messages.extend(self.exporter.iter_mut().flat_map(OtlpExporter::take_messages));
        messages
    }

    pub(crate) fn finish(
        mut self,
        options: &OutputOptions,
        errors: &mut Vec<Error>,
    ) -> OtlpSummary {
        self.end_process();
        let mut files = Vec::new();
        // A file that is still locked is stuck on its disk, which the report says.
        for mut lines in self.files.values().filter_map(|lines| lines.try_lock().ok()) {
            errors.extend(lines.error.take().or_else(|| lines.series.end_file().err()));
            files.extend(lines.series.latest.clone().map(|path| (path, lines.series.files - 1)));
        }
        let was_for_collector = options.output_format.contains(&Format::Otlp);
        OtlpSummary { report: self.report, files, was_for_collector }
    }

    fn end_process(&mut self) {
        if let Some(exporter) = self.exporter.take() {
            self.report += exporter.finish();
        }
    }
}

/// Lines stand alone, so a live run tries each anew. A conversion fails with its first error.
fn line_file(lines: &Arc<Mutex<Lines>>, live: bool) -> LineFile {
    let lines = Arc::clone(lines);
    Box::new(move |line: &[u8]| {
        let mut lines = lines.lock().unwrap_or_else(PoisonError::into_inner);
        lines.append(line).map_err(|error| {
            let described = io::Error::other(error.to_string());
            if !live {
                lines.error.get_or_insert(error);
            }
            described
        })
    })
}

impl fmt::Display for OtlpSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for message in &self.report.messages {
            writeln!(formatter, "{message}")?;
        }
        writeln!(formatter, "OTLP: {}", self.report)?;
        for (path, earlier) in &self.files {
            write!(formatter, "wrote {}", path.display())?;
            if *earlier > 0 {
                write!(formatter, " and {earlier} earlier segments")?;
            }
            if self.was_for_collector && !self.report.is_delivered() {
                write!(formatter, "; deliver it with `roctap send`")?;
            }
            writeln!(formatter)?;
        }
        Ok(())
    }
}
