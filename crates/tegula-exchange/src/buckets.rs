//! Many short lists in one allocation.

use std::ops::{Index, IndexMut, Range};

#[derive(Clone, Debug)]
pub(crate) struct Buckets<T> {
    /// One more than there are buckets.
    bounds: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy + Default> Buckets<T> {
    /// Groups items by key, keeping their order. `pairs` is walked twice.
    pub(crate) fn new(count: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        // Each bucket's cursor sits one place up, and so finishes as the next bucket's start.
        let mut bounds = vec![0u32; count + 2];
        pairs.clone().for_each(|(key, _)| bounds[key as usize + 2] += 1);
        for key in 2..bounds.len() {
            bounds[key] += bounds[key - 1];
        }
        let mut items = vec![T::default(); bounds[count + 1] as usize];
        pairs.for_each(|(key, item)| {
            let cursor = &mut bounds[key as usize + 1];
            items[*cursor as usize] = item;
            *cursor += 1;
        });
        bounds.pop();
        Self { bounds, items }
    }
}

impl<T> Buckets<T> {
    pub(crate) fn keys(&self) -> Range<u32> {
        0..self.bounds.len().saturating_sub(1) as u32
    }

    fn span(&self, key: u32) -> Range<usize> {
        self.bounds[key as usize] as usize..self.bounds[key as usize + 1] as usize
    }
}

impl<T> Index<u32> for Buckets<T> {
    type Output = [T];

    fn index(&self, key: u32) -> &[T] {
        &self.items[self.span(key)]
    }
}

impl<T> IndexMut<u32> for Buckets<T> {
    fn index_mut(&mut self, key: u32) -> &mut [T] {
        let span = self.span(key);
        &mut self.items[span]
    }
}
