//! A window that slides over a file's content, unpacked and, for text, decoded.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::Error;

/// Small enough to stay in the processor's cache.
const WINDOW_BYTES: usize = 256 << 10;
const LARGEST_RECORD_BYTES: usize = 32 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Is told how many bytes of the input have been read.
pub(crate) type Progress<'a> = &'a dyn Fn(u64);

pub(crate) struct Input<'a> {
    pub(crate) path: &'a Path,
    reader: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The bytes and lines that precede the buffer.
    bytes_before: u64,
    lines_before: u64,
    torn: Rc<Cell<bool>>,
    carriage_returns_end_lines: bool,
}

impl<'a> Input<'a> {
    pub(crate) fn binary(path: &'a Path, progress: Progress<'a>) -> Result<Self, Error> {
        let failed = |error| Error::file(path, error);
        let file = File::open(path).map_err(failed)?;
        let mut file = BufReader::with_capacity(32 << 10, Reporting { file, bytes: 0, progress });
        let torn = Rc::default();
        let reader: Box<dyn Read> = if file.fill_buf().map_err(failed)?.starts_with(&GZIP_MAGIC) {
            Box::new(UpToTear { inner: MultiGzDecoder::new(file), torn: Rc::clone(&torn) })
        } else {
            Box::new(file)
        };
        let buffer = vec![0; WINDOW_BYTES];
        Ok(Self {
            path,
            reader,
            buffer,
            start: 0,
            end: 0,
            bytes_before: 0,
            lines_before: 0,
            torn,
            carriage_returns_end_lines: false,
        })
    }

    /// UTF-8, or the encoding that a byte-order mark names.
    pub(crate) fn text(path: &'a Path, progress: Progress<'a>) -> Result<Self, Error> {
        let input = Self::binary(path, progress)?;
        let mut decoder = DecodeReaderBytesBuilder::new();
        let reader = Box::new(decoder.utf8_passthru(true).strip_bom(true).build(input.reader));
        Ok(Self { reader, ..input })
    }

    /// For a format that has a reader of its own.
    pub(crate) fn into_reader(self) -> impl BufRead + use<'a> {
        BufReader::new(self.reader)
    }

    /// What has been read but not consumed.
    #[inline]
    pub(crate) fn window(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub(crate) fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Widens the window. Returns `false` at the end of the file.
    pub(crate) fn extend(&mut self) -> Result<bool, Error> {
        self.lines_before = self.line_at(0) - 1;
        self.bytes_before += self.start as u64;
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.end >= LARGEST_RECORD_BYTES {
            let (byte, limit) = (self.position(), LARGEST_RECORD_BYTES >> 20);
            return Err(Error::file(
                self.path,
                format!("the record at byte {byte} is longer than {limit} MiB"),
            ));
        }
        self.buffer.resize(WINDOW_BYTES.max(2 * self.end), 0);
        let before = self.end;
        while self.end < self.buffer.len() {
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(bytes) => self.end += bytes,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::file(self.path, error)),
            }
        }
        if self.carriage_returns_end_lines {
            self.mend_line_ends(before);
        }
        Ok(self.end > before)
    }

    /// From here on, reads a carriage return as the end of a line, if the window has no other.
    /// Excel's "Macintosh" format ends lines so.
    pub(crate) fn accept_carriage_returns(&mut self) {
        if !self.window().trim_ascii_end().contains(&b'\n') && !self.window().ends_with(b"\r\n") {
            self.carriage_returns_end_lines = true;
            self.mend_line_ends(self.start);
        }
    }

    fn mend_line_ends(&mut self, from: usize) {
        self.buffer[from..self.end]
            .iter_mut()
            .filter(|byte| **byte == b'\r')
            .for_each(|byte| *byte = b'\n');
    }

    /// Widens the window to `bytes`. Returns `false` if the file ends first.
    pub(crate) fn fill(&mut self, bytes: usize) -> Result<bool, Error> {
        while self.window().len() < bytes {
            if !self.extend()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Replaces a part of the window.
    pub(crate) fn replace(&mut self, part: std::ops::Range<usize>, with: &[u8]) {
        self.end = self.end - part.len() + with.len();
        self.buffer.splice(self.start + part.start..self.start + part.end, with.iter().copied());
    }

    /// The window's place in the content.
    pub(crate) fn position(&self) -> u64 {
        self.bytes_before + self.start as u64
    }

    /// The line, from 1, of a byte of the window.
    pub(crate) fn line_at(&self, offset: usize) -> u64 {
        let before = &self.buffer[..self.start + offset];
        self.lines_before + memchr::memchr_iter(b'\n', before).count() as u64 + 1
    }

    /// Whether the gzip stream ended early.
    pub(crate) fn is_torn(&self) -> bool {
        self.torn.get()
    }
}

/// Reads files in turn, with one progress for all.
pub(crate) fn for_each_file(
    paths: &[PathBuf],
    progress: Progress<'_>,
    mut read: impl FnMut(&Path, Progress<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut done = 0;
    for path in paths {
        read(path, &|bytes| progress(done + bytes))?;
        done += path.metadata().map_or(0, |metadata| metadata.len());
    }
    Ok(())
}

/// The warning for a file that ends in the middle of a record.
pub(crate) fn cut_off(path: &Path, place: impl std::fmt::Display) -> String {
    format!(
        "{}: the file is cut off {place}; the whole records before that are kept",
        path.display()
    )
}

struct Reporting<'a> {
    file: File,
    bytes: u64,
    progress: Progress<'a>,
}

impl Read for Reporting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read(buffer)?;
        self.bytes += bytes as u64;
        (self.progress)(self.bytes);
        Ok(bytes)
    }
}

/// Makes an early end an ordinary one, so that no reader above it drops what it holds.
struct UpToTear<R> {
    inner: R,
    torn: Rc<Cell<bool>>,
}

impl<R: Read> Read for UpToTear<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.inner.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.torn.set(true);
                Ok(0)
            }
            result => result,
        }
    }
}
