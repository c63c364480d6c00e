//! Tests of `tegula-llama`, through its library and its command.

mod command;
mod oracle;
mod random_model;
mod real_model;
mod small_models;
mod text;
