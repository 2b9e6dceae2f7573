//! Proof of places held.

use core::mem;

use super::counter::Word;
use super::engine::Engine;
use crate::meter::Meter;

/// Some of a queue's places. Those not used for an item go back when this is dropped.
pub(crate) struct Places<'a, T, M: Meter<T>> {
    engine: &'a Engine<T, M>,
    count: usize,
}

impl<'a, T, M: Meter<T>> Places<'a, T, M> {
    /// # Safety
    ///
    /// `count` of `engine`'s places are in use, and nothing else will fill them or give them back.
    /// None of them is the place of an item that is still in its slot.
    #[inline(always)]
    pub(super) unsafe fn new(engine: &'a Engine<T, M>, count: usize) -> Self {
        Self { engine, count }
    }

    #[inline]
    pub(crate) fn engine(&self) -> &'a Engine<T, M> {
        self.engine
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.count
    }

    /// Moves `count` places into a value of their own, if there are that many.
    #[inline(always)]
    pub(crate) fn split_off(&mut self, count: usize) -> Option<Self> {
        self.count = self.count.checked_sub(count)?;
        // SAFETY: the places were this value's until the line above.
        Some(unsafe { Self::new(self.engine, count) })
    }

    /// Uses one place for `item`, which has failed `failures` attempts. It comes back if the queue has
    /// been cleared.
    #[inline(always)]
    pub(crate) fn store(&mut self, item: T, tag: M::Tag, failures: u32) -> Result<(), T> {
        assert!(self.count > 0, "an item needs a place");
        // SAFETY: this holds a place.
        let Some(opening) = (unsafe { self.engine.begin_store(1) }) else {
            return Err(item);
        };
        // The item holds the place from here on.
        self.count -= 1;
        opening.fill((item, tag), failures);
        Ok(())
    }

    /// Stores every one of `values`, or gives back those that are left once the queue has been cleared.
    ///
    /// # Safety
    ///
    /// `values` yields exactly its length, and neither panics nor runs a caller's code.
    #[inline]
    pub(super) unsafe fn store_all<I>(&mut self, mut values: I) -> Result<(), I>
    where
        I: ExactSizeIterator<Item = (T, M::Tag)>,
    {
        assert!(values.len() <= self.count, "an item needs a place");
        while values.len() > 0 {
            // SAFETY: there is a value, and a place for each.
            let Some(opening) = (unsafe { self.engine.begin_store(values.len()) }) else {
                return Err(values);
            };
            // The items hold these places from here on.
            self.count -= opening.len;
            // SAFETY: it has no more positions than there are values. The caller promises the rest.
            unsafe { opening.fill_from(&mut values) };
        }
        Ok(())
    }

    /// Gives every place back now. Returns the counter, if there were any.
    #[inline(always)]
    pub(super) fn release(&mut self) -> Option<Word> {
        let count = mem::take(&mut self.count);
        (count > 0).then(|| self.engine.give_back(count))
    }
}

impl<T, M: Meter<T>> Drop for Places<'_, T, M> {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}
