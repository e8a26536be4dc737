//! Why a recording cannot be read.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// Why a recording cannot be read. Its text is one line that names the file and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is missing, unreadable or no recording.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A line of a text file is wrong.
    #[error("{}: line {line}: {cause}", path.display())]
    Line {
        /// The file.
        path: PathBuf,
        /// From 1.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// A large recording is sorted in temporary files, and one of them failed.
    #[error(
        "cannot use a temporary file in {}: {cause}; set TMPDIR to a folder with free space",
        std::env::temp_dir().display()
    )]
    Temporary {
        /// The operating system's error.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn line(path: &Path, line: u64, cause: impl Display) -> Self {
        Self::Line { path: path.into(), line, cause: cause.to_string() }
    }
}
