//! The code objects that the program has loaded.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use foldhash::HashMap;
use roctap_decode::{CodeObject, Image, Storage};
use roctap_sdk::Error;
use roctap_sdk::abi::{
    CallbackRecord, CodeObjectData, KernelSymbolData, code_object, kind, phase, storage,
};

use super::{locked, samples, selection};
use crate::binding::Binding;
use crate::callbacks::with_payload;
use crate::session;

const LONGEST_URI: usize = 1 << 16;

/// A code object on one GPU. Cheap to copy.
#[derive(Clone)]
pub(super) struct Loaded {
    pub(super) id: u64,
    pub(super) image: Image,
    base: u64,
    size: u64,
    delta: i64,
}

impl Loaded {
    pub(super) fn code_object(&self) -> CodeObject {
        CodeObject::new(self.id, self.image.clone(), self.base, self.size, self.delta)
    }
}

#[derive(Default)]
struct Registry {
    objects: HashMap<u64, Loaded>,
    /// By the address that they were copied from: each GPU loads the same bytes.
    copies: HashMap<u64, Arc<[u8]>>,
}

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
static ANY_LOADED: AtomicBool = AtomicBool::new(false);

/// Until then no kernel can run, and no thread is needed.
#[inline]
pub(super) fn any_loaded() -> bool {
    ANY_LOADED.load(Ordering::Acquire)
}

pub(super) fn find(id: u64) -> Option<Loaded> {
    locked(&REGISTRY).objects.get(&id).cloned()
}

pub(super) fn subscribe(binding: &'static Binding) -> Result<(), Error> {
    let context = binding.sdk.create_context()?;
    let operations = [code_object::LOAD, code_object::DEVICE_KERNEL_SYMBOL_REGISTER];
    binding.sdk.trace(context, kind::CODE_OBJECT, &operations, changed, binding)?;
    binding.sdk.set_active(context, true)
}

unsafe extern "C" fn changed(record: CallbackRecord, _: *mut u64, binding: *mut c_void) {
    let is_load = record.phase == phase::LOAD;
    let object = |_, data: CodeObjectData| match is_load {
        // SAFETY: this is the SDK's record of a load, during its callback.
        true => unsafe { load(&data) },
        false => unload(&data),
    };
    let kernel = |_, data: KernelSymbolData| match is_load {
        true => selection::add_kernel(data.kernel_id, data.code_object_id),
        false => selection::remove_kernel(data.kernel_id),
    };
    // SAFETY: these are the payloads of the two operations that this callback is subscribed to.
    unsafe {
        match record.operation {
            code_object::LOAD => with_payload(&record, binding, object),
            _ => with_payload(&record, binding, kernel),
        }
    }
}

/// # Safety
/// The URI and the memory that `data` points to are alive.
unsafe fn load(data: &CodeObjectData) {
    // SAFETY: the caller's promise.
    let (uri, memory) = unsafe {
        let in_memory = data.storage_type == storage::MEMORY && data.memory_base != 0;
        let (start, bytes) = (data.memory_base as *const u8, data.memory_size as usize);
        let memory = if in_memory { std::slice::from_raw_parts(start, bytes) } else { &[] };
        (roctap_sdk::c_bytes(data.uri, LONGEST_URI), memory)
    };
    let image = match Storage::parse(&String::from_utf8_lossy(uri)) {
        Some(Storage::File(range)) if range.path.is_file() => range.into(),
        _ => copy(memory).into(),
    };
    let (id, base, size, delta) =
        (data.code_object_id, data.load_base, data.load_size, data.load_delta);
    let loaded = Loaded { id, image, base, size, delta };
    samples::add_code_object(&loaded);
    locked(&REGISTRY).objects.insert(id, loaded);
    ANY_LOADED.store(true, Ordering::Release);
    // The worker starts the threads that take these.
    session::current();
}

fn copy(memory: &[u8]) -> Arc<[u8]> {
    let address = memory.as_ptr() as u64;
    let earlier = locked(&REGISTRY).copies.get(&address).cloned();
    let copy = earlier.filter(|copy| **copy == *memory).unwrap_or_else(|| memory.into());
    locked(&REGISTRY).copies.insert(address, Arc::clone(&copy));
    copy
}

fn unload(data: &CodeObjectData) {
    samples::remove_code_object(data.code_object_id);
    let mut registry = locked(&REGISTRY);
    registry.objects.remove(&data.code_object_id);
    registry.copies.remove(&data.memory_base);
}
