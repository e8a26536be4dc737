//! Thread traces, and the dispatches that get one.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;
use clap::builder::FalseyValueParser;
use regex_lite::Regex;

const ALL_SIMDS: u64 = 0xf;
/// The hardware has no more, and the SDK would abort the program.
const MOST_COUNTERS: usize = 8;
/// The counters of rocprofv3's `--att-activity`, in its order.
const ACTIVITY: [&str; MOST_COUNTERS] = [
    "SQ_BUSY_CU_CYCLES",
    "SQ_VALU_MFMA_BUSY_CYCLES",
    "SQ_ACTIVE_INST_VALU",
    "SQ_ACTIVE_INST_LDS",
    "SQ_ACTIVE_INST_VMEM",
    "SQ_ACTIVE_INST_FLAT",
    "SQ_ACTIVE_INST_SCA",
    "SQ_ACTIVE_INST_MISC",
];

/// The thread-trace options.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Thread trace (slows the traced kernels)")]
pub struct ThreadTraceOptions {
    /// Trace every instruction on one compute unit, for the first dispatch of each kernel
    #[arg(long, visible_alias = "advanced-thread-trace", env = "ROCTAP_ATT", value_parser = FalseyValueParser::new())]
    pub att: bool,
    /// Only kernels whose demangled name matches
    #[arg(long, env = "ROCTAP_KERNEL_INCLUDE_REGEX", value_name = "REGEX", requires = "att")]
    kernel_include_regex: Option<Regex>,
    /// No kernels whose demangled name matches
    #[arg(long, env = "ROCTAP_KERNEL_EXCLUDE_REGEX", value_name = "REGEX", requires = "att")]
    kernel_exclude_regex: Option<Regex>,
    /// Which dispatches of each kernel on each GPU, counted from 1, such as 2,5-8
    #[arg(long, env = "ROCTAP_KERNEL_ITERATION_RANGE", value_name = "LIST", requires = "att", num_args = 1.., default_value = "1", value_parser = iterations)]
    kernel_iteration_range: Vec<Iterations>,
    /// Trace at most this many dispatches in each process
    #[arg(long, env = "ROCTAP_ATT_LIMIT", value_name = "N", requires = "att", default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..))]
    pub att_limit: u32,
    /// Only these GPUs, by the program's numbers, comma-separated
    #[arg(
        long,
        env = "ROCTAP_ATT_GPU_INDEX",
        value_name = "LIST",
        requires = "att",
        value_delimiter = ','
    )]
    pub att_gpu_index: Vec<u32>,
    /// The compute unit (on RDNA, the workgroup processor) whose instructions are traced
    #[arg(long, env = "ROCTAP_ATT_TARGET_CU", value_name = "N", requires = "att", default_value = "1", value_parser = number::<0, 15>)]
    pub att_target_cu: u64,
    /// Its SIMDs: a mask on gfx9, an index on RDNA
    #[arg(long, env = "ROCTAP_ATT_SIMD_SELECT", value_name = "MASK", requires = "att", default_value = "0xF", value_parser = number::<0, 15>)]
    pub att_simd_select: u64,
    /// The shader engines that are traced
    #[arg(long, env = "ROCTAP_ATT_SHADER_ENGINE_MASK", value_name = "MASK", requires = "att", default_value = "0x1", value_parser = number::<1, { u64::MAX }>)]
    pub att_shader_engine_mask: u64,
    /// The buffer on each GPU; a longer trace is cut
    #[arg(long, env = "ROCTAP_ATT_BUFFER_SIZE", value_name = "SIZE", requires = "att", default_value = "256MiB", value_parser = buffer_size)]
    pub att_buffer_size: u64,
    /// Run all kernels one at a time, so that no other kernel's waves are in a trace
    #[arg(long, env = "ROCTAP_ATT_SERIALIZE_ALL", requires = "att", value_parser = FalseyValueParser::new())]
    pub att_serialize_all: bool,
    /// On gfx9, also record up to 8 SQ counters, such as SQ_WAVES,SQ_INSTS_VALU:0x3 with a SIMD mask
    #[arg(long, env = "ROCTAP_ATT_PERFCOUNTERS", value_name = "LIST", requires = "att", value_parser = counters)]
    att_perfcounters: Option<Counters>,
    /// The relative period of their readings, from 1 to 32; a short one can overflow the trace
    #[arg(long, env = "ROCTAP_ATT_PERFCOUNTER_CTRL", value_name = "N", requires = "att_perfcounters", default_value = "8", value_parser = number::<1, 32>)]
    att_perfcounter_ctrl: u64,
    /// On gfx9, record the counters of how busy each unit is, with this period from 1 to 16; 8 is usual
    #[arg(long, env = "ROCTAP_ATT_ACTIVITY", value_name = "N", requires = "att", conflicts_with_all = ["att_perfcounters", "att_perfcounter_ctrl"], value_parser = number::<1, 16>)]
    att_activity: Option<u64>,
    /// The folder of AMD's librocprof-trace-decoder.so [default: ROCm's]
    #[arg(long, env = "ROCTAP_ATT_LIBRARY_PATH", value_name = "DIR")]
    pub att_library_path: Option<PathBuf>,
}

/// A counter that is recorded in a thread trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TracedCounter {
    /// Such as `SQ_WAVES`.
    pub name: String,
    /// The SIMDs that it counts.
    pub simd_mask: u64,
}

