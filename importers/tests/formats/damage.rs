//! Damaged files of every format: each is read or refused by name, and none causes a panic.
//! `PROPTEST_CASES=200000 cargo test -p roctap-importers damage` makes this a fuzzing run.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::{csv, folder, gzip, hrr, import_file, json, rocpd};

static FILES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let folder = folder(&[]);
    let database = folder.path().join("results.db");
    rocpd::add_run(&database, 7);
    let markers = csv::HIP.replace("HIP_RUNTIME", "MARKER_CORE");
    let texts = [csv::HIP, csv::KERNELS, csv::SAMPLES, csv::COUNTERS, &markers, &json::document()];
    let others = [gzip(csv::HIP.as_bytes()), std::fs::read(database).unwrap(), hrr::events(547)];
    texts.map(Vec::from).into_iter().chain(others).collect()
});

const WORDS: [&[u8]; 12] = [
    b"",
    b"0",
    b"\"",
    b",",
    b"\n",
    b"-",
    b"NaN",
    b"[",
    b"\xff\xff\xff\xff",
    b"\0\0\0\0",
    b"4294967295",
    b"18446744073709551615",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damage_is_survived(file: Index, changes in prop::collection::vec(any::<(Index, Index, u8)>(), 1..5)) {
        let mut content = file.get(&FILES).clone();
        for (place, word, byte) in changes {
            let (at, word) = (place.index(content.len()), *word.get(&WORDS));
            let digits = |at: usize| at..at + content[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            let number = (at..content.len()).find(|at| content[*at].is_ascii_digit()).map(digits);
            let (part, with) = match byte % 8 {
                0 => (at + 1..content.len(), &[][..]),
                1 => (at..at, word),
                2 | 3 => (at..content.len().min(at + word.len()), word),
                4 | 5 => (number.unwrap_or(at..at), word),
                _ => (at..at + 1, &[word.len() as u8 ^ byte ^ at as u8][..]),
            };
            content.splice(part, with.iter().copied());
        }
        if let Err(error) = import_file("damaged", content) {
            prop_assert!(error.starts_with("damaged: ") && !error.contains('\n'), "{error}");
        }
    }
}
