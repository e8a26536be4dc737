//! What keeps an export from starting.

use std::path::PathBuf;

/// A setting or input that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A variable has a value that cannot be used.
    #[error("{name}: {cause}")]
    Variable {
        /// The variable.
        name: String,
        /// What is wrong. It never holds a header's value.
        cause: String,
    },
    /// A file cannot be read.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
}
