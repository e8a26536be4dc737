//! `roctap merge`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::say;

#[derive(Args)]
pub(crate) struct Merge {
    /// roctap's traces, or folders of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The merged trace. An existing file is never overwritten
    #[arg(short = 'o', long, value_name = "FILE")]
    output_file: PathBuf,
}

/// The named files, and the traces in the named folders.
pub(crate) fn trace_files(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for input in inputs {
        let before = files.len();
        if input.is_dir() {
            let pattern =
                format!("{}/**/*.pftrace", glob::Pattern::escape(&input.to_string_lossy()));
            files.extend(glob::glob(&pattern)?.collect::<Result<Vec<_>, _>>()?);
        } else {
            files.push(input.clone());
        }
        ensure!(files.len() > before, "{}: holds no .pftrace file", input.display());
    }
    Ok(files)
}

/// Returns in words what was merged.
pub(crate) fn merge_into(files: &[PathBuf], file: &File) -> Result<String> {
    let mut out = BufWriter::with_capacity(1 << 20, file);
    let report = roctap_perfetto::merge(files, &mut out)?;
    ensure!(report.processes > 0, "there is no trace to read: {}", report.warnings.join("; "));
    out.flush().context("cannot write the merged trace")?;
    report.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    Ok(format!("{} files with {} processes", files.len(), report.processes))
}

impl Merge {
    pub(crate) fn execute(self) -> Result<()> {
        let files = trace_files(&self.inputs)?;
        let (path, merged) =
            roctap_output::write_new(&self.output_file, |file| merge_into(&files, file))?;
        say(format_args!("merged {merged} into {}", path.display()));
        Ok(())
    }
}
