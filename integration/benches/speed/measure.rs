//! Time and memory, of this process and of its children.

#![expect(unsafe_code, reason = "only wait4 tells one child's time and memory")]

use std::hint::black_box;
use std::io::{Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) wall_nanos: f64,
    /// Of all threads.
    pub(crate) cpu_nanos: f64,
    pub(crate) peak_mib: f64,
}

pub(crate) fn folder() -> tempfile::TempDir {
    tempfile::tempdir().expect("a temporary folder")
}

/// The fastest of several runs: other load only ever adds.
pub(crate) fn best(runs: usize, run: impl FnMut() -> Cost) -> Cost {
    let costs = std::iter::repeat_with(run).take(runs);
    costs.min_by(|one, other| one.wall_nanos.total_cmp(&other.wall_nanos)).expect("a run")
}

pub(crate) fn least(runs: usize, run: impl FnMut() -> f64) -> f64 {
    std::iter::repeat_with(run).take(runs).fold(f64::MAX, f64::min)
}

/// What `work` costs this process. The peak is what it adds.
pub(crate) fn of<T>(work: impl FnOnce() -> T) -> Cost {
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).expect("a time");
    let peak_mib = || {
        let status = std::fs::read_to_string("/proc/self/status").expect("procfs");
        let kib = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
        kib.and_then(|kib| kib.parse::<f64>().ok()).expect("a peak") / 1024.0
    };
    std::fs::write("/proc/self/clear_refs", "5").expect("the peak is reset");
    let (peak_before, cpu_before, started) = (peak_mib(), cpu(), Instant::now());
    black_box(work());
    Cost {
        wall_nanos: started.elapsed().as_nanos() as f64,
        cpu_nanos: (cpu() - cpu_before).as_nanos() as f64,
        peak_mib: peak_mib() - peak_before,
    }
}

/// Runs a program that must succeed, and `meanwhile` beside it. Also returns its stderr.
pub(crate) fn of_child(
    command: &mut Command,
    meanwhile: impl FnOnce(&mut Child),
) -> (Cost, String) {
    // A child begins with its parent's peak.
    of(|| ());
    let mut log = tempfile::tempfile().expect("a temporary file");
    let started = Instant::now();
    let mut child =
        command.stderr(log.try_clone().expect("a descriptor")).spawn().expect("the program starts");
    meanwhile(&mut child);
    let mut status = 0;
    // SAFETY: the usage is plain data, and both places are valid for the writes.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &raw mut status, 0, &raw mut usage);
        usage
    };
    let nanos = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    let cost = Cost {
        wall_nanos: started.elapsed().as_nanos() as f64,
        cpu_nanos: nanos(usage.ru_utime) + nanos(usage.ru_stime),
        peak_mib: usage.ru_maxrss as f64 / 1024.0,
    };
    let mut said = String::new();
    log.rewind().and_then(|()| log.read_to_string(&mut said)).expect("the log is text");
    assert_eq!(status, 0, "{command:?}: {said}");
    (cost, said)
}

/// Runs a program that must succeed, and say `words` on stderr.
pub(crate) fn of_command(command: &mut Command, words: &str) -> Cost {
    let (cost, said) = of_child(command.stdout(Stdio::null()), |_| {});
    assert!(said.contains(words), "{command:?} did not say {words:?}: {said}");
    cost
}