impl fmt::Display for TracedCounter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.simd_mask {
            ALL_SIMDS => self.name.fmt(formatter),
            mask => write!(formatter, "{}:{mask:#x}", self.name),
        }
    }
}

#[derive(Clone, Debug)]
struct Counters(Vec<TracedCounter>);

/// As in rocprofv3, spaces separate too, case does not matter and a mask is always hexadecimal.
fn counters(text: &str) -> Result<Counters, String> {
    let mut counters = Vec::new();
    for word in text.to_uppercase().split([',', ' ']).filter(|word| !word.is_empty()) {
        let (name, mask) = word.split_once(':').unwrap_or((word, "F"));
        let simd_mask = number::<1, ALL_SIMDS>(&format!("0x{}", mask.trim_start_matches("0X")))
            .map_err(|error| format!("the SIMD mask of {name}: {error}"))?;
        let counter = TracedCounter { name: name.into(), simd_mask };
        if !counters.contains(&counter) {
            counters.push(counter);
        }
    }
    match counters.len() {
        1..=MOST_COUNTERS => Ok(Counters(counters)),
        _ => Err(format!("expected 1 to {MOST_COUNTERS} counters")),
    }
}

#[derive(Clone, Debug)]
struct Iterations(Vec<RangeInclusive<u64>>);

/// Also takes rocprofv3's brackets, as in `[1, 3-4]`.
fn iterations(text: &str) -> Result<Iterations, &'static str> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (1..=last).contains(&first).then_some(first..=last)
    };
    let words = text.split(['[', ']', ',', ' ']).filter(|word| !word.is_empty());
    let ranges = words.map(range).collect::<Option<_>>();
    ranges.map(Iterations).ok_or("expected numbers from 1 and ranges, such as 2,5-8")
}

fn number<const LEAST: u64, const MOST: u64>(text: &str) -> Result<u64, String> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    let value = u64::from_str_radix(digits, radix).ok();
    let value = value.filter(|value| (LEAST..=MOST).contains(value));
    value.ok_or_else(|| format!("expected a number from {LEAST} to {MOST:#x}"))
}

fn buffer_size(text: &str) -> Result<u64, &'static str> {
    let bytes = number::<0, { u64::MAX }>(text).or_else(|_| text.parse().map(|ByteSize(n)| n));
    bytes.ok().filter(|&bytes| bytes >= 1 << 20).ok_or("expected a size of at least 1MiB")
}

impl ThreadTraceOptions {
    /// The counters that are recorded, if any, and their period.
    pub fn counters(&self) -> Option<(Vec<TracedCounter>, u64)> {
        let on_all_simds = |name: &str| TracedCounter { name: name.into(), simd_mask: ALL_SIMDS };
        match self.att_activity {
            Some(period) => Some((ACTIVITY.map(on_all_simds).into(), period)),
            None => Some((self.att_perfcounters.clone()?.0, self.att_perfcounter_ctrl)),
        }
    }

    /// Whether the filters let the kernel with this demangled name through.
    pub fn selects_kernel(&self, name: &str) -> bool {
        self.kernel_include_regex.as_ref().is_none_or(|regex| regex.is_match(name))
            && !self.kernel_exclude_regex.as_ref().is_some_and(|regex| regex.is_match(name))
    }

    /// Whether a selected kernel's `nth` dispatch, counted from 1, is traced.
    pub fn selects_dispatch(&self, nth: u64) -> bool {
        self.kernel_iteration_range.iter().flat_map(|list| &list.0).any(|each| each.contains(&nth))
    }
}

#[cfg(test)]
mod tests {
    use clap::FromArgMatches;

    use super::*;
    use crate::PluginOptions;

    fn parse(flags: &[&str]) -> Option<ThreadTraceOptions> {
        let words = ["roctap", "--att"].iter().chain(flags);
        let matches = PluginOptions::table().try_get_matches_from(words).ok()?;
        ThreadTraceOptions::from_arg_matches(&matches).ok()
    }

    #[test]
    fn counters_are_read_as_rocprofv3_reads_them() {
        let list = "sq_waves SQ_A:3, SQ_A:0xc SQ_WAVES:f";
        let options = parse(&["--att-perfcounters", list, "--att-perfcounter-ctrl", "32"]);
        let expected = [("SQ_WAVES", 15), ("SQ_A", 3), ("SQ_A", 12)]
            .map(|(name, simd_mask)| TracedCounter { name: name.into(), simd_mask });
        assert_eq!(options.unwrap().counters(), Some((expected.into(), 32)));
        let (activity, period) = parse(&["--att-activity", "5"]).unwrap().counters().unwrap();
        assert_eq!((activity.len(), period), (8, 5));
        assert_eq!(parse(&[]).unwrap().counters(), None);
    }

    #[test]
    fn counters_that_the_gpu_cannot_take_are_refused() {
        for flags in [
            "--att-perfcounters A,B,C,D,E,F,G,H,I",
            "--att-perfcounters ,",
            "--att-perfcounters A:10",
            "--att-perfcounters A --att-perfcounter-ctrl 33",
            "--att-perfcounter-ctrl 3",
            "--att-activity 17",
            "--att-activity 8 --att-perfcounters A",
            "--att-activity 8 --att-perfcounter-ctrl 3",
        ] {
            assert!(parse(&flags.split(' ').collect::<Vec<_>>()).is_none(), "{flags}");
        }
    }
}
