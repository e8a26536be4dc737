//! What the whole process shares: the options, and the SDKs that have loaded us.

use std::sync::OnceLock;

use roctap_options::{Domains, PluginOptions};
use roctap_timeline::Process;

use crate::binding::Binding;
use crate::guest::{self, say};
use crate::{clock, gate, session};

/// Read once, at load: later the program may be changing its environment or directory.
pub(crate) struct Plugin {
    pub(crate) options: PluginOptions,
    pub(crate) domains: Domains,
    pub(crate) process: Process,
}

static PLUGIN: OnceLock<Option<Plugin>> = OnceLock::new();
/// PyTorch bundles a second SDK; nobody has more than that.
static BINDINGS: [OnceLock<&'static Binding>; 4] = [const { OnceLock::new() }; 4];

/// The plugin, set up by the first call; `None` if its options are bad.
pub(crate) fn load() -> Option<&'static Plugin> {
    let set_up = || {
        guest::report_panics_briefly();
        let mut options = PluginOptions::from_environment()
            .inspect_err(|error| say(format_args!("not tracing: {error}")))
            .ok()?;
        if let Ok(absolute) = std::path::absolute(&options.output.output_directory) {
            options.output.output_directory = absolute;
        }
        let mut domains = options.tracing.domains();
        // Samples and waves are shown under their kernels.
        domains.kernels |= options.sampling.is_on() || options.thread_trace.att;
        let simulated = std::env::var_os("ROCTAP_SIMULATED").is_some_and(|value| value == "1");
        let process =
            Process { simulated, traces_calls: domains.hip_work, ..roctap_output::this_process() };
        gate::set_up(&options.windows);
        session::watch_forks();
        clock::use_ticks_if_steady();
        Some(Plugin { options, domains, process })
    };
    PLUGIN.get_or_init(set_up).as_ref()
}

/// Adds an SDK. Returns whether there was room.
pub(crate) fn bind(binding: &'static Binding) -> bool {
    if !binding.sdk.has_boot_clock() {
        clock::stop_using_ticks();
    }
    BINDINGS.iter().any(|slot| slot.set(binding).is_ok())
}

pub(crate) fn bindings() -> impl Iterator<Item = &'static Binding> {
    BINDINGS.iter().map_while(|slot| slot.get().copied())
}

/// The SDK's clock, so that a replay can supply it; the same clock if there is no SDK.
#[inline]
pub(crate) fn now() -> u64 {
    BINDINGS[0].get().map_or_else(roctap_sdk::boot_nanos, |binding| binding.sdk.timestamp())
}

pub(crate) fn thread_id() -> u32 {
    BINDINGS[0].get().map_or_else(roctap_sdk::os_thread_id, |binding| binding.sdk.thread_id())
}
