//! The SDK's functions, behind a safe wrapper.

use std::ffi::{c_char, c_int, c_void};
use std::fmt;

use crate::abi::{
    self, AgentsCallback, OperationCallback, RawAgent, Status, TableCallback, TracingCallback,
};
use crate::{Agent, Library, c_bytes};

/// A failure of the SDK, in its own words.
#[derive(Clone, Debug)]
pub struct Error {
    words: String,
    status: Option<Status>,
}

impl Error {
    pub(crate) fn new(words: impl Into<String>) -> Self {
        Self { words: words.into(), status: None }
    }

    /// The SDK's code, one of [`abi::status`]; `None` if the SDK was never asked.
    pub fn status(&self) -> Option<Status> {
        self.status
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.words.fmt(formatter)
    }
}

impl std::error::Error for Error {}

/// Declares `Functions`, a group of the SDK's functions that is resolved as one.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        struct Functions { $($name: unsafe extern "C" fn($($parameter),*) -> $result),* }

        impl Functions {
            fn resolve(library: &$crate::Library) -> Result<Self, Error> {
                Ok(Self { $($name: {
                    let name = concat!("rocprofiler_", stringify!($name), "\0");
                    let name = std::ffi::CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default();
                    // SAFETY: the type is the one that SDK 1.0 and later declare.
                    unsafe { library.function(name) }
                        .ok_or_else(|| Error::new(format!("{} has no {name:?}", library.path().display())))?
                }),* })
            }
        }
    };
}
pub(crate) use functions;

functions! {
    get_timestamp(*mut u64) -> Status;
    get_thread_id(*mut u64) -> Status;
    is_finalized(*mut c_int) -> Status;
    get_status_string(Status) -> *const c_char;
    query_available_agents(u32, AgentsCallback, usize, *mut c_void) -> Status;
    create_context(*mut u64) -> Status;
    start_context(u64) -> Status;
    stop_context(u64) -> Status;
    context_is_active(u64, *mut c_int) -> Status;
    configure_callback_tracing_service(u64, u32, *const u32, usize, TracingCallback, *mut c_void) -> Status;
    iterate_callback_tracing_kind_operations(u32, OperationCallback, *mut c_void) -> Status;
    query_callback_tracing_kind_operation_name(u32, u32, *mut *const c_char, *mut u64) -> Status;
    at_intercept_table_registration(TableCallback, c_int, *mut c_void) -> Status;
}

/// One loaded copy of rocprofiler-sdk, 1.0 or later.
pub struct Sdk {
    library: Library,
    functions: Functions,
}

impl Sdk {
    /// Binds to the copy that `address` lies in: a process can hold several.
    ///
    /// # Safety
    /// That library is rocprofiler-sdk 1.x.
    pub unsafe fn containing(address: usize) -> Result<Self, Error> {
        let library = Library::containing(address)
            .ok_or_else(|| Error::new("the calling library was not found"))?;
        Ok(Self { functions: Functions::resolve(&library)?, library })
    }

    /// The library.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// Its time in nanoseconds.
    #[inline]
    pub fn timestamp(&self) -> u64 {
        let mut time = 0;
        // SAFETY: `time` is valid for the write.
        unsafe { (self.functions.get_timestamp)(&raw mut time) };
        time
    }

    /// Whether its clock is the boot clock, as it is except in a replay.
    pub fn has_boot_clock(&self) -> bool {
        let (before, its_time) = (crate::boot_nanos(), self.timestamp());
        (before..=crate::boot_nanos()).contains(&its_time)
    }

    /// Whether it has finalized itself and all tools.
    pub fn is_finalized(&self) -> bool {
        let mut status = 0;
        // SAFETY: `status` is valid for the write.
        unsafe { (self.functions.is_finalized)(&raw mut status) };
        status > 0
    }

    /// The id of the calling thread.
    pub fn thread_id(&self) -> u32 {
        let mut id = 0;
        // SAFETY: `id` is valid for the write.
        unsafe { (self.functions.get_thread_id)(&raw mut id) };
        id as u32
    }

