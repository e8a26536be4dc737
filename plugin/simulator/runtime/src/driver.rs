//! What lies beneath HIP, and differs between the two SDKs.

use std::ffi::CStr;
use std::path::Path;

use roctap_sdk::Library;
use roctap_simulator_link::{CodeObject, Dispatch, Memory, Ticket, Transfer};

use crate::Error;

/// GPUs are given by their index in the machine.
pub(crate) trait Driver: Send + Sync {
    /// # Safety
    /// `table` is a dispatch table of the kind `which`, lives for ever and is not yet in use.
    unsafe fn register(&self, which: u32, table: *mut usize) -> Result<(), Error>;

    /// Returns how a dispatch names each of the kernels.
    fn load(&self, gpu: u32, object: &CodeObject<'_>) -> Vec<u64>;

    fn create_queue(&self, gpu: u32) -> u64;

    /// There is no ticket if nobody waits for the completion.
    fn dispatch(&self, dispatch: &Dispatch) -> Option<Ticket>;

    fn copy(&self, transfer: &Transfer) -> Option<Ticket>;

    /// # Safety
    /// The ticket is from `dispatch` or `copy`.
    unsafe fn complete(&self, ticket: Ticket, start: u64, end: u64);

    fn memory(&self, memory: &Memory);
}

/// # Safety
/// The library is one of the SDK's.
pub(crate) unsafe fn open(path: &Path) -> Result<Library, Error> {
    // SAFETY: the caller's promise.
    unsafe { Library::open(path) }.map_err(|error| Error(format!("cannot load the SDK: {error}")))
}

/// # Safety
/// `F` is the function's type.
pub(crate) unsafe fn find<F: Copy>(library: &Library, name: &CStr) -> Result<F, Error> {
    // SAFETY: the caller's promise.
    unsafe { library.function(name) }
        .ok_or_else(|| Error(format!("{} has no {name:?}", library.path().display())))
}
