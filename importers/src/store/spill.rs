//! Bytes that move from memory to an anonymous temporary file once they are many.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Error;

const MOST_IN_MEMORY: usize = 256 << 10;

/// A failure to write is kept for the first read, so that adding a record cannot fail.
#[derive(Default)]
pub(crate) struct Spill {
    file: Option<File>,
    in_file: u64,
    tail: Vec<u8>,
    failure: Option<io::Error>,
}

/// Each process of a recording holds a few, and the usual limit of 1,024 is too low for a large job.
fn temporary_file() -> io::Result<File> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    tempfile::tempfile()
}

impl Spill {
    pub(crate) fn len(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) {
        if self.tail.len() + bytes.len() <= MOST_IN_MEMORY {
            return self.tail.extend_from_slice(bytes);
        }
        if self.failure.is_none() {
            self.failure = self.write(bytes).err();
        }
        self.in_file = self.len() + bytes.len() as u64;
        self.tail.clear();
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(temporary_file()?),
        };
        file.write_all(&self.tail)?;
        file.write_all(bytes)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.failure.as_ref().map_or(Ok(()), |failure| {
            Err(Error::Temporary { cause: io::Error::new(failure.kind(), failure.to_string()) })
        })
    }

    pub(crate) fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Error> {
        self.check()?;
        let from_file = self.in_file.saturating_sub(offset).min(into.len() as u64);
        let (from_file, from_tail) = into.split_at_mut(from_file as usize);
        if let Some(file) = &self.file {
            file.read_exact_at(from_file, offset).map_err(|cause| Error::Temporary { cause })?;
        }
        let start = offset.saturating_sub(self.in_file) as usize;
        from_tail.copy_from_slice(&self.tail[start..start + from_tail.len()]);
        Ok(())
    }
}
