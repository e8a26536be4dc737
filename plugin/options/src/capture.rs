//! How `roctap capture` reaches a paused process.
//!
//! The plugin maps a small memory file, which another process opens through `/proc/PID/fd`. The
//! kernel lets only the owner do that, and nothing is left behind. The file holds one native
//! 64-bit number: the nanoseconds requested, which the plugin sets to 0 as it opens the window.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

/// The name of the memory file of the process that knows itself as `pid`.
pub fn file_name(pid: u32) -> String {
    format!("roctap-capture-{pid}")
}

/// Why no window was opened.
#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    /// The process cannot be looked at.
    #[error("cannot reach process {0}: {1}")]
    Unreachable(u32, io::Error),
    /// It has no memory file of ours.
    #[error(
        "process {0} is not waiting for a capture: start it with `roctap run --paused`, name the process that uses the GPU, and wait until it has begun to"
    )]
    NotListening(u32),
    /// It did not take the request.
    #[error("process {0} did not answer; is it stopped?")]
    NoAnswer(u32),
}

/// Opens a window of `length` in process `pid`, and returns when it is open.
pub fn request_capture(pid: u32, length: Duration) -> Result<(), CaptureError> {
    let unreachable = |error: io::Error| CaptureError::Unreachable(pid, error);
    let file = find(pid).map_err(unreachable)?.ok_or(CaptureError::NotListening(pid))?;
    let nanos = u64::try_from(length.as_nanos()).unwrap_or(u64::MAX);
    file.write_all_at(&nanos.to_ne_bytes(), 0).map_err(unreachable)?;
    let asked = Instant::now();
    let mut request = [0; 8];
    while asked.elapsed() < Duration::from_secs(5) {
        file.read_exact_at(&mut request, 0).map_err(unreachable)?;
        if request == [0; 8] {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    file.write_all_at(&[0; 8], 0).map_err(unreachable)?;
    Err(CaptureError::NoAnswer(pid))
}

fn find(pid: u32) -> io::Result<Option<File>> {
    // In a container the process has another id, and a forked child also holds its parent's file.
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let own_pid = status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last()?.parse().ok());
    let wanted = format!("/memfd:{} (deleted)", file_name(own_pid.unwrap_or(pid)));
    for descriptor in fs::read_dir(format!("/proc/{pid}/fd"))? {
        let path = descriptor?.path();
        match fs::read_link(&path) {
            Ok(target) if target.as_os_str() == wanted.as_str() => {
                return File::options().read(true).write(true).open(path).map(Some);
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}
