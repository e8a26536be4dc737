//! Configures the services that need a GPU with AMD's own SDK, as far as that goes without one.

#![expect(unsafe_code, reason = "the test is a tool of the SDK")]

use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;

use roctap_sdk::abi::{self, ClientId, Configure, ConfigureResult, status, trace_parameter};
use roctap_sdk::{
    Error, Library, SampleBuffer, SampleReceiver, Samples, Sdk, ShaderData, ThreadTracer,
};

struct Idle;

impl SampleReceiver for Idle {
    fn receive(&self, _: Samples<'_>, _: u64) {}
}

impl ThreadTracer for Idle {
    fn select(&self, _: u64, _: u64, _: u64) -> Option<u32> {
        None
    }
    fn receive(&self, _: ShaderData<'_>) {}
    fn unknown_signature(&self) {}
}

/// What the SDK answered while it allowed configuration.
struct Answers {
    buffer: Result<SampleBuffer, Error>,
    good_trace: Result<(), Error>,
    bad_trace: Result<(), Error>,
}

static SDK: OnceLock<Sdk> = OnceLock::new();
static ANSWERS: OnceLock<Answers> = OnceLock::new();

unsafe extern "C" fn initialize(_: *const c_void, _: *mut c_void) -> c_int {
    static IDLE: Idle = Idle;
    let sdk = SDK.get().unwrap();
    let context = sdk.create_context().unwrap();
    let trace_cu = |cu| {
        let parameters =
            [(trace_parameter::BUFFER_SIZE, 1 << 24), (trace_parameter::TARGET_CU, cu)];
        sdk.trace_threads(context, 1, &parameters, &IDLE)
    };
    ANSWERS.get_or_init(|| Answers {
        buffer: sdk.sample_buffer(context, 1 << 16, &IDLE),
        good_trace: trace_cu(1),
        bad_trace: trace_cu(99),
    });
    0
}

unsafe extern "C" fn configure(
    _: u32,
    _: *const c_char,
    _: u32,
    _: *mut ClientId,
) -> *const ConfigureResult {
    let size = size_of::<ConfigureResult>();
    Box::leak(Box::new(ConfigureResult {
        size,
        initialize: Some(initialize),
        ..Default::default()
    }))
}

#[test]
fn buffers_sampling_and_thread_trace_are_configured() {
    let root = std::env::var_os("ROCM_PATH").unwrap_or_default();
    let path = Path::new(&root).join("lib/librocprofiler-sdk.so.1");
    if !path.exists() {
        let _ = writeln!(std::io::stderr(), "skipped: AMD's SDK (not under ROCM_PATH)");
        return;
    }
    // SAFETY: the library is the SDK, and this is the function's type.
    unsafe {
        let force: unsafe extern "C" fn(Configure) -> abi::Status =
            Library::open(&path).unwrap().function(c"rocprofiler_force_configure").unwrap();
        SDK.get_or_init(|| Sdk::containing(force as _).unwrap());
        assert_eq!(force(configure), status::SUCCESS);
    }
    let (sdk, answers) = (SDK.get().unwrap(), ANSWERS.get().unwrap());
    sdk.flush(answers.buffer.clone().unwrap()).unwrap();
    answers.good_trace.clone().unwrap();
    assert_eq!(
        answers.bad_trace.clone().unwrap_err().status(),
        Some(status::ERROR_INVALID_ARGUMENT)
    );
    let gated = sdk.sampling_configurations(1).unwrap_err();
    assert_eq!(gated.status(), Some(status::ERROR_NOT_IMPLEMENTED), "{gated}");
}
