use roctap_decode::{FileRange, Gfx9Family, Gfx9Header, SavedFile, Storage};

#[test]
fn uris() {
    let file = |path: &str, offset, bytes| {
        Some(Storage::File(FileRange { path: path.into(), offset, bytes }))
    };
    let memory = Some(Storage::Memory { pid: 77, address: 0x2c2a_51b0, bytes: 31_420_328 });
    for (uri, expected) in [
        ("file:///lib/a.so#offset=8192&size=0x2A", file("/lib/a.so", 8192, Some(42))),
        ("file:///my%20dir/%23caf%C3%A9.co", file("/my dir/#café.co", 0, None)),
        ("file:///a?offset=010&size=0", file("/a", 8, Some(0))),
        ("memory://77#offset=0x2c2a51b0&size=31420328", memory),
        ("memory://77", None),
        ("file:///a#offset=-1", None),
        ("file://", None),
        ("other://a", None),
        ("", None),
    ] {
        assert_eq!(Storage::parse(uri), expected, "{uri}");
    }
}

#[test]
fn file_names_are_rocprofv3s_both_ways() {
    for (name, file) in [
        (
            "my_run_26423_shader_engine_31_5.att",
            SavedFile::Trace { prefix: "my_run", agent: 26423, engine: 31, dispatch_id: 5 },
        ),
        (
            "382_gfx950_code_object_id_4.out",
            SavedFile::CodeObject { prefix: "382", architecture: "gfx950", id: 4 },
        ),
        ("ui_output_agent_9_dispatch_3", SavedFile::Decoded { agent: 9, dispatch_id: 3 }),
    ] {
        assert_eq!(SavedFile::parse(name), Some(file));
        assert_eq!(file.to_string(), name);
    }
    for other in ["kernel_v0_se1.att", "a.out", "stats_ui_output_agent_9_dispatch_3.csv"] {
        assert_eq!(SavedFile::parse(other), None);
    }
}

#[test]
fn version_4_does_not_prove_an_mi200() {
    let header = |word: u64| Gfx9Header::parse(&word.to_le_bytes());
    let old = header(0x1_5831_8011).unwrap();
    assert_eq!((old.simd_mask, old.target_cu, old.engine, old.double_buffered), (1, 3, 22, true));
    assert_eq!(old.family(None), Gfx9Family::Unknown);
    assert_eq!(old.family(Some("gfx90a")), Gfx9Family::Mi200);
    assert_eq!(old.family(Some("gfx942")), Gfx9Family::Mi300);
    assert_eq!(header(0xa011).unwrap().family(None), Gfx9Family::Mi300);
    assert_eq!(header(0xc000).unwrap().family(None), Gfx9Family::Mi350);
    assert_eq!([header(0), header(0xe011), header(0x8012), header(0x200_8011)], [None; 4]);
}
