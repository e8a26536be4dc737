//! Finds recordings by their content, and groups their files by run.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::csv::{self, Header, Layout};
use crate::input::Input;
use crate::perfetto::Writer;
use crate::recording::{Format, Recording};
use crate::{Error, hrr, json, perfetto, rocpd, thread_trace};

const KINDS: &str = "roctap reads rocprofv3's CSV, JSON, rocpd and Perfetto files, thread traces, \
                     HRR archives and its own traces";

/// Stands for a prefix; no file name has it.
const OWN_TRACES: &str = "/";

/// How recordings are read.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Where to look first for AMD's thread-trace decoder.
    pub att_library_path: Option<PathBuf>,
    /// A folder with the code objects of thread traces, if they are not beside those.
    pub code_object_path: Option<PathBuf>,
}

/// A file that holds events.
struct Found {
    path: PathBuf,
    format: Format,
    has_samples: bool,
    pid: Option<u32>,
    /// For a trace of roctap's, the process and the segment that it begins with.
    part: Option<(u64, u32)>,
    /// Whether the user named it, rather than its folder.
    named: bool,
}

enum Content {
    Events(Found),
    /// A table of rocprofv3's that has no events.
    Companion,
    Other,
}

/// Finds the recordings in files and, at any depth, in folders.
///
/// The CSV files of a run make one recording, and so do roctap's own traces in a folder. A run that
/// a folder holds in several formats counts once. Other files in a folder are passed over; one that
/// is named is an error, and so is a folder without a recording.
pub fn discover(inputs: &[PathBuf], options: &ImportOptions) -> Result<Vec<Recording>, Error> {
    let mut runs: BTreeMap<(PathBuf, String), Vec<Found>> = BTreeMap::new();
    let mut seen = HashSet::new();
    let mut companion = None;
    let mut traces = Vec::new();
    for input in inputs {
        let metadata = input.metadata().map_err(|error| Error::file(input, error))?;
        let found = if metadata.is_dir() {
            in_folder(input)?
        } else if !metadata.is_file() {
            return Err(Error::file(input, "not a regular file; save the recording to one first"));
        } else {
            match recognise(input)? {
                Content::Events(found) => vec![Found { named: true, ..found }],
                Content::Companion => {
                    companion = Some(input);
                    continue;
                }
                Content::Other if metadata.len() == 0 => {
                    return Err(Error::file(input, "the file is empty"));
                }
                Content::Other => {
                    return Err(Error::file(input, format!("not a recording; {KINDS}")));
                }
            }
        };
        for file in found {
            let real = file.path.canonicalize().map_err(|error| Error::file(&file.path, error))?;
            if !seen.insert(real) {
                continue;
            }
            if file.format == Format::ThreadTrace {
                traces.push(file.path);
            } else {
                runs.entry(run_of(&file)).or_default().push(file);
            }
        }
    }
    if let Some(path) = companion.filter(|_| runs.is_empty() && traces.is_empty()) {
        return Err(Error::file(
            path,
            "this table has no events; name the *_trace.csv files, or their folder",
        ));
    }
    let mut all =
        runs.into_iter().flat_map(|((_, prefix), files)| recordings(&prefix, files)).collect();
    thread_trace::attach(traces, options, &mut all);
    Ok(all)
}

fn in_folder(folder: &Path) -> Result<Vec<Found>, Error> {
    let mut found = Vec::new();
    // All that lies beside the events of an HRR archive is the program's data.
    let is_archive_data = |entry: &walkdir::DirEntry| {
        entry.depth() > 0
            && entry.file_type().is_dir()
            && hrr::pid(entry.path()).is_some()
            && entry.path().with_file_name(hrr::FILE_NAME).exists()
    };
    for entry in WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_archive_data(entry))
    {
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(folder).to_owned();
            Error::file(
                &path,
                error.io_error().map_or_else(|| error.to_string(), ToString::to_string),
            )
        })?;
        if entry.path().is_file()
            && let Content::Events(file) = recognise(entry.path())?
        {
            found.push(file);
        }
    }
    if found.is_empty() {
        return Err(Error::file(folder, format!("the folder has no recording; {KINDS}")));
    }
    Ok(found)
}

