//! The length and the class of a gfx9 instruction, from its first word.

/// What kind of instruction it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Class {
    ScalarAlu,
    VectorAlu,
    ScalarMemory,
    VectorLoad,
    VectorStore,
    LocalDataShare,
    /// `s_waitcnt` for global memory.
    MemoryWait,
    /// `s_waitcnt` for scalar memory or the local data share only.
    ShortWait,
    Barrier,
    /// `s_nop` and the like.
    Internal,
    BranchTaken,
    BranchNotTaken,
    End,
}

/// A conditional branch is `BranchNotTaken`. The length is in bytes.
pub(crate) fn classify(word: u32) -> (Class, u64) {
    const LITERAL: u32 = 255;
    let bits = |low: u32, count: u32| word >> low & ((1 << count) - 1);
    let short = |class, has_second_word| (class, if has_second_word { 8 } else { 4 });
    match (bits(26, 6), bits(23, 9)) {
        (_, 0x17f) => (program_control(bits(16, 7), bits(0, 16)), 4),
        (_, 0x17d) => short(Class::ScalarAlu, bits(0, 8) == LITERAL),
        // Of those with a constant inside, only s_setreg_imm32_b32 has another after it.
        (_, opcode @ 0x160..0x17d) => short(Class::ScalarAlu, opcode == 0x174),
        (0x20..0x30, _) => short(Class::ScalarAlu, [bits(0, 8), bits(8, 8)].contains(&LITERAL)),
        (0x30, _) => (Class::ScalarMemory, 8),
        (0x36, _) => (Class::LocalDataShare, 8),
        (0x37..=0x3a, _) if bits(18, 7) >= 24 => (Class::VectorStore, 8),
        (0x37..=0x3a, _) => (Class::VectorLoad, 8),
        (0x30.., _) => (Class::VectorAlu, 8),
        // A literal, SDWA or DPP operand, or one of the multiply-adds with a constant.
        _ => short(
            Class::VectorAlu,
            matches!(bits(0, 9), LITERAL | 249 | 250) || matches!(bits(25, 6), 23 | 24 | 36 | 37),
        ),
    }
}

fn program_control(opcode: u32, operand: u32) -> Class {
    /// Where `s_waitcnt` has the vector memory operations that may remain; all ones for any number.
    const VMCNT: u32 = 0xc00f;
    match opcode {
        1 => Class::End,
        2 => Class::BranchTaken,
        4..=9 => Class::BranchNotTaken,
        10 => Class::Barrier,
        12 if operand & VMCNT != VMCNT => Class::MemoryWait,
        12 => Class::ShortWait,
        _ => Class::Internal,
    }
}