    /// All CPUs and GPUs, hidden ones too.
    pub fn agents(&self) -> Result<Vec<Agent>, Error> {
        unsafe extern "C" fn collect(
            _: u32,
            agents: *const *const RawAgent,
            count: usize,
            into: *mut c_void,
        ) -> Status {
            for index in 0..count {
                // SAFETY: the SDK passes `count` agents, and `into` is the vector below.
                unsafe { (*into.cast::<Vec<Agent>>()).push(Agent::read(agents.add(index).read())) };
            }
            abi::status::SUCCESS
        }
        let mut agents: Vec<Agent> = Vec::new();
        let into = (&raw mut agents).cast();
        // SAFETY: the callback runs before the call returns, while `agents` lives.
        self.check(unsafe {
            (self.functions.query_available_agents)(
                abi::agent_info::VERSION_0,
                collect,
                abi::SMALLEST_AGENT,
                into,
            )
        })?;
        Ok(agents)
    }

    /// A new, stopped context. Only a tool's `initialize` may create one.
    pub fn create_context(&self) -> Result<u64, Error> {
        let mut context = 0;
        // SAFETY: `context` is valid for the write.
        self.check(unsafe { (self.functions.create_context)(&raw mut context) }).map(|()| context)
    }

    /// Starts or stops a context.
    pub fn set_active(&self, context: u64, active: bool) -> Result<(), Error> {
        let function =
            if active { self.functions.start_context } else { self.functions.stop_context };
        // SAFETY: the SDK checks the handle.
        self.check(unsafe { function(context) })
    }

    /// Whether any tool's context is running; `None` if there is no such context.
    pub fn is_active(&self, context: u64) -> Option<bool> {
        let mut active = 0;
        // SAFETY: the SDK checks the handle, and `active` is valid for the write.
        let status = unsafe { (self.functions.context_is_active)(context, &raw mut active) };
        (status == abi::status::SUCCESS).then_some(active != 0)
    }

    /// Has `callback` called with `data` for these operations of a kind; for all if none is given.
    pub fn trace<T: Sync>(
        &self,
        context: u64,
        kind: u32,
        operations: &[u32],
        callback: TracingCallback,
        data: &'static T,
    ) -> Result<(), Error> {
        let list = if operations.is_empty() { std::ptr::null() } else { operations.as_ptr() };
        let data = std::ptr::from_ref(data).cast_mut().cast();
        // SAFETY: the SDK copies the list, and `data` lives for ever.
        self.check(unsafe {
            (self.functions.configure_callback_tracing_service)(
                context,
                kind,
                list,
                operations.len(),
                callback,
                data,
            )
        })
    }

    /// The numbers and names of the operations of a kind.
    pub fn operations(&self, kind: u32) -> Result<Vec<(u32, String)>, Error> {
        unsafe extern "C" fn collect(_: u32, operation: u32, into: *mut c_void) -> c_int {
            // SAFETY: `into` is the vector below.
            unsafe { (*into.cast::<Vec<u32>>()).push(operation) };
            0
        }
        let mut numbers: Vec<u32> = Vec::new();
        // SAFETY: the callback runs before the call returns, while `numbers` lives.
        self.check(unsafe {
            (self.functions.iterate_callback_tracing_kind_operations)(
                kind,
                collect,
                (&raw mut numbers).cast(),
            )
        })?;
        let named = |operation: u32| {
            let (mut name, mut length) = (std::ptr::null(), 0);
            // SAFETY: both are valid for the write, and the name is a static string or stays null.
            let name = unsafe {
                (self.functions.query_callback_tracing_kind_operation_name)(
                    kind,
                    operation,
                    &raw mut name,
                    &raw mut length,
                );
                c_bytes(name, length as usize)
            };
            (operation, String::from_utf8_lossy(name).into_owned())
        };
        Ok(numbers.into_iter().map(named).collect())
    }

    /// Has `callback` called with `data` whenever a runtime registers one of these tables.
    pub fn intercept_tables<T: Sync>(
        &self,
        tables: u32,
        callback: TableCallback,
        data: &'static T,
    ) -> Result<(), Error> {
        let data = std::ptr::from_ref(data).cast_mut().cast();
        // SAFETY: `data` lives for ever.
        self.check(unsafe {
            (self.functions.at_intercept_table_registration)(callback, tables as c_int, data)
        })
    }

    pub(crate) fn check(&self, status: Status) -> Result<(), Error> {
        if status == abi::status::SUCCESS {
            return Ok(());
        }
        // SAFETY: the SDK returns a static string, or null for a status that it does not know.
        let words = unsafe { c_bytes((self.functions.get_status_string)(status), 1024) };
        let words = format!("{} (status {status})", String::from_utf8_lossy(words));
        Err(Error { words, status: Some(status) })
    }
}