fn recognise(path: &Path) -> Result<Content, Error> {
    let found = |format, pid| Found {
        path: path.into(),
        format,
        has_samples: false,
        pid,
        part: None,
        named: false,
    };
    match thread_trace::recognise(path) {
        Some(true) => return Ok(Content::Events(found(Format::ThreadTrace, None))),
        Some(false) => return Ok(Content::Other),
        None => {}
    }
    let mut input = Input::text(path, &|_| {})?;
    input.extend()?;
    input.accept_carriage_returns();
    let head = input.window();
    // Known by its place too, so that a damaged one is reported.
    if head.starts_with(hrr::MAGIC) || path.ends_with(hrr::FILE_NAME) && hrr::pid(path).is_some() {
        return Ok(Content::Events(found(Format::Hrr, None)));
    }
    if head.starts_with(rocpd::MAGIC) {
        let events = |pid| Content::Events(found(Format::Rocpd, Some(pid)));
        return Ok(rocpd::first_pid(path)?.map_or(Content::Other, events));
    }
    match perfetto::recognise(head) {
        Some(Writer::Roctap { part, pid }) => {
            return Ok(Content::Events(Found {
                part: Some(part),
                ..found(Format::Perfetto, Some(pid))
            }));
        }
        Some(Writer::Other { pid }) => return Ok(Content::Events(found(Format::Perfetto, pid))),
        None => {}
    }
    if json::recognise(head) {
        return Ok(Content::Events(found(Format::Json, json::first_pid(head))));
    }
    Ok(match Header::find(head) {
        Some(header) if header.has_times() => Content::Events(Found {
            has_samples: header.layout == Layout::Samples,
            ..found(Format::Csv, csv::first_pid(head, &header))
        }),
        Some(header) if matches!(header.layout, Layout::Agents | Layout::Statistics) => {
            Content::Companion
        }
        _ => Content::Other,
    })
}

/// The folder and the prefix that the file shares with the others of its run.
fn run_of(file: &Found) -> (PathBuf, String) {
    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    let prefix = match file.format {
        Format::Csv => csv::prefix(&file.path),
        // They are read together, since a merged trace or a segment may repeat or continue another.
        _ if file.part.is_some() => Some(OWN_TRACES),
        _ => name.rsplit_once("results.").map(|(prefix, _)| prefix),
    };
    let absolute = std::path::absolute(&file.path).unwrap_or_default();
    (absolute.parent().unwrap_or(&absolute).into(), prefix.unwrap_or(&name).into())
}

/// Makes recordings of files that share a folder and a prefix.
fn recordings(prefix: &str, mut files: Vec<Found>) -> Vec<Recording> {
    if prefix == OWN_TRACES {
        files.sort_by_key(|file| file.part);
        return vec![recording(prefix, &files.iter().collect::<Vec<_>>())];
    }
    let differ = |files: &[&Found]| {
        let mut pids = files.iter().filter_map(|file| file.pid);
        pids.next().is_some_and(|first| pids.any(|pid| pid != first))
    };
    let (tables, others): (Vec<&Found>, Vec<&Found>) =
        files.iter().partition(|file| file.format == Format::Csv);
    // Tables that name different processes are of different runs, and the rest cannot be placed.
    let set_size = if differ(&tables) { 1 } else { tables.len().max(1) };
    let mut runs: Vec<Vec<&Found>> =
        tables.chunks(set_size).chain(others.chunks(1)).map(Vec::from).collect();
    runs.sort_by_key(|run| match run[0].format {
        // The one that holds the most comes first.
        Format::Json | Format::Hrr => 0,
        Format::Csv if run.iter().any(|table| table.has_samples) => 1,
        Format::Rocpd => 2,
        Format::Csv => 3,
        Format::Perfetto | Format::ThreadTrace => 4,
    });
    let mut kept: Vec<Vec<&Found>> = Vec::new();
    for run in runs {
        let repeats = |better: &Vec<&Found>| {
            (better[0].format, run[0].format) != (Format::Csv, Format::Csv)
                && !differ(&[&better[..], &run].concat())
        };
        if run.iter().any(|file| file.named) || !kept.iter().any(repeats) {
            kept.push(run);
        }
    }
    kept.iter().map(|run| recording(prefix, run)).collect()
}

fn recording(prefix: &str, files: &[&Found]) -> Recording {
    let Found { path, format, .. } = files[0];
    let mut paths: Vec<PathBuf> = files.iter().map(|file| file.path.clone()).collect();
    if *format == Format::Csv {
        let agents = ["csv", "CSV", "csv.gz"]
            .map(|end| path.with_file_name(format!("{prefix}agent_info.{end}")));
        let is_table =
            |path: &PathBuf| path.is_file() && matches!(recognise(path), Ok(Content::Companion));
        paths.extend(agents.into_iter().find(is_table));
    }
    let archive =
        path.ancestors().nth(2).filter(|_| *format == Format::Hrr && hrr::pid(path).is_some());
    let label = match prefix.strip_suffix('_') {
        Some(label) => label.into(),
        None => archive.unwrap_or(path).file_prefix().unwrap_or_default().to_string_lossy().into(),
    };
    let own_pids = files.iter().filter_map(|file| file.part.and(file.pid)).collect();
    Recording { format: *format, paths, label, own_pids, thread_traces: Vec::new() }
}
