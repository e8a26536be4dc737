//! A code object's ELF bytes, in memory or left in their file.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use super::FileRange;

pub(super) type Bytes = gimli::EndianArcSlice<gimli::LittleEndian>;

/// A code object's ELF bytes. Cheap to copy.
///
/// Made from a slice, it holds a copy. Made from a [`FileRange`], it notes which file that is and
/// reads the parts that are needed when they are needed.
#[derive(Clone)]
pub struct Image(pub(super) Held);

#[derive(Clone)]
pub(super) enum Held {
    Memory(Arc<[u8]>),
    File(Arc<InFile>),
}

/// It is neither mapped nor kept open: a program may truncate it, and needs its descriptors.
pub(super) struct InFile {
    pub(super) range: FileRange,
    stamp: Option<Stamp>,
}

/// Tells a file from one that has taken its place, as a kernel compiled at run time does.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), bytes: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl From<&[u8]> for Image {
    fn from(bytes: &[u8]) -> Self {
        Self(Held::Memory(bytes.into()))
    }
}

impl From<Vec<u8>> for Image {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Held::Memory(bytes.into()))
    }
}

impl From<Arc<[u8]>> for Image {
    fn from(bytes: Arc<[u8]>) -> Self {
        Self(Held::Memory(bytes))
    }
}

impl From<FileRange> for Image {
    fn from(range: FileRange) -> Self {
        let stamp = range.path.metadata().ok().filter(Metadata::is_file).as_ref().map(Stamp::of);
        Self(Held::File(Arc::new(InFile { range, stamp })))
    }
}

impl Image {
    /// Writes all of it. Fails if its file has gone or changed.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        match &self.0 {
            Held::Memory(bytes) => out.write_all(bytes),
            Held::File(part) => {
                let mut file = part.open()?;
                file.seek(SeekFrom::Start(part.range.offset))?;
                io::copy(&mut file.take(part.len()), out).map(drop)
            }
        }
    }

    /// Its size in bytes.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> u64 {
        match &self.0 {
            Held::Memory(bytes) => bytes.len() as u64,
            Held::File(part) => part.len(),
        }
    }

    /// Up to `bytes` bytes from `offset` on.
    pub(super) fn part(&self, offset: u64, bytes: u64) -> Option<Bytes> {
        let bytes = bytes.min(self.len().checked_sub(offset)?) as usize;
        match &self.0 {
            Held::Memory(all) => {
                let all = Bytes::new(Arc::clone(all), gimli::LittleEndian);
                Some(all.range(offset as usize..offset as usize + bytes))
            }
            Held::File(part) => {
                let mut read: Arc<[u8]> = std::iter::repeat_n(0, bytes).collect();
                let position = part.range.offset.checked_add(offset)?;
                part.open().ok()?.read_exact_at(Arc::get_mut(&mut read)?, position).ok()?;
                Some(Bytes::new(read, gimli::LittleEndian))
            }
        }
    }
}

impl InFile {
    pub(super) fn open(&self) -> io::Result<File> {
        let stamp = self.stamp.ok_or(io::ErrorKind::NotFound)?;
        let file = File::open(&self.range.path)?;
        if Stamp::of(&file.metadata()?) != stamp {
            return Err(io::Error::other("the file has changed since it was loaded"));
        }
        Ok(file)
    }

    pub(super) fn len(&self) -> u64 {
        let rest = self.stamp.map_or(0, |stamp| stamp.bytes).saturating_sub(self.range.offset);
        self.range.bytes.map_or(rest, |bytes| bytes.min(rest))
    }
}
