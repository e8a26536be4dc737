//! What the caller chooses. The rest comes from the `OTEL_*` variables.

use std::io;
use std::str::FromStr;

/// What an exporter sends, and where.
pub struct Settings {
    /// Which events become spans.
    pub detail: Detail,
    /// Whether to send to a collector.
    pub network: bool,
    /// Whether `file` receives everything, not only what cannot be delivered.
    pub write_all: bool,
    /// Whether a running program feeds the exporter. Then it never waits for I/O, and finishes
    /// within two seconds. Otherwise it waits instead of dropping.
    pub live: bool,
    /// The OTLP JSON-lines file.
    pub file: LineFile,
    /// Runs first on each of the exporter's threads. It may give the thread a descriptor table of
    /// its own: no other thread uses the exporter's descriptors.
    pub prepare_thread: fn(),
}

/// Which events become spans. Metrics count every event at every level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// Every event while that fits the budget; beyond it the slowest, and the rest folded.
    #[default]
    Auto,
    /// Every event, with no budget.
    All,
    /// Only ranges, within the budget.
    Ranges,
}

impl FromStr for Detail {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self::Auto),
            "all" => Ok(Self::All),
            "ranges" => Ok(Self::Ranges),
            _ => Err(format!("'{text}' is none of auto, all and ranges")),
        }
    }
}

/// Appends a line, which ends in a line feed; after an error its content counts as dropped. Only the
/// exporter's own file thread calls it, so it may block.
pub type LineFile = Box<dyn FnMut(&[u8]) -> io::Result<()> + Send>;
