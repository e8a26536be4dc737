//! The names that rocprofv3 gives the files of a thread trace.

use std::fmt;

/// The name of a file of a thread trace. It displays as that name.
///
/// A `prefix` is the run's, as a rule the process id. An `agent` is the SDK's handle for the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants show their fields")]
pub enum SavedFile<'a> {
    /// `PREFIX_AGENT_shader_engine_ENGINE_DISPATCH.att`
    Trace { prefix: &'a str, agent: u64, engine: u8, dispatch_id: u64 },
    /// `PREFIX_ARCHITECTURE_code_object_id_ID.out`
    CodeObject { prefix: &'a str, architecture: &'a str, id: u64 },
    /// `ui_output_agent_AGENT_dispatch_DISPATCH`, the folder of a decoded trace.
    Decoded { agent: u64, dispatch_id: u64 },
}

const ENGINE: &str = "_shader_engine_";
const TRACE_END: &str = ".att";
const OBJECT: &str = "_code_object_id_";
const OBJECT_END: &str = ".out";
const DECODED: &str = "ui_output_agent_";
const DISPATCH: &str = "_dispatch_";

impl<'a> SavedFile<'a> {
    /// Reads a file name without its folder.
    pub fn parse(name: &'a str) -> Option<Self> {
        let last_word = |words: &'a str| words.rsplit_once('_').unwrap_or(("", words));
        if let Some(stem) = name.strip_suffix(TRACE_END) {
            let (run, numbers) = stem.rsplit_once(ENGINE)?;
            let ((prefix, agent), (engine, dispatch)) = (last_word(run), numbers.split_once('_')?);
            let (agent, engine) = (agent.parse().ok()?, engine.parse().ok()?);
            Some(Self::Trace { prefix, agent, engine, dispatch_id: dispatch.parse().ok()? })
        } else if let Some(stem) = name.strip_suffix(OBJECT_END) {
            let (run, id) = stem.rsplit_once(OBJECT)?;
            let (prefix, architecture) = last_word(run);
            Some(Self::CodeObject { prefix, architecture, id: id.parse().ok()? })
        } else {
            let (agent, dispatch) = name.strip_prefix(DECODED)?.split_once(DISPATCH)?;
            Some(Self::Decoded { agent: agent.parse().ok()?, dispatch_id: dispatch.parse().ok()? })
        }
    }
}

impl fmt::Display for SavedFile<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trace { prefix, agent, engine, dispatch_id } => {
                write!(out, "{prefix}_{agent}{ENGINE}{engine}_{dispatch_id}{TRACE_END}")
            }
            Self::CodeObject { prefix, architecture, id } => {
                write!(out, "{prefix}_{architecture}{OBJECT}{id}{OBJECT_END}")
            }
            Self::Decoded { agent, dispatch_id } => {
                write!(out, "{DECODED}{agent}{DISPATCH}{dispatch_id}")
            }
        }
    }
}
