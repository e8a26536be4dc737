//! The user's variables, and the places that output goes to.

use std::env;
use std::io::Write;
use std::path::Path;

use roctap_options::PluginOptions;
use roctap_otlp::{check_collector, process_variable};

use super::finding::Finding;

/// The values that rocprofiler-register reads as false.
const OFF: [&str; 6] = ["0", "off", "false", "no", "n", "f"];
/// Each variable with the values at which a runtime loads no tool.
const SWITCHES: [(&str, &[&str]); 3] = [
    ("ROCPROFILER_REGISTER_ENABLED", &OFF),
    ("ROCPROFILER_REGISTER_FORCE_LOAD", &OFF),
    ("HSA_TOOLS_DISABLE_REGISTER", &["1"]),
];

pub(super) fn variables() -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut fail = |seen: String, fix: &str| findings.push(Finding::fails("variables", seen, fix));
    for (name, off) in SWITCHES {
        if let Some(value) =
            env::var(name).ok().filter(|value| off.contains(&&*value.to_lowercase()))
        {
            fail(format!("{name}={value} turns tracing off"), "unset it");
        }
    }
    let tools = env::var_os("ROCP_TOOL_LIBRARIES").unwrap_or_default();
    for tool in env::split_paths(&tools).filter(|tool| tool.is_absolute() && !tool.is_file()) {
        let seen = format!(
            "ROCP_TOOL_LIBRARIES names the missing {}, which aborts a program",
            tool.display()
        );
        fail(seen, "remove that entry");
    }
    if tools.as_encoded_bytes().contains(&b':') && !tools.as_encoded_bytes().ends_with(b":") {
        fail(
            "the SDK ignores the last entry of ROCP_TOOL_LIBRARIES".into(),
            "end the list with a colon",
        );
    }
    if let Err(error) = PluginOptions::from_environment() {
        fail(error, "see `roctap run --help`");
    }
    if findings.is_empty() {
        findings.push(Finding::works("variables", "none stands in the way"));
    }
    findings
}

/// Leaves nothing behind, not even the folder.
pub(super) fn output_folder(folder: &Path) -> Finding {
    let check = || {
        let folder = std::path::absolute(folder)?;
        let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(&folder);
        tempfile::tempfile_in(existing)?.write_all(b"roctap")?;
        let disk = rustix::fs::statvfs(existing)?;
        let free = indicatif::HumanBytes(disk.f_bavail.saturating_mul(disk.f_frsize));
        std::io::Result::Ok(format!("{}, with {free} free", folder.display()))
    };
    match check() {
        Ok(seen) => Finding::works("output", seen),
        Err(error) => {
            let seen = format!("cannot write to {}: {error}", folder.display());
            Finding::fails(
                "output",
                seen,
                "choose another folder with -d or ROCTAP_OUTPUT_DIRECTORY",
            )
        }
    }
}

pub(super) fn collector() -> Vec<Finding> {
    let complaints = match check_collector(&process_variable) {
        Ok(None) => return Vec::new(),
        Ok(Some(complaints)) => complaints.join("\n"),
        Err(error) => error.to_string(),
    };
    let fix = "start the collector, or correct OTEL_EXPORTER_OTLP_ENDPOINT, \
               OTEL_EXPORTER_OTLP_PROTOCOL or OTEL_EXPORTER_OTLP_HEADERS";
    vec![match complaints.is_empty() {
        true => Finding::works("OTLP", "the collector accepts requests"),
        false => Finding::fails("OTLP", complaints, fix),
    }]
}
