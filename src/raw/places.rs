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
        let Some(word) = self.begin_store(1) else {
            return Err(item);
        };
        let Engine {
            storage, counter, ..
        } = self.engine;
        // SAFETY: `begin_store` began a store of one item.
        (self.engine).notify_stored(unsafe { storage.write(counter, word, item, tag, failures) });
        Ok(())
    }

    /// Stores every one of `values`, or none if the queue has been cleared.
    ///
    /// # Safety
    ///
    /// `values` yields exactly its length, and neither panics nor runs a caller's code.
    #[inline]
    pub(super) unsafe fn store_all<I>(&mut self, values: I) -> Result<(), I>
    where
        I: ExactSizeIterator<Item = (T, M::Tag)>,
    {
        let Some(word) = self.begin_store(values.len()) else {
            return Err(values);
        };
        let Engine {
            storage, counter, ..
        } = self.engine;
        // SAFETY: `begin_store` began a store of that many items, and the caller promises them.
        (self.engine).notify_stored(unsafe { storage.write_all(counter, word, values, 0) });
        Ok(())
    }

    /// Uses up `count` places to begin a store, which the caller must complete. Returns the new word, or
    /// `None` if the queue has been cleared.
    #[inline(always)]
    fn begin_store(&mut self, count: usize) -> Option<Word> {
        let Engine {
            storage, counter, ..
        } = self.engine;
        let used = self.split_off(count).expect("an item needs a place");
        let step = storage.step(count);
        let word = counter.advance(step);
        if word.is_cleared() {
            counter.retreat(step);
            self.merge(used);
            return None;
        }
        // The items hold these places from here on.
        mem::forget(used);
        Some(word)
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
