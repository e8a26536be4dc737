//! The word that software puts before a gfx9 thread trace. Later GPUs have none.

use std::fmt;

/// The first eight bytes of a gfx9 thread trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gfx9Header {
    version: u8,
    /// The SIMDs whose instructions were traced, a bit each.
    pub simd_mask: u8,
    /// The compute unit whose instructions were traced.
    pub target_cu: u8,
    /// The shader engine; some writers leave it 0.
    pub engine: u8,
    /// Whether the trace was taken in several buffers.
    pub double_buffered: bool,
}

/// The kind of gfx9 GPU that a trace was taken on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gfx9Family {
    /// gfx90a.
    Mi200,
    /// gfx940 to gfx942.
    Mi300,
    /// gfx950.
    Mi350,
    /// An older GPU, or any whose ROCm wrote the same version for all of them.
    Unknown,
}

impl Gfx9Header {
    /// Its length.
    pub const BYTES: usize = 8;

    /// `None` if `trace` does not begin with one.
    pub fn parse(trace: &[u8]) -> Option<Self> {
        let word = u64::from_le_bytes(*trace.first_chunk()?);
        let bits = |low: u32, count: u32| word >> low & ((1 << count) - 1);
        let version = bits(13, 3) as u8;
        let is_header = matches!((bits(0, 13), version, bits(25, 1)), (0 | 0x11, 4..=6, 0));
        is_header.then(|| Self {
            version,
            simd_mask: bits(16, 4) as u8,
            target_cu: bits(20, 5) as u8,
            engine: bits(26, 6) as u8,
            double_buffered: bits(32, 1) == 1,
        })
    }

    /// The GPU's family. Version 4 once stood for all of gfx9, so there only the GPU's
    /// `architecture`, such as `gfx942`, can tell.
    pub fn family(self, architecture: Option<&str>) -> Gfx9Family {
        match self.version {
            5 => Gfx9Family::Mi300,
            6 => Gfx9Family::Mi350,
            _ => architecture.and_then(Gfx9Family::of).unwrap_or(Gfx9Family::Unknown),
        }
    }
}

impl Gfx9Family {
    /// The family of an architecture such as `gfx942`.
    pub fn of(architecture: &str) -> Option<Self> {
        match architecture {
            "gfx90a" => Some(Self::Mi200),
            "gfx940" | "gfx941" | "gfx942" => Some(Self::Mi300),
            "gfx950" => Some(Self::Mi350),
            _ => None,
        }
    }

    /// Such as `gfx942`.
    pub fn architecture(self) -> Option<&'static str> {
        match self {
            Self::Mi200 => Some("gfx90a"),
            Self::Mi300 => Some("gfx942"),
            Self::Mi350 => Some("gfx950"),
            Self::Unknown => None,
        }
    }
}

impl fmt::Display for Gfx9Family {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Mi200 => "MI200",
            Self::Mi300 => "MI300",
            Self::Mi350 => "MI350",
            Self::Unknown => "gfx9",
        })
    }
}
