//! The GPUs that a code object can be built for.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Processor {
    pub(crate) name: &'static str,
    /// The first LLVM that knows it. An older one ends the process when asked for it.
    pub(crate) first_llvm: u32,
}

/// By `EF_AMDGPU_MACH`, the low byte of an ELF header's flags.
const PROCESSORS: [(u8, &str, u32); 37] = [
    (0x2c, "gfx900", 16),
    (0x2f, "gfx906", 16),
    (0x30, "gfx908", 16),
    (0x32, "gfx90c", 16),
    (0x33, "gfx1010", 16),
    (0x34, "gfx1011", 16),
    (0x35, "gfx1012", 16),
    (0x36, "gfx1030", 16),
    (0x37, "gfx1031", 16),
    (0x38, "gfx1032", 16),
    (0x39, "gfx1033", 16),
    (0x3d, "gfx1035", 16),
    (0x3e, "gfx1034", 16),
    (0x3f, "gfx90a", 16),
    // gfx940 and gfx941, which LLVM has dropped, have gfx942's instructions.
    (0x40, "gfx942", 17),
    (0x41, "gfx1100", 16),
    (0x43, "gfx1150", 17),
    (0x44, "gfx1103", 16),
    (0x45, "gfx1036", 16),
    (0x46, "gfx1101", 16),
    (0x47, "gfx1102", 16),
    (0x48, "gfx1200", 18),
    (0x49, "gfx1250", 22),
    (0x4a, "gfx1151", 17),
    (0x4b, "gfx942", 17),
    (0x4c, "gfx942", 17),
    (0x4e, "gfx1201", 18),
    (0x4f, "gfx950", 20),
    (0x51, "gfx9-generic", 19),
    (0x52, "gfx10-1-generic", 19),
    (0x53, "gfx10-3-generic", 19),
    (0x54, "gfx11-generic", 19),
    (0x55, "gfx1152", 19),
    (0x58, "gfx1153", 20),
    (0x59, "gfx12-generic", 19),
    (0x5a, "gfx1251", 22),
    (0x5f, "gfx9-4-generic", 20),
];

impl Processor {
    pub(crate) fn of_elf(machine: u8) -> Option<Self> {
        let &(_, name, first_llvm) = PROCESSORS.iter().find(|known| known.0 == machine)?;
        Some(Self { name, first_llvm })
    }

    pub(crate) fn named(wanted: &str) -> Option<Self> {
        Self::of_elf(PROCESSORS.iter().find(|known| known.1 == wanted)?.0)
    }
}
