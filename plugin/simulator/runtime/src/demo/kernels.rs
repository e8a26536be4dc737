//! The demo's kernels.

use crate::{Kernel, KernelCode, Runtime};

/// The job's own kernels, compiled with their source lines.
const TRAINING: &[u8] = include_bytes!("../../../../../decode/fixtures/training.gfx942.hsaco");

pub(super) struct Kernels {
    pub(super) gemm: Kernel,
    pub(super) attention: Kernel,
    pub(super) layer_norm: Kernel,
    pub(super) softmax: Kernel,
    pub(super) adam_step: Kernel,
    pub(super) gelu: Kernel,
    pub(super) add: Kernel,
    pub(super) fill: Kernel,
    pub(super) sum: Kernel,
    pub(super) collective: Kernel,
}

/// Name, workgroups, vector registers, scalar registers and LDS bytes.
type Shape = (&'static str, [u32; 2], u32, u32, u32);

fn load<const N: usize>(
    runtime: &Runtime,
    image: &'static [u8],
    shapes: [Shape; N],
) -> [Kernel; N] {
    let codes = shapes.map(|(name, [x, y], vgprs, sgprs, lds_bytes)| {
        let mut code = KernelCode::named(name);
        (code.symbol.vgprs, code.symbol.sgprs) = (vgprs, sgprs);
        (code.dispatch.grid, code.dispatch.lds_bytes) = ([x * 256, y, 1], lds_bytes);
        code
    });
    let loaded = runtime.load(image, &codes);
    std::array::from_fn(|nth| loaded[nth].clone())
}

impl Kernels {
    pub(super) fn load(runtime: &Runtime) -> Self {
        let own = [
            ("gemm", [64, 16], 48, 32, 2048),
            ("attention", [512, 1], 16, 32, 1024),
            ("layer_norm", [2048, 1], 8, 32, 1024),
            ("softmax", [2048, 1], 8, 16, 1024),
            ("adam_step", [4096, 1], 16, 32, 0),
            ("_ZN11activations4geluIfEEvPKT_PS1_", [8192, 1], 8, 16, 0),
        ];
        let [gemm, attention, layer_norm, softmax, adam_step, gelu] = load(runtime, TRAINING, own);
        // These stand for libraries' kernels, and have no code.
        let libraries = [
            ("_ZN6tensor22vectorized_elementwiseILi4ENS_3AddIfEEEEviT0_PPc", [2048, 1], 16, 32, 0),
            ("__amd_rocclr_fillBufferAligned", [256, 1], 8, 16, 0),
            ("_ZN6tensor6reduceILi256ENS_3SumIfEEEEvT0_", [8, 1], 32, 48, 1024),
            (
                "_Z23ncclDevKernel_Generic_124ncclDevKernelArgsStorageILm4096EE",
                [56, 1],
                128,
                112,
                19_968,
            ),
        ];
        let [add, fill, sum, mut collective] = load(runtime, &[], libraries);
        collective.dispatch.scratch_bytes = 352;
        Self { gemm, attention, layer_norm, softmax, adam_step, gelu, add, fill, sum, collective }
    }
}
