//! Services are set up on GPUs while the plugin loads, but the program chooses and numbers its GPUs
//! until HSA starts. So whatever names a GPU waits until then.
//!
//! A GPU that is hidden at load is left alone. It may be another job's, which sampling could hang
//! and a trace buffer could leave short of memory.

use std::collections::BTreeMap;

use roctap_sdk::Agent;
use roctap_sdk::abi::table;

use crate::binding::Binding;
use crate::guest::say;
use crate::wrappers::at_first_table;

const HIDDEN: &str = "it was hidden when the program started";

/// What came of setting up a feature, by agent.
pub(super) struct Outcomes<T>(BTreeMap<u64, Result<T, String>>);

impl<T: Send + 'static> Outcomes<T> {
    /// Tries each GPU that the program sees so far.
    pub(super) fn of(binding: &Binding, set_up: impl Fn(&Agent) -> Result<T, String>) -> Self {
        Self(binding.agents().iter().map(|agent| (agent.handle, set_up(agent))).collect())
    }

    pub(super) fn get(&self, agent: &Agent) -> Option<&T> {
        self.0.get(&agent.handle)?.as_ref().ok()
    }

    pub(super) fn any_succeeded(&self) -> bool {
        self.0.values().any(Result::is_ok)
    }

    /// When HSA starts, hands `take` each `wanted` GPU that was set up, with its number, and says
    /// of the others why they have no `feature`. No number means all GPUs.
    pub(super) fn when_numbered(
        mut self,
        binding: &'static Binding,
        feature: &'static str,
        wanted: &'static [u32],
        take: impl Fn(usize, T) + Send + 'static,
    ) {
        at_first_table(binding, table::HSA_TABLE, move || {
            binding.settle_gpu_numbers();
            let mut gpus: Vec<usize> = wanted.iter().map(|&gpu| gpu as usize).collect();
            gpus.sort_unstable();
            gpus.dedup();
            if gpus.is_empty() {
                gpus.extend(0..binding.agents().len());
            }
            let mut failures = BTreeMap::<String, Vec<String>>::new();
            for gpu in gpus {
                let outcome = match binding.agents().get(gpu) {
                    Some(agent) => self.0.remove(&agent.handle).unwrap_or(Err(HIDDEN.into())),
                    None => Err("the program has no such GPU".into()),
                };
                match outcome {
                    Ok(set_up) => take(gpu, set_up),
                    Err(reason) => failures.entry(reason).or_default().push(gpu.to_string()),
                }
            }
            for (reason, gpus) in failures {
                let gpus = gpus.join(", ");
                say(format_args!("no {feature} on GPU {gpus}: {reason}; tracing goes on"));
            }
        });
    }
}
