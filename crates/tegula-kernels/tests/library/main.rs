//! Holds every library kernel, on every device, to a reference written in plain `f64`.

mod assembled;
mod attention;
mod catalogue;
mod convolution;
mod copies;
mod experts;
mod generated_code;
mod generated_ptx;
mod harness;
mod lookup;
mod ordering;
mod placement;
mod pointwise;
mod products;
mod quantised;
mod rows;
mod translated;
mod work;
