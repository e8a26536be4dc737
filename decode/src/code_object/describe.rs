//! From an address in a code object to its frames and its instruction.

use quick_cache::unsync::Cache;
use roctap_timeline::{Frame, Location, Name, Names, Place, demangle};

use super::CodeObject;
use super::elf::Elf;
use crate::disassembly::{Disassemblers, Processor};

const CACHED_FUNCTIONS: usize = 512;

/// A place in GPU code.
#[derive(Clone)]
pub(crate) struct Described {
    pub(crate) location: Location,
    /// The instruction's length; 0 if its text is unknown.
    pub(crate) bytes: u8,
}

impl Described {
    pub(super) fn unknown(id: u64, address: u64) -> Self {
        let place = Place { address: Some((id, address)), ..Place::default() };
        Self { location: Location::new(place), bytes: 0 }
    }
}

pub(super) struct Describer {
    pub(super) disassemblers: Disassemblers,
    /// For code objects that do not name theirs.
    pub(super) assumed_processor: Option<Processor>,
    names: Names,
    demangled: Cache<String, Name>,
}

impl Default for Describer {
    fn default() -> Self {
        Self {
            disassemblers: Disassemblers::default(),
            assumed_processor: None,
            names: Names::default(),
            demangled: Cache::new(CACHED_FUNCTIONS),
        }
    }
}

impl Describer {
    pub(super) fn describe(&mut self, object: &CodeObject, address: u64) -> Described {
        let (text, bytes) = self.instruction(object, address).unzip();
        let place = Place {
            frames: self.frames(object.elf(), address),
            instruction: text.map(|text| self.names.intern(&text)),
            address: Some((object.id, address)),
        };
        Described { location: Location::new(place), bytes: bytes.unwrap_or(0) }
    }

    fn instruction(&mut self, object: &CodeObject, address: u64) -> Option<(String, u8)> {
        let elf = object.elf();
        let code = elf.code_at(address, &object.image).filter(|_| address.is_multiple_of(4))?;
        self.disassemblers.of(elf.processor.or(self.assumed_processor)?)?.instruction(&code)
    }

    fn frames(&mut self, elf: &Elf, address: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        if let Some(dwarf) = &elf.dwarf
            && let Ok(mut found) = dwarf.find_frames(address).skip_all_loads()
        {
            while let Ok(Some(frame)) = found.next() {
                let symbol = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                let line = frame.location.and_then(|place| place.file.zip(place.line));
                frames.push(Frame {
                    function: symbol.map(|symbol| self.demangle(&symbol)),
                    line: line.map(|(file, line)| (self.file(file), line)),
                });
            }
        }
        // With line tables only, DWARF has a kernel's bare name; the symbol has all of it.
        if let Some(function) = elf.function_at(address) {
            let line = frames.pop().and_then(|outermost| outermost.line);
            frames.push(Frame { function: Some(function.name().clone()), line });
        }
        frames.reverse();
        frames.shrink_to_fit();
        frames
    }

    /// Without the `./` that each relative step of a build adds.
    fn file(&mut self, path: &str) -> Name {
        self.names.intern(path.trim_start_matches("./"))
    }

    fn demangle(&mut self, symbol: &str) -> Name {
        if let Some(name) = self.demangled.get(symbol) {
            return name.clone();
        }
        let name = Name::new(&demangle(symbol));
        self.demangled.insert(symbol.into(), name.clone());
        name
    }
}
