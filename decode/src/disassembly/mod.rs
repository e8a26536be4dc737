//! Instruction text, from ROCm's comgr or, where that is absent or older than the GPU, from LLVM.

mod comgr;
mod llvm;
mod processor;

use std::sync::Mutex;

pub(crate) use processor::Processor;

/// No instruction is longer.
pub(crate) const LONGEST_INSTRUCTION_BYTES: u64 = 20;

pub(crate) trait Disassembler: Send {
    /// The text and the length of the instruction that `code` begins with.
    fn instruction(&mut self, code: &[u8]) -> Option<(String, u8)>;
}

/// Loads now the library that disassembles for a GPU such as `gfx942`. Returns whether there is one.
pub fn load_disassembler(architecture: &str) -> bool {
    let mut disassemblers = Disassemblers::default();
    let found = Processor::named(architecture).and_then(|processor| disassemblers.of(processor));
    // The first instruction makes the library set up the rest of its state.
    found.map(|each| each.instruction(&[0; LONGEST_INSTRUCTION_BYTES as usize])).is_some()
}

/// A disassembler for each processor that has been asked for.
#[derive(Default)]
pub(crate) struct Disassemblers(Vec<(&'static str, Option<Box<dyn Disassembler>>)>);

impl Disassemblers {
    pub(crate) fn of(&mut self, processor: Processor) -> Option<&mut dyn Disassembler> {
        let index = self.0.iter().position(|(name, _)| *name == processor.name);
        let index = index.unwrap_or_else(|| {
            // The libraries set themselves up at first use, which is not safe on two threads at once.
            static OPENING: Mutex<()> = Mutex::new(());
            let _alone = OPENING.lock();
            self.0.push((processor.name, comgr::open(processor).or_else(|| llvm::open(processor))));
            self.0.len() - 1
        });
        Some(self.0[index].1.as_mut()?.as_mut())
    }

    /// A processor for which none was found.
    pub(crate) fn missing(&self) -> Option<&'static str> {
        self.0.iter().find(|(_, found)| found.is_none()).map(|(name, _)| *name)
    }
}
