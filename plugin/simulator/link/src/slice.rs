//! A slice with a layout that does not depend on the compiler.

use std::marker::PhantomData;
use std::ops::Deref;

/// `&[T]` for the C ABI.
#[repr(C)]
pub struct Slice<'a, T> {
    first: *const T,
    length: usize,
    lifetime: PhantomData<&'a [T]>,
}

// SAFETY: it is a shared slice.
unsafe impl<T: Sync> Send for Slice<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Slice<'_, T> {}

impl<T> Clone for Slice<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slice<'_, T> {}

impl<T> Default for Slice<'_, T> {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl<'a, T> Slice<'a, T> {
    /// Borrows `items`.
    pub const fn new(items: &'a [T]) -> Self {
        Self { first: items.as_ptr(), length: items.len(), lifetime: PhantomData }
    }
}

impl<T> Deref for Slice<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `new` took both from a slice that is still borrowed.
        unsafe { std::slice::from_raw_parts(self.first, self.length) }
    }
}
