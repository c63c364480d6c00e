//! Where the planner's decisions come from.

/// The planner's own judgement, or a seeded walk among other legal plans, which tests use to show that every
/// plan gives the same result.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    random_state: Option<u64>,
}

impl Choices {
    pub fn best() -> Self {
        Self::default()
    }

    pub fn random(seed: u64) -> Self {
        Self { random_state: Some(seed) }
    }

    /// `best`, or in a random plan half the time one of `others`.
    pub(crate) fn pick<T: Clone>(&mut self, best: T, others: &[T]) -> T {
        let Some(state) = &mut self.random_state else { return best };
        // SplitMix64.
        *state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        let draw = ((mixed ^ (mixed >> 31)) >> 32) as usize;
        others.get(draw % (2 * others.len()).max(1)).cloned().unwrap_or(best)
    }
}
