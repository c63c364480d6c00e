//! What the test modules share.

pub(crate) use tegula_testing::{device, devices, in_new_process, keeps_subnormals};
