//! `fold`: a `serial` that may be cut into runs.

use super::regions::{Construct, Frame, poison};
use super::{Builder, Checked, Span};
use crate::{Axis, OpKind, Value};

impl Builder {
    /// Starts the step of a `fold`, and gives its block and its carry.
    pub fn open_fold(&mut self, span: Span, init: &[Value]) -> (Axis, Vec<Value>) {
        self.open_walk("fold", span, init, Construct::Fold { reverse: span.reverse, init: init.to_vec() })
    }

    /// Ends the step with the next carry, and starts the merge. Gives its two carries, end to end.
    pub fn open_merge(&mut self, next: &[Value]) -> Vec<Value> {
        self.attempt(poison(next).repeat(2), |builder| {
            let carry = builder.current_region().params.clone();
            let Frame { construct: Construct::Fold { reverse, init }, splits, region, location, .. } =
                builder.close_with_carry(&carry, next, "the step of `fold`")?
            else {
                return Err(builder.unbalanced());
            };
            builder.location = location;
            builder.open(Construct::Merge { split: splits[0], reverse, init, body: region })?;
            Ok(carry.repeat(2).into_iter().map(|value| builder.add_carry(value)).collect())
        })
    }

    /// Ends the merge with its result, and gives that of the whole fold.
    pub fn close_fold(&mut self, merged: &[Value]) -> Vec<Value> {
        self.attempt(poison(merged), |builder| {
            let both = &builder.current_region().params;
            let carry = both[..both.len() / 2].to_vec();
            let Frame {
                construct: Construct::Merge { split, reverse, init, body }, region, location, ..
            } = builder.close_with_carry(&carry, merged, "the merge of `fold`")?
            else {
                return Err(builder.unbalanced());
            };
            Ok(builder.place(
                OpKind::Serial { split, reverse, init, body, merge: Some(region) },
                &carry,
                location,
            ))
        })
    }

    pub(super) fn check_outside_fold(&self, tensor_name: &str) -> Checked<()> {
        let is_fold =
            |frame: &&Frame| matches!(frame.construct, Construct::Fold { .. } | Construct::Merge { .. });
        let Some(fold) = self.frames.iter().find(is_fold) else { return Ok(()) };
        Err(self
            .error(format!("`{tensor_name}` cannot be written inside a `fold`, whose steps may run at once"))
            .with_related(&fold.location, "inside this fold")
            .with_help("write its result afterwards, or use `serial`"))
    }
}
