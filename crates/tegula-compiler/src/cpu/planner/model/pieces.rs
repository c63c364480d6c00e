//! The lengths that an axis has, as loops cut it.

use smallvec::{SmallVec, smallvec};

/// Each length, and the share of the pieces that have it. 100 cut by 48 is 48 two times in three, and otherwise 4.
#[derive(Clone, Debug)]
pub(super) struct Pieces(SmallVec<[(u64, f64); 3]>);

impl Pieces {
    pub(super) fn whole(length: u64) -> Self {
        Self(smallvec![(length.max(1), 1.0)])
    }

    pub(super) fn mean(&self) -> f64 {
        self.mean_of(|length| length as f64)
    }

    pub(super) fn mean_of(&self, measure: impl Fn(u64) -> f64) -> f64 {
        self.0.iter().map(|&(length, share)| share * measure(length)).sum()
    }

    /// How many parts of at most `size` a piece has.
    pub(super) fn count(&self, size: u64) -> f64 {
        self.mean_of(|length| length.div_ceil(size) as f64)
    }

    /// Those parts.
    pub(super) fn cut(&self, size: u64) -> Self {
        let (count, mut parts) = (self.count(size), SmallVec::<[(u64, f64); 3]>::new());
        for &(length, share) in &self.0 {
            let cut = [(size, length / size), (length % size, 1)];
            for (length, times) in cut.into_iter().filter(|&(length, times)| length > 0 && times > 0) {
                let share = share * times as f64 / count;
                match parts.iter_mut().find(|part| part.0 == length) {
                    Some(part) => part.1 += share,
                    None => parts.push((length, share)),
                }
            }
        }
        Self(parts)
    }
}
