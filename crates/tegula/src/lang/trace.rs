//! The trace that this thread is recording.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic;
use std::sync::Arc;

use tegula_ir::{Builder, Diagnostic, Location};

thread_local! {
    static CURRENT: RefCell<Option<Trace>> = const { RefCell::new(None) };
    static TRACES_STARTED: Cell<u64> = const { Cell::new(0) };
}

/// Tells the traces of one thread apart. It is neither `Send` nor `Sync`, so no handle can leave its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct TraceId(u64, PhantomData<*const ()>);

/// Something in the IR of one trace.
#[derive(Clone, Copy, Debug)]
pub struct Handle<Item> {
    trace: TraceId,
    item: Item,
}

impl<Item> Handle<Item> {
    pub(super) fn map<Other>(self, convert: impl FnOnce(Item) -> Other) -> Handle<Other> {
        Handle { trace: self.trace, item: convert(self.item) }
    }
}

/// A kernel that is being recorded.
#[derive(Debug)]
pub struct Trace {
    id: TraceId,
    pub(super) builder: Builder,
    /// The file of the last operation, which the next one most likely shares.
    file: Arc<str>,
}

impl Trace {
    pub(super) fn handle<Item>(&self, item: Item) -> Handle<Item> {
        Handle { trace: self.id, item }
    }

    /// What `handle` stands for. If it is of another trace, the builder refuses the kernel.
    pub(super) fn resolve<Item>(&mut self, handle: Handle<Item>, what: &str) -> Item {
        if handle.trace != self.id {
            self.builder.refuse_foreign(what);
        }
        handle.item
    }
}

/// Records `body` as the kernel `name`.
pub(super) fn trace(name: &str, body: impl FnOnce()) -> Result<tegula_ir::Kernel, Diagnostic> {
    /// Puts back the trace that this one interrupted, even if `body` panics.
    struct Interrupted(Option<Trace>);

    impl Drop for Interrupted {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }

    let id = TraceId(TRACES_STARTED.replace(TRACES_STARTED.get() + 1), PhantomData);
    let trace = Trace { id, builder: Builder::new(name), file: Arc::default() };
    let _interrupted = Interrupted(CURRENT.replace(Some(trace)));
    body();
    CURRENT.take().expect("an inner trace puts this one back").builder.finish()
}

/// Runs `step` on the current trace, at the place in the user's source that called it.
///
/// `step` must not run the user's code, which would record too.
#[track_caller]
pub(super) fn record<Outcome>(step: impl FnOnce(&mut Trace) -> Outcome) -> Outcome {
    let caller = panic::Location::caller();
    let outcome = CURRENT.with_borrow_mut(|trace| {
        let trace = trace.as_mut()?;
        if *trace.file != *caller.file() {
            trace.file = caller.file().into();
        }
        let file = Arc::clone(&trace.file);
        trace.builder.set_location(Location { file, line: caller.line(), column: caller.column() });
        Some(step(trace))
    });
    // With no kernel there is no launch to report to, and doing nothing would hide the mistake.
    outcome.expect("Tegula's language can only be used while a `#[kernel]` function runs")
}
