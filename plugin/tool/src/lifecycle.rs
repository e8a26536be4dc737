//! The SDK's three calls to a tool: configure, initialize and finalize.

use std::ffi::{c_char, c_int, c_void};

use roctap_sdk::Sdk;
use roctap_sdk::abi::{ClientId, ConfigureResult};

use crate::binding::Binding;
use crate::guest::{contained, say};
use crate::{exit, gate, interior, plugin, session, wrappers};

/// The entry point that the SDK looks for.
///
/// # Safety
/// Only rocprofiler-sdk calls this.
#[unsafe(no_mangle)]
#[unsafe(naked)]
pub unsafe extern "C" fn rocprofiler_configure(
    version: u32,
    text: *const c_char,
    priority: u32,
    id: *mut ClientId,
) -> *const ConfigureResult {
    // The return address becomes a fifth argument: it tells which copy of the SDK is calling.
    std::arch::naked_asm!("endbr64", "mov r8, [rsp]", "jmp {configure}", configure = sym configure);
}

unsafe extern "C" fn configure(
    version: u32,
    _: *const c_char,
    _: u32,
    id: *mut ClientId,
    caller: usize,
) -> *const ConfigureResult {
    let result = contained(|| {
        let (major, minor) = (version / 10000, version / 100 % 100);
        if major != 1 {
            say(format_args!(
                "not tracing: this is rocprofiler-sdk {major}.{minor}, and roctap needs 1.x (ROCm 7.0 or later)"
            ));
            return None;
        }
        let plugin = plugin::load()?;
        let failed = |error: &roctap_sdk::Error| say(format_args!("not tracing: {error}"));
        // SAFETY: the caller is an SDK of a version that we know.
        let sdk = unsafe { Sdk::containing(caller) }.inspect_err(failed).ok()?;
        // SAFETY: the SDK passes a client id, of this layout from 1.0 on.
        let id = unsafe { &mut *id };
        let binding: &'static Binding = Box::leak(Box::new(Binding::new(sdk, plugin, id.handle)));
        plugin::bind(binding).then_some(())?;
        binding
            .sdk
            .intercept_tables(wrappers::TABLES, wrappers::table_registered, binding)
            .inspect_err(failed)
            .ok()?;
        id.name = c"roctap".as_ptr();
        Some(&*Box::leak(Box::new(ConfigureResult {
            size: size_of::<ConfigureResult>(),
            initialize: Some(initialize),
            finalize: Some(finalize),
            tool_data: std::ptr::from_ref(binding).cast_mut().cast(),
        })))
    });
    result.map_or(std::ptr::null(), std::ptr::from_ref)
}

unsafe extern "C" fn initialize(finalizer: *const c_void, binding: *mut c_void) -> c_int {
    // SAFETY: this is the `tool_data` that `configure` leaked.
    let binding: &'static Binding = unsafe { &*binding.cast() };
    contained(|| match binding.subscribe() {
        Ok(()) => gate::apply(),
        Err(error) => say(format_args!("kernels and copies are not traced: {error}")),
    });
    // SAFETY: the SDK passes its finalizer.
    contained(|| unsafe { exit::precede_the_sdk(binding, finalizer) });
    0
}

unsafe extern "C" fn finalize(binding: *mut c_void) {
    // SAFETY: as in `initialize`.
    let binding: &'static Binding = unsafe { &*binding.cast() };
    contained(|| {
        gate::between_changes(|| binding.set_finalized());
        interior::flush(binding);
        if plugin::bindings().all(Binding::is_finalized) {
            interior::finish();
            session::finish();
        }
    });
}
