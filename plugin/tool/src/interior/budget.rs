//! Bounds what waits in a queue by its bytes.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The bytes in use.
pub(super) struct Budget(AtomicUsize);

/// Items that count against a budget until they are dropped.
pub(super) struct Held<T> {
    items: Vec<T>,
    bytes: usize,
    budget: &'static Budget,
}

impl Budget {
    pub(super) const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Holds the at most `count` items that `copy` adds, unless more than `limit` bytes would be in use.
    pub(super) fn hold<T>(
        &'static self,
        limit: usize,
        count: usize,
        copy: impl FnOnce(&mut Vec<T>),
    ) -> Option<Held<T>> {
        let bytes = count.checked_mul(size_of::<T>())?;
        let add = |used: usize| used.checked_add(bytes).filter(|&used| used <= limit);
        self.0.try_update(Ordering::Relaxed, Ordering::Relaxed, add).ok()?;
        let mut held = Held { items: Vec::new(), bytes, budget: self };
        held.items.try_reserve_exact(count).ok()?;
        copy(&mut held.items);
        Some(held)
    }
}

impl<T> Deref for Held<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
