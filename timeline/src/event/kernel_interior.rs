//! Inside a kernel: PC samples and thread traces.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use crate::{CorrelationId, GpuId, Interval, Name, Timestamp};

/// A place in GPU code, as finely as it is known. Cheap to copy, hash and compare.
#[derive(Clone, Debug, Eq)]
pub struct Location {
    place: Arc<Place>,
    hash: u64,
}

/// What is known of a [`Location`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// The function and those inlined into it, outermost first; empty without symbols.
    pub frames: Vec<Frame>,
    /// Such as `s_waitcnt vmcnt(0)`.
    pub instruction: Option<Name>,
    /// The code object's id and the address in it; an id of 0 makes the address absolute.
    pub address: Option<(u64, u64)>,
}

/// A function and the source line in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The demangled function.
    pub function: Option<Name>,
    /// The source file and line.
    pub line: Option<(Name, u32)>,
}

impl Location {
    /// Shares `place`.
    pub fn new(place: Place) -> Self {
        Self {
            hash: foldhash::quality::FixedState::default().hash_one(&place),
            place: Arc::new(place),
        }
    }

    /// The innermost source file and line.
    pub fn line(&self) -> Option<&(Name, u32)> {
        self.frames.iter().rev().find_map(|frame| frame.line.as_ref())
    }
}

impl std::ops::Deref for Location {
    type Target = Place;

    fn deref(&self) -> &Place {
        &self.place
    }
}

impl PartialEq for Location {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        #[cold]
        #[inline(never)]
        fn are_alike(one: &Place, other: &Place) -> bool {
            one == other
        }
        Arc::ptr_eq(&self.place, &other.place)
            || (self.hash == other.hash && are_alike(self, other))
    }
}

impl Hash for Location {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// A PC sample.
#[derive(Clone, Debug)]
pub struct Sample {
    /// When.
    pub time: Timestamp,
    /// The GPU, if the source tells.
    pub gpu: Option<GpuId>,
    /// The SDK's number for the sampled dispatch; 0 if it has none.
    pub dispatch_id: u64,
    /// A recording's id of the launching call.
    pub correlation: Option<CorrelationId>,
    /// Where the wave was.
    pub location: Location,
    /// What it was doing.
    pub state: WaveState,
}

/// What a sampled wave was doing. After the first two: why it issued nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the stall reasons are the SDK's")]
pub enum WaveState {
    /// Host-trap sampling does not tell.
    Unknown,
    /// It issued the instruction.
    Issued,
    NoInstructionAvailable,
    AluDependency,
    Waitcnt,
    InternalInstruction,
    BarrierWait,
    ArbiterNotWin,
    ArbiterWinExStall,
    OtherWait,
    SleepWait,
}

impl WaveState {
    /// Every state, by its number.
    pub const ALL: [Self; 11] = [
        Self::Unknown,
        Self::Issued,
        Self::NoInstructionAvailable,
        Self::AluDependency,
        Self::Waitcnt,
        Self::InternalInstruction,
        Self::BarrierWait,
        Self::ArbiterNotWin,
        Self::ArbiterWinExStall,
        Self::OtherWait,
        Self::SleepWait,
    ];
    /// The stall reasons in the SDK's order: its number for one is the index plus 1.
    pub const STALLS: [Self; 9] = *Self::ALL.last_chunk().expect("there are as many");

    /// The words that users see; for a stall, the end of the SDK's constant.
    pub fn label(self) -> &'static str {
        match self {
            Self::Unknown => "UNKNOWN",
            Self::Issued => "ISSUED",
            Self::NoInstructionAvailable => "NO_INSTRUCTION_AVAILABLE",
            Self::AluDependency => "ALU_DEPENDENCY",
            Self::Waitcnt => "WAITCNT",
            Self::InternalInstruction => "INTERNAL_INSTRUCTION",
            Self::BarrierWait => "BARRIER_WAIT",
            Self::ArbiterNotWin => "ARBITER_NOT_WIN",
            Self::ArbiterWinExStall => "ARBITER_WIN_EX_STALL",
            Self::OtherWait => "OTHER_WAIT",
            Self::SleepWait => "SLEEP_WAIT",
        }
    }
}

/// The samples of one kernel that share a place and a state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hotspot {
    /// The place.
    pub location: Location,
    /// The state.
    pub state: WaveState,
    /// How many.
    pub samples: u64,
}

/// The dispatch that a thread trace was taken of.
#[derive(Clone, Debug)]
pub struct TracedDispatch {
    /// The GPU.
    pub gpu: GpuId,
    /// The SDK's number for the dispatch.
    pub dispatch_id: u64,
    /// The kernel's short name.
    pub kernel: Option<Name>,
    /// Whether shader cycles were stretched over the dispatch, for want of real-time records.
    pub fitted: bool,
    /// Whether the capture was cut or overflowed.
    pub partial: bool,
}

/// A wave of a thread trace.
#[derive(Clone, Debug)]
pub struct Wave {
    /// Its dispatch.
    pub dispatch: Arc<TracedDispatch>,
    /// Its shader engine.
    pub engine: u8,
    /// Its compute unit.
    pub cu: u8,
    /// Its SIMD.
    pub simd: u8,
    /// Its wave slot.
    pub slot: u8,
    /// Its life on the host clock.
    pub interval: Interval,
    /// The shader cycle of its start.
    pub start_cycle: i64,
    /// Its length in shader cycles.
    pub cycles: u64,
    /// What it executed, in order of start. They may overlap.
    pub instructions: Vec<Instruction>,
}

/// One execution of an instruction.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// Which instruction.
    pub location: Location,
    /// Its kind, such as `VALU`; the name to show where its text is unknown.
    pub kind: &'static str,
    /// When it ran, on the host clock.
    pub interval: Interval,
    /// The shader cycle of its start.
    pub start_cycle: i64,
    /// Its latency in shader cycles, the stall included.
    pub cycles: u32,
    /// The cycles that it was stalled.
    pub stall_cycles: u32,
}

/// The number of waves resident on a shader engine.
#[derive(Clone, Copy, Debug)]
pub struct Occupancy {
    /// The GPU.
    pub gpu: GpuId,
    /// The shader engine.
    pub engine: u8,
    /// From when.
    pub time: Timestamp,
    /// How many.
    pub waves: u32,
}

/// A kernel's thread trace in brief.
#[derive(Clone, Debug, Default)]
pub struct ThreadTraceSummary {
    /// The waves traced in detail.
    pub waves: u64,
    /// The instructions that they executed.
    pub instructions: u64,
    /// The summed latency of those, in shader cycles.
    pub cycles: u64,
    /// The stalled part of that.
    pub stall_cycles: u64,
    /// The instructions with the most stall cycles, most first.
    pub most_stalled: Vec<(Location, u64)>,
    /// Whether the capture was cut or overflowed.
    pub partial: bool,
}
