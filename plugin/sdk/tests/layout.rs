//! Holds the bindings against the project's table of sizes, offsets and values, and that table
//! against each SDK's.

use std::io::Write;

use roctap_sdk::abi::{CONSTANTS, LAYOUTS, PROCESS_RANGE_OPERATION};
use serde_json::Value;

const TABLE: &str = include_str!("layout.txt");

#[test]
fn bindings_match_the_table() {
    let mut lines = Vec::new();
    for layout in LAYOUTS {
        lines.push(format!("{} {}", layout.name, layout.size));
        let used = layout.fields.iter().filter(|(field, _)| !field.starts_with('_'));
        lines.extend(used.map(|(field, offset)| {
            format!("{}.{} {offset}", layout.name, field.trim_start_matches("r#"))
        }));
    }
    lines.extend(CONSTANTS.iter().map(|(prefix, name, value)| format!("{prefix}{name} {value}")));
    lines.push(format!(
        "ROCPROFILER_MARKER_CORE_RANGE_API_ID_roctxProcessRangeA {PROCESS_RANGE_OPERATION}"
    ));
    assert_eq!(lines.join("\n"), TABLE.trim_end());
}

fn look_up(abi: &Value, name: &str) -> Option<u64> {
    match name.split_once('.') {
        Some((structure, field)) => abi["structs"][structure]["fields"]
            .as_array()?
            .iter()
            .find(|f| f["name"] == field)?["offset"]
            .as_u64(),
        None if name.ends_with("_t") => abi["structs"][name]["size"].as_u64(),
        None => abi["enums"].as_object()?.values().find_map(|e| e["values"][name].as_u64()),
    }
}

#[test]
fn table_matches_each_sdk() {
    for version in ["1.0-rc", "1.0", "1.1", "1.2-partial"] {
        let path = format!("{}/../../../shared/sdk/abi-{version}.json", env!("CARGO_MANIFEST_DIR"));
        let Ok(text) = std::fs::read_to_string(path) else {
            writeln!(std::io::stderr(), "skipped: layouts of SDK {version} (no ../shared)")
                .unwrap();
            continue;
        };
        let abi: Value = serde_json::from_str(&text).unwrap();
        let mut compared = 0;
        for (name, value) in TABLE.lines().map(|line| line.split_once(' ').unwrap()) {
            let expected = match (version, name, look_up(&abi, name)) {
                // Its UUID is half as long; reads are bounded by each agent's own size.
                ("1.0-rc", "rocprofiler_agent_v0_t", _) | ("1.2-partial", _, None) => continue,
                (_, _, expected) => expected,
            };
            assert_eq!(value.parse().ok(), expected, "{name} in SDK {version}");
            compared += 1;
        }
        assert!(compared > 60, "only {compared} entries of SDK {version} were compared");
    }
}
