//! The single-consumer ring.
//!
//! A place comes back only after its item has left its slot, and the ring is at least as long as the
//! capacity. So a producer with a position knows that its slot is free. Producers never read a slot,
//! and the consumer never writes one.

use crossbeam_utils::CachePadded;

use super::slots::{FIRST_POSITION, Slots, View};
use crate::sync::AtomicU32;
use crate::sync::Ordering::Relaxed;

#[repr(C)]
pub(super) struct MpscRing<V> {
    pub(super) slots: Slots<V>,
    /// Written by the consumer alone. Others read it only to count what is stored.
    head: CachePadded<AtomicU32>,
}

impl<V> MpscRing<V> {
    pub(super) fn new(slots: Slots<V>) -> Self {
        let head = CachePadded::new(AtomicU32::new(FIRST_POSITION));
        Self { slots, head }
    }

    /// The next position to read.
    #[inline]
    pub(super) fn head(&self) -> u32 {
        self.head.load(Relaxed)
    }

    /// # Safety
    ///
    /// No other reader of this ring is used while this one lives, and earlier ones happened before.
    #[inline(always)]
    pub(super) unsafe fn reader(&self) -> Reader<'_, V> {
        Reader {
            slots: self.slots.view(),
            position: self.head(),
            head: &self.head,
        }
    }
}

/// The consumer's cursor. It keeps the head in a register across a drain.
pub(in crate::raw) struct Reader<'a, V> {
    slots: View<'a, V>,
    position: u32,
    head: &'a AtomicU32,
}

impl<'a, V> Reader<'a, V> {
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
