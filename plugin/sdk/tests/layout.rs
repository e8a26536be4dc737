//! Holds the bindings against the project's table of sizes, offsets and values, and that table
//! against each SDK's.

use std::io::Write;
use std::mem::offset_of;

use roctap_sdk::abi::{
    CONSTANTS, LAYOUTS, PROCESS_RANGE_OPERATION, RawShaderData, StochasticSample,
};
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

fn read_abi(version: &str) -> Option<Value> {
    let path = format!("{}/../../../shared/sdk/abi-{version}.json", env!("CARGO_MANIFEST_DIR"));
    let Ok(text) = std::fs::read_to_string(path) else {
        let _ = writeln!(std::io::stderr(), "skipped: layouts of SDK {version} (no ../shared)");
        return None;
    };
    Some(serde_json::from_str(&text).unwrap())
}

fn field<'a>(abi: &'a Value, structure: &str, name: &str) -> Option<&'a Value> {
    abi["structs"][structure]["fields"].as_array()?.iter().find(|field| field["name"] == name)
}

fn look_up(abi: &Value, name: &str) -> Option<u64> {
    match name.split_once('.') {
        Some((structure, name)) => field(abi, structure, name)?["offset"].as_u64(),
        None if name.ends_with("_t") => abi["structs"][name]["size"].as_u64(),
        None => abi["enums"].as_object()?.values().find_map(|e| e["values"][name].as_u64()),
    }
}

#[test]
fn table_matches_each_sdk() {
    for version in ["1.0-rc", "1.0", "1.1", "1.2-partial"] {
        let Some(abi) = read_abi(version) else { continue };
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

#[test]
fn bit_fields_match_each_sdk() {
    for abi in ["1.0-rc", "1.0", "1.1"].into_iter().filter_map(read_abi) {
        let mask = |structure, name| {
            let number = |key| field(&abi, structure, name).unwrap()[key].as_u64().unwrap();
            ((1_u32 << number("bit_size")) - 1) << (number("bit_offset") - 8 * number("offset"))
        };
        let issued = mask("rocprofiler_pc_sampling_record_stochastic_v0_t", "wave_issued");
        assert_eq!(issued, u32::from(StochasticSample::ISSUED_MASK));
        let reason = mask("rocprofiler_pc_sampling_snapshot_v0_t", "reason_not_issued");
        assert_eq!(reason, StochasticSample::REASON_MASK);
    }
}

#[test]
fn shader_data_matches_the_latest_sdk() {
    let Some(abi) = read_abi("2026-additions") else { return };
    let value = |name: &str| look_up(&abi, name).unwrap() as usize;
    let structure = "rocprofiler_thread_trace_shader_data_t";
    assert_eq!(value(structure), size_of::<RawShaderData>());
    macro_rules! compare {
        ($($field:ident)*) => {$(
            let name = format!("{structure}.{}", stringify!($field));
            assert_eq!(value(&name), offset_of!(RawShaderData, $field), "{name}");
        )*};
    }
    compare!(size data data_size shader_engine_id chunk_index read_offset agent flags);
    let full =
        |side| value(&format!("ROCPROFILER_THREAD_TRACE_SHADER_DATA_FLAGS_{side}_BUFFER_FULL"));
    assert_eq!(full("GPU") | full("CPU"), RawShaderData::BUFFER_FULL_MASK as usize);
}
