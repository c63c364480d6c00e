//! Loops, conditions and requirements.
//!
//! Each closure runs once, while tracing. They are `Fn` so that rustc refuses one that changes an outer variable,
//! which would look like a carry and not be one.

use tegula_ir::Value;

use super::sealed::Sealed;
use super::trace::{Handle, Trace, record};
use super::{Operand, Span, Tile};
use crate::Element;

/// What a [`serial`] passes from step to step, and what a [`branch`] gives: `()`, a [`Tile`], or a tuple or
/// array of these.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tile, or a tuple or array of tiles",
    note = "`full((), 1.0)` makes a tile of a literal, and `i.index()` of an axis or block"
)]
pub trait Carry: Sealed + Copy {
    #[doc(hidden)]
    fn values(self, trace: &mut Trace) -> Vec<Value>;

    /// Takes one value for each of [`values`](Self::values).
    #[doc(hidden)]
    fn rebuild(next_value: &mut dyn FnMut() -> Handle<Value>) -> Self;
}

/// Cuts `spans` into blocks and runs `body` for each combination of them, in any order or at once.
///
/// Different positions must touch different elements of any tensor that the nest writes. Unless its size is
/// pinned with `tile`, a block acts as if each of its positions ran alone: nothing may combine them, and every
/// store has the block in its index. Nests at the top level run one after another.
#[track_caller]
pub fn parallel<S: Span>(spans: S, body: impl Fn(S::At)) {
    let at = record(|trace| {
        let spans = spans.spans(trace);
        let blocks = trace.builder.open_parallel(&spans);
        S::at(&mut handles(trace, &blocks))
    });
    body(at);
    record(|trace| trace.builder.close_parallel());
}

/// Walks `span` in order, passing a carry from each step to the next, and gives the last one.
///
/// The carry has the axes of `init`; what `step` gives is repeated along any that it lacks. Unless the span is
/// `each()` or pinned with `tile`, the compiler chooses the blocks, so the result must be acceptable for any of
/// them. A tuple of spans is a nest of loops, with the last one innermost.
#[track_caller]
pub fn serial<S: Span, C: Carry>(span: S, init: C, step: impl Fn(C, S::At) -> C) -> C {
    let (carry, at, depth) = record(|trace| {
        let mut carry = init.values(trace);
        let mut blocks = Vec::new();
        for span in span.spans(trace) {
            let block;
            (block, carry) = trace.builder.open_serial(span, &carry);
            blocks.push(block);
        }
        (C::rebuild(&mut handles(trace, &carry)), S::at(&mut handles(trace, &blocks)), blocks.len())
    });
    let next = step(carry, at);
    record(|trace| {
        let next = next.values(trace);
        let last = (0..depth).fold(next, |next, _| trace.builder.close_serial(&next));
        C::rebuild(&mut handles(trace, &last))
    })
}

/// A [`serial`] that the compiler may cut into runs, to work on them at once.
///
/// Each run starts from `init`, and `merge` joins the carries of two neighbouring runs, the earlier one first. It
/// must be associative, and merging with `init` must change nothing. Neither closure may write to a tensor. Of a
/// tuple of spans, each may be cut.
#[track_caller]
pub fn fold<S: Span, C: Carry>(
    span: S,
    init: C,
    step: impl Fn(C, S::At) -> C,
    merge: impl Fn(C, C) -> C,
) -> C {
    // Every fold of a nest starts from `init`, and so leaves the carry of the one around it to be merged in.
    let (mut carries, at) = record(|trace| {
        let init = init.values(trace);
        let (blocks, carries): (Vec<_>, Vec<_>) =
            span.spans(trace).into_iter().map(|span| trace.builder.open_fold(span, &init)).unzip();
        let carries: Vec<C> = carries.iter().map(|carry| C::rebuild(&mut handles(trace, carry))).collect();
        (carries, S::at(&mut handles(trace, &blocks)))
    });
    let mut next = step(carries.pop().unwrap_or(init), at);
    loop {
        let (earlier, later) = record(|trace| {
            let next = next.values(trace);
            let both = trace.builder.open_merge(&next);
            Carry::rebuild(&mut handles(trace, &both))
        });
        let merged = merge(earlier, later);
        let total = record(|trace| {
            let merged = merged.values(trace);
            let total = trace.builder.close_fold(&merged);
            C::rebuild(&mut handles(trace, &total))
        });
        let Some(outer) = carries.pop() else { return total };
        next = merge(outer, total);
    }
}

/// Runs `body` if `condition`, a tile with no axes, is true.
#[track_caller]
pub fn when(condition: impl Operand<bool>, body: impl Fn()) {
    branch(condition, body, || ());
}

/// Runs `then` if `condition`, a tile with no axes, is true, and else `otherwise`. Gives what that one gives.
///
/// Each tile of the result has the axes that it has in either arm.
#[track_caller]
pub fn branch<C: Carry>(condition: impl Operand<bool>, then: impl Fn() -> C, otherwise: impl Fn() -> C) -> C {
    record(|trace| {
        let condition = condition.value(trace);
        trace.builder.open_if(condition);
    });
    let results = then();
    record(|trace| {
        let results = results.values(trace);
        trace.builder.open_else(&results);
    });
    let results = otherwise();
    record(|trace| {
        let results = results.values(trace);
        let merged = trace.builder.close_branch(&results);
        C::rebuild(&mut handles(trace, &merged))
    })
}

/// Makes every launch fail with `why`, before anything runs, unless `condition` is true.
///
/// Literals, extents and scalar arguments must decide the condition. It cannot be inside [`when`] or [`branch`].
#[track_caller]
pub fn require(condition: impl Operand<bool>, why: &str) {
    record(|trace| {
        let condition = condition.value(trace);
        trace.builder.require(condition, why);
    });
}

/// Hands out `items` in order. The builder gives as many as it was asked for, even after a mistake.
pub(super) fn handles<Item: Copy>(trace: &Trace, items: &[Item]) -> impl FnMut() -> Handle<Item> {
    let mut taken = 0;
    move || {
        taken += 1;
        trace.handle(items[taken - 1])
    }
}

impl Carry for () {
    fn values(self, _: &mut Trace) -> Vec<Value> {
        Vec::new()
    }

    fn rebuild(_: &mut dyn FnMut() -> Handle<Value>) {}
}

impl<T: Element> Carry for Tile<T> {
    fn values(self, trace: &mut Trace) -> Vec<Value> {
        vec![self.value(trace)]
    }

    fn rebuild(next_value: &mut dyn FnMut() -> Handle<Value>) -> Self {
        Self::from_handle(next_value())
    }
}

impl<C: Carry, const N: usize> Carry for [C; N] {
    fn values(self, trace: &mut Trace) -> Vec<Value> {
        self.into_iter().flat_map(|member| member.values(trace)).collect()
    }

    fn rebuild(next_value: &mut dyn FnMut() -> Handle<Value>) -> Self {
        std::array::from_fn(|_| C::rebuild(next_value))
    }
}

macro_rules! tuple_of_carries {
    ($($member:ident $name:ident),*) => {
        impl<$($member: Carry),*> Carry for ($($member,)*) {
            fn values(self, trace: &mut Trace) -> Vec<Value> {
                let ($($name,)*) = self;
                [$($name.values(trace)),*].concat()
            }

            fn rebuild(next_value: &mut dyn FnMut() -> Handle<Value>) -> Self {
                ($($member::rebuild(next_value),)*)
            }
        }
    };
}

for_each_tuple!(tuple_of_carries);
