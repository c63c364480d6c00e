//! What the test modules share.

pub(crate) use tegula_testing::{device, devices};
