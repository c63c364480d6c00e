//! NVIDIA's cards.

mod driver;

pub use driver::{
    Address, Driver, Event, Function, Graph, Launch, Module, Properties, Stream, StreamState, TensorMap,
};
