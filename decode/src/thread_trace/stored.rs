//! Records that are written once and read in order: in memory if few, else in a temporary file.

use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::SpooledTempFile;

const IN_MEMORY_BYTES: usize = 2 << 20;
const BUFFER_BYTES: usize = 64 << 10;

pub(super) type Writer = BufWriter<SpooledTempFile>;

/// A part of a file that others may share. Reading it shortens it.
#[derive(Clone)]
pub(super) struct Stored {
    file: Arc<Mutex<SpooledTempFile>>,
    bytes: Range<u64>,
}

impl Stored {
    pub(super) fn writer() -> Writer {
        BufWriter::with_capacity(BUFFER_BYTES, SpooledTempFile::new(IN_MEMORY_BYTES))
    }

    pub(super) fn new(writer: Writer) -> io::Result<Self> {
        let mut file = writer.into_inner()?;
        Ok(Self { bytes: 0..file.stream_position()?, file: Arc::new(Mutex::new(file)) })
    }

    pub(super) fn reader(&self) -> impl Read + use<> {
        BufReader::with_capacity(BUFFER_BYTES, self.clone())
    }

    pub(super) fn move_behind(&mut self, other: &Self) -> io::Result<()> {
        if !Arc::ptr_eq(&self.file, &other.file) {
            let mut file = other.file.lock().unwrap_or_else(PoisonError::into_inner);
            let start = file.seek(SeekFrom::End(0))?;
            let end = start + io::copy(&mut self.reader(), &mut *file)?;
            *self = Self { file: Arc::clone(&other.file), bytes: start..end };
        }
        Ok(())
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.bytes.start))?;
        let bytes = (&mut *file).take(self.bytes.end - self.bytes.start).read(buffer)?;
        self.bytes.start += bytes as u64;
        Ok(bytes)
    }
}
