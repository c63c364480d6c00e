//! The cases. Each is a kernel's name, then its extents and scalars, the type of its first tensor if that is not f32, and
//! `^NAME` for each tensor whose second dimension is stored last, or whose two dimensions are swapped.

use tegula::Device;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Set {
    /// The cases that the cost model's rates and the planner's rules may be fitted to
    Calibration,
    /// Other shapes of those kernels, and kernels of other families
    HeldOut,
}

const CALIBRATION: &[&str] = &[
    "matmul m=64 k=64 n=64",
    "matmul m=128 k=128 n=128",
    "matmul m=127 k=61 n=193",
    "matmul m=512 k=512 n=512",
    "matmul m=512 k=512 n=512 ^b",
    "matmul m=512 k=512 n=512 ^a",
    "matmul m=513 k=129 n=257",
    "matmul m=256 k=128 n=1024",
    "matmul m=1024 k=256 n=128",
    "matmul m=1024 k=256 n=2048",
    "matmul m=1 k=4096 n=4096",
    "matmul m=1 k=4096 n=4096 ^b",
    "matmul m=4 k=1024 n=1024",
    "matmul m=16 k=2048 n=2048",
    "matmul m=16 k=2048 n=2048 ^b",
    "matmul m=64 k=1024 n=1024 ^b",
    "matmul m=2048 k=512 n=16",
    "matmul m=32 k=8192 n=32",
    "matmul m=2048 k=16 n=512",
    "matmul m=512 k=512 n=512 bf16",
    "matmul m=16 k=1024 n=4096 bf16 ^b",
    "attention batch=1 heads=2 kv_heads=2 queries=1024 keys=1024 d=64 dv=64 causal=false",
    "attention batch=1 heads=4 kv_heads=2 queries=512 keys=512 d=128 dv=128 causal=true",
    "attention batch=1 heads=16 kv_heads=4 queries=1 keys=4096 d=128 dv=128 causal=false",
    "add rows=128 cols=1024",
    "add rows=2048 cols=4096",
    "transpose rows=128 cols=1024",
    "transpose rows=1024 cols=1025",
    "transpose rows=2048 cols=4096",
    "sum rows=512 cols=4096",
    "sum rows=1024 cols=1024 ^x",
    "sum rows=1 cols=4000000",
    "softmax rows=512 cols=4096",
    "softmax rows=8192 cols=16",
    "softmax rows=512 cols=1024 ^x ^y",
    "rms_norm rows=128 cols=1024",
    "rms_norm rows=2048 cols=4096",
    "matmul m=96 k=200 n=80",
    "matmul m=384 k=768 n=640",
    "matmul m=8 k=1536 n=3072",
    "paged_attention batch=4 heads=8 kv_heads=2 d=64 dv=64 pages=256 page=16 slots=64",
    "linear_mxfp4 m=40 k=1024 n=1024 bf16",
    "matmul m=48 k=576 n=1536 f16 ^b",
    "matmul m=11 k=2560 n=1280",
];

/// Nothing may be fitted to these. A case that has led to a change moves to the other set.
const HELD_OUT: &[&str] = &[
    "matmul m=150 k=90 n=170",
    "matmul m=450 k=1000 n=520",
    "matmul m=700 k=300 n=900 ^b",
    "matmul m=21 k=1800 n=2200",
    "matmul m=56 k=768 n=1200 f16 ^b",
    "matmul m=300 k=300 n=300 f64",
    "attention batch=2 heads=3 kv_heads=3 queries=300 keys=700 d=80 dv=80 causal=true",
    "transpose rows=700 cols=3000",
    "softmax rows=3000 cols=300",
    "linear_gelu m=197 k=384 n=1536",
    "batch_matmul batch=24 m=100 k=64 n=100",
    "matmul_scaled m=200 k=1024 n=600 i8 ^b",
    "linear_mxfp4 m=1 k=2048 n=4096 bf16",
    "linear_mxfp4 m=27 k=1536 n=896 bf16",
    "conv2d batch=1 channels=64 height=30 width=30 filters=96 rows=3 cols=3 out_height=30 out_width=30 stride=1 padding=1 \
     ^image ^filter ^y",
    "paged_attention batch=3 heads=12 kv_heads=4 d=96 dv=96 pages=120 page=32 slots=40",
    "layer_norm rows=1000 cols=768",
    "cumsum rows=600 cols=2000",
    "rope rows=4096 cols=128",
    "swiglu rows=300 cols=5632",
    "cross_entropy rows=64 cols=32000",
    "distances m=500 n=400 d=96",
    "gated_product m=120 k=512 n=1408",
    "blur height=1080 width=1920",
];

/// The cases on which the planner's rules for NVIDIA were measured.
const CALIBRATION_ON_A_GPU: &[&str] = &[
    "matmul m=1024 k=1024 n=1024 bf16",
    "matmul m=4096 k=4096 n=4096 bf16",
    "matmul m=1 k=4096 n=4096 bf16 ^b",
    "matmul m=1024 k=1024 n=1024",
    "attention batch=8 heads=32 kv_heads=32 queries=1536 keys=1536 d=64 dv=64 causal=true bf16",
    "add rows=16384 cols=4096 bf16",
    "transpose rows=16384 cols=4096 bf16",
    "softmax rows=16384 cols=4096 bf16",
    "rms_norm rows=16384 cols=4096 bf16",
    "softmax rows=30000 cols=600 bf16",
    "softmax rows=12000 cols=1500 bf16",
    "layer_norm rows=20000 cols=768 bf16",
    "distances m=2000 n=1600 d=96",
];

/// The benchmark has none of these shapes, and the library lacks three of the kernels.
const HELD_OUT_ON_A_GPU: &[&str] = &[
    "matmul m=3000 k=1280 n=5120 bf16 ^b",
    "softmax rows=9000 cols=2200 bf16",
    "attention batch=2 heads=12 kv_heads=12 queries=2500 keys=2500 d=64 dv=64 causal=true bf16",
    "blur height=2160 width=3840",
    "matmul m=768 k=3072 n=768 f16",
    "layer_norm rows=50000 cols=384 bf16",
    "gated_product m=1000 k=1024 n=2816",
    "transpose rows=3000 cols=7000 bf16",
    "matmul m=48 k=5120 n=5120 bf16 ^b",
    "cumsum rows=6000 cols=2000",
    "linear_gelu m=6304 k=384 n=1536 bf16",
    "swiglu rows=3000 cols=5632 bf16",
    "batch_matmul batch=96 m=200 k=64 n=200 bf16",
    "distances m=900 n=5000 d=40",
    "matmul m=1400 k=600 n=1800",
    "sum rows=3000 cols=10000 bf16",
];

impl Set {
    pub(crate) fn cases(self, device: &Device) -> &'static [&'static str] {
        match (self, device.cuda_index()) {
            (Self::Calibration, None) => CALIBRATION,
            (Self::HeldOut, None) => HELD_OUT,
            (Self::Calibration, Some(_)) => CALIBRATION_ON_A_GPU,
            (Self::HeldOut, Some(_)) => HELD_OUT_ON_A_GPU,
        }
    }
}
