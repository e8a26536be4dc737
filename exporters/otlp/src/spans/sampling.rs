//! Which traces are recorded: `OTEL_TRACES_SAMPLER`, decided by the OpenTelemetry SDK's samplers.

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanKind, TraceContextExt, TraceFlags, TraceState};
use opentelemetry_sdk::trace::{Sampler, SamplingDecision, ShouldSample};
use roctap_timeline::{TraceContext, TraceId};

use crate::variables::Variables;

pub(super) struct Sampling(Sampler);

impl Sampling {
    pub(super) fn new(variables: &mut Variables<'_>) -> Self {
        let parent_based = |root| Self(Sampler::ParentBased(Box::new(root)));
        let Some(variable) = variables.get("OTEL_TRACES_SAMPLER") else {
            return parent_based(Sampler::AlwaysOn);
        };
        let name = variable.value.to_ascii_lowercase();
        let root = match name.trim_prefix("parentbased_") {
            "always_on" => Sampler::AlwaysOn,
            "always_off" => Sampler::AlwaysOff,
            "traceidratio" => Sampler::TraceIdRatioBased(ratio(variables).unwrap_or(1.0)),
            _ => {
                variables.ignore(variable.error(format!("roctap has no sampler '{name}'")));
                return parent_based(Sampler::AlwaysOn);
            }
        };
        if name.starts_with("parentbased_") { parent_based(root) } else { Self(root) }
    }

    pub(super) fn records_root(&self, trace: TraceId) -> bool {
        self.decide(None, trace)
    }

    pub(super) fn records_child_of(&self, parent: TraceContext) -> bool {
        let span = SpanContext::new(
            parent.trace_id.0.into(),
            parent.span_id.into(),
            TraceFlags::new(parent.flags),
            true,
            TraceState::NONE,
        );
        self.decide(Some(&Context::new().with_remote_span_context(span)), parent.trace_id)
    }

    fn decide(&self, parent: Option<&Context>, trace: TraceId) -> bool {
        let result =
            self.0.should_sample(parent, trace.0.into(), "", &SpanKind::Internal, &[], &[]);
        result.decision == SamplingDecision::RecordAndSample
    }
}

fn ratio(variables: &mut Variables<'_>) -> Option<f64> {
    let variable = variables.get("OTEL_TRACES_SAMPLER_ARG")?;
    let ratio = variable.value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
    if ratio.is_none() {
        variables.ignore(variable.error("expected a number from 0 to 1"));
    }
    ratio
}
