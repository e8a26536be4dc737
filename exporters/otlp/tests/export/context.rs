//! GPU work lands in the application's traces.

use crate::program::{Program, SECOND, traceparent};
use crate::received::{text, trace_of};

#[test]
fn the_nearest_context_wins() {
    let process = traceparent(1, true);
    let mut program = Program::new(&[("TRACEPARENT", &process)]);
    program.kernel("of_process", 5);
    program.push(&format!("request {}", traceparent(2, true)));
    program.step("layer", "of_range");
    program.mark(&traceparent(3, true));
    let late = program.launch("of_mark");
    program.step("inner", "in_range_after_mark");
    program.mark(&traceparent(4, true));
    program.kernel("of_next_mark", 5);
    program.pop();
    program.wait(2 * SECOND);
    program.complete(late, 5);
    program.step("step", "of_process_again");
    let received = program.finish_within_budget();
    for (kernel, trace) in [
        ("of_process", 1),
        ("of_range", 2),
        ("of_mark", 3),
        ("in_range_after_mark", 3),
        ("of_next_mark", 4),
        ("of_process_again", 1),
    ] {
        assert_eq!(trace_of(received.one(kernel)), trace, "{kernel}");
    }
    assert_eq!(received.one("request").parent_span_id, 0xabc_u64.to_be_bytes());
}

#[test]
fn a_batched_request_leads_to_its_slowest_steps() {
    let mut program = Program::new(&[]);
    let batch: Vec<_> = (1..=256).map(|request| traceparent(request, request != 2)).collect();
    for step in 0..100 {
        program.push(&format!("decode {}", batch.join(" ")));
        program.kernel("attention", 1000);
        program.wait(if step == 60 { SECOND / 5 } else { SECOND / 50 });
        program.pop();
    }
    let received = program.finish_within_budget();
    let steps = received.all("decode");
    assert!(steps.len() == 100 && steps.iter().all(|step| step.links.len() == 256));
    let leads = received.all("GPU steps");
    assert_eq!(leads.len(), 255);
    for lead in leads {
        assert_ne!(trace_of(lead), 2, "it is not sampled");
        assert_eq!(text(&lead.attributes, "roctap.step_count"), "100");
        assert_eq!(lead.links[0].span_id, steps[60].span_id);
    }
}

#[test]
fn samplers_choose_spans_and_leave_metrics_alone() {
    for (sampler, expected) in [
        ("", "root sampled"),
        ("always_on", "root sampled unsampled"),
        ("always_off", ""),
        ("parentbased_always_off", "sampled"),
        ("PARENTBASED_TRACEIDRATIO", "sampled"),
        ("xray", "root sampled"),
    ] {
        let variables = [("OTEL_TRACES_SAMPLER", sampler), ("OTEL_TRACES_SAMPLER_ARG", "0")];
        let mut program = Program::new(&variables);
        program.step("step", "root");
        program.step(&traceparent(1, true), "sampled");
        program.push(&traceparent(2, false));
        program.step("inner", "unsampled");
        program.pop();
        let (report, received) = program.finish();
        let mut kernels = vec!["root", "sampled", "unsampled"];
        kernels.retain(|kernel| !received.all(kernel).is_empty());
        assert_eq!(kernels.join(" "), expected, "{sampler}");
        assert_eq!(received.sum("roctap.events", ("roctap.kind", "kernel_dispatch")), 3.0);
        assert_eq!(report.messages.len(), usize::from(sampler == "xray"));
        received.assert_sound();
    }
}

#[test]
fn a_ratio_keeps_its_share_of_traces() {
    let variables = [("OTEL_TRACES_SAMPLER", "traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0.25")];
    let mut program = Program::new(&variables);
    for index in 0..100u64 {
        let trace = 1 << 64 | u128::from(index * (u64::MAX / 100) + (1 << 40));
        program.step(&traceparent(trace, true), "gemm");
    }
    assert_eq!(program.finish().1.all("gemm").len(), 25);
}

#[test]
fn a_disabled_sdk_sends_nothing() {
    let mut program = Program::new(&[("OTEL_SDK_DISABLED", "TRUE")]);
    program.step("step", "gemm");
    assert_eq!(program.finish().1.text, "");
}
