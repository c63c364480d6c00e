//! The compiled variants of a kernel.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::Result;

/// A list that only grows, so that launches read it without a lock.
///
/// Threads that miss together each make a variant: a lock held for so long could be inherited by a forked child,
/// or awaited under Python's own.
pub(super) struct VariantList<V> {
    first: OnceLock<Box<Node<V>>>,
    /// The variant that was found last, or null.
    recent: AtomicPtr<V>,
}

struct Node<V> {
    variant: V,
    next: OnceLock<Box<Node<V>>>,
}

impl<V> Default for VariantList<V> {
    fn default() -> Self {
        Self { first: OnceLock::new(), recent: AtomicPtr::default() }
    }
}

impl<V> VariantList<V> {
    /// The variant that `suits`, as the one that `make` gives must.
    #[inline]
    pub(super) fn find_or_add(
        &self,
        suits: impl Fn(&V) -> bool,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<&V> {
        // SAFETY: this is null or points into a node, and nodes neither move nor change while `self` is borrowed.
        let recent = unsafe { self.recent.load(Acquire).as_ref() };
        if let Some(recent) = recent.filter(|recent| suits(recent)) {
            return Ok(recent);
        }
        let nodes = std::iter::successors(self.first.get(), |node| node.next.get());
        let found = match nodes.map(|node| &node.variant).find(|variant| suits(variant)) {
            Some(found) => found,
            None => self.add(make()?, suits),
        };
        self.recent.store(ptr::from_ref(found).cast_mut(), Release);
        Ok(found)
    }

    /// Appends `variant`, unless another thread has added one that suits.
    #[cold]
    fn add(&self, variant: V, suits: impl Fn(&V) -> bool) -> &V {
        let (mut new, mut slot) = (Box::new(Node { variant, next: OnceLock::new() }), &self.first);
        loop {
            let refused = slot.set(new).err();
            let node = slot.wait();
            match refused {
                Some(refused) if !suits(&node.variant) => (new, slot) = (refused, &node.next),
                _ => return &node.variant,
            }
        }
    }
}

impl<V> Drop for VariantList<V> {
    /// One at a time, since a long list would otherwise recurse as deep as it is long.
    fn drop(&mut self) {
        let mut next = self.first.take();
        while let Some(mut node) = next {
            next = node.next.take();
        }
    }
}
