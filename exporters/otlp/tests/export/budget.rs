//! The bounds hold, and the totals stay exact.

use opentelemetry_proto::tonic::trace::v1::Span;
use roctap_otlp::Detail;

use crate::program::{Program, SECOND, to_file, traceparent};
use crate::received::{nanos, text, trace_of};

#[test]
fn within_the_budget_every_event_is_a_span() {
    for (steps, kernels) in [(1, 980), (590, 1), (30, 30)] {
        let mut program = Program::new(&[]);
        for _ in 0..3 {
            for _ in 0..steps {
                program.push("step");
                (0..kernels).for_each(|index| program.kernel("gemm", 1000 + index));
                program.pop();
            }
            program.wait(SECOND);
        }
        let received = program.finish_within_budget();
        assert_eq!(received.spans.len() as u64, 3 * steps * (1 + 2 * kernels));
    }
}

#[test]
fn a_million_kernels_fold_by_name_and_the_slowest_stays_whole() {
    let mut program = Program::new(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    program.push("epoch");
    for index in 0..1_000_000 {
        let nanos = if index == 777_777 { SECOND } else { random.u64(..100_000) };
        program.kernel(["gemm", "softmax", "norm"][index % 3], nanos);
    }
    program.pop();
    let received = program.finish_within_budget();
    let is_folded = |span: &&Span| !text(&span.attributes, "roctap.folded.count").is_empty();
    assert_eq!(received.all("softmax").into_iter().filter(is_folded).count(), 1);
    assert!(
        received.all("gemm").into_iter().any(|span| !is_folded(&span) && nanos(span) == SECOND)
    );
    assert_eq!(received.trace_sizes().len(), 1);
}

#[test]
fn a_flood_of_ranges_with_different_names_keeps_its_slowest() {
    let mut program = Program::new(&[]);
    for index in 0..100_000 {
        program.push(&format!("request {index}"));
        program.step(&format!("layer {index}"), &format!("kernel_{index}"));
        program.wait(if index == 55_555 { 1_000_000 } else { 30_000 });
        program.pop();
    }
    let received = program.finish_within_budget();
    assert_eq!(text(&received.one("request 55555").attributes, "roctap.kernel_count"), "1");
}

#[test]
fn a_range_that_lasts_all_day_goes_on_in_linked_traces() {
    let mut program = Program::new(&[]);
    program.push("train");
    for _ in 0..24 * 60 {
        program.step("step", "gemm");
        program.kernel("loose", 5);
        program.wait(60 * SECOND);
    }
    program.pop();
    let received = program.finish_within_budget();
    let train = received.one("train");
    assert_eq!(received.all("step").len(), 24 * 60);
    assert!(!received.all("GPU activity, continued").is_empty());
    for root in received.spans.iter().filter(|span| span.parent_span_id.is_empty()) {
        assert!(root == train || root.links[0].span_id == train.span_id, "{root:?}");
    }
}

#[test]
fn ranks_share_their_parents_trace() {
    for ranks in [8, 1000, 5000] {
        let parent = traceparent(7, true);
        let variables = [("TRACEPARENT", parent.as_str())];
        let mut program = Program::with(to_file(Detail::Auto), &variables, Some(ranks));
        for _ in 0..300 {
            program.push("step");
            (0..20).for_each(|_| program.kernel("gemm", 1000));
            program.pop();
            program.wait(SECOND / 10);
        }
        let received = program.finish_within_budget();
        let (shared, share) =
            (received.spans.iter().filter(|span| trace_of(span) == 7), 2000 / ranks);
        assert!((share / 2..=share).contains(&(shared.count() as u32)), "{ranks} ranks");
        assert_eq!(received.all("step").len(), 300);
    }
}

#[test]
fn random_programs_stay_within_the_budget() {
    let long = "x".repeat(3000);
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let parent = traceparent(7, true);
        let variables = [("TRACEPARENT", if random.bool() { parent.as_str() } else { "" })];
        let ranks = random.bool().then(|| random.u32(1..64));
        let mut program = Program::with(to_file(Detail::Auto), &variables, ranks);
        program.timeline.sink().set_trace_file(long.as_ref());
        let (names, pace) = (1 << random.u32(..16), 1 << random.u32(14..24));
        let padding = &long[..random.usize(..2) * random.usize(..long.len())];
        let (mut depth, mut pending) = (0, Vec::new());
        for _ in 0..12_000 {
            let mut name = format!("{}{padding}", random.u32(..names));
            let action = random.u8(..12);
            if action < 3 && random.u8(..4) == 0 {
                for _ in 0..random.u8(1..4) {
                    name += &format!(" {}", traceparent(random.u128(1..=names.into()), true));
                }
            }
            match action {
                0 => program.mark(&name),
                1 | 2 => {
                    program.push(&name);
                    depth += 1;
                }
                3..=5 if depth > 0 => {
                    program.pop();
                    depth -= 1;
                }
                6..=8 => pending.push(program.launch(&format!("kernel<{name}>()"))),
                9 | 10 if !pending.is_empty() => {
                    let key = pending.swap_remove(random.usize(..pending.len()));
                    program.complete(key, random.u64(1..1_000_000));
                }
                _ => program.wait(random.u64(..pace)),
            }
        }
        pending.into_iter().for_each(|key| program.complete(key, 5));
        (0..depth).for_each(|_| program.pop());
        program.finish_within_budget();
    }
}
