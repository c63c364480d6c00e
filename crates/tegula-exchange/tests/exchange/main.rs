//! Drives `tegula-exchange` through its public API.

mod files;
mod layouts;
mod random;
mod recipes;
mod scheduling;
mod support;
mod validation;
