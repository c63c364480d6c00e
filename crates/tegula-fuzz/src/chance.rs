//! Random choices.

use fastrand::Rng;

pub(crate) trait Chance {
    fn percent(&mut self, chance: u32) -> bool;

    fn pick<T: Clone>(&mut self, items: &[T]) -> T;

    /// One of the items, each in proportion to the weight beside it.
    fn weighted<T: Clone>(&mut self, items: &[(u32, T)]) -> T;

    /// Keeps each item with a chance in percent.
    fn some_of<T: Clone>(&mut self, items: &[T], chance: u32) -> Vec<T> {
        items.iter().filter(|_| self.percent(chance)).cloned().collect()
    }
}

impl Chance for Rng {
    fn percent(&mut self, chance: u32) -> bool {
        self.u32(..100) < chance
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.usize(..items.len())].clone()
    }

    fn weighted<T: Clone>(&mut self, items: &[(u32, T)]) -> T {
        let ticket = self.u32(..items.iter().map(|(weight, _)| weight).sum::<u32>());
        let mut sold = 0;
        let winner = items.iter().find(|(weight, _)| {
            sold += weight;
            ticket < sold
        });
        winner.expect("the ticket is below the total weight").1.clone()
    }
}
