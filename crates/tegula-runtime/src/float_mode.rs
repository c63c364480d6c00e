//! Generated code assumes rounding to nearest, subnormals and no traps. Other libraries in the process,
//! PyTorch among them, can leave a thread in another mode.

use std::marker::PhantomData;

/// Keeps this thread in the default floating-point mode until it is dropped.
pub(crate) struct DefaultFloatMode {
    previous: Option<register::Word>,
    same_thread: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    #[inline]
    pub(crate) fn enter() -> Self {
        // Writing the register stalls the pipeline and reading it does not, so the usual case only reads.
        let current = register::read();
        let previous = (current & register::MODE_BITS != register::DEFAULT).then_some(current);
        if previous.is_some() {
            register::write(register::DEFAULT);
        }
        Self { previous, same_thread: PhantomData }
    }
}

impl Drop for DefaultFloatMode {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            register::write(previous);
        }
    }
}

/// MXCSR.
#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub(super) type Word = u32;
    /// The low six bits only record past exceptions.
    pub(super) const MODE_BITS: Word = !0x3f;
    pub(super) const DEFAULT: Word = 0x1f80;

    #[inline]
    pub(super) fn read() -> Word {
        let mut word: Word = 0;
        // SAFETY: stores four bytes to a local of that size.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    #[inline]
    pub(super) fn write(word: Word) {
        // SAFETY: the word is the default, or one that this thread had before.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub(super) type Word = u64;
    pub(super) const MODE_BITS: Word = !0;
    pub(super) const DEFAULT: Word = 0;

    #[inline]
    pub(super) fn read() -> Word {
        let word;
        // SAFETY: only reads a register that user code may read.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack, preserves_flags)) };
        word
    }

    #[inline]
    pub(super) fn write(word: Word) {
        // SAFETY: the word is the default, or one that this thread had before.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack, preserves_flags)) };
    }
}
