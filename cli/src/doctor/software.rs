//! The libraries that tracing needs.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::{Object, ObjectSymbol, ReadCache};
use roctap_decode::Decoder;

use super::finding::Finding;
use super::{PYTHON, probe};
use crate::{libraries, rocm};

pub(super) fn system() -> Finding {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let name = name.unwrap_or("unknown system").trim_matches('"');
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    Finding::works("roctap", format!("{} on {name}, Linux {kernel}", env!("CARGO_PKG_VERSION")))
}

pub(super) fn plugin() -> Finding {
    match libraries::PLUGIN.path().and_then(|path| probe::ask("load", &path, |_| {}).map(|_| path))
    {
        Ok(path) => Finding::works("plugin", path.display()),
        Err(error) => {
            let fix = "set XDG_CACHE_HOME to a folder of your own from which programs may run";
            Finding::fails("plugin", format!("{error:#}"), fix)
        }
    }
}

/// The file of a library in a folder. PyTorch's wheels drop the version suffix, and ROCm's the link
/// without one.
fn library_in(folder: &Path, name: &str) -> Option<PathBuf> {
    rocm::matching(folder, &format!("{name}.so*")).into_iter().find(|path| path.is_file())
}

pub(super) fn sdk() -> Finding {
    let sdk = match rocm::find(Some(PYTHON.as_ref())) {
        Ok(sdk) => sdk,
        Err(error) => {
            let error = error.to_string();
            let (seen, fix) =
                error.split_once('\n').unwrap_or((&error, "install ROCm 7.0 or later"));
            return Finding::fails("SDK", seen, fix);
        }
    };
    let library = library_in(&sdk.folder, "librocprofiler-sdk").unwrap_or(sdk.folder.clone());
    let version = match probe::ask("sdk-version", &library, |_| {}) {
        Ok(answer) => answer.stdout,
        Err(error) => {
            let fix = format!("install what `ldd {}` lacks, or reinstall ROCm", library.display());
            return Finding::fails("SDK", format!("{error:#}"), fix);
        }
    };
    let seen = format!("rocprofiler-sdk {version} in {}", sdk.folder.display());
    if !version.starts_with("1.") {
        Finding::fails(
            "SDK",
            seen,
            "use a ROCm with version 1.x, that is 7.0 or later; set ROCM_PATH to it",
        )
    } else if sdk.roctx().is_none() {
        Finding::optional("SDK", seen, "for ROCTx ranges, install rocprofiler-sdk-roctx")
    } else {
        Finding::works("SDK", seen)
    }
}

/// Each HIP runtime once. A program may use any of them: PyTorch brings its own.
pub(super) fn hip_runtimes(folders: &[PathBuf]) -> Vec<PathBuf> {
    let found =
        folders.iter().filter_map(|folder| library_in(folder, "libamdhip64")?.canonicalize().ok());
    let mut seen = HashSet::new();
    found.filter(|path| seen.insert(path.clone())).collect()
}

/// A runtime that was built without rocprofiler-register never loads a tool.
fn registers(runtime: &Path) -> Result<bool> {
    let file = ReadCache::new(File::open(runtime)?);
    let wanted = "rocprofiler_register_library_api_table";
    Ok(object::File::parse(&file)?.dynamic_symbols().any(|symbol| symbol.name() == Ok(wanted)))
}

pub(super) fn check_runtimes(runtimes: &[PathBuf]) -> Vec<Finding> {
    const FIX: &str = "install AMD's HIP runtime, or a PyTorch built for ROCm 7.0 or later";
    let check = |(index, runtime): (usize, &PathBuf)| {
        let seen = match registers(runtime) {
            Ok(true) => return Finding::works("HIP", runtime.display()),
            Ok(false) => {
                "lacks rocprofiler-register, so programs that use it are not traced".into()
            }
            Err(error) => format!("cannot be read: {error}"),
        };
        // An old runtime that merely lies about on the machine does no harm.
        let is_likely_used = index == 0 || runtime.iter().any(|part| part == "torch");
        let finding = if is_likely_used { Finding::fails } else { Finding::optional };
        finding("HIP", format!("{} {seen}", runtime.display()), FIX)
    };
    match runtimes {
        [] => vec![Finding::fails("HIP", "found no libamdhip64.so", FIX)],
        _ => runtimes.iter().enumerate().map(check).collect(),
    }
}

pub(super) fn comgr(folders: &[PathBuf]) -> Finding {
    let fix = "to see the instructions of PC samples and thread traces, install ROCm's comgr";
    let Some(path) = folders.iter().find_map(|folder| library_in(folder, "libamd_comgr")) else {
        return Finding::optional("comgr", "found no libamd_comgr.so", fix);
    };
    match probe::ask("load", &path, |_| {}) {
        Ok(_) => Finding::works("comgr", path.display()),
        Err(error) => Finding::optional("comgr", format!("{error:#}"), fix),
    }
}

pub(super) fn decoder() -> Finding {
    let named: Vec<PathBuf> =
        std::env::var_os("ROCTAP_ATT_LIBRARY_PATH").into_iter().map(Into::into).collect();
    match Decoder::find(&named) {
        Ok(decoder) => Finding::works("decoder", decoder.path().display()),
        Err(error) => {
            let fix = "for --att, install it and set ROCTAP_ATT_LIBRARY_PATH to its folder";
            let error = error.to_string();
            Finding::optional(
                "decoder",
                error.split("; ").take(2).collect::<Vec<_>>().join("\n"),
                fix,
            )
        }
    }
}
