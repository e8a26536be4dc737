//! Whole files that a live run saves beside its trace.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use roctap_timeline::Process;

use crate::folder::Folder;
use crate::series::make_directory_for;
use crate::{Error, OutputOptions, write_new};

/// Saves files in the output folder, under the disk guard. `--keep` never deletes them.
pub struct SideFiles {
    folder: Folder,
    directory: PathBuf,
    prefix: String,
}

impl SideFiles {
    /// Looks at the folder, and makes nothing yet.
    pub fn new(options: &OutputOptions, process: &Process) -> Self {
        let unnamed = OutputOptions { output_file: None, ..options.clone() };
        let stem = unnamed.stem(process, "%hostname%-%pid%");
        let own = stem.file_name().unwrap_or_default().to_string_lossy();
        let directory = options.output_directory.clone();
        let entries = directory.read_dir().into_iter().flatten().flatten();
        let names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        // In a container, each run has the same host name and process id.
        let is_taken = |prefix: &str| {
            let start = format!("{prefix}_");
            names.iter().any(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
        };
        let mut prefixes =
            [own.to_string()].into_iter().chain((2..).map(|run| format!("{own}-run{run}")));
        let prefix = prefixes.find(|prefix| !is_taken(prefix)).unwrap_or_default();
        Self { folder: Folder::new(options), directory, prefix }
    }

    /// What the names should begin with, before an underscore, so that no two runs mix their files.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Makes a file of the `bytes` that `write` writes, whole or not at all.
    pub fn save(
        &self,
        name: impl AsRef<Path>,
        bytes: u64,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<PathBuf, Error> {
        let path = self.directory.join(name);
        self.folder.guard(make_directory_for(&path)?, bytes)?;
        write_new(&path, |file| write(file).map_err(Error::at(&path))).map(|(path, ())| path)
    }
}
