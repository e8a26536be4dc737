//! One path through a kernel's code.

use std::collections::HashSet;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use crate::encoding::{Class, classify};

const MOST_STEPS: usize = 100_000;
const MEMORY_CYCLES: u32 = 400;
/// A load whose address was itself loaded misses every cache.
const GATHER_CYCLES: u32 = 4000;

/// What each wave of a kernel executes.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// In order, up to `s_endpgm` and without it. Never empty.
    pub steps: Vec<Step>,
}

/// One executed instruction.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Its ELF address.
    pub address: u64,
    /// Its kind.
    pub class: Class,
    /// How long a wave typically waits there, besides the four cycles of every instruction.
    pub stall_cycles: u32,
}

impl Kernel {
    /// Follows the function `symbol` of a gfx9 code object. A conditional branch is taken only when
    /// a loop has led back to it. `None` if there is no such function or it does not end.
    pub fn of(elf: &[u8], symbol: &str) -> Option<Self> {
        let file = ElfFile64::<LittleEndian>::parse(elf).ok()?;
        let function = file.symbol_by_name(symbol)?;
        let text = file.section_by_index(function.section_index()?).ok()?;
        let mut address = function.address();
        let mut steps = Vec::new();
        let mut branches_seen = HashSet::new();
        let (mut has_waited, mut pending_cycles) = (false, 0);
        while steps.len() < MOST_STEPS {
            let word = u32::from_le_bytes(*text.data_range(address, 4).ok()??.first_chunk()?);
            let (mut class, bytes) = classify(word);
            let mut stall_cycles = 0;
            match class {
                Class::End => return (!steps.is_empty()).then_some(Self { steps }),
                Class::BranchNotTaken if !branches_seen.insert(address) => {
                    class = Class::BranchTaken
                }
                // Only a load of several words right after a wait is taken for a gather.
                Class::VectorLoad if has_waited && word >> 18 & 3 == 3 => {
                    pending_cycles = GATHER_CYCLES
                }
                Class::VectorLoad => pending_cycles = pending_cycles.max(MEMORY_CYCLES),
                Class::MemoryWait => {
                    has_waited = true;
                    stall_cycles = std::mem::take(&mut pending_cycles).max(16);
                }
                Class::ShortWait => stall_cycles = 48,
                Class::Barrier => stall_cycles = 24,
                _ => {}
            }
            steps.push(Step { address, class, stall_cycles });
            let jump = if class == Class::BranchTaken { i64::from(word as i16) * 4 } else { 0 };
            address = (address + bytes).checked_add_signed(jump)?;
        }
        None
    }
}
