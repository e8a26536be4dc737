//! Runs the built programs as a user would, with a time-out and none of the tester's settings.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const TIME_OUT: Duration = Duration::from_secs(180);

/// The folder of the programs, which the first use builds in the profile of the running test.
/// `ROCTAP_TEST_PROGRAMS` names a folder of ready ones instead, such as a release's.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(folder) = std::env::var_os("ROCTAP_TEST_PROGRAMS") {
        return folder.into();
    }
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let mut cargo = Command::new(env!("CARGO"));
    // What cargo tells a test about its package would make build scripts run again.
    for (name, _) in std::env::vars_os().filter(|(name, _)| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
    }) {
        cargo.env_remove(name);
    }
    cargo.args([
        "build",
        "--quiet",
        "--message-format=json-render-diagnostics",
        "--profile",
        profile,
    ]);
    let output = cargo.current_dir(crate::workspace()).output().expect("cargo starts");
    assert!(output.status.success(), "cargo build: {}", String::from_utf8_lossy(&output.stderr));
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let program =
        messages.flatten().find_map(|message| message["executable"].as_str().map(PathBuf::from));
    program
        .and_then(|program| program.parent().map(Path::to_owned))
        .expect("cargo builds a program")
});

/// The path of `roctap`, `roctap-sim` or `libroctap_sim_sdk.so`.
pub fn built(name: &str) -> PathBuf {
    PROGRAMS.join(name)
}

/// A command that runs in `folder`.
pub fn command(program: impl AsRef<std::ffi::OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    let is_setting = |name: &str| {
        ["ROCTAP_", "ROCP", "ROCM_", "OTEL_", "TRACEPARENT", "LD_PRELOAD", "SLURM_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    command
        .current_dir(folder)
        .env("XDG_CACHE_HOME", PROGRAMS.join("test-cache"))
        .stdin(Stdio::null());
    command
}

/// The `roctap` command, to run in `folder`.
pub fn roctap(folder: &Path) -> Command {
    command(built("roctap"), folder)
}

/// `inner`, started by the program and arguments in `outer`, such as `prlimit --fsize=9`.
pub fn within(outer: &str, inner: &Command) -> Command {
    let mut words = outer.split(' ');
    let mut within =
        command(words.next().expect("a program"), inner.get_current_dir().expect("a folder"));
    within.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    within.args(words).arg(inner.get_program()).args(inner.get_args());
    within
}

/// A started program. It is killed when dropped.
pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
}

/// A program that has ended.
#[derive(Debug)]
pub struct Ran {
    /// How.
    pub status: ExitStatus,
    /// What it printed.
    pub stdout: String,
    /// What it said.
    pub stderr: String,
}

/// Starts a program.
pub fn start(command: &mut Command) -> Running {
    // Files, not pipes: nothing blocks on them, and a surviving grandchild does not hold them open.
    let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
    let share = |file: &File| file.try_clone().expect("a descriptor");
    let child =
        command.stdout(share(&stdout)).stderr(share(&stderr)).spawn().expect("the program starts");
    Running { child, stdout, stderr }
}

/// Runs a program to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    start(command).wait()
}

/// Runs a program that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Ran {
    let ran = run(command);
    assert!(ran.status.success(), "{command:?}: {}\n{}", ran.status, ran.stderr);
    ran
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < TIME_OUT, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Running {
    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends it a signal, such as `TERM`.
    pub fn signal(&self, signal: &str) {
        let status = Command::new("sh")
            .args(["-c", "kill -s \"$0\" \"$1\"", signal, &self.id().to_string()])
            .status();
        assert!(status.expect("sh starts").success(), "the program has ended already");
    }

    /// Waits for its end.
    #[track_caller]
    pub fn wait(mut self) -> Ran {
        wait_until("the program's end", || !matches!(self.child.try_wait(), Ok(None)));
        let text = |file: &mut File| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .expect("its output is readable");
            String::from_utf8_lossy(&bytes).into_owned()
        };
        Ran {
            status: self.child.wait().expect("it has ended"),
            stdout: text(&mut self.stdout),
            stderr: text(&mut self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It has usually ended by itself.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The files in `folder`'s `roctap-out` whose names end in `suffix`, by name.
pub fn outputs(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let files = folder
        .join("roctap-out")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut files: Vec<PathBuf> =
        files.filter(|path| path.to_string_lossy().ends_with(suffix)).collect();
    files.sort();
    files
}

/// The one trace in `folder`'s `roctap-out`.
#[track_caller]
pub fn trace(folder: &Path) -> PathBuf {
    let [trace] = outputs(folder, ".pftrace").try_into().expect("exactly one trace");
    trace
}
