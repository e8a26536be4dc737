//! Lets `roctap-sim` stand in for the functions through which AMD's SDK finds GPUs.

fn main() {
    for name in ["stat", "stat64", "fopen", "fopen64", "drm*", "amdgpu_*"] {
        println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol={name}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
