//! Proof of places held.

use core::{iter, mem, ptr};

use super::counter::{Step, Word};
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
        let Some(ring) = self.engine.storage.ring() else {
            // SAFETY: the iterator is of one value.
            let stored = unsafe { self.store_linked(iter::once((item, tag)), failures) };
            return stored.map_err(|mut late| late.next().expect("it was not stored").0);
        };
        let Some(word) = self.take_positions(1) else {
            return Err(item);
        };
        // SAFETY: the position below the tail was taken against a held place.
        unsafe { ring.publish_one(word.tail(), (item, tag), failures) };
        self.engine.notify_stored(word);
        Ok(())
    }

    /// Stores every one of `values`, or gives back those that are left once the queue has been cleared.
    ///
    /// # Safety
    ///
    /// `values` yields exactly its length, and neither panics nor runs a caller's code.
    #[inline]
    pub(super) unsafe fn store_all<I>(&mut self, values: I) -> Result<(), I>
    where
        I: ExactSizeIterator<Item = (T, M::Tag)>,
    {
        let Some(ring) = self.engine.storage.ring() else {
            // SAFETY: the same conditions as this function's.
            return unsafe { self.store_linked(values, 0) };
        };
        let Some(word) = self.take_positions(values.len()) else {
            return Err(values);
        };
        // SAFETY: that many positions below the tail were taken against held places.
        unsafe { ring.publish_all(word.tail().wrapping_sub(values.len() as u32), values, 0) };
        self.engine.notify_stored(word);
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`store_all`](Self::store_all).
    #[inline(always)]
    unsafe fn store_linked<I>(&mut self, mut values: I, failures: u32) -> Result<(), I>
    where
        I: ExactSizeIterator<Item = (T, M::Tag)>,
    {
        let list = self.engine.storage.list().expect("it is no ring");
        assert!(values.len() <= self.count, "an item needs a place");
        while values.len() > 0 {
            // SAFETY: there is a value, and a place for each. The caller promises the rest.
            match unsafe { list.store_run(&mut values, failures) } {
                0 => return Err(values),
                // The items hold these places from here on.
                stored => self.count -= stored,
            }
            self.engine.notify_stored(self.engine.counter().load());
        }
        Ok(())
    }

    /// Uses up `count` places for as many positions of a ring, which the caller must fill. Returns the new
    /// word, or `None` if the queue has been cleared.
    #[inline(always)]
    fn take_positions(&mut self, count: usize) -> Option<Word> {
        let (counter, step) = (self.engine.counter(), Step::positions(count));
        let used = self.split_off(count).expect("an item needs a place");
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
