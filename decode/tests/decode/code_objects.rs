use object::{Object, ObjectSymbol};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use roctap_decode::{CodeObject, CodeObjects, FileRange, Image};
use roctap_timeline::{Location, Timestamp};

use crate::{BASE, fixture, line_of, skip};

const SECOND: u64 = 1_000_000_000;

fn object(id: u64, image: impl Into<Image>) -> CodeObject {
    CodeObject::new(id, image, BASE, 0x10000, BASE as i64)
}

fn only(image: impl Into<Image>) -> CodeObjects {
    let mut objects = CodeObjects::default();
    objects.insert(object(1, image));
    objects
}

fn addresses(elf: &[u8], symbol: &str) -> std::ops::Range<u64> {
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(elf).unwrap();
    let function = file.symbol_by_name(symbol).unwrap();
    function.address()..function.address() + function.size()
}

fn frames(location: &Location) -> Vec<String> {
    let text = |frame: &roctap_timeline::Frame| {
        let line = frame.line.as_ref().map(|(file, line)| format!(" {file}:{line}"));
        format!("{}{}", frame.function.as_ref().unwrap(), line.unwrap_or_default())
    };
    location.frames.iter().map(text).collect()
}

#[test]
fn a_load_is_found_in_its_inlined_functions() {
    let expected = [
        format!("attention training.hip:{}", line_of("fast_exp(score(")),
        format!(
            "score(float const*, float const*, int const*, int) training.hip:{}",
            line_of("dot +=")
        ),
        format!(
            "gather_key(float const*, int const*, int, int) training.hip:{}",
            line_of("return keys[")
        ),
    ];
    for gpu in ["gfx942", "gfx950", "gfx1100"] {
        let elf = fixture(gpu);
        let mut objects = only(&elf[..]);
        let places = addresses(&elf, "attention").step_by(4);
        let places: Vec<_> = places.map(|offset| objects.locate(1, offset, Timestamp(1))).collect();
        let gathers: Vec<_> = places.iter().filter(|place| frames(place) == expected).collect();
        assert!(!gathers.is_empty(), "{gpu}");
        if objects.lacks_disassembler_for().is_some() {
            skip("instruction text", &format!("no comgr or LLVM for {gpu}"));
            continue;
        }
        let mut texts = gathers.iter().filter_map(|place| place.instruction.as_ref());
        assert!(texts.any(|text| text.starts_with("global_load_")), "{gpu}");
    }
}

#[test]
fn without_dwarf_the_symbol_is_left() {
    let elf = fixture("gfx942.no-dwarf");
    let gelu = addresses(&elf, "_ZN11activations4geluIfEEvPKT_PS1_");
    let mut objects = only(elf);
    let found = frames(&objects.locate(1, gelu.start + 8, Timestamp(1)));
    assert_eq!(found, ["void activations::gelu<float>(float const*, float*)"]);
    assert!(objects.locate(1, gelu.end, Timestamp(1)).frames.is_empty());
}

#[test]
fn an_offset_counts_from_the_load_base() {
    let elf = fixture("gfx942");
    let softmax = addresses(&elf, "softmax").start;
    let mut objects = CodeObjects::default();
    objects.insert(CodeObject::new(4, elf, BASE + 0x1000, 0x10000, BASE as i64));
    let place = objects.locate(4, softmax - 0x1000, Timestamp(1));
    assert_eq!(place.address, Some((4, softmax)));
    assert_eq!(objects.locate(0, BASE + softmax, Timestamp(1)), place);
}

#[test]
fn a_sample_that_precedes_its_load_spoils_no_later_one() {
    let elf = fixture("gfx942");
    let gemm = addresses(&elf, "gemm").start;
    let mut objects = CodeObjects::default();
    assert_eq!(objects.locate(1, gemm, Timestamp(1)).address, Some((1, gemm)));
    assert_eq!(objects.locate(0, BASE + gemm, Timestamp(1)).address, Some((0, BASE + gemm)));
    objects.insert(object(1, elf));
    for (id, offset) in [(1, gemm), (0, BASE + gemm)] {
        assert!(frames(&objects.locate(id, offset, Timestamp(1)))[0].starts_with("gemm"));
    }
}

#[test]
fn a_part_of_a_file_is_read_unless_the_file_was_replaced() {
    let elf = fixture("gfx942");
    let gemm = addresses(&elf, "gemm").start;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [&[7; 1001], &elf[..], &[7; 50]].concat()).unwrap();
    let range = FileRange { path: file.path().into(), offset: 1001, bytes: Some(elf.len() as u64) };
    let image = Image::from(range);
    let locate = |image: Image| only(image).locate(1, gemm, Timestamp(1));
    assert_eq!(locate(image.clone()), locate(elf[..].into()));
    let mut saved = Vec::new();
    image.write_to(&mut saved).unwrap();
    assert_eq!(saved, elf);

    std::fs::write(&file, [&[7; 1001], &fixture("gfx1100")[..]].concat()).unwrap();
    assert!(locate(image.clone()).frames.is_empty());
    assert!(image.write_to(&mut saved).is_err());
}

#[test]
fn endless_loading_keeps_a_bounded_number_of_objects() {
    let mut objects = CodeObjects::default();
    for id in 1..=200 {
        objects.insert(object(id, vec![0; 1 << 20]));
        objects.unload(id, Timestamp(id * SECOND));
    }
    assert_eq!(objects.iter().map(CodeObject::id).min(), Some(190));
}

#[test]
fn the_set_can_move_to_its_own_thread() {
    let mut objects = only(fixture("gfx942"));
    let found = std::thread::spawn(move || objects.locate(0, BASE + 4, Timestamp(1)));
    assert_eq!(found.join().unwrap().address, Some((1, 4)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn an_address_belongs_to_the_object_of_its_time(times in prop::collection::vec(0..500_u64, 1..30)) {
        let mut objects = CodeObjects::default();
        for id in 1..=4 {
            objects.insert(object(id, Vec::new()));
            objects.unload(id, Timestamp(id * 100));
        }
        for time in times {
            let expected = if time < 400 { (time / 100 + 1, 8) } else { (0, BASE + 8) };
            prop_assert_eq!(objects.locate(0, BASE + 8, Timestamp(time)).address, Some(expected));
        }
    }

    #[test]
    fn damage_makes_the_result_coarser_and_no_more(
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..200),
        cut in prop::option::weighted(0.2, any::<prop::sample::Index>()),
    ) {
        let mut elf = fixture("gfx942");
        let attention = addresses(&elf, "attention");
        for (index, byte) in changes {
            *index.get_mut(&mut elf) = byte;
        }
        elf.truncate(cut.map_or(usize::MAX, |cut| cut.index(elf.len())));
        let mut objects = only(elf);
        for offset in attention.step_by(20) {
            prop_assert_eq!(objects.locate(1, offset, Timestamp(1)).address, Some((1, offset)));
        }
    }
}
