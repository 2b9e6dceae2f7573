//! The single-consumer ring.
//!
//! A place comes back only after its item has left its slot, and the ring is at least as long as the
//! capacity. So a producer with a position knows that its slot is free. Producers never read a slot,
//! and the consumer never writes one.

use super::slots::{Slots, View};
use crate::sync::AtomicU32;
use crate::sync::Ordering::Relaxed;

/// The consumer's cursor. It keeps the head in a register across a drain.
pub(in crate::raw) struct Reader<'a, V> {
    slots: View<'a, V>,
    position: u32,
    head: &'a AtomicU32,
}

impl<'a, V> Reader<'a, V> {
    /// `head` is the next position to read. Others read it only to count what is stored.
    ///
    /// # Safety
    ///
    /// The two are one ring's. No other reader of it is used while this one lives, and earlier ones happened before.
    #[inline(always)]
    pub(super) unsafe fn new(slots: &'a Slots<V>, head: &'a AtomicU32) -> Self {
        let (slots, position) = (slots.view(), head.load(Relaxed));
        Self {
            slots,
            position,
            head,
        }
    }

    /// Removes the oldest item, if it is published. Returns it with its count of failures.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(V, u32)> {
        let slot = self.slots.at(self.position);
        let failures = slot.published()?;
        self.advance(1);
        // SAFETY: the item is published, and the only reader has just moved past it.
        Some((unsafe { slot.read() }, failures))
    }

    /// How many items are published at the head, up to `most`.
    #[inline(always)]
    pub(in crate::raw) fn published(&self, most: usize) -> usize {
        self.slots.published_run(self.position, most)
    }

    /// # Safety
    ///
    /// `len` items are [`published`](Self::published). Those that are not taken from the result are leaked.
    #[inline(always)]
    pub(super) unsafe fn read_all(&mut self, len: usize) -> impl Iterator<Item = V> + use<'a, V> {
        // SAFETY: the same condition as this function's, and the head moves past them all.
        let items = unsafe { self.peek_all(len) };
        self.advance(len);
        items
    }

    /// Moves items out of their slots, and leaves the head where it is.
    ///
    /// # Safety
    ///
    /// `len` items are published, and the caller [advances](Self::advance) past each one that it takes.
    #[inline(always)]
    pub(in crate::raw) unsafe fn peek_all(
        &self,
        len: usize,
    ) -> impl Iterator<Item = V> + use<'a, V> {
        // SAFETY: the items are published, and no later read will find them.
        self.slots
            .run(self.position, len)
            .map(|slot| unsafe { slot.read() })
    }

    #[inline(always)]
    pub(in crate::raw) fn advance(&mut self, count: usize) {
        self.position = self.position.wrapping_add(count as u32);
        self.head.store(self.position, Relaxed);
    }
}
