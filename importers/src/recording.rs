//! The files of one traced run.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::{Error, Loaded, csv, hrr, json, perfetto, rocpd, thread_trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    Json,
    Rocpd,
    Hrr,
    Perfetto,
    /// Thread traces with no other recording of their run.
    ThreadTrace,
}

/// The files of one traced run.
#[derive(Clone, Debug)]
pub struct Recording {
    pub(crate) format: Format,
    /// Never empty.
    pub(crate) paths: Vec<PathBuf>,
    /// What its file names begin with, such as `1234` for `1234_kernel_trace.csv`.
    pub(crate) label: String,
    /// For roctap's own traces, the process that each file begins with.
    pub(crate) own_pids: Vec<u32>,
    pub(crate) thread_traces: Vec<thread_trace::Run>,
}

impl Recording {
    /// The files that are read; the first has events.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The size of its files, which is where the progress of [`Self::load`] ends.
    pub fn size_bytes(&self) -> u64 {
        self.paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum()
    }

    /// When its newest file was written.
    pub fn modified(&self) -> Option<SystemTime> {
        self.paths.iter().filter_map(|path| path.metadata().ok()?.modified().ok()).max()
    }

    /// Reads and checks all of it, and tells `progress` the bytes read so far. Returns its
    /// processes: at least one, and as a rule just one.
    pub fn load(&self, progress: &dyn Fn(u64)) -> Result<Vec<Loaded>, Error> {
        let path = &self.paths[0];
        let mut processes = match self.format {
            Format::Csv => vec![Loaded::new(csv::load(&self.paths, progress)?)?],
            Format::Hrr => vec![hrr::load(path, progress)?],
            Format::Perfetto => perfetto::load(&self.paths, progress)?,
            Format::Json => json::load(path, progress)?,
            Format::Rocpd => rocpd::load(path, progress)?,
            Format::ThreadTrace => vec![thread_trace::empty_process(path)?],
        };
        for run in &self.thread_traces {
            let is_own = !self.own_pids.is_empty();
            let pid = if is_own { run.own_pid() } else { self.label.parse().ok() };
            let mut owners =
                (0..processes.len()).filter(|&nth| Some(processes[nth].process().pid) == pid);
            let owner = match (owners.next(), owners.next()) {
                // Runs in containers can share an id, and waves under another's kernels would mislead.
                (Some(_), Some(_)) if is_own => {
                    processes.push(thread_trace::empty_process(path)?);
                    processes.len() - 1
                }
                (first, _) => first.unwrap_or(0),
            };
            thread_trace::load(run, &mut processes[owner])?;
        }
        for loaded in &mut processes {
            let process = loaded.process_mut();
            if process.pid == 0 {
                // rocprofv3 names its files after the process, unless told otherwise.
                process.pid = self.label.parse().unwrap_or(0);
            }
            if process.name.is_empty() {
                process.name.clone_from(&self.label);
            }
        }
        progress(self.size_bytes());
        Ok(processes)
    }
}
