//! Who the spans and metrics come from.

use std::collections::BTreeMap;

use opentelemetry::{Array, KeyValue, StringValue, Value};
use opentelemetry_proto::tonic::common::v1 as common;
use opentelemetry_proto::tonic::resource::v1 as proto;
use opentelemetry_proto::transform::common::tonic::Attributes;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use roctap_timeline::{Gpu, GpuId, Process};

use crate::variables::Variables;

/// The resource's attributes. The user's override ours.
pub(crate) struct Resource {
    users: Vec<KeyValue>,
    process: Vec<KeyValue>,
    gpus: BTreeMap<GpuId, Gpu>,
}

impl Resource {
    pub(crate) fn new(variables: &mut Variables<'_>) -> Self {
        let listed = variables.get("OTEL_RESOURCE_ATTRIBUTES").map(|variable| variable.pairs());
        let listed = listed.and_then(|pairs| pairs.map_err(|error| variables.ignore(error)).ok());
        let service = variables.get("OTEL_SERVICE_NAME");
        let users = (listed.into_iter().flatten())
            .map(|(key, value)| KeyValue::new(key, value))
            .chain(service.map(|service| KeyValue::new("service.name", service.value)))
            .collect();
        let mut resource = Self { users, process: Vec::new(), gpus: BTreeMap::new() };
        resource.set_process(&Process::default());
        resource
    }

    pub(crate) fn set_process(&mut self, process: &Process) {
        let text = |key, value: Option<&str>| Some(KeyValue::new(key, value?.to_owned()));
        let number = |key, value: Option<u32>| Some(KeyValue::new(key, i64::from(value?)));
        let name = Some(process.name.as_str()).filter(|name| !name.is_empty());
        // Host and pid do not do: containers on the host's network share both.
        let instance = RandomIdGenerator::default().new_trace_id().to_string();
        let attributes = [
            text("service.name", name.or(Some("unknown_service"))),
            text("service.instance.id", Some(&instance)),
            text("telemetry.sdk.name", Some("roctap")),
            text("telemetry.sdk.language", Some("rust")),
            text("telemetry.sdk.version", Some(env!("CARGO_PKG_VERSION"))),
            text("host.name", process.host.as_deref()),
            text("process.executable.name", name),
            number("process.pid", Some(process.pid).filter(|&pid| pid != 0)),
            number("roctap.rank", process.rank.map(|rank| rank.index)),
            number("roctap.world_size", process.rank.and_then(|rank| rank.world_size)),
            text("roctap.job.id", process.job.as_deref()),
            process.simulated.then(|| KeyValue::new("roctap.simulated", true)),
        ];
        self.process = attributes.into_iter().flatten().collect();
    }

    pub(crate) fn set_gpu(&mut self, gpu: &Gpu) {
        self.gpus.insert(gpu.id, gpu.clone());
    }

    pub(crate) fn gpu(&self, id: GpuId) -> Option<&Gpu> {
        self.gpus.get(&id)
    }

    pub(crate) fn message(&self) -> proto::Resource {
        let gpus = (!self.gpus.is_empty()).then(|| {
            let described = self.gpus.values().map(describe).collect();
            KeyValue::new("roctap.gpus", Value::Array(Array::String(described)))
        });
        let all = self.process.iter().chain(&gpus).chain(&self.users);
        let by_key: BTreeMap<_, _> = all.map(|pair| (pair.key.as_str(), pair)).collect();
        let attributes = attributes(by_key.into_values().cloned());
        proto::Resource { attributes, ..Default::default() }
    }
}

/// Such as `0: AMD Instinct MI300X, gfx942, 0000:0c:00.0`.
fn describe(gpu: &Gpu) -> StringValue {
    let parts = [&gpu.name, &gpu.model, &gpu.architecture, &gpu.pci_address];
    let known: Vec<&str> = parts.into_iter().flatten().map(String::as_str).collect();
    format!("{}: {}", gpu.id.0, known.join(", ")).into()
}

pub(crate) fn scope() -> common::InstrumentationScope {
    let version = env!("CARGO_PKG_VERSION").to_owned();
    common::InstrumentationScope { name: "roctap".to_owned(), version, ..Default::default() }
}

pub(crate) fn attributes(pairs: impl IntoIterator<Item = KeyValue>) -> Vec<common::KeyValue> {
    Attributes::from(pairs).0
}
