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

/// The library folders of the Python packages that bundle ROCm.
fn bundled_folders(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let pythons = ["lib", "lib64"].map(|lib| matching(&prefix.join(lib), "python3*"));
    let bundles = ["torch", "_rocm_sdk_core"].into_iter().flat_map(|package| {
        ["site-packages", "dist-packages"].map(|packages| format!("{packages}/{package}/lib"))
    });
    bundles
        .flat_map(move |bundle| {
            pythons.concat().into_iter().map(move |python| python.join(&bundle))
        })
        .filter(|folder| folder.is_dir())
}

/// Where an SDK may be, best first. A Python environment's comes before the system's, since its
/// PyTorch will load that one. Folders are listed only when they are reached.
pub(crate) fn folders(program: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let variable =
        |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let chosen = variable("ROCM_PATH").map(|root| [root.join("lib"), root.join("lib64")]);
    let user_site = variable("HOME").map(|home| home.join(".local"));
    let prefixes =
        [program.and_then(prefix_of), variable("VIRTUAL_ENV"), variable("CONDA_PREFIX"), user_site];
    let searched: Vec<PathBuf> =
        variable("LD_LIBRARY_PATH").iter().flat_map(env::split_paths).collect();
    let versions = std::iter::once_with(|| matching(Path::new("/opt"), "rocm-[0-9]*/lib"));
    (chosen.into_iter().flatten())
        .chain(prefixes.into_iter().flatten().flat_map(|prefix| bundled_folders(&prefix)))
        .chain(searched)
        .chain(["/opt/rocm/lib".into()])
        .chain(versions.flatten().rev())
        .chain(["/usr/lib64", "/usr/lib/x86_64-linux-gnu"].map(PathBuf::from))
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
