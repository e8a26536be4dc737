use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use roctap_decode::{
    Capture, CaptureBuilder, Placed, Placement, RecordedInstruction, RecordedWave,
};
use roctap_timeline::{GpuId, Interval, Occupancy, Wave};

pub(crate) fn place(capture: &Capture, ran: Interval) -> (Vec<Wave>, Vec<Occupancy>) {
    let (mut waves, mut occupancy) = (Vec::new(), Vec::new());
    let placement = Placement { gpu: GpuId(0), dispatch_id: 1, kernel: None, ran };
    let take = |placed| match placed {
        Placed::Wave(wave) => waves.push(wave),
        Placed::Occupancy(change) => occupancy.push(change),
        Placed::Counter(_) => {}
    };
    capture.place(placement, take).unwrap();
    (waves, occupancy)
}

/// From each wave's engine, start and end, and each pair's engine, cycle and real-time count.
fn builder(waves: &[(u8, i64, i64)], pairs: &[(u8, i64, u64)]) -> CaptureBuilder {
    let mut capture = CaptureBuilder::default();
    for &(engine, start_cycle, end_cycle) in waves {
        let place = RecordedInstruction::NOWHERE;
        capture.add_instruction(RecordedInstruction {
            place,
            category: 6,
            start_cycle,
            cycles: 40,
            stall_cycles: 9,
        });
        capture.end_wave(RecordedWave { engine, cu: 1, simd: 0, slot: 0, start_cycle, end_cycle });
        capture.add_occupancy(engine, [(start_cycle, true), (end_cycle, false)]);
    }
    pairs.iter().for_each(|&(engine, cycle, ticks)| capture.add_clock_pair(engine, cycle, ticks));
    capture
}

/// The waves' times from the dispatch's start, and whether they are fitted.
fn times(capture: CaptureBuilder, nanos: u64) -> (Vec<(u64, u64)>, bool) {
    let (waves, _) = place(&capture.finish().unwrap(), Interval::new(7000, 7000 + nanos));
    let times = waves.iter().map(|wave| (wave.interval.start.0 - 7000, wave.interval.end.0 - 7000));
    (times.collect(), waves[0].dispatch.fitted)
}

#[test]
fn real_time_records_give_lengths_and_align_engines() {
    // Engine 0 slows from 2 GHz to 1 GHz. Engine 1 counts from elsewhere, and engine 2 has no pairs.
    let waves = [(0, 1000, 3000), (0, 4000, 5000), (1, 52_000, 53_500), (2, 90, 1590)];
    let pairs =
        [(0, 0, 900), (0, 4000, 1100), (0, 6000, 1300), (1, 50_000, 900), (1, 56_000, 1300)];
    let expected = vec![(0, 1000), (1500, 2500), (833, 1833), (0, 1000)];
    assert_eq!(times(builder(&waves, &pairs), 9000), (expected, false));
}

#[test]
fn the_counters_rate_is_the_stated_one_or_a_possible_one() {
    let capture = || builder(&[(0, 100, 1700)], &[(0, 0, 0), (0, 64_000, 1000)]);
    assert_eq!(times(capture(), 9000), (vec![(0, 1000)], false));
    let mut stated = capture();
    stated.set_realtime_hertz(50_000_000);
    assert_eq!(times(stated, 9000), (vec![(0, 500)], false));
}

#[test]
fn a_trace_is_fitted_without_records_or_without_room() {
    let waves = [(0, 1000, 3000), (0, 4000, 5000)];
    assert_eq!(times(builder(&waves, &[]), 400), (vec![(0, 200), (300, 400)], true));
    let pairs = [(0, 0, 0), (0, 6000, 300)];
    assert_eq!(times(builder(&waves, &pairs), 400), (vec![(0, 200), (300, 400)], true));
}

#[test]
fn a_wave_that_never_ends_makes_the_capture_partial() {
    assert!(!builder(&[(0, 10, 20)], &[]).finish().unwrap().summary().partial);
    let mut cut = builder(&[(0, 10, 20)], &[]);
    cut.add_occupancy(0, [(30, true)]);
    assert!(place(&cut.finish().unwrap(), Interval::new(1, 99)).0[0].dispatch.partial);
}

#[test]
fn captures_that_share_a_temporary_file_stay_apart() {
    let capture = |count| {
        let waves: Vec<_> = (1..=count).map(|wave| (0, wave * 100, wave * 100 + count)).collect();
        builder(&waves, &[]).finish().unwrap()
    };
    let (large, mut small) = (capture(60_000), capture(3));
    small.store_with(&large).unwrap();
    for (capture, count) in [(&small, 3), (&large, 60_000), (&small, 3)] {
        let (waves, occupancy) = place(capture, Interval::new(1, 1000));
        assert_eq!((waves.len(), occupancy.len()), (count, 2 * count));
        assert!(waves.iter().all(|wave| wave.cycles == count as u64));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn everything_lies_inside_its_kernel(
        waves in prop::collection::vec((0..3_u8, cycle(), cycle()), 1..8),
        pairs in prop::collection::vec((0..3_u8, cycle(), prop_oneof![9 => 0..5000_u64, 1 => any::<u64>()]), 0..12),
        nanos in 0..100_000_u64,
    ) {
        let ran = Interval::new(1 << 50, (1 << 50) + nanos);
        let (waves, occupancy) = place(&builder(&waves, &pairs).finish().unwrap(), ran);
        let holds = |outer: Interval, inner: Interval| inner.start <= inner.end && outer.hull(inner) == outer;
        for wave in waves {
            prop_assert!(holds(ran, wave.interval) && holds(wave.interval, wave.instructions[0].interval));
            prop_assert_eq!((wave.instructions[0].cycles, wave.instructions[0].stall_cycles), (40, 9));
        }
        prop_assert!(occupancy.iter().all(|change| holds(ran, Interval::at(change.time))));
    }
}

fn cycle() -> impl Strategy<Value = i64> {
    prop_oneof![19 => 0..100_000_i64, 1 => any::<i64>()]
}
