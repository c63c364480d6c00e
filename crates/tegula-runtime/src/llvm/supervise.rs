//! Gives each compilation a thread of its own.
//!
//! LLVM recurses deeply, and the caller's stack may be small. It also treats some requests, such as an
//! intrinsic that the processor lacks, as fatal: it calls a handler and ends the process when that
//! returns. Our handler sends the error to the caller and never returns, which costs one parked thread.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvError, Sender};
use std::thread;

use crate::float_mode::DefaultFloatMode;

/// Address space only: pages that are never touched cost nothing.
const STACK_BYTES: usize = 64 << 20;

type Outcome = Result<Vec<u8>, String>;

thread_local! {
    /// Where this thread sends a fatal error, while it compiles.
    static CALLER: Cell<Option<Sender<String>>> = const { Cell::new(None) };
}

pub(super) fn run(compile: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
    let (sender, fatal_errors) = mpsc::channel();
    let body = move || {
        // LLVM folds some constants with the host's own arithmetic.
        let _mode = DefaultFloatMode::enter();
        CALLER.set(Some(sender));
        let outcome = compile();
        CALLER.set(None);
        outcome
    };
    let builder = thread::Builder::new().name("tegula-llvm".to_owned()).stack_size(STACK_BYTES);
    let thread =
        builder.spawn(body).map_err(|error| format!("cannot start a thread to compile on: {error}"))?;
    match fatal_errors.recv() {
        Ok(reason) => Err(reason),
        Err(RecvError) => thread.join().unwrap_or_else(|_| Err("the compiling thread panicked".to_owned())),
    }
}

pub(super) unsafe extern "C" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    if CALLER.take().is_some_and(|caller| caller.send(reason.trim_end().to_owned()).is_ok()) {
        loop {
            thread::park();
        }
    }
    // Someone else in the process shares the library, and gets what LLVM does without a handler.
    let _ = writeln!(io::stderr(), "LLVM ERROR: {reason}");
}
