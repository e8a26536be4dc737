use crate::{folder, import};

const HEADER: &[u8] = b"EHRR\x08\0\x01\0";

fn event(id: u16, time: u64, payload: &[u8]) -> Vec<u8> {
    let length = 32 + payload.len() as u32;
    [
        &id.to_le_bytes()[..],
        &[0; 8],
        &time.to_le_bytes(),
        &8_u64.to_le_bytes(),
        &length.to_le_bytes(),
        &[0; 2],
        payload,
    ]
    .concat()
}

fn trailer(events: u64) -> Vec<u8> {
    event(0xffff, 0, &[&events.to_le_bytes()[..], b"HEOF"].concat())
}

/// `compiler` is the id of the first function of the compiler table.
pub(crate) fn events(compiler: u16) -> Vec<u8> {
    let module_launch = roctap_sdk::tables::HIP_RUNTIME
        .iter()
        .position(|slot| slot.name == "hipModuleLaunchKernel");
    let shape = [4_u32, 2, 1, 64, 1, 1, 128].map(u32::to_le_bytes).concat();
    let launch = [
        &0xabc_u64.to_le_bytes()[..],
        b"\x05\0_Z1kv",
        &[0; 16],
        &shape,
        b"\x01\0\0\0\0\x06\0secret",
    ]
    .concat();
    [
        HEADER,
        &event(compiler + 2, 10, &[0; 32]),
        &event(compiler + 3, 20, &[0; 76]),
        &event(module_launch.unwrap() as u16, 40, &launch),
        &event(543, 30, &[0; 16]),
        &event(9999, 50, &[0; 4]),
        &trailer(5),
    ]
    .concat()
}

fn import_events(content: &[u8]) -> Result<Vec<String>, String> {
    import(folder(&[("run.hrr/pid-7/events.bin", content)]).path())
}

#[test]
fn each_process_of_an_archive_is_read_whichever_build_wrote_it() {
    let archive = folder(&[
        ("run.hrr/manifest.json", b"{\"version\":1}"),
        ("run.hrr/pid-7/events.bin", &events(544)),
        ("run.hrr/pid-9/events.bin", &events(547)),
        // The program's data may look like anything.
        ("run.hrr/pid-9/blobs/00/00.blob", crate::csv::HIP.as_bytes()),
    ]);
    let expected = |pid| {
        [
            &format!("process {pid} run"),
            "hip_api __hipRegisterFatBinary 10..10 thread 8",
            "hip_api __hipRegisterFunction 20..20 thread 8",
            "hip_api hipInitDevice 30..30 thread 8",
            "hip_api hipModuleLaunchKernel 40..40 thread 8 kernel=k() grid=4x2x1 block=64x1x1 shared_bytes=128 stream_handle=0xabc",
            "hip_api HIP call 9999 50..50 thread 8",
        ]
        .map(String::from)
    };
    assert_eq!(import(archive.path()).unwrap(), [expected(7), expected(9)].concat());
}

#[test]
fn a_torn_file_yields_its_whole_events_and_says_what_was_cut() {
    let whole = events(547);
    let before_trailer = whole.len() - trailer(0).len();
    for (end, calls, warning) in [
        (before_trailer, 5, "it has no trailer"),
        (before_trailer - 1, 4, "cut off in the payload of event 5"),
        (before_trailer - 10, 4, "cut off in the header of event 5"),
        (3, 0, "cut off in its header"),
    ] {
        let lines = import_events(&whole[..end]).unwrap();
        assert_eq!(lines.iter().filter(|line| line.starts_with("hip_api")).count(), calls);
        assert!(lines.iter().any(|line| line.contains(warning)), "{lines:?}");
    }
    let miscounted = import_events(&[&whole[..before_trailer], &trailer(6)].concat()).unwrap();
    assert!(miscounted.last().unwrap().ends_with("the trailer counts 6 events, but there are 5"));
}

#[test]
fn bad_magic_and_an_unknown_version_are_errors() {
    assert!(import_events(b"HRRE\x08\0\0\0").unwrap_err().ends_with("the magic number is wrong"));
    assert_eq!(
        import_events(b"EHRR\x09\0\0\0").unwrap_err(),
        "run.hrr/pid-7/events.bin: HRR format version 9; roctap reads version 8"
    );
}
