//! Random kernels: that they are sound, and that compiled code agrees with the interpreter on them.

mod cases;
mod compiled;
mod exported;
mod fence;
mod gpu;
mod seeds;
mod wgpu;
