//! Code objects: the ELF files that hold GPU code.

mod describe;
mod elf;
mod image;
mod set;
mod uri;

use std::cell::OnceCell;
use std::ops::Range;

pub use image::Image;
use roctap_timeline::{demangle, short_name};
pub use set::CodeObjects;
pub use uri::{FileRange, Storage};

/// A code object as it was loaded on a GPU. It is parsed when it is first needed.
pub struct CodeObject {
    id: u64,
    image: Image,
    /// Where it was loaded, if that is known.
    loaded: Option<Range<u64>>,
    /// What was added to its ELF addresses, modulo 2^64.
    load_delta: u64,
    elf: OnceCell<elf::Elf>,
}

impl CodeObject {
    /// With the values of the SDK's load record. Any bytes will do, even none.
    pub fn new(
        id: u64,
        image: impl Into<Image>,
        load_base: u64,
        load_size: u64,
        load_delta: i64,
    ) -> Self {
        Self {
            loaded: Some(load_base..load_base.saturating_add(load_size)),
            load_delta: load_delta as u64,
            ..Self::unplaced(id, image)
        }
    }

    /// One that was saved without its load address.
    pub fn unplaced(id: u64, image: impl Into<Image>) -> Self {
        Self { id, image: image.into(), loaded: None, load_delta: 0, elf: OnceCell::new() }
    }

    /// Says that its ELF address 0 was loaded at `address`.
    pub fn loaded_at(mut self, address: u64) -> Self {
        self.place(address);
        self
    }

    /// The SDK's id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its bytes.
    pub fn image(&self) -> &Image {
        &self.image
    }

    fn place(&mut self, address: u64) {
        self.loaded = Some(address..address.saturating_add(self.elf().end()));
        self.load_delta = address;
    }

    fn elf(&self) -> &elf::Elf {
        self.elf.get_or_init(|| elf::Elf::parse(&self.image))
    }

    /// The ELF address of the byte at `offset` from its load base.
    fn elf_address(&self, offset: u64) -> u64 {
        let base = self.loaded.as_ref().map_or(0, |loaded| loaded.start);
        offset.wrapping_add(base).wrapping_sub(self.load_delta)
    }
}

/// What every spelling of a kernel's name has in common: demanglers differ in the rest.
pub fn bare_name(kernel: &str) -> String {
    short_name(&demangle(kernel)).split('<').next().unwrap_or_default().into()
}
