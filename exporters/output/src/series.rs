//! A series of files: `NAME.EXT`, then `NAME.00001.EXT` and so on.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD};

use crate::Error;
use crate::folder::Folder;

/// Traces hold kernel names and range texts, so others than owner and group may not read them.
const FILE_MODE: u32 = 0o660;
const FOLDER_MODE: u32 = 0o770;

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn make_directory_for(path: &Path) -> Result<&Path, Error> {
    let directory = directory_of(path);
    DirBuilder::new()
        .recursive(true)
        .mode(FOLDER_MODE)
        .create(directory)
        .map_err(Error::at(directory))?;
    Ok(directory)
}

fn appended(stem: &Path, suffix: &str) -> PathBuf {
    let mut name = stem.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// `STEM`, `STEM-2`, `STEM-3`…
fn stems(stem: &Path) -> impl Iterator<Item = PathBuf> {
    let numbered = (2u64..).map(|number| appended(stem, &format!("-{number}")));
    std::iter::once(stem.to_owned()).chain(numbered)
}

/// Creates `STEM.EXT`, or the first of `STEM-2.EXT`, `STEM-3.EXT`… that no one has taken. Returns
/// what `create` did and the stem that it got.
fn claim<T>(
    stem: &Path,
    extension: &str,
    create: impl Fn(&Path) -> io::Result<T>,
) -> Result<(T, PathBuf), Error> {
    make_directory_for(stem)?;
    for stem in stems(stem) {
        let path = appended(&stem, extension);
        match create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => return Ok((result.map_err(Error::at(&path))?, stem)),
        }
    }
    unreachable!("the numbers do not run out")
}

fn create_new(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(FILE_MODE).open(path)
}

/// A file without a name, so that nothing is left of it if the process fails or is killed.
fn stage(stem: &Path) -> Result<File, Error> {
    let directory = make_directory_for(stem)?;
    tempfile::tempfile_in(directory).map_err(Error::at(directory))
}

fn link(staged: &File, path: &Path) -> io::Result<()> {
    staged.set_permissions(Permissions::from_mode(staged.metadata()?.mode() & FILE_MODE))?;
    let by_number = format!("/proc/self/fd/{}", staged.as_raw_fd());
    Ok(rustix::fs::linkat(CWD, by_number, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

/// Gives a staged file a name that no one has taken. Returns the stem that it got.
fn publish(mut staged: File, stem: &Path, extension: &str) -> Result<PathBuf, Error> {
    if let Ok(((), stem)) = claim(stem, extension, |path| link(&staged, path)) {
        return Ok(stem);
    }
    // NFS and Lustre cannot name a nameless file.
    let (mut file, stem) = claim(stem, extension, create_new)?;
    let path = appended(&stem, extension);
    if let Err(cause) = staged.rewind().and_then(|()| io::copy(&mut staged, &mut file)) {
        let _ = std::fs::remove_file(&path);
        return Err(Error::Write { path, cause });
    }
    Ok(stem)
}

/// Makes a file of what `write` writes, whole or not at all, beside any that is at `path` already.
/// Returns the path that it got.
pub fn write_new<T, E: From<Error>>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<T, E>,
) -> Result<(PathBuf, T), E> {
    let extension =
        path.extension().map(|extension| format!(".{}", extension.display())).unwrap_or_default();
    let stem = path.with_extension("");
    let mut staged = stage(&stem)?;
    let result = write(&mut staged)?;
    Ok((appended(&publish(staged, &stem, &extension)?, &extension), result))
}

enum Current {
    None,
    /// Opened for each write, so that no descriptor of ours is there for the program to close.
    Live(PathBuf),
    Staged(File),
}

pub(crate) struct Series {
    folder: Arc<Folder>,
    stem: PathBuf,
    extension: &'static str,
    live: bool,
    current: Current,
    pub(crate) current_bytes: u64,
    /// The files that have a name, and the latest of them.
    pub(crate) files: u64,
    pub(crate) latest: Option<PathBuf>,
}

impl Series {
    /// Touches no file yet. `extension` includes its dot.
    pub(crate) fn new(
        folder: Arc<Folder>,
        stem: PathBuf,
        extension: &'static str,
        live: bool,
    ) -> Self {
        Self {
            folder,
            stem,
            extension,
            live,
            current: Current::None,
            current_bytes: 0,
            files: 0,
            latest: None,
        }
    }

    /// The name that the first file will get, unless another process takes it first.
    pub(crate) fn expected_path(&self) -> Option<PathBuf> {
        stems(&self.stem).map(|stem| appended(&stem, self.extension)).find(|path| !path.exists())
    }

    fn next_stem(&self) -> PathBuf {
        if self.files == 0 {
            self.stem.clone()
        } else {
            appended(&self.stem, &format!(".{:05}", self.files))
        }
    }

    fn note_claimed(&mut self, stem: PathBuf) -> PathBuf {
        let path = appended(&stem, self.extension);
        if self.files == 0 {
            self.stem = stem;
        }
        self.files += 1;
        self.latest = Some(path.clone());
        path
    }

    /// Appends all of `bytes` or none.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.folder.spend(bytes.len() as u64);
        if self.live {
            let directory = if self.files == 0 {
                make_directory_for(&self.stem)?
            } else {
                directory_of(&self.stem)
            };
            self.folder.guard(directory, bytes.len() as u64)?;
        }
        if let Current::None = self.current {
            let stem = self.next_stem();
            self.current = if self.live {
                Current::Live(self.note_claimed(claim(&stem, self.extension, create_new)?.1))
            } else {
                Current::Staged(stage(&stem)?)
            };
        }
        match &mut self.current {
            Current::Live(path) => {
                let mut file = File::options().append(true).open(&path).map_err(Error::at(path))?;
                file.write_all(bytes)
                    .inspect_err(|_| drop(file.set_len(self.current_bytes)))
                    .map_err(Error::at(path))?;
            }
            Current::Staged(file) => {
                file.write_all(bytes).map_err(Error::at(directory_of(&self.stem)))?
            }
            Current::None => {}
        }
        self.current_bytes += bytes.len() as u64;
        Ok(())
    }

    /// Ends the current file. The next append begins another.
    pub(crate) fn end_file(&mut self) -> Result<(), Error> {
        let path = match std::mem::replace(&mut self.current, Current::None) {
            Current::None => return Ok(()),
            Current::Live(path) => path,
            Current::Staged(file) => {
                self.note_claimed(publish(file, &self.next_stem(), self.extension)?)
            }
        };
        self.folder.finish(path, std::mem::take(&mut self.current_bytes));
        Ok(())
    }
}
