//! The committed code is what `trace.proto` generates.

use std::fs;
use std::path::Path;

#[test]
fn generated_code_matches_the_proto() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir().unwrap();
    let descriptors = protox::compile(["trace.proto"], [root]).unwrap();
    let mut config = prost_build::Config::new();
    // Rare and large: boxed, they do not slow down the decoding of every event.
    for field in ["chunk_header", "interned_data", "track_descriptor", "trace_packet_defaults"] {
        config.boxed(format!(".trace.TracePacket.{field}"));
    }
    config.out_dir(folder.path()).compile_fds(descriptors).unwrap();
    let generated = fs::read_to_string(folder.path().join("trace.rs")).unwrap();
    let committed = root.join("src/generated.rs");
    if std::env::var_os("UPDATE_PROTOS").is_some() {
        fs::write(&committed, &generated).unwrap();
    }
    assert!(fs::read_to_string(committed).unwrap() == generated, "run with UPDATE_PROTOS=1");
}
