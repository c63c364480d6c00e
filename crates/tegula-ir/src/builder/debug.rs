//! Prints and assertions, which only the interpreter carries out.

use super::Builder;
use crate::{OpKind, Value};

impl Builder {
    pub fn debug_print(&mut self, label: &str, value: Value) {
        self.attempt((), |builder| {
            builder.check_value(value)?;
            builder.place_debug(value, label, false);
            Ok(())
        });
    }

    pub fn debug_assert(&mut self, condition: Value, why: &str) {
        self.attempt((), |builder| {
            builder.check_bool(condition, "the condition of `debug_assert`")?;
            builder.place_debug(condition, why, true);
            Ok(())
        });
    }

    fn place_debug(&mut self, value: Value, text: &str, asserts: bool) {
        self.place(OpKind::Debug { value, text: text.to_owned(), asserts }, &[], self.location.clone());
    }
}
