//! The one table of the plugin's options. Each has a flag, a variable and its help: the command
//! parses flags and passes variables, and the plugin parses those.

#![forbid(unsafe_code)]

pub mod capture;
mod sampling;
mod thread_trace;
mod tracing;
mod windows;

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use roctap_output::OutputOptions;

pub use sampling::{SAMPLING_GATE, SamplingMethod, SamplingOptions, SamplingUnit};
pub use thread_trace::ThreadTraceOptions;
pub use tracing::{Domains, TracingOptions};
pub use windows::WindowOptions;

/// Everything that the plugin can be told.
#[derive(Args, Clone, Debug)]
pub struct PluginOptions {
    /// Where the trace goes.
    #[command(flatten)]
    pub output: OutputOptions,
    /// What is traced.
    #[command(flatten)]
    pub tracing: TracingOptions,
    /// When.
    #[command(flatten)]
    pub windows: WindowOptions,
    /// Stop the kinds of tracing that make the SDK leak once it has leaked this many MiB
    #[arg(
        long,
        env = "ROCTAP_SDK_LEAK_LIMIT",
        value_name = "MIB",
        default_value_t = 512,
        help_heading = "When to trace"
    )]
    pub sdk_leak_limit: u64,
    /// PC sampling.
    #[command(flatten)]
    pub sampling: SamplingOptions,
    /// Thread traces.
    #[command(flatten)]
    pub thread_trace: ThreadTraceOptions,
}

impl PluginOptions {
    /// The table of options.
    pub fn table() -> Command {
        Self::augment_args(Command::new("roctap"))
    }

    /// Reads the variables. The error is one line that names the variable.
    pub fn from_environment() -> Result<Self, String> {
        let parsed = Self::table()
            .try_get_matches_from(["roctap"])
            .and_then(|matches| Self::from_arg_matches(&matches));
        parsed.map_err(|error| {
            let message = error.to_string();
            let lines = message.lines().map(str::trim).take_while(|line| !line.is_empty());
            let line = lines.collect::<Vec<_>>().join(" ");
            let line = line.trim_start_matches("error: ");
            let table = Self::table();
            let names_it = |option: &&clap::Arg| {
                option.get_long().is_some_and(|flag| line.contains(&format!("'--{flag} ")))
            };
            let variable = table.get_arguments().find(names_it).and_then(clap::Arg::get_env);
            format!("{}: {line}", variable.unwrap_or("ROCTAP_*".as_ref()).display())
        })
    }

    /// The variables that stand for the flags in `matches`, a parse that includes this table.
    pub fn variables(matches: &ArgMatches) -> Vec<(OsString, OsString)> {
        let table = Self::table();
        let given = |option: &clap::Arg| {
            let id = option.get_id().as_str();
            let values = matches
                .get_raw(id)
                .filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))?;
            Some((option.get_env()?.to_owned(), values.collect::<Vec<_>>().join(",".as_ref())))
        };
        let samples = SamplingOptions::from_arg_matches(matches).is_ok_and(|each| each.is_on());
        let gate = samples.then(|| (SAMPLING_GATE.into(), "1".into()));
        table.get_arguments().filter_map(given).chain(gate).collect()
    }
}

/// What the SDK is told unless the user has set the variable. At exit it warns of each correlation
/// id that the plugin still holds open to keep it from leaking.
pub const SDK_DEFAULTS: [(&str, &str); 2] =
    [("ROCPROFILER_LOG_LEVEL", "error"), ("ROCPROFILER_REGISTER_LOG_LEVEL", "error")];

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn parse(flags: &str) -> (PluginOptions, ArgMatches) {
        let matches =
            PluginOptions::table().get_matches_from(format!("roctap {flags}").split_whitespace());
        (PluginOptions::from_arg_matches(&matches).unwrap(), matches)
    }

    #[test]
    fn every_option_has_a_variable_named_after_its_flag_and_help() {
        for option in PluginOptions::table().get_arguments() {
            let expected =
                format!("ROCTAP_{}", option.get_long().unwrap().to_uppercase().replace('-', "_"));
            assert_eq!(option.get_env(), Some(expected.as_ref()));
            assert!(option.get_help().is_some(), "{expected}");
        }
    }

    #[test]
    fn flags_become_variables() {
        let variables = PluginOptions::variables(&parse("--hip-trace -P 1:2:3 4:5:0").1);
        let expected = [("ROCTAP_HIP_TRACE", "true"), ("ROCTAP_COLLECTION_PERIOD", "1:2:3,4:5:0")];
        assert_eq!(variables, expected.map(|(name, value)| (name.into(), value.into())));
    }

    #[test]
    fn flags_add_to_the_default_or_narrow_it() {
        let domains = |flags| parse(flags).0.tracing.domains();
        let usual = domains("");
        assert!(
            usual.kernels && usual.hip_work && usual.markers && !usual.hip_queries && !usual.hsa
        );
        assert_eq!(
            domains("--hip-trace"),
            Domains { hip_queries: true, hip_compiler: true, ..usual }
        );
        let narrow = domains("--kernel-trace");
        assert!(narrow.kernels && !narrow.hip_work && !narrow.markers && !narrow.copies);
    }

    #[test]
    fn asking_for_samples_opens_the_beta_gate() {
        let opens = |flags| {
            PluginOptions::variables(&parse(flags).1).iter().any(|(name, _)| name == SAMPLING_GATE)
        };
        let flags = ["--pc-sampling", "--pc-sampling-method HOST_TRAP", "--att", ""];
        assert_eq!(flags.map(opens), [true, true, false, false]);
    }

    #[test]
    fn rocprofv3s_thread_trace_values_are_read() {
        let flags = "--att --att-shader-engine-mask 0x11 --att-buffer-size 0x6000000 \
            --kernel-include-regex ^gemm --kernel-exclude-regex half --kernel-iteration-range [2, 4-5] [9]";
        let options = parse(flags).0.thread_trace;
        assert_eq!((options.att_shader_engine_mask, options.att_buffer_size), (17, 96 << 20));
        let names = ["gemm(float)", "gemm(half)", "fast_gemm()"];
        assert_eq!(names.map(|name| options.selects_kernel(name)), [true, false, false]);
        let chosen = |options: &ThreadTraceOptions| {
            (1..12).filter(|&nth| options.selects_dispatch(nth)).collect::<Vec<_>>()
        };
        assert_eq!(chosen(&options), [2, 4, 5, 9]);
        assert_eq!(chosen(&parse("--att").0.thread_trace), [1]);
    }

    #[test]
    fn options_that_would_do_nothing_or_are_ambiguous_are_refused() {
        for flags in [
            "--kernel-include-regex gemm",
            "--pc-sampling-interval 1000",
            "--att --kernel-iteration-range 0",
            "--att --kernel-iteration-range 5-2",
            "--att --kernel-include-regex (",
            "--att --att-target-cu 16",
            "--att --att-buffer-size 1000",
        ] {
            let words = ["roctap"].into_iter().chain(flags.split(' '));
            assert!(PluginOptions::table().try_get_matches_from(words).is_err(), "{flags}");
        }
    }

    #[test]
    fn periods_run_in_turn() {
        let windows = parse("-P 1:2:2 3:1:0").0.windows;
        let open: String = (0..15)
            .map(|s| {
                if windows.period_is_open(Duration::from_millis(s * 1000 + 500)) {
                    '#'
                } else {
                    '.'
                }
            })
            .collect();
        assert_eq!(open, ".##.##...#...#.");
    }
}
