//! What a code object's ELF file says: its code, its symbols and its debug information.

use std::cell::OnceCell;
use std::ops::Range;

use object::elf::EM_AMDGPU;
use object::read::elf::{ElfFile64, FileHeader};
use object::{
    CompressionFormat, LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache,
    ReadRef, SymbolKind,
};
use roctap_timeline::{Name, demangle};

use super::image::{Bytes, Held, Image};
use crate::disassembly::{LONGEST_INSTRUCTION_BYTES, Processor};

/// The start of a file that is ELF in name only: tinygrad's hand-written kernels have no more of a
/// header, and are loaded as they are.
const BARE_ELF: &[u8] = b"\x7fELF\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

#[derive(Default)]
pub(super) struct Elf {
    pub(super) processor: Option<Processor>,
    /// Addresses, and the file offset of the first.
    segments: Vec<(Range<u64>, u64)>,
    /// In order of address.
    pub(super) functions: Vec<Function>,
    pub(super) dwarf: Option<addr2line::Context<Bytes>>,
}

pub(super) struct Function {
    pub(super) addresses: Range<u64>,
    symbol: Box<str>,
    name: OnceCell<Name>,
}

impl Function {
    pub(super) fn name(&self) -> &Name {
        self.name.get_or_init(|| Name::new(&demangle(&self.symbol)))
    }
}

impl Elf {
    /// What cannot be read is left out.
    pub(super) fn parse(image: &Image) -> Self {
        let parsed = match &image.0 {
            Held::Memory(bytes) => Self::read(&bytes[..], image),
            Held::File(part) => part.open().ok().and_then(|file| {
                Self::read(ReadCache::new(file).range(part.range.offset, part.len()), image)
            }),
        };
        parsed.unwrap_or_else(|| {
            let head = image.part(0, BARE_ELF.len() as u64);
            let whole = head.filter(|head| **head == *BARE_ELF).map(|_| (0..image.len(), 0));
            Self { segments: whole.into_iter().collect(), ..Self::default() }
        })
    }

    fn read<'a>(data: impl ReadRef<'a>, image: &Image) -> Option<Self> {
        let file = ElfFile64::<LittleEndian, _>::parse(data).ok()?;
        let header = file.elf_header();
        if header.e_machine(LittleEndian) != EM_AMDGPU {
            return None;
        }
        let segments = file.segments().filter(|segment| segment.permissions().executable());
        let segments = segments.map(|segment| {
            let (offset, bytes) = segment.file_range();
            (segment.address()..segment.address().saturating_add(bytes), offset)
        });
        Some(Self {
            processor: Processor::of_elf(header.e_flags(LittleEndian).0 as u8),
            segments: segments.collect(),
            functions: functions(&file, image),
            dwarf: dwarf(&file, image),
        })
    }

    /// The end of its code.
    pub(super) fn end(&self) -> u64 {
        self.segments.iter().map(|(addresses, _)| addresses.end).max().unwrap_or(0)
    }

    pub(super) fn function_at(&self, address: u64) -> Option<&Function> {
        let after = self.functions.partition_point(|known| known.addresses.start <= address);
        self.functions[..after].last().filter(|known| known.addresses.contains(&address))
    }

    /// Enough bytes for the instruction at `address`.
    pub(super) fn code_at(&self, address: u64, image: &Image) -> Option<Bytes> {
        let (addresses, offset) = self.segments.iter().find(|known| known.0.contains(&address))?;
        let bytes = LONGEST_INSTRUCTION_BYTES.min(addresses.end - address);
        image.part(offset.checked_add(address - addresses.start)?, bytes)
    }
}

fn functions<'a, R: ReadRef<'a>>(
    file: &ElfFile64<'a, LittleEndian, R>,
    image: &Image,
) -> Vec<Function> {
    let mut table = file.elf_symbol_table();
    let mut symbols = file.symbols();
    if table.is_empty() {
        (table, symbols) = (file.elf_dynamic_symbol_table(), file.dynamic_symbols());
    }
    // Read at once: name by name, a file would be read in small pieces and long names refused.
    let strings = file.section_by_index(table.string_section()).ok();
    let strings = strings.and_then(|section| section.file_range());
    let Some(strings) = strings.and_then(|(offset, bytes)| image.part(offset, bytes)) else {
        return Vec::new();
    };
    let mut functions: Vec<Function> = symbols
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
        .filter_map(|symbol| {
            let name = strings.get(symbol.elf_symbol().st_name.get(LittleEndian) as usize..)?;
            let name = std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_string_lossy();
            // A kernel written in assembly often has no size, and then lasts until the next one.
            let bytes = if symbol.size() == 0 { u64::MAX } else { symbol.size() };
            let addresses = symbol.address()..symbol.address().saturating_add(bytes);
            Some(Function { addresses, symbol: name.into(), name: OnceCell::new() })
        })
        .collect();
    functions.sort_by_key(|function| function.addresses.start);
    functions
}

fn dwarf<'a, R: ReadRef<'a>>(
    file: &ElfFile64<'a, LittleEndian, R>,
    image: &Image,
) -> Option<addr2line::Context<Bytes>> {
    use gimli::SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro};

    file.section_by_name(".debug_info")?;
    let owned = |bytes: &[u8]| Bytes::new(bytes.into(), gimli::LittleEndian);
    let section = |id: gimli::SectionId| {
        let needed = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro);
        let section = file.section_by_name(id.name()).filter(|_| needed)?;
        let range = section.compressed_file_range().ok()?;
        match range.format {
            CompressionFormat::None => image.part(range.offset, range.compressed_size),
            _ => Some(owned(&section.uncompressed_data().ok()?)),
        }
    };
    let sections = gimli::Dwarf::load(|id| Ok::<_, ()>(section(id).unwrap_or_else(|| owned(&[]))));
    addr2line::Context::from_dwarf(sections.ok()?).ok()
}
