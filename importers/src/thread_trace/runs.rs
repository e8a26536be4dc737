//! Groups the files of thread traces by dispatch and run, and finds each run's other recording.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use roctap_decode::SavedFile;

use super::decoded;
use crate::recording::Format;
use crate::{ImportOptions, Recording};

/// The thread traces of one process.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    /// Absolute.
    pub(super) folder: PathBuf,
    /// What rocprofv3's names for its raw files begin with.
    pub(super) prefix: Option<String>,
    pub(super) dispatches: Vec<Dispatch>,
    pub(super) options: ImportOptions,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Dispatch {
    /// The SDK's numbers, where the names have them.
    pub(super) id: Option<u64>,
    pub(super) agent: u64,
    /// What the names share, where they are not rocprofv3's.
    pub(super) stem: String,
    /// With the shader engine, if the name tells.
    pub(super) raw: Vec<(Option<u8>, PathBuf)>,
    pub(super) decoded: Option<PathBuf>,
}

impl Dispatch {
    /// The file or folder that messages name.
    pub(super) fn path(&self) -> &Path {
        let raw = self.raw.first().map(|(_, path)| path.as_path());
        raw.or(self.decoded.as_deref()).unwrap_or(Path::new(""))
    }
}

impl Run {
    /// The raw files, and the index of each decoded folder.
    pub(crate) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.dispatches.iter().flat_map(|dispatch| {
            let index = dispatch.decoded.iter().map(|folder| folder.join(decoded::INDEX));
            dispatch.raw.iter().map(|(_, path)| path.clone()).chain(index)
        })
    }

    /// rocprofv3 puts a decoded folder beside its other files, or beside their host's folder.
    fn lies_in(folder: &Path, output: &Path) -> bool {
        folder == output || folder.parent() == Some(output)
    }

    /// The process in a prefix of roctap's: `HOST-PID`, perhaps with `-run2`.
    pub(crate) fn own_pid(&self) -> Option<u32> {
        let mut words = self.prefix.as_deref()?.rsplit('-');
        words.find(|word| !word.starts_with("run"))?.parse().ok()
    }

    fn belongs_to(&self, recording: &Recording) -> bool {
        let folder = folder_of(&recording.paths[0]);
        match &self.prefix {
            _ if matches!(recording.format, Format::Hrr | Format::ThreadTrace) => false,
            Some(prefix) => {
                let is_own = self.own_pid().is_some_and(|pid| recording.own_pids.contains(&pid));
                (is_own || *prefix == recording.label) && folder == self.folder
            }
            None => self.dispatches[0].id.is_some() && Self::lies_in(&folder, &self.folder),
        }
    }
}

/// Whether `path` is a raw trace or the index of a decoded one. A raw one has no mark in its
/// content, so the name decides. `Some(false)` for a file that is only read with such an index.
pub(crate) fn recognise(path: &Path) -> Option<bool> {
    let name = name_of(path);
    if name.ends_with(".att") {
        return Some(true);
    }
    let is_part = name == decoded::INDEX || decoded::is_engine_file(name);
    (is_part && path.with_file_name(decoded::CODE).is_file()).then_some(name == decoded::INDEX)
}

/// Adds the traces at `paths` to the recordings of their runs, or else as recordings of their own.
pub(crate) fn attach(
    paths: Vec<PathBuf>,
    options: &ImportOptions,
    recordings: &mut Vec<Recording>,
) {
    for run in group(paths, options) {
        let mut owners = recordings.iter_mut().filter(|recording| run.belongs_to(recording));
        if let (Some(owner), None) = (owners.next(), owners.next()) {
            owner.thread_traces.push(run);
            continue;
        }
        let label = match (&run.prefix, &run.dispatches[..]) {
            (Some(prefix), _) if !prefix.is_empty() => prefix,
            (_, [only]) if !only.stem.is_empty() => &only.stem,
            _ => name_of(&run.folder),
        };
        recordings.push(Recording {
            format: Format::ThreadTrace,
            paths: run.paths().collect(),
            label: label.into(),
            own_pids: Vec::new(),
            thread_traces: vec![run],
        });
    }
}

/// What the files of a run have in common, besides their folder.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Naming {
    Prefix(String),
    /// Decoded folders without raw files: processes give their GPUs different handles.
    Agent(u64),
    Other,
}

/// Sorts by dispatch id, and `exec2` before `exec10`.
type DispatchKey = (Option<u64>, u64, usize, String);

fn group(paths: Vec<PathBuf>, options: &ImportOptions) -> Vec<Run> {
    let mut runs: BTreeMap<(PathBuf, Naming), BTreeMap<DispatchKey, Dispatch>> = BTreeMap::new();
    let (indexes, raw): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| path.ends_with(decoded::INDEX));
    for path in raw {
        let (naming, engine, key) = match SavedFile::parse(name_of(&path)) {
            Some(SavedFile::Trace { prefix, agent, engine, dispatch_id }) => (
                Naming::Prefix(prefix.into()),
                Some(engine),
                (Some(dispatch_id), agent, 0, String::new()),
            ),
            _ => {
                let stem = name_of(&path).trim_end_matches(".att");
                let split = stem
                    .rsplit_once("_se")
                    .and_then(|(stem, engine)| Some((stem, engine.parse().ok()?)));
                let (stem, engine) =
                    split.map_or((stem, None), |(stem, engine)| (stem, Some(engine)));
                (Naming::Other, engine, (None, 0, stem.len(), stem.into()))
            }
        };
        let raw =
            &mut runs.entry((folder_of(&path), naming)).or_default().entry(key).or_default().raw;
        // A file may be there both plain and gzipped.
        if let Err(place) = raw.binary_search_by_key(&engine, |(known, _)| *known) {
            raw.insert(place, (engine, path));
        }
    }
    for index in indexes {
        let folder = folder_of(&index);
        let (output, name) = (folder_of(&folder), name_of(&folder));
        let (naming, key) = match SavedFile::parse(name) {
            Some(SavedFile::Decoded { agent, dispatch_id }) => {
                (Naming::Agent(agent), (Some(dispatch_id), agent, 0, String::new()))
            }
            _ => (Naming::Other, (None, 1, name.len(), name.into())),
        };
        let has_agent = |run: &BTreeMap<DispatchKey, _>| {
            key.0.is_some() && (run.contains_key(&key) || run.keys().any(|known| known.1 == key.1))
        };
        let run = match runs
            .iter_mut()
            .find(|((folder, _), run)| Run::lies_in(folder, &output) && has_agent(run))
        {
            Some((_, run)) => run,
            None => runs.entry((output, naming)).or_default(),
        };
        run.entry(key).or_default().decoded = Some(folder);
    }
    let dispatch = |((id, agent, _, stem), files)| Dispatch { id, agent, stem, ..files };
    (runs.into_iter())
        .map(|((folder, naming), dispatches)| Run {
            folder,
            prefix: if let Naming::Prefix(prefix) = naming { Some(prefix) } else { None },
            dispatches: dispatches.into_iter().map(dispatch).collect(),
            options: options.clone(),
        })
        .collect()
}

/// Without `.gz`.
pub(super) fn name_of(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.strip_suffix(".gz").unwrap_or(name)
}

fn folder_of(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_default();
    let folder = absolute.parent().unwrap_or(&absolute);
    folder.canonicalize().unwrap_or_else(|_| folder.into())
}
