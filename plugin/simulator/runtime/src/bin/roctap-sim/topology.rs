//! Shows AMD's SDK the simulated GPUs. It reads them from a fixed path under `/sys` and from libdrm,
//! perhaps before `main`. So this program defines those few functions itself, and the loader
//! prefers them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Write as _;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{FromRawFd, IntoRawFd};

use roctap_simulator_link::Gpu;

const NODES: &[u8] = b"/sys/class/kfd/kfd/topology/nodes";

/// Defined in assembly, because the compiler would hide or drop a function that nothing calls.
macro_rules! interpose {
    ($($name:literal => $function:ident,)*) => {$(
        std::arch::global_asm!(
            concat!(".pushsection .text.", $name, ", \"ax\", @progbits"),
            concat!(".globl ", $name),
            concat!(".type ", $name, ", @function"),
            concat!($name, ": jmp {}"),
            ".popsection",
            sym $function,
        );
    )*};
}

// `build.rs` exports the same names.
interpose! {
    "stat" => stat,
    "stat64" => stat,
    "fopen" => fopen,
    "fopen64" => fopen,
    "drmOpenRender" => succeed,
    "drmClose" => succeed,
    "amdgpu_device_initialize" => succeed,
    "amdgpu_device_deinitialize" => succeed,
    "amdgpu_query_gpu_info" => succeed,
    "amdgpu_get_marketing_name" => marketing_name,
}

extern "C" fn succeed() -> c_int {
    0
}

extern "C" fn marketing_name() -> *const c_char {
    std::ffi::CString::new(&*Gpu::numbered(0).model).unwrap_or_default().into_raw()
}

fn properties(gpu: Option<&Gpu>) -> String {
    let of_gpu = |value: u64| gpu.map_or(0, |_| value);
    let field = |read: fn(&Gpu) -> u64| gpu.map_or(0, read);
    let known = [
        ("cpu_cores_count", gpu.map_or(1, |_| 0)),
        ("simd_count", of_gpu(1216)),
        ("simd_per_cu", of_gpu(4)),
        ("max_waves_per_simd", of_gpu(8)),
        ("wave_front_size", of_gpu(64)),
        ("lds_size_in_kb", of_gpu(64)),
        ("num_xcc", of_gpu(8)),
        ("array_count", of_gpu(Gpu::SHADER_ENGINES.into())),
        ("simd_arrays_per_engine", of_gpu(1)),
        ("cu_per_simd_array", of_gpu(10)),
        ("max_engine_clk_fcompute", of_gpu(Gpu::MEGAHERTZ)),
        ("vendor_id", of_gpu(0x1002)),
        ("gfx_target_version", field(|gpu| gpu.gfx_target_version.into())),
        ("location_id", field(|gpu| gpu.pci_location.into())),
        ("domain", field(|gpu| gpu.pci_domain.into())),
        ("unique_id", field(|gpu| gpu.unique_id)),
    ];
    let zero = "mem_banks_count caches_count io_links_count cpu_core_id_base simd_id_base gds_size_in_kb \
        num_gws max_slots_scratch_cu device_id drm_render_minor hive_id num_sdma_engines \
        num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues max_engine_clk_ccompute \
        local_mem_size fw_version capability sdma_fw_version";
    let mut text = String::new();
    for (name, value) in known.into_iter().chain(zero.split(' ').map(|name| (name, 0))) {
        let _ = writeln!(text, "{name} {value}");
    }
    text
}

enum Entry {
    Folder,
    File(String),
}

/// What lies at a path below `NODES`. Node 0 is the host.
fn entry(below: &[u8]) -> Option<Entry> {
    let mut parts = str::from_utf8(below).ok()?.split('/').filter(|part| !part.is_empty());
    let Some(node) = parts.next() else { return Some(Entry::Folder) };
    let (node, gpus) = (node.parse::<usize>().ok()?, Gpu::machine());
    let gpu = if node == 0 { None } else { Some(gpus.get(node - 1)?) };
    match parts.next() {
        None => Some(Entry::Folder),
        Some("properties") => Some(Entry::File(properties(gpu))),
        Some("name") => Some(Entry::File("simulated\n".into())),
        Some("gpu_id") => Some(Entry::File(format!("{node}\n"))),
        Some(_) => None,
    }
}

/// # Safety
/// `path` is null or a C string.
unsafe fn below_nodes<'a>(path: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { roctap_sdk::c_bytes(path, libc::PATH_MAX as usize) }.strip_prefix(NODES)
}

unsafe extern "C" fn stat(path: *const c_char, result: *mut libc::stat) -> c_int {
    // SAFETY: the arguments are those of `stat`.
    unsafe {
        let path = below_nodes(path).map_or(path, |below| {
            let like: &CStr = match entry(below) {
                Some(Entry::Folder) => c"/",
                Some(Entry::File(_)) => c"/proc/self/status",
                None => c"",
            };
            like.as_ptr()
        });
        libc::fstatat(libc::AT_FDCWD, path, result, 0)
    }
}

unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    type Open = unsafe extern "C" fn(*const c_char, *const c_char) -> *mut libc::FILE;
    // SAFETY: the arguments are those of `fopen`, which libc has, and the new descriptor is ours.
    unsafe {
        if let Some(Entry::File(text)) = below_nodes(path).and_then(entry)
            && let descriptor @ 0.. = libc::memfd_create(c"topology".as_ptr(), libc::MFD_CLOEXEC)
            && let mut file = File::from_raw_fd(descriptor)
            && file.write_all(text.as_bytes()).and_then(|()| file.rewind()).is_ok()
        {
            return libc::fdopen(file.into_raw_fd(), mode);
        }
        std::mem::transmute::<*mut c_void, Open>(libc::dlsym(libc::RTLD_NEXT, c"fopen64".as_ptr()))(
            path, mode,
        )
    }
}
