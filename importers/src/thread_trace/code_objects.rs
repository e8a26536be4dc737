//! Finds the code objects of raw thread traces: beside them, or in the folder that the user names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use roctap_decode::{CodeObject, CodeObjects, FileRange, SavedFile};
use serde::Deserialize;

use super::read_text;
use super::runs::{Dispatch, Run, name_of};
use crate::Error;
use crate::sdk_names::hexadecimal;

/// An object whose name has no id gets one that no trace names.
const FIRST_OWN_ID: u64 = 1_000_001;

/// What a list beside a trace says about it.
#[derive(Default)]
pub(super) struct Listed {
    pub(super) objects: Option<CodeObjects>,
    pub(super) kernel: Option<String>,
    pub(super) dispatch_id: Option<u64>,
}

/// An entry of `captures.json`. Its paths start at that file's folder.
#[derive(Deserialize)]
struct Captured {
    att: PathBuf,
    kernel: Option<String>,
    code_object: PathBuf,
    load_base: u64,
}

/// The objects in the run's folder and the user's, and the one GPU that their names state.
pub(super) fn beside(run: &Run) -> (CodeObjects, Option<String>) {
    let folders = std::iter::once(&run.folder).chain(&run.options.code_object_path);
    let entries = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let paths: BTreeSet<PathBuf> = entries.map(|entry| entry.path()).collect();
    let mut by_prefix: BTreeMap<&str, Vec<(u64, &str, &Path)>> = BTreeMap::new();
    let mut objects = CodeObjects::default();
    for (own_id, path) in (FIRST_OWN_ID..).zip(&paths) {
        if let Some(SavedFile::CodeObject { prefix, architecture, id }) =
            SavedFile::parse(name_of(path))
        {
            by_prefix.entry(prefix).or_default().push((id, architecture, path));
        } else if path.extension().is_some_and(|end| end == "hsaco" || end == "co") {
            objects.insert(CodeObject::unplaced(own_id, FileRange::whole(path)));
        }
    }
    // Ids are per process, so another run's objects would give wrong instructions.
    let named = match &run.prefix {
        Some(prefix) => by_prefix.remove(prefix.as_str()),
        None => by_prefix.pop_first().filter(|_| by_prefix.is_empty()).map(|(_, named)| named),
    };
    let mut architectures = BTreeSet::new();
    for (id, architecture, path) in named.into_iter().flatten() {
        objects.insert(CodeObject::unplaced(id, FileRange::whole(path)));
        architectures.insert(architecture);
    }
    (objects, architectures.pop_first().filter(|_| architectures.is_empty()).map(Into::into))
}

pub(super) fn listed(run: &Run, dispatch: &Dispatch) -> Result<Listed, Error> {
    if run.prefix.is_some() {
        return Ok(Listed::default());
    }
    let list = run.folder.join(format!("{}_kernel.txt", dispatch.stem));
    if list.is_file() {
        return kernel_list(run, &list);
    }
    for folder in run.folder.ancestors().take(2) {
        let list = folder.join("captures.json");
        if !list.is_file() {
            continue;
        }
        let entries: Vec<Captured> = serde_json::from_slice(&read_text(&list)?)
            .map_err(|error| Error::file(&list, error))?;
        let trace = run.folder.join(name_of(dispatch.path()));
        if let Some(entry) = entries.into_iter().find(|entry| folder.join(&entry.att) == trace) {
            let mut objects = CodeObjects::default();
            let file = find(run, folder, &entry.code_object);
            objects.insert(CodeObject::unplaced(1, file).loaded_at(entry.load_base));
            return Ok(Listed { objects: Some(objects), kernel: entry.kernel, dispatch_id: None });
        }
    }
    Ok(Listed::default())
}

/// rocprofv2's list: `NAME dispatch[ID] GPU[HANDLE]: SYMBOL`, then a line `ADDRESS SIZE ID FILE` for
/// each code object.
fn kernel_list(run: &Run, list: &Path) -> Result<Listed, Error> {
    let text = read_text(list)?;
    let text = String::from_utf8_lossy(&text);
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let head = lines.next().map_or("", |(_, line)| line);
    let mut objects = CodeObjects::default();
    for (number, line) in lines {
        let object = || {
            let mut words = line.trim().splitn(4, ' ');
            let (address, bytes) = (hexadecimal(words.next()?)?, hexadecimal(words.next()?)?);
            let (id, file) = (words.next()?.parse().ok()?, Path::new(words.next()?));
            Some(CodeObject::new(id, find(run, &run.folder, file), address, bytes, address as i64))
        };
        objects
            .insert(object().ok_or_else(|| Error::line(list, number, "not ADDRESS SIZE ID FILE"))?);
    }
    let id =
        head.split_once(" dispatch[").and_then(|(_, rest)| rest.split_once(']')?.0.parse().ok());
    let kernel = head.rsplit_once("]: ").map(|(_, symbol)| symbol.trim().into());
    Ok(Listed { objects: Some(objects), kernel, dispatch_id: id })
}

fn find(run: &Run, folder: &Path, file: &Path) -> FileRange {
    let given = run.options.code_object_path.iter();
    let mut given = given.flat_map(|given| [given.join(file), given.join(name_of(file))]);
    FileRange::whole(given.find(|path| path.is_file()).unwrap_or_else(|| folder.join(file)))
}
