use super::Task;

/// Programs that may run in any order and at the same time.
#[derive(Clone, Copy)]
pub(super) struct Nest {
    pub(super) task: Task,
    pub(super) environment: *const u64,
    pub(super) first: u64,
    pub(super) end: u64,
    pub(super) scratch_bytes: u64,
    /// The estimated time of them all on one core.
    pub(super) nanoseconds: u64,
}

impl Nest {
    pub(super) fn programs(&self) -> u64 {
        self.end - self.first
    }

    /// Where the piece numbered `piece` begins, when the programs are cut into nearly equal `pieces`.
    pub(super) fn boundary(&self, piece: u64, pieces: u64) -> u64 {
        let (each, left_over) = (self.programs() / pieces, self.programs() % pieces);
        self.first + piece * each + piece * left_over / pieces
    }

    /// Runs the programs `first..end` on this thread.
    ///
    /// # Safety
    /// The launch must still be in progress, no other thread may be given these programs, and `scratch`
    /// must be `scratch_bytes` that no other thread uses.
    #[inline]
    pub(super) unsafe fn run(&self, scratch: *mut u8, first: u64, end: u64) {
        // SAFETY: the caller's promise.
        unsafe { (self.task)(self.environment, scratch, first, end) }
    }
}
