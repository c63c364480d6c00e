//! The compiled variants of a kernel.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Call;
use crate::Result;
use crate::chain::Chain;

/// Launches read it without a lock.
///
/// Threads that miss together each make a variant: a lock held for so long could be inherited by a forked child,
/// or awaited under Python's own.
pub(super) struct VariantList<V> {
    /// Each with the [number of its plan](Call::plan_number).
    variants: Chain<(u64, V)>,
    /// The one that was found last, or null.
    recent: AtomicPtr<(u64, V)>,
}

impl<V> Default for VariantList<V> {
    fn default() -> Self {
        Self { variants: Chain::new(), recent: AtomicPtr::default() }
    }
}

impl<V> VariantList<V> {
    /// The variant that follows the call's pins and `suits`, as the one that `make` gives must.
    #[inline]
    pub(super) fn find_or_add(
        &self,
        call: Call<'_>,
        suits: impl Fn(&V) -> bool,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<&V> {
        let plan = call.plan_number();
        let suits = |(number, variant): &(u64, V)| *number == plan && suits(variant);
        // SAFETY: this is null or points into the chain, whose items neither move nor change while `self` is borrowed.
        let recent = unsafe { self.recent.load(Acquire).as_ref() };
        if let Some((_, recent)) = recent.filter(|recent| suits(recent)) {
            return Ok(recent);
        }
        let found = match self.variants.iter().find(|variant| suits(variant)) {
            Some(found) => found,
            None => self.variants.push_unless((plan, make()?), suits),
        };
        self.recent.store(ptr::from_ref(found).cast_mut(), Release);
        Ok(&found.1)
    }
}
