//! What all files of a run share: the disk guard, and the budget of `--keep`.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::{Error, OutputOptions};

pub(crate) struct Folder {
    min_free: Option<u64>,
    /// The bytes that must stay free, settled at the first write.
    floor: OnceLock<u64>,
    keep: Option<u64>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// This run's finished files with their sizes, oldest first. No other file is ever deleted.
    finished: VecDeque<(PathBuf, u64)>,
    bytes: u64,
    deleted: u64,
}

impl Folder {
    pub(crate) fn new(options: &OutputOptions) -> Self {
        Self {
            min_free: options.min_free.map(|size| size.0),
            floor: OnceLock::new(),
            keep: options.keep.map(|size| size.0),
            ledger: Mutex::default(),
        }
    }

    /// Refuses a write to `directory` that would leave too little for the job.
    pub(crate) fn guard(&self, directory: &Path, bytes: u64) -> Result<(), Error> {
        let disk =
            rustix::fs::statvfs(directory).map_err(|cause| Error::at(directory)(cause.into()))?;
        let (size, free) = (
            disk.f_blocks.saturating_mul(disk.f_frsize),
            disk.f_bavail.saturating_mul(disk.f_frsize),
        );
        let floor =
            *self.floor.get_or_init(|| self.min_free.unwrap_or((size / 20).min(free / 10 * 9)));
        // Some network file systems report no size at all.
        if size > 0 && free.saturating_sub(bytes) < floor {
            return Err(Error::DiskNearlyFull { path: directory.to_owned(), floor });
        }
        Ok(())
    }

    /// Counts bytes that are about to be written, and deletes the oldest files to make room.
    pub(crate) fn spend(&self, bytes: u64) {
        let Some(keep) = self.keep else { return };
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.bytes += bytes;
        while ledger.bytes > keep
            && let Some((path, size)) = ledger.finished.pop_front()
        {
            // The user may have moved it away, which is just as good.
            let _ = std::fs::remove_file(path);
            ledger.bytes -= size;
            ledger.deleted += 1;
        }
    }

    /// Lets `--keep` delete a file.
    pub(crate) fn finish(&self, path: PathBuf, size: u64) {
        if self.keep.is_some() {
            self.ledger
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .finished
                .push_back((path, size));
        }
    }

    pub(crate) fn deleted(&self) -> u64 {
        self.ledger.try_lock().map_or(0, |ledger| ledger.deleted)
    }
}
