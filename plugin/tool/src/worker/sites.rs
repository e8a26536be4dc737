//! The names and categories of the functions that records refer to by number.

use roctap_sdk::abi::kind;
use roctap_sdk::tables;
use roctap_timeline::{Call, Category, Interval, Name, ThreadId};

use crate::plugin;
use crate::record::Site;

pub(super) struct Function {
    /// Filled anew for each of its calls.
    pub(super) call: Call,
    pub(super) launches_kernels: bool,
}

/// By kind, then by operation; a kind is filled in when it is first needed.
#[derive(Default)]
pub(super) struct Sites([Vec<Function>; 16]);

impl Sites {
    #[inline]
    pub(super) fn function(&mut self, site: Site) -> &mut Function {
        let functions = &mut self.0[site.kind() as usize];
        if site.operation() >= functions.len() {
            *functions = list(site);
        }
        &mut functions[site.operation()]
    }
}

/// The functions of the site's kind, at least up to the site.
#[cold]
fn list(site: Site) -> Vec<Function> {
    let (category, known) = match site.kind() {
        kind::HIP_RUNTIME_API => (Category::HipApi, tables::HIP_RUNTIME.as_slice()),
        kind::HIP_COMPILER_API => (Category::HipApi, tables::HIP_COMPILER.as_slice()),
        Site::UCX => (Category::UcxApi, [].as_slice()),
        kind::RCCL_API => (Category::RcclApi, tables::RCCL.as_slice()),
        _ => (Category::HsaApi, [].as_slice()),
    };
    let mut names: Vec<String> = known.iter().map(|slot| slot.name.to_owned()).collect();
    if category == Category::UcxApi {
        names
            .extend(roctap_ucx_report::Function::ALL.iter().map(|function| function.name().into()));
    }
    if site.operation() >= names.len() {
        let from_sdk: Vec<(u32, String)> = plugin::bindings()
            .flat_map(|binding| binding.sdk.operations(site.kind()).unwrap_or_default())
            .collect();
        let last = from_sdk
            .iter()
            .map(|(operation, _)| *operation as usize)
            .fold(site.operation(), usize::max);
        let name = |operation: usize| {
            from_sdk
                .iter()
                .find(|(known, _)| *known as usize == operation)
                .map(|(_, name)| name.clone())
        };
        names.extend(
            (names.len()..=last).map(|operation| {
                name(operation).unwrap_or_else(|| format!("operation {operation}"))
            }),
        );
    }
    let function = |name: String| Function {
        call: Call::new(category, Name::new(&name), ThreadId(0), Interval::default()),
        launches_kernels: name.starts_with("hip")
            && name.contains("Launch")
            && name.contains("Kernel"),
    };
    names.into_iter().map(function).collect()
}
