//! What the plugin and the command share: the output options, the files with their names, segments
//! and guards, and the assembly of the exporters.

mod error;
mod folder;
mod options;
mod otlp;
mod output;
mod process;
mod series;
mod side_files;
mod trace_file;

pub use error::Error;
pub use options::{DEFAULT_FOLDER, Format, OutputOptions};
pub use output::{Mode, Output, Summary};
pub use process::this_process;
pub use series::write_new;
pub use side_files::SideFiles;
