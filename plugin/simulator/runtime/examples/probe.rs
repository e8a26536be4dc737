//! A tool that prints what its SDK tells it, less what differs from run to run. The tests compare
//! its lines under the stand-in with those under AMD's SDK.
//!
//! `PROBE_KINDS` lists the tracing kinds to subscribe to, and `PROBE_QUIET` silences their callbacks.

#![expect(unsafe_code, reason = "it is a tool of the SDK")]

use std::ffi::{c_char, c_int, c_void};
use std::sync::{LazyLock, OnceLock};

use roctap_sdk::abi::{self, CallbackRecord, ClientId, ConfigureResult, kind, read_sized};
use roctap_sdk::{Agent, Error, Sdk};

static SDK: OnceLock<Sdk> = OnceLock::new();
static AGENTS: LazyLock<Vec<Agent>> = LazyLock::new(|| SDK.wait().agents().unwrap());
static QUIET: LazyLock<bool> = LazyLock::new(|| std::env::var_os("PROBE_QUIET").is_some());

fn status<T>(result: Result<T, Error>) -> Option<u32> {
    result.err().and_then(|error| error.status())
}

fn agent(handle: u64) -> Option<usize> {
    AGENTS.iter().position(|agent| agent.handle == handle)
}

/// # Safety
/// The record is as the SDK passed it.
unsafe fn payload(record: &CallbackRecord) -> String {
    let source = record.payload;
    // SAFETY: each payload is read as what its kind and operation say.
    unsafe {
        match (record.kind, record.operation) {
            (kind::KERNEL_DISPATCH, _) => {
                let abi::DispatchData { end_timestamp, dispatch_info: info, .. } =
                    read_sized(source);
                let shape = (info.size, info.grid_size, info.workgroup_size);
                let ids = (info.dispatch_id, info.kernel_id, info.queue_id, agent(info.agent_id));
                format!("{ids:?} {shape:?} timed={}", end_timestamp != 0)
            }
            (kind::MEMORY_COPY, _) => {
                let data: abi::CopyData = read_sized(source);
                let ends = (agent(data.src_agent_id), agent(data.dst_agent_id));
                format!("{ends:?} {} timed={}", data.bytes, data.end_timestamp != 0)
            }
            (kind::MEMORY_ALLOCATION, _) => {
                let data: abi::AllocationData = read_sized(source);
                let what = (agent(data.agent_id), data.address, data.allocation_size);
                format!("{what:?} timed={}", data.end_timestamp != 0)
            }
            (kind::SCRATCH_MEMORY, _) => {
                let data: abi::ScratchData = read_sized(source);
                let bytes = (data.args_kind == 2).then_some(data.args[1]);
                format!("{:?}", (agent(data.agent_id), data.queue_id, data.args_kind, bytes))
            }
            (kind::CODE_OBJECT, abi::code_object::LOAD) => {
                let data: abi::CodeObjectData = read_sized(source);
                format!("{:?}", (data.code_object_id, agent(data.agent_id), data.storage_type))
            }
            (kind::CODE_OBJECT, _) => {
                let data: abi::KernelSymbolData = read_sized(source);
                let name = String::from_utf8_lossy(roctap_sdk::c_bytes(data.kernel_name, 4096));
                let registers = (data.arch_vgpr_count, data.accum_vgpr_count, data.sgpr_count);
                format!("{} of {} {name} {registers:?}", data.kernel_id, data.code_object_id)
            }
            _ => String::new(),
        }
    }
}

unsafe extern "C" fn callback(record: CallbackRecord, word: *mut u64, _: *mut c_void) {
    if *QUIET {
        return;
    }
    let CallbackRecord { kind, operation, phase, correlation_id: id, .. } = record;
    let same_thread = record.thread_id == u64::from(SDK.wait().thread_id());
    // SAFETY: the SDK passes the record, and a word that is ours.
    let (payload, kept) = unsafe { (payload(&record), word.replace(7)) };
    let kept = if kind == kind::CODE_OBJECT { 0 } else { kept };
    let ids = (id.internal, id.ancestor, id.external);
    println!(
        "{kind}/{operation}/{phase} ids={ids:?} kept={kept} same_thread={same_thread} {payload}"
    );
}

unsafe extern "C" fn table(which: u32, _: u64, _: u64, _: *mut *mut usize, _: u64, _: *mut c_void) {
    println!("table {which}");
}

unsafe extern "C" fn initialize(_: *const c_void, _: *mut c_void) -> c_int {
    let sdk = SDK.wait();
    for agent in &*AGENTS {
        let Agent {
            gpu_index, gfx_target_version, pci_location, unique_id, shader_engines, ..
        } = agent;
        println!(
            "agent {:?}",
            (gpu_index, gfx_target_version, pci_location, unique_id, shader_engines)
        );
    }
    let (context, next) = (sdk.create_context().unwrap(), sdk.create_context().unwrap());
    println!("contexts +{} {:?}", next - context, [next, next + 1].map(|each| sdk.is_active(each)));
    let subscribe = |kind| status(sdk.trace(context, kind, &[], callback, &()));
    for kind in std::env::var("PROBE_KINDS").unwrap_or_default().split_terminator(',') {
        println!("subscribed twice {:?}", [kind.parse().unwrap(); 2].map(subscribe));
    }
    println!("stopped early {:?}", status(sdk.set_active(context, false)));
    sdk.set_active(context, true).unwrap();
    0
}

unsafe extern "C" fn finalize(_: *mut c_void) {
    println!("finalize; late context {:?}", status(SDK.wait().create_context()));
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn rocprofiler_configure() {
    std::arch::naked_asm!("mov r8, [rsp]", "jmp {}", sym configure);
}

unsafe extern "C" fn configure(
    version: u32,
    _: *const c_char,
    _: u32,
    _: *mut ClientId,
    caller: usize,
) -> *const ConfigureResult {
    println!("configure {}", version / 10_000);
    // SAFETY: the caller is an SDK.
    let sdk = SDK.get_or_init(|| unsafe { Sdk::containing(caller) }.unwrap());
    let runtimes = abi::table::HSA_TABLE | abi::table::HIP_RUNTIME_TABLE | abi::table::RCCL_TABLE;
    sdk.intercept_tables(runtimes, table, &()).unwrap();
    Box::leak(Box::new(ConfigureResult {
        size: size_of::<ConfigureResult>(),
        initialize: Some(initialize),
        finalize: Some(finalize),
        ..Default::default()
    }))
}
