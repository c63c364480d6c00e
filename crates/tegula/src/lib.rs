//! A tile language and JIT compiler for tensor kernels.
