//! The generated code is committed, so that building needs no generator.

#[test]
fn committed_code_matches_the_proto_file() {
    let out = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let descriptors = protox::compile(["perfetto.proto"], ["."]).unwrap();
    prost_build::Config::new().out_dir(out).compile_fds(descriptors).unwrap();
    let generated = out.join("perfetto.rs");
    let matches =
        std::fs::read_to_string(&generated).unwrap() == include_str!("../src/perfetto.rs");
    assert!(matches, "copy {} to protos/src/", generated.display());
}
