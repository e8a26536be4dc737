//! Where waves spend their time.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Location, Name, WaveState};

/// A source line, or the next best thing where the code has no line table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HotPlace {
    /// A file and a line in it.
    Line(Name, u32),
    /// An instruction's text and address, as far as they are known.
    Instruction(Option<Name>, Option<(u64, u64)>),
}

impl HotPlace {
    pub(super) fn of(location: &Location) -> Self {
        match location.line() {
            Some((file, line)) => Self::Line(file.clone(), *line),
            None => Self::Instruction(location.instruction.clone(), location.address),
        }
    }
}

impl fmt::Display for HotPlace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(file, line) => write!(formatter, "{file}:{line}"),
            Self::Instruction(text, address) => {
                formatter.write_str(text.as_deref().unwrap_or("unknown instruction"))?;
                address.map_or(Ok(()), |(_, address)| write!(formatter, " at {address:#x}"))
            }
        }
    }
}

/// The PC samples of one place.
#[derive(Debug, Default)]
pub struct Heat(BTreeMap<WaveState, u64>);

impl Heat {
    pub(super) fn add(&mut self, state: WaveState) {
        *self.0.entry(state).or_default() += 1;
    }

    /// How many.
    pub fn samples(&self) -> u64 {
        self.0.values().sum()
    }

    /// What most of them found the wave doing, if they tell.
    pub fn usual_state(&self) -> Option<WaveState> {
        let (&state, _) = self.0.iter().max_by_key(|(_, samples)| **samples)?;
        (state != WaveState::Unknown).then_some(state)
    }
}
