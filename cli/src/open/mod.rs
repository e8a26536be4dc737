//! `roctap open`.

mod server;

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use roctap_output::DEFAULT_FOLDER;

use crate::{merge, say};
use server::TraceServer;

/// The only local port from which the UI's content security policy lets it fetch.
const UI_PORT: u16 = 9001;
/// Four segments. Unpacked and indexed, more than that can exhaust a browser tab.
const LARGE_BYTES: u64 = 128 << 20;

#[derive(Args)]
pub(crate) struct Open {
    /// A Perfetto trace; or several of roctap's, or folders of them, to be shown as one
    #[arg(value_name = "TRACE", default_value = DEFAULT_FOLDER)]
    inputs: Vec<PathBuf>,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    /// The port to listen on, or 0 for any [default: 9001, or any over SSH]
    #[arg(long)]
    port: Option<u16>,
    /// The Perfetto UI. Only pages of its origin get the trace
    #[arg(long, value_name = "URL", default_value = "https://ui.perfetto.dev", value_parser = Ui::parse)]
    ui: Ui,
}

#[derive(Clone)]
struct Ui {
    url: String,
    origin: String,
}

impl Ui {
    fn parse(url: &str) -> Result<Self, &'static str> {
        let parts = url.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"));
        let (scheme, rest) =
            parts.filter(|_| url.is_ascii()).ok_or("expected an http or https address")?;
        let host = rest.split('/').next().unwrap_or(rest).to_ascii_lowercase();
        Ok(Self { url: url.trim_end_matches('/').into(), origin: format!("{scheme}://{host}") })
    }
}

fn one_trace(path: &Path) -> Result<File> {
    /// Field 1 of `Trace`, a packet.
    const PACKET_TAG: u8 = 0x0a;
    let (mut file, mut first) = (File::open(path)?, [0]);
    ensure!(file.read(&mut first)? > 0, "is empty");
    ensure!(
        first == [PACKET_TAG],
        "not a Perfetto trace; `roctap convert` turns a recording into one"
    );
    file.rewind()?;
    Ok(file)
}

fn merged(files: &[PathBuf]) -> Result<File> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR")?;
    say(format_args!("showing {} as one trace", merge::merge_into(files, &file)?));
    file.rewind()?;
    Ok(file)
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn say_how_to_forward(port: u16) {
    let host = roctap_output::this_process().host.unwrap_or_default();
    let login = std::env::var("USER").map_or(host.clone(), |user| format!("{user}@{host}"));
    say(format_args!(
        "on your own computer, run this (with -J LOGIN_NODE for a compute node):\n  \
         ssh -N -L {UI_PORT}:127.0.0.1:{port} {login}"
    ));
}

impl Open {
    pub(crate) fn execute(self) -> Result<()> {
        let files = merge::trace_files(&self.inputs)?;
        let (trace, name) = match &files[..] {
            [path] => {
                (one_trace(path).with_context(|| path.display().to_string())?, path.file_name())
            }
            _ => (merged(&files)?, None),
        };
        if let bytes @ LARGE_BYTES.. = trace.metadata()?.len() {
            say(format_args!(
                "warning: {} MiB may be too much for a browser; name fewer files",
                bytes >> 20
            ));
        }

        let over_ssh = is_set("SSH_CONNECTION");
        let port = self.port.unwrap_or(if over_ssh { 0 } else { UI_PORT });
        let name = name.map_or("merged.pftrace".into(), |name| name.to_string_lossy());
        let server = TraceServer::bind(port, &self.ui.origin, &name).with_context(|| {
            format!("cannot listen on port {port}; is another `roctap open`, or a trace processor, running?")
        })?;
        if over_ssh {
            say_how_to_forward(server.port());
        }
        say("open this link; if the browser asks, let the page reach this device:");
        let browser_port = if over_ssh { UI_PORT } else { server.port() };
        let link =
            format!("{}/#!/?url=http://127.0.0.1:{browser_port}{}", self.ui.url, server.path());
        writeln!(std::io::stdout(), "{link}")?;
        if !self.no_browser && !over_ssh && (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) {
            let mut opener = Command::new("xdg-open");
            opener.arg(&link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            if let Err(error) = opener.spawn() {
                say(format_args!("cannot start a browser with xdg-open: {error}"));
            }
        }
        server.serve(trace)?;
        say("the browser has the trace");
        Ok(())
    }
}
