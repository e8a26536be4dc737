//! What the doctor does to other people's libraries. It runs in a child, which may crash or hang.

#![expect(unsafe_code, reason = "calls the SDK, HIP and ROCTx")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Subcommand;
use roctap_sdk::Library;

/// The text of the self-test's range.
pub(super) const RANGE: &CStr = c"roctap self-test";
/// Large enough that HIP gives the copy to a DMA engine.
pub(super) const BYTES: usize = 64 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Subcommand)]
pub(super) enum Probe {
    /// Loads a library
    #[command(hide = true)]
    Load { library: PathBuf },
    /// Prints the SDK's version
    #[command(hide = true)]
    SdkVersion { library: PathBuf },
    /// Fills a buffer on the first GPU and reads it back
    #[command(hide = true)]
    UseGpu { library: PathBuf },
}

/// What a child wrote.
pub(super) struct Answer {
    pub(super) stdout: String,
    pub(super) stderr: String,
}

/// Runs the probe of this name in a child. `prepare` may put arguments in front of the probe's.
pub(super) fn ask(
    name: &str,
    library: &Path,
    prepare: impl FnOnce(&mut Command),
) -> Result<Answer> {
    let mut files = [tempfile::tempfile()?, tempfile::tempfile()?];
    let mut command = Command::new(std::env::current_exe()?);
    // The user's settings would narrow the self-test, or send it to a collector.
    for (variable, _) in std::env::vars_os() {
        if variable.as_encoded_bytes().starts_with(b"ROCTAP_") {
            command.env_remove(variable);
        }
    }
    prepare(&mut command);
    command.args(["doctor", name]).arg(library).stdin(Stdio::null());
    let mut child = command.stdout(files[0].try_clone()?).stderr(files[1].try_clone()?).spawn()?;
    let started = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if started.elapsed() > TIME_LIMIT {
            // One that is stuck in the driver may never end, so it is not waited for.
            child.kill()?;
            bail!("no answer within {} s", TIME_LIMIT.as_secs());
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    let [stdout, stderr] = files.each_mut().map(|file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.take(1 << 14).read_to_end(&mut bytes))?;
        anyhow::Ok(String::from_utf8_lossy(&bytes).trim().replace("roctap: error: ", ""))
    });
    let answer = Answer { stdout: stdout?, stderr: stderr? };
    match status.code() {
        Some(0) => Ok(answer),
        Some(_) if !answer.stderr.is_empty() => bail!("{}", answer.stderr),
        _ => bail!("ended with {status}\n{}", answer.stderr),
    }
}

/// Calls a C function that returns 0 for success. The caller vouches for types and arguments.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        let function: unsafe extern "C" fn($($type),*) -> c_int =
            $library.function(&std::ffi::CString::new(name)?).with_context(|| format!("no {name}"))?;
        let status = function($($argument),*);
        ensure!(status == 0, "{name} failed with error {status}");
    }};
}

fn load(path: &Path) -> Result<Library> {
    // SAFETY: running the library's initialisers is what this process is for.
    unsafe { Library::open(path) }.map_err(|message| anyhow!(message))
}

impl Probe {
    pub(super) fn run(&self) -> Result<()> {
        match self {
            Self::Load { library } => load(library).map(drop),
            Self::SdkVersion { library } => print_sdk_version(&load(library)?),
            Self::UseGpu { library } => use_gpu(&load(library)?),
        }
    }
}

fn print_sdk_version(sdk: &Library) -> Result<()> {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: the types are those of rocprofiler.h, and each pointer is valid for its write.
    unsafe {
        call!(sdk, rocprofiler_get_version(&mut major => &mut u32, &mut minor => &mut u32, &mut patch => &mut u32));
    }
    println!("{major}.{minor}.{patch}");
    Ok(())
}

/// HIP fills memory with a kernel of its own, so this needs no compiler.
fn use_gpu(hip: &Library) -> Result<()> {
    const FILL: u8 = 0x5a;
    const DEVICE_TO_HOST: c_int = 2;
    let roctx = load(
        &crate::rocm::find(Some(super::PYTHON.as_ref()))?.roctx().context("no ROCTx library")?,
    )?;
    let (mut device, mut version) = (std::ptr::null_mut(), 0);
    let mut host = vec![0u8; BYTES];
    // SAFETY: the types are those of hip_runtime_api.h and roctx.h, and both buffers hold BYTES.
    unsafe {
        call!(hip, hipRuntimeGetVersion(&mut version => &mut c_int));
        call!(hip, hipMalloc(&mut device => &mut *mut c_void, BYTES => usize));
        call!(roctx, roctxRangePushA(RANGE.as_ptr() => *const c_char));
        call!(hip, hipMemset(device => *mut c_void, FILL.into() => c_int, BYTES => usize));
        call!(hip, hipMemcpy(host.as_mut_ptr() => *mut u8, device => *mut c_void, BYTES => usize, DEVICE_TO_HOST => c_int));
        call!(hip, hipDeviceSynchronize());
        call!(roctx, roctxRangePop());
        call!(hip, hipFree(device => *mut c_void));
    }
    ensure!(host.iter().all(|&byte| byte == FILL), "the GPU's memory was read back wrong");
    println!("HIP {}.{}", version / 10_000_000, version / 100_000 % 100);
    Ok(())
}
