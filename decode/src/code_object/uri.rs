//! The URIs by which the HSA loader says where a code object's bytes are.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// Where a code object's bytes are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In a file.
    File(FileRange),
    /// In a process's memory, which may be freed once the load callback has returned.
    Memory {
        /// The process.
        pid: u32,
        /// The first byte.
        address: u64,
        /// The length.
        bytes: u64,
    },
}

/// A part of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileRange {
    /// The file.
    pub path: PathBuf,
    /// The first byte.
    pub offset: u64,
    /// The length; `None` for the rest of the file.
    pub bytes: Option<u64>,
}

impl Storage {
    /// Reads `file://PATH[#offset=N&size=N]` or `memory://PID#offset=N&size=N`, and nothing else.
    pub fn parse(uri: &str) -> Option<Self> {
        let (scheme, rest) = uri.split_once("://")?;
        let (place, range) = rest.split_once(['#', '?']).unwrap_or((rest, ""));
        let (mut offset, mut bytes) = (None, None);
        for (key, value) in range.split('&').filter_map(|pair| pair.split_once('=')) {
            match key {
                "offset" => offset = Some(c_number(value)?),
                "size" => bytes = Some(c_number(value)?),
                _ => {}
            }
        }
        match scheme {
            "file" if !place.is_empty() => {
                let path = percent_encoding::percent_decode_str(place).collect();
                let path = OsString::from_vec(path).into();
                Some(Self::File(FileRange { path, offset: offset.unwrap_or(0), bytes }))
            }
            "memory" => {
                Some(Self::Memory { pid: place.parse().ok()?, address: offset?, bytes: bytes? })
            }
            _ => None,
        }
    }
}

impl FileRange {
    /// All of a file.
    pub fn whole(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), offset: 0, bytes: None }
    }
}

/// A C integer literal: hexadecimal, octal or decimal.
fn c_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
