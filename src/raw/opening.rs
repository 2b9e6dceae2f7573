//! A store in flight: positions that have been taken, and are still to be filled.
//!
//! Only this differs between the backings, and it needs no item. So an item is moved once, into its slot.

use super::counter::{Step, Word};
use super::engine::Engine;
use super::storage::{List, Ring};
use crate::meter::Meter;

/// Until it is filled, it hides every later item. So no caller's code may run while it lives.
#[must_use]
pub(super) struct Opening<'a, T, M: Meter<T>> {
    engine: &'a Engine<T, M>,
    /// The queue's ring, or one block of the linked queue.
    ring: Ring<'a, (T, M::Tag)>,
    first: u32,
    pub(super) len: usize,
    /// The counter, no earlier than the positions were taken.
    word: Word,
}

impl<T, M: Meter<T>> Engine<T, M> {
    /// Takes `count` positions, or on the linked queue as many as its block has left. `None` if the queue has
    /// been cleared.
    ///
    /// # Safety
    ///
    /// `count` is not zero, and the caller holds that many places. It gives up one for each position.
    #[inline(always)]
    pub(super) unsafe fn begin_store(&self, count: usize) -> Option<Opening<'_, T, M>> {
        let Some(ring) = self.storage.ring() else {
            // SAFETY: the same conditions as this function's.
            return unsafe { self.begin_linked_store(self.storage.list()?, count) };
        };
        let step = Step::positions(count);
        let word = self.counter().advance(step);
        if word.is_cleared() {
            self.counter().retreat(step);
            return None;
        }
        // SAFETY: `advance` took that many positions against held places.
        Some(unsafe { Opening::below_tail(self, ring, word, count) })
    }

    /// # Safety
    ///
    /// As for [`begin_store`](Self::begin_store). `list` is this engine's.
    #[inline(always)]
    pub(super) unsafe fn begin_linked_store<'a>(
        &'a self,
        list: List<'a, (T, M::Tag)>,
        count: usize,
    ) -> Option<Opening<'a, T, M>> {
        // SAFETY: the caller answers for the places, and an opening is used up by filling each position.
        let (ring, first, len) = unsafe { list.take_positions(count) }?;
        let (engine, word) = (self, self.counter().load());
        Some(Opening {
            engine,
            ring,
            first,
            len,
            word,
        })
    }
}

impl<'a, T, M: Meter<T>> Opening<'a, T, M> {
    /// # Safety
    ///
    /// `ring` is `engine`'s, whose counter became `word` as the caller took `len` positions against as many places.
    #[inline(always)]
    pub(super) unsafe fn below_tail(
        engine: &'a Engine<T, M>,
        ring: Ring<'a, (T, M::Tag)>,
        word: Word,
        len: usize,
    ) -> Self {
        let first = word.tail().wrapping_sub(len as u32);
        Self {
            engine,
            ring,
            first,
            len,
            word,
        }
    }

    /// For an opening of one position.
    #[inline(always)]
    pub(super) fn fill(self, value: (T, M::Tag), failures: u32) {
        // SAFETY: the position is this opening's, which is used up.
        unsafe { self.ring.publish_one(self.first, value, failures) };
        self.engine.notify_stored(self.word);
    }

    /// # Safety
    ///
    /// `values` has one for each position, and neither panics nor runs a caller's code.
    #[inline(always)]
    pub(super) unsafe fn fill_from(self, values: &mut impl ExactSizeIterator<Item = (T, M::Tag)>) {
        // SAFETY: the positions are this opening's, which is used up.
        unsafe { self.ring.publish_all(self.first, values.take(self.len)) };
        self.engine.notify_stored(self.word);
    }
}
