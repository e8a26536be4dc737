//! The recordings that a command is given.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use roctap_importers::{ImportOptions, Loaded, Recording};
use roctap_timeline::{Event, Sink};

use crate::say;

#[derive(Args)]
pub(crate) struct Inputs {
    /// Files or folders, of a kind recognised by their content
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The folder of AMD's thread-trace decoder
    #[arg(long, env = "ROCTAP_ATT_LIBRARY_PATH", value_name = "DIR")]
    att_library_path: Option<PathBuf>,
    /// The folder of the thread traces' code objects, if they are not beside the traces
    #[arg(long, value_name = "DIR")]
    code_objects: Option<PathBuf>,
}

/// Drawn only on a terminal, and gone when dropped.
fn progress_bar(doing: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length)
        .with_style(style)
        .with_message(doing)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

impl Inputs {
    pub(crate) fn discover(&self) -> Result<Vec<Recording>> {
        let options = ImportOptions {
            att_library_path: self.att_library_path.clone(),
            code_object_path: self.code_objects.clone(),
        };
        Ok(roctap_importers::discover(&self.inputs, &options)?)
    }
}

/// Reads a recording's processes, and prints their warnings.
pub(crate) fn load(recording: &Recording) -> Result<Vec<Loaded>> {
    let bar = progress_bar("reading", recording.size_bytes());
    let processes = recording.load(&|bytes| bar.set_position(bytes))?;
    drop(bar);
    processes
        .iter()
        .flat_map(|process| &process.summary().warnings)
        .for_each(|warning| say(format_args!("warning: {warning}")));
    Ok(processes)
}

/// Hands a process's events to `sink`.
pub(crate) fn play(process: &Loaded, doing: &'static str, sink: &mut dyn Sink) -> Result<()> {
    let span = process.span().unwrap_or_default();
    let bar = progress_bar(doing, span.nanos());
    Ok(process.play(&mut |event: &Event<'_>| {
        if let Event::Progress(now) = event {
            bar.set_position(now.since(span.start));
        }
        sink.accept(event);
    })?)
}
