//! Why output stopped.

use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

/// Why output stopped, or never began.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or folder cannot be made or written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// Which.
        path: PathBuf,
        /// Why.
        cause: io::Error,
    },
    /// The disk guard.
    #[error("stopped writing to {} to leave {} of its disk to the job (see --min-free and --keep)", path.display(), ByteSize(*floor))]
    DiskNearlyFull {
        /// The output folder.
        path: PathBuf,
        /// The bytes that must stay free.
        floor: u64,
    },
    /// An `OTEL_*` variable cannot be used.
    #[error(transparent)]
    Otlp(#[from] roctap_otlp::Error),
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Write { path: path.to_owned(), cause }
    }
}
