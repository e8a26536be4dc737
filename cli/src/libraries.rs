//! The shared libraries inside the command, and the private folder that they are unpacked to.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rustix::fs::StatVfsMountFlags;

/// One of the libraries.
#[derive(Clone, Copy)]
pub(crate) struct Library {
    name: &'static str,
    bytes: &'static [u8],
}

macro_rules! embedded {
    ($name:literal) => {
        Library {
            name: $name,
            bytes: include_bytes!(concat!(env!("ROCTAP_LIBRARIES"), "/", $name)),
        }
    };
}

pub(crate) static PLUGIN: Library = embedded!("libroctap.so");
pub(crate) static ROCTX: Library = embedded!("libroctap_roctx.so");
pub(crate) static UCX: Library = embedded!("libroctap_ucx.so");
pub(crate) static STAND_IN_SDK: Library = embedded!("libroctap_sim_sdk.so");

/// The home comes first: other nodes often share it, and nothing cleans it during a long job.
fn candidates() -> Vec<PathBuf> {
    let folder =
        |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let own = [
        folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache"))),
        folder("XDG_RUNTIME_DIR"),
    ];
    let shared =
        [folder("TMPDIR"), Some("/var/tmp".into()), Some("/tmp".into()), Some("/dev/shm".into())];
    let user = rustix::process::geteuid().as_raw();
    let own = own.into_iter().flatten().map(|path| path.join("roctap"));
    own.chain(shared.into_iter().flatten().map(|path| path.join(format!("roctap-{user}"))))
        .collect()
}

impl Library {
    /// The library as a file.
    pub(crate) fn path(&self) -> Result<PathBuf> {
        let mut failures = String::new();
        for root in candidates() {
            match self.unpack(&root) {
                Ok(path) => return Ok(path),
                Err(error) => failures += &format!("\n  {}: {error}", root.display()),
            }
        }
        bail!("found no folder for {}; set XDG_CACHE_HOME to one of your own{failures}", self.name)
    }

    /// Safe for many ranks at once: the file gets its name only when it is whole.
    fn unpack(&self, root: &Path) -> Result<PathBuf> {
        ensure!(
            !root.to_string_lossy().contains([':', ' ']),
            "a library list cannot hold a path with a colon or space"
        );
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700).create(root)?;
        let found = fs::symlink_metadata(root)?;
        ensure!(
            found.is_dir()
                && found.uid() == rustix::process::geteuid().as_raw()
                && found.mode() & 0o022 == 0,
            "others can write to it"
        );
        ensure!(
            !rustix::fs::statvfs(root)?.f_flag.contains(StatVfsMountFlags::NOEXEC),
            "mounted noexec"
        );

        let folder =
            root.join(concat!(env!("CARGO_PKG_VERSION"), "-", env!("ROCTAP_LIBRARIES_HASH")));
        let path = folder.join(self.name);
        let is_whole = || path.metadata().is_ok_and(|file| file.len() == self.bytes.len() as u64);
        if !is_whole() {
            private.create(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(self.bytes)?;
            // On NFS, replacing a library that another node has loaded would pull it from under that job.
            if let Err(taken) = file.persist_noclobber(&path)
                && !is_whole()
            {
                taken.file.persist(&path)?;
            }
        }
        Ok(path)
    }
}
