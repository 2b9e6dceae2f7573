//! Proof of places held.

use core::{mem, ptr};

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

    /// Takes over the places of `other`, which must belong to the same queue.
    #[inline(always)]
    pub(super) fn merge(&mut self, other: Self) {
        assert!(ptr::eq(self.engine, other.engine));
        self.count += other.count;
        mem::forget(other);
    }

    /// Uses one place for `item`, which has failed `failures` attempts. It comes back if the queue has
    /// been cleared.
    #[inline(always)]
    pub(crate) fn store(&mut self, item: T, tag: M::Tag, failures: u32) -> Result<(), T> {
        Engine::store(self, item, tag, failures)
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
