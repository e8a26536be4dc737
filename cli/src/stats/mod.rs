//! `roctap stats`: the first answers, without a UI.

mod sections;
mod table;

use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use roctap_output::DEFAULT_FOLDER;
use roctap_timeline::stats::{self, Collectives};
use serde_json::{Map, Value, json};

use crate::inputs::{self, Inputs};
use crate::say;

#[derive(Args)]
#[command(mut_arg("inputs", |inputs| inputs.required(false).default_value(DEFAULT_FOLDER)))]
pub(crate) struct Stats {
    #[command(flatten)]
    inputs: Inputs,
    /// Print one JSON object, with exact numbers and whole names
    #[arg(long)]
    json: bool,
    /// The rows of each ranking [default: 10, or all with --json]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

impl Stats {
    pub(crate) fn execute(self) -> Result<()> {
        let (mut stats, mut warnings) = (stats::Stats::default(), Vec::new());
        for recording in self.inputs.discover()? {
            for process in inputs::load(&recording)? {
                stats.add(|sink| inputs::play(&process, "summing", sink))?;
                warnings.extend_from_slice(&process.summary().warnings);
            }
        }
        if let calls @ 1.. = stats.collectives.uncompared_calls() {
            let most = Collectives::MOST;
            let warning = format!("only {most} collectives are compared; {calls} calls are not");
            say(format_args!("warning: {warning}"));
            warnings.push(warning);
        }
        let mut out = io::BufWriter::new(io::stdout().lock());
        let written = if self.json {
            write_json(&mut out, &stats, &warnings, self.top.unwrap_or(usize::MAX))
        } else {
            write_text(&mut out, &stats, &warnings, self.top.unwrap_or(10))
        };
        match written.and_then(|()| out.flush()) {
            // The reader, such as `head`, has had enough.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

fn write_json(
    out: &mut impl Write,
    stats: &stats::Stats,
    warnings: &[String],
    top: usize,
) -> io::Result<()> {
    let tables = sections::tables(stats, top);
    let mut all: Map<String, Value> =
        tables.map(|table| (table.key.into(), table.json())).into_iter().collect();
    all.insert("lost_events".into(), json!(stats.lost_events));
    all.insert("warnings".into(), json!(warnings));
    writeln!(out, "{:#}", Value::Object(all))
}

fn write_text(
    out: &mut impl Write,
    stats: &stats::Stats,
    warnings: &[String],
    top: usize,
) -> io::Result<()> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = terminal_size::terminal_size().map(|(width, _)| width.0);
    let width = asked.or(measured).unwrap_or(120);
    for table in sections::tables(stats, top) {
        table.write(out, width.into())?;
    }
    match stats.lost_events {
        0 if stats.is_incomplete() => {
            writeln!(out, "The trace lacks its beginning or its end, so the sums may be too low.")
        }
        0 if warnings.is_empty() => writeln!(out, "No loss is recorded."),
        0 => writeln!(out, "The sums may be incomplete: see the warnings."),
        lost => writeln!(out, "{lost} events were lost, so the sums above are too low."),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn only_stats_has_a_default_input() {
        let parse = |command| crate::Cli::command().try_get_matches_from(["roctap", command]);
        let (_, flags) = parse("stats").unwrap().remove_subcommand().unwrap();
        assert!(flags.get_raw("inputs").unwrap().eq(["roctap-out"]));
        assert!(parse("convert").is_err());
    }
}
