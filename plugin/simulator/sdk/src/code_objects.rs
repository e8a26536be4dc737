//! Loads and unloads of code objects and their kernels.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use roctap_sdk::abi::{CodeObjectData, KernelSymbolData, code_object, kind, phase, storage};
use roctap_simulator_link::{CodeObject, LOAD_BASE, Node, Slice};
use roctap_wave_model::{Class, Step};

use crate::correlation::Id;
use crate::tracing::Traced;
use crate::{agents, contexts, poison};

const LOAD: u32 = code_object::LOAD;
const SYMBOL: u32 = code_object::DEVICE_KERNEL_SYMBOL_REGISTER;

struct Kernel {
    /// With its terminator.
    name: Vec<u8>,
    vgprs: u32,
    accum_vgprs: u32,
    sgprs: u32,
    /// Worked out when it is first sampled or traced.
    code: Option<Arc<Code>>,
}

/// What the waves of a kernel execute.
pub(crate) struct Code {
    pub(crate) object_id: u64,
    pub(crate) load_size: u64,
    pub(crate) path: roctap_wave_model::Kernel,
}

struct Loaded {
    id: u64,
    gpu: u32,
    image: Slice<'static, u8>,
    first_kernel: u64,
    kernels: Vec<Kernel>,
    traced: Traced,
}

static LOADED: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());

fn loaded() -> MutexGuard<'static, Vec<Loaded>> {
    LOADED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Loaded {
    /// The image and the strings are copies that do not outlive the callbacks.
    fn report(&mut self, phase: u32) {
        let mut image = self.image.to_vec();
        let (address, size) = (image.as_ptr() as u64, image.len() as u64);
        let uri = format!("memory://{}#offset={address:#x}&size={size}\0", std::process::id());
        let mut uri = uri.into_bytes();
        let data = CodeObjectData {
            size: size_of::<CodeObjectData>() as u64,
            code_object_id: self.id,
            agent_id: agents::handle(Node::of(Some(self.gpu))),
            uri: uri.as_ptr().cast(),
            load_base: LOAD_BASE,
            load_size: load_size(&self.image),
            load_delta: LOAD_BASE as i64,
            storage_type: storage::MEMORY,
            memory_base: address,
            memory_size: size,
            ..CodeObjectData::default()
        };
        self.traced.report(LOAD, phase, data);
        poison(&mut image);
        poison(&mut uri);
        for (kernel_id, kernel) in (self.first_kernel..).zip(&self.kernels) {
            let mut name = kernel.name.clone();
            let data = KernelSymbolData {
                size: size_of::<KernelSymbolData>() as u64,
                kernel_id,
                code_object_id: self.id,
                kernel_name: name.as_ptr().cast(),
                sgpr_count: kernel.sgprs,
                arch_vgpr_count: kernel.vgprs,
                accum_vgpr_count: kernel.accum_vgprs,
                ..KernelSymbolData::default()
            };
            self.traced.report(SYMBOL, phase, data);
            poison(&mut name);
        }
    }
}

pub(crate) extern "C" fn load(gpu: u32, object: &CodeObject<'_>) -> u64 {
    let kernels = object.symbols.iter().map(|symbol| Kernel {
        name: [&symbol.name[..], b".kd\0"].concat(),
        vgprs: symbol.vgprs,
        accum_vgprs: symbol.accum_vgprs,
        sgprs: symbol.sgprs,
        code: None,
    });
    let listeners = |operation| contexts::tracing(kind::CODE_OBJECT, operation);
    let mut loaded = loaded();
    let first_kernel =
        loaded.last().map_or(1, |last| last.first_kernel + last.kernels.len() as u64);
    let mut new = Loaded {
        id: loaded.len() as u64 + 1,
        gpu,
        image: object.image,
        first_kernel,
        kernels: kernels.collect(),
        traced: Traced::new(kind::CODE_OBJECT, listeners(LOAD) | listeners(SYMBOL), &Id::none(), 0),
    };
    new.report(phase::LOAD);
    loaded.push(new);
    first_kernel
}

fn load_size(image: &[u8]) -> u64 {
    (image.len() as u64 + 1).next_multiple_of(0x10000)
}

/// The path of a kernel that has no code, as a library's has no source: a load, a wait and a store.
fn made_up_path() -> roctap_wave_model::Kernel {
    let classes = [Class::VectorLoad, Class::MemoryWait, Class::VectorAlu, Class::VectorStore];
    let step = |(address, class)| Step {
        address,
        class,
        stall_cycles: if class == Class::MemoryWait { 400 } else { 0 },
    };
    roctap_wave_model::Kernel { steps: (0x1000..).step_by(8).zip(classes).map(step).collect() }
}

pub(crate) fn code_of(kernel_id: u64) -> Option<Arc<Code>> {
    let mut loaded = loaded();
    let index = loaded.partition_point(|object| object.first_kernel <= kernel_id).checked_sub(1)?;
    let Loaded { id, image, first_kernel, kernels, .. } = &mut loaded[index];
    let Kernel { name, code, .. } = kernels.get_mut((kernel_id - *first_kernel) as usize)?;
    let code = code.get_or_insert_with(|| {
        let symbol = String::from_utf8_lossy(name);
        let path = roctap_wave_model::Kernel::of(image, symbol.trim_end_matches(".kd\0"));
        let path = path.unwrap_or_else(made_up_path);
        Arc::new(Code { object_id: *id, load_size: load_size(image), path })
    });
    Some(Arc::clone(code))
}

pub(crate) fn unload_all() {
    // In a forked child, the lock may belong to a thread that is gone.
    if let Ok(mut loaded) = LOADED.try_lock() {
        loaded.iter_mut().rev().for_each(|object| object.report(phase::UNLOAD));
    }
}
