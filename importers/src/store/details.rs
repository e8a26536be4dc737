//! What does not fit a fixed-size row: the text of a range, the arguments of a call.

use std::sync::{LazyLock, Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};
use foldhash::{HashMap, HashSet};
use roctap_timeline::{Argument, Name, Names, StreamId, Value};

use super::spill::Spill;
use crate::Error;
use crate::sdk_names::hexadecimal;

const LENGTH_BITS: u32 = 26;
const PAGE_BYTES: u64 = 4096;
const CACHED_PAGES: u64 = 512;
/// All of ROCm's APIs have under a thousand parameter names.
const MOST_KEYS: usize = 8192;
const LONGEST_KEY: usize = 128;

/// Where a row's details are: an offset and a length.
#[derive(Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct DetailsId(u64);

impl DetailsId {
    pub(crate) const NONE: Self = Self(0);
}

const UNSIGNED: u8 = 0;
const SIGNED: u8 = 1;
const POINTER: u8 = 2;
const TEXT: u8 = 3;
const STREAM: u8 = 4;

/// Precedes each argument; a text follows it, and `number` is its length.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Head {
    kind: u8,
    key: u16,
    number: u64,
}

#[derive(Default)]
pub(crate) struct Details {
    spill: Spill,
    keys: Vec<&'static str>,
    key_indices: HashMap<&'static str, u16>,
    /// The arguments of the call that is being added.
    arguments: Vec<u8>,
}

impl Details {
    pub(crate) fn add_text(&mut self, text: &[u8]) -> DetailsId {
        let text = &text[..text.len().min((1 << LENGTH_BITS) - 1)];
        let id = DetailsId(self.spill.len() << LENGTH_BITS | text.len() as u64);
        self.spill.append(text);
        id
    }

    /// An argument that the SDK has formatted.
    pub(crate) fn formatted_argument(&mut self, key: &str, text: &str) {
        if let Some(pointer) = hexadecimal(text) {
            self.push(key, POINTER, pointer, "");
        } else if let Ok(unsigned) = text.parse() {
            self.push(key, UNSIGNED, unsigned, "");
        } else if let Ok(signed) = text.parse::<i64>() {
            self.push(key, SIGNED, signed.cast_unsigned(), "");
        } else {
            self.text_argument(key, text);
        }
    }

    pub(crate) fn text_argument(&mut self, key: &str, text: &str) {
        self.push(key, TEXT, text.len() as u64, text);
    }

    pub(crate) fn argument(&mut self, key: &str, value: &Value) {
        match value {
            Value::Unsigned(number) => self.push(key, UNSIGNED, *number, ""),
            Value::Signed(number) => self.push(key, SIGNED, number.cast_unsigned(), ""),
            Value::Pointer(number) => self.push(key, POINTER, *number, ""),
            Value::Text(text) => self.text_argument(key, text),
        }
    }

    /// The stream that the call was given.
    pub(crate) fn stream(&mut self, stream: u64) {
        self.push("stream", STREAM, stream, "");
    }

    /// Stores the arguments given since the last time.
    pub(crate) fn end_arguments(&mut self) -> DetailsId {
        let mut arguments = std::mem::take(&mut self.arguments);
        let id = if arguments.is_empty() { DetailsId::NONE } else { self.add_text(&arguments) };
        arguments.clear();
        self.arguments = arguments;
        id
    }

    fn push(&mut self, key: &str, kind: u8, number: u64, text: &str) {
        let key = self.key_indices.get(key).copied().unwrap_or_else(|| {
            let key = lasting(key);
            *self.key_indices.entry(key).or_insert_with(|| {
                self.keys.push(key);
                (self.keys.len() - 1) as u16
            })
        });
        self.arguments.extend_from_slice(bytemuck::bytes_of(&Head { kind, key, number }));
        self.arguments.extend_from_slice(text.as_bytes());
    }

    pub(crate) fn reader(&self) -> Result<DetailsReader<'_>, Error> {
        self.spill.check()?;
        Ok(DetailsReader {
            details: self,
            pages: vec![(u64::MAX, Vec::new()); CACHED_PAGES as usize],
            bytes: Vec::new(),
            names: Names::default(),
        })
    }
}

/// Some texts of events are static, so each distinct one is kept until the program ends.
pub(crate) fn lasting(key: &str) -> &'static str {
    static KEYS: LazyLock<Mutex<HashSet<&'static str>>> = LazyLock::new(Mutex::default);
    let mut keys = KEYS.lock().unwrap_or_else(PoisonError::into_inner);
    match keys.get(key) {
        Some(known) => known,
        None if keys.len() >= MOST_KEYS || key.len() > LONGEST_KEY => "argument",
        None => {
            let key = &*key.to_owned().leak();
            keys.insert(key);
            key
        }
    }
}

pub(crate) struct DetailsReader<'a> {
    details: &'a Details,
    pages: Vec<(u64, Vec<u8>)>,
    bytes: Vec<u8>,
    names: Names,
}

impl DetailsReader<'_> {
    pub(crate) fn text(&mut self, id: DetailsId) -> Result<Name, Error> {
        self.fetch(id)?;
        Ok(self.names.intern(&String::from_utf8_lossy(&self.bytes)))
    }

    pub(crate) fn arguments(
        &mut self,
        id: DetailsId,
    ) -> Result<(Vec<Argument>, Option<StreamId>), Error> {
        self.fetch(id)?;
        let (mut arguments, mut stream) = (Vec::new(), None);
        let mut rest = self.bytes.as_slice();
        while let Some(head) = rest.split_off(..size_of::<Head>()) {
            let Head { kind, key, number } = bytemuck::pod_read_unaligned(head);
            let value = match kind {
                UNSIGNED => Value::Unsigned(number),
                SIGNED => Value::Signed(number.cast_signed()),
                POINTER => Value::Pointer(number),
                TEXT => {
                    let Some(text) = rest.split_off(..number as usize) else { break };
                    Value::Text(self.names.intern(&String::from_utf8_lossy(text)))
                }
                _ => {
                    stream = Some(StreamId(number));
                    continue;
                }
            };
            arguments.push(Argument { key: self.details.keys[usize::from(key)], value });
        }
        Ok((arguments, stream))
    }

    fn fetch(&mut self, DetailsId(id): DetailsId) -> Result<(), Error> {
        let spill = &self.details.spill;
        let mut offset = id >> LENGTH_BITS;
        let end = offset + (id & ((1 << LENGTH_BITS) - 1));
        self.bytes.clear();
        while offset < end {
            let start = offset - offset % PAGE_BYTES;
            let (cached, page) = &mut self.pages[(offset / PAGE_BYTES % CACHED_PAGES) as usize];
            if *cached != start {
                page.resize(PAGE_BYTES.min(spill.len() - start) as usize, 0);
                spill.read(start, page)?;
                *cached = start;
            }
            let until = end.min(start + PAGE_BYTES);
            self.bytes
                .extend_from_slice(&page[(offset - start) as usize..(until - start) as usize]);
            offset = until;
        }
        Ok(())
    }
}
