//! A library of tensor kernels written in Tegula.
