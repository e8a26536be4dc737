//! Finds rocprofiler-sdk.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

/// A folder of libraries that holds the SDK.
#[derive(Clone, Debug)]
pub(crate) struct Sdk {
    pub(crate) folder: PathBuf,
}

impl Sdk {
    /// The SDK's ROCTx library. PyTorch bundles its libraries without their version suffixes.
    pub(crate) fn roctx(&self) -> Option<PathBuf> {
        ["librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so"]
            .into_iter()
            .map(|name| self.folder.join(name))
            .find(|path| path.exists())
    }
}

pub(crate) fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&root.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

/// The prefix of the installation that `program` would be run from.
fn prefix_of(program: &Path) -> Option<PathBuf> {
    let search = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&search)
        .map(|folder| folder.join(program))
        .chain([program.to_owned()])
        .find(|path| path.is_file())?;
    Some(std::path::absolute(found).ok()?.parent()?.parent()?.to_owned())
}

/// Where an SDK may be, best first. A Python environment's comes before the system's, since its
/// PyTorch will load that one.
pub(crate) fn folders(program: Option<&Path>) -> Vec<PathBuf> {
    let variable =
        |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let mut folders: Vec<PathBuf> = variable("ROCM_PATH")
        .iter()
        .flat_map(|root| [root.join("lib"), root.join("lib64")])
        .collect();
    let user_site = variable("HOME").map(|home| home.join(".local"));
    for prefix in
        [program.and_then(prefix_of), variable("VIRTUAL_ENV"), variable("CONDA_PREFIX"), user_site]
            .into_iter()
            .flatten()
    {
        folders.extend(["torch", "_rocm_sdk_core"].iter().flat_map(|package| {
            matching(&prefix, &format!("lib*/python3*/*-packages/{package}/lib"))
        }));
    }
    folders.extend(variable("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
    folders.push("/opt/rocm/lib".into());
    folders.extend(matching(Path::new("/opt"), "rocm-[0-9]*/lib").into_iter().rev());
    folders.extend(["/usr/lib64", "/usr/lib/x86_64-linux-gnu"].map(PathBuf::from));
    folders
}

/// The SDK that `program` is likely to use. The error says what is missing.
pub(crate) fn find(program: Option<&Path>) -> Result<Sdk> {
    let mut too_old = None;
    for folder in folders(program) {
        let has = |suffix: &str| folder.join(format!("librocprofiler-sdk.so{suffix}")).exists();
        if has(".1") || (has("") && !has(".0")) {
            return Ok(Sdk { folder: std::path::absolute(folder)? });
        }
        too_old = too_old.or(has(".0").then_some(folder));
    }
    if let Some(folder) = too_old {
        bail!(
            "the rocprofiler-sdk in {} is older than 1.0; roctap needs ROCm 7.0 or later (set ROCM_PATH to one)",
            folder.display()
        );
    }
    let rocm_path = env::var_os("ROCM_PATH")
        .map_or("ROCM_PATH (not set)".to_owned(), |path| format!("ROCM_PATH ({})", path.display()));
    bail!(
        "found no rocprofiler-sdk (librocprofiler-sdk.so.1) in {rocm_path}, /opt/rocm, the Python environment or the library path.\n\
         Install ROCm 7.0 or later with its rocprofiler-sdk package, or set ROCM_PATH. `roctap demo` needs no ROCm."
    )
}
