//! The kernel attribute of the Tegula language (internal).
