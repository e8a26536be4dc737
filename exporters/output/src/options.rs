//! The output options.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use roctap_otlp::Detail;
use roctap_timeline::Process;

use crate::otlp::OtelVariables;

/// Where traces go, and are looked for.
pub const DEFAULT_FOLDER: &str = "roctap-out";

/// Where a trace goes, and in which formats.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Output")]
pub struct OutputOptions {
    /// The folder for the output
    #[arg(
        short = 'd',
        long,
        env = "ROCTAP_OUTPUT_DIRECTORY",
        value_name = "DIR",
        default_value = DEFAULT_FOLDER
    )]
    pub output_directory: PathBuf,
    /// The file name; it may hold %pid%, %hostname% and %rank%. An existing file is never overwritten
    #[arg(short = 'o', long, env = "ROCTAP_OUTPUT_FILE", value_name = "NAME")]
    pub output_file: Option<PathBuf>,
    /// The formats, comma-separated
    #[arg(
        short = 'f',
        long,
        env = "ROCTAP_OUTPUT_FORMAT",
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "pftrace"
    )]
    pub output_format: Vec<Format>,
    /// Which events become spans: as many as fit a budget, all, or only ranges
    #[arg(
        long,
        env = "ROCTAP_OTLP_DETAIL",
        value_name = "LEVEL",
        default_value = "auto",
        value_parser = PossibleValuesParser::new(["auto", "all", "ranges"])
            .try_map(|level| level.parse::<Detail>())
    )]
    pub otlp_detail: Detail,
    /// Keep only the newest segments, up to this size in all, such as 2GB: a flight recorder
    #[arg(long, env = "ROCTAP_KEEP", value_name = "SIZE")]
    pub keep: Option<ByteSize>,
    /// Start a new file at this size [default: 32MiB while tracing, never when converting]
    #[arg(long, env = "ROCTAP_SEGMENT_SIZE", value_name = "SIZE")]
    pub segment_size: Option<ByteSize>,
    /// Stop tracing to disk when less is free [default: 5% of the disk or 90% of what was free, whichever is less]
    #[arg(long, env = "ROCTAP_MIN_FREE", value_name = "SIZE")]
    pub min_free: Option<ByteSize>,
    #[arg(skip = OtelVariables::of_this_process())]
    pub(crate) otel: OtelVariables,
}

/// An output format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// A Perfetto trace
    Pftrace,
    /// Spans and metrics for the collector that the OTEL_* variables name
    Otlp,
    /// The same in an OTLP JSON-lines file
    OtlpJson,
}

impl OutputOptions {
    /// The path of a process's files, without an extension.
    pub(crate) fn stem(&self, process: &Process, default_name: &str) -> PathBuf {
        let given = self.output_file.as_deref().map(|name| name.to_string_lossy());
        let name = given.as_deref().unwrap_or(default_name);
        let name =
            name.strip_suffix(".pftrace").or(name.strip_suffix(".otlp.jsonl")).unwrap_or(name);
        // A recording's host name is anyone's text, and must not lead out of the folder.
        let host = process
            .host
            .as_deref()
            .unwrap_or("host")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "_");
        let rank = process.rank.map_or(0, |rank| rank.index);
        let name = name
            .replace("%pid%", &process.pid.to_string())
            .replace("%rank%", &rank.to_string())
            .replace("%hostname%", &host);
        self.output_directory.join(name)
    }

    /// The size at which a file is full. Under `--keep`, several fit.
    pub(crate) fn segment_bytes(&self, live: bool) -> Option<u64> {
        let size = self.segment_size.or(live.then_some(ByteSize::mib(32))).map(|size| size.0);
        size.into_iter().chain(self.keep.map(|keep| keep.0 / 4)).min()
    }
}
