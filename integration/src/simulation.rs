//! Runs `roctap-sim` scripts under the plugin, on the stand-in SDK and on AMD's.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::command::{Ran, built, command, roctap, succeed};

/// The SDK that a script runs on.
#[derive(Clone, Debug)]
pub enum Sdk {
    /// The simulator's.
    StandIn,
    /// AMD's, in this ROCm.
    Real(PathBuf),
}

/// Runs `test` in a new folder on the stand-in, and again on AMD's SDK if `ROCM_PATH` holds one.
pub fn on_each_sdk(what: &str, test: impl Fn(&Sdk, &Path)) {
    for sdk in [Some(Sdk::StandIn), crate::rocm(&format!("{what} on AMD's SDK")).map(Sdk::Real)]
        .iter()
        .flatten()
    {
        println!("on {sdk:?}");
        test(sdk, tempfile::tempdir().expect("a temporary folder").path());
    }
}

impl Sdk {
    /// The program and the arguments that run a script, whose operations are separated by spaces.
    pub fn program(&self, script: &str) -> Vec<PathBuf> {
        let backend = match self {
            Self::StandIn => Vec::new(),
            Self::Real(rocm) => vec!["--rocm".into(), rocm.clone()],
        };
        [built("roctap-sim")]
            .into_iter()
            .chain(backend)
            .chain(script.split_whitespace().map(PathBuf::from))
            .collect()
    }

    /// Runs the script in `folder`, traced with `flags`: by `roctap run` on AMD's SDK, and by the
    /// variables of `roctap env` on the stand-in.
    pub fn traced(&self, folder: &Path, flags: &str, script: &str) -> Command {
        match self {
            Self::Real(rocm) => {
                let mut run = roctap(folder);
                run.env("ROCM_PATH", rocm)
                    .arg("run")
                    .args(flags.split_whitespace())
                    .arg("--")
                    .args(self.program(script));
                run
            }
            Self::StandIn => {
                let exports =
                    succeed(roctap(folder).arg("env").args(flags.split_whitespace())).stdout;
                let mut shell = command("sh", folder);
                shell.args(["-c", "eval \"$0\"; exec \"$@\"", &exports]).args(self.program(script));
                shell
            }
        }
    }
}

/// What `roctap-sim` said it did.
pub fn report(ran: &Ran) -> Value {
    let line = ran.stdout.lines().rfind(|line| line.starts_with('{')).expect("roctap-sim reports");
    serde_json::from_str(line).expect("the report is JSON")
}
