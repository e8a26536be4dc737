//! The variables that load the plugin and pass it its options.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ArgMatches;
use roctap_options::{PluginOptions, SDK_DEFAULTS};

use crate::libraries;
use crate::rocm::Sdk;

pub(crate) type Variables = Vec<(OsString, OsString)>;

/// The user's list of libraries with `ours` added, in place of any other version of them.
fn library_list(variable: &str, ours: &[PathBuf]) -> OsString {
    let theirs = env::var_os(variable).unwrap_or_default();
    let is_ours = |path: &Path| ours.iter().any(|our| our.file_name() == path.file_name());
    let theirs =
        env::split_paths(&theirs).filter(|path| !path.as_os_str().is_empty() && !is_ours(path));
    theirs
        .chain(ours.iter().cloned())
        .map(PathBuf::into_os_string)
        .collect::<Vec<_>>()
        .join(":".as_ref())
}

/// `flags` is the parse that `options` came from. Without `sdk`, ROCTx calls are not led to it.
pub(crate) fn variables(
    options: &PluginOptions,
    flags: &ArgMatches,
    sdk: Option<&Sdk>,
) -> Result<Variables> {
    options.output.check()?;
    let plugin = libraries::PLUGIN.path()?;
    let mut variables = PluginOptions::variables(flags);
    let mut set = |name: &str, value: OsString| {
        variables.retain(|(known, _)| known != name);
        variables.push((name.into(), value));
    };
    // The program, or its children, may start in another directory.
    set("ROCTAP_OUTPUT_DIRECTORY", std::path::absolute(&options.output.output_directory)?.into());
    let mut tools = library_list("ROCP_TOOL_LIBRARIES", std::slice::from_ref(&plugin));
    // The SDK ignores what follows a list's last colon.
    tools.push(":");
    set("ROCP_TOOL_LIBRARIES", tools);

    let mut preloads = Vec::new();
    if let Some(roctx) = sdk.and_then(Sdk::roctx) {
        preloads.push(libraries::ROCTX.path()?);
        set("ROCTAP_ROCTX_LIBRARY", roctx.into());
    }
    if options.tracing.ucx_trace {
        preloads.push(libraries::UCX.path()?);
        set(roctap_ucx_report::LIBRARY_VARIABLE, plugin.into());
    }
    if !preloads.is_empty() {
        set("LD_PRELOAD", library_list("LD_PRELOAD", &preloads));
    }
    for (name, value) in SDK_DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none()) {
        set(name, value.into());
    }
    Ok(variables)
}
