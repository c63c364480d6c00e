//! A list that only grows, so that launches read it without a lock.

use std::sync::OnceLock;

pub(crate) struct Chain<T> {
    first: OnceLock<Box<Node<T>>>,
}

struct Node<T> {
    item: T,
    next: OnceLock<Box<Node<T>>>,
}

impl<T> Chain<T> {
    pub(crate) const fn new() -> Self {
        Self { first: OnceLock::new() }
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.first.get(), |node| node.next.get()).map(|node| &node.item)
    }

    pub(crate) fn push(&self, item: T) {
        self.push_unless(item, |_| false);
    }

    /// Appends `item`, unless there is one that `suits`, which another thread may just have added.
    #[cold]
    pub(crate) fn push_unless(&self, item: T, suits: impl Fn(&T) -> bool) -> &T {
        let (mut new, mut slot) = (Box::new(Node { item, next: OnceLock::new() }), &self.first);
        loop {
            let refused = slot.set(new).err();
            let node = slot.wait();
            match refused {
                Some(refused) if !suits(&node.item) => (new, slot) = (refused, &node.next),
                _ => return &node.item,
            }
        }
    }
}

impl<T> Default for Chain<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for Chain<T> {
    /// One at a time, since a long list would otherwise recurse as deep as it is long.
    fn drop(&mut self) {
        let mut next = self.first.take();
        while let Some(mut node) = next {
            next = node.next.take();
        }
    }
}
