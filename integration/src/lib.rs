//! What the end-to-end tests share: the real consumers, and the things outside the project.

pub mod collector;
pub mod command;
pub mod perfetto;
pub mod simulation;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

// Only the benchmark uses it, but a dev-dependency cannot be optional.
#[cfg(feature = "perfetto-sdk")]
use perfetto_sdk as _;

/// The workspace's root folder.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in the workspace")
}

/// Says that a test did not run, past the test harness's capture.
pub fn skip(what: &str, why: &str) {
    // A closed stderr is no reason to fail a test.
    let _ = writeln!(std::io::stderr(), "skipped: {what} ({why})");
}

/// `path` under `../shared`, or `None` after saying that `what` is skipped.
pub fn shared(what: &str, path: &str) -> Option<PathBuf> {
    let found = workspace().join("../shared").join(path).canonicalize().ok();
    if found.is_none() {
        skip(what, &format!("no ../shared/{path}"));
    }
    found
}

/// The ROCm under `ROCM_PATH` if it holds the SDK, or `None` after saying that `what` is skipped.
pub fn rocm(what: &str) -> Option<PathBuf> {
    let root = std::env::var_os("ROCM_PATH").map(PathBuf::from);
    let found = root.filter(|root| root.join("lib/librocprofiler-sdk.so").exists());
    if found.is_none() {
        skip(what, "ROCM_PATH holds no rocprofiler-sdk");
    }
    found
}

/// The path of a script in `tools/`.
pub fn tool(name: &str) -> PathBuf {
    workspace().join("integration/tools").join(name)
}

/// Installs `tpq`, `ui` or `collector` unless it is up to date.
///
/// # Panics
/// If that fails: a test without its consumer proves nothing.
pub fn install(part: &str) {
    let output = Command::new(tool("setup")).arg(part).output().expect("tools/setup starts");
    assert!(output.status.success(), "setup {part}: {}", String::from_utf8_lossy(&output.stderr));
}
