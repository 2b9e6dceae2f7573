//! The single-consumer ring.
//!
//! A place comes back only after its item has left its slot, and the ring is at least as long as the
//! capacity. So a producer with a position knows that its slot is free. Producers never read a slot,
//! and the consumer never writes one.

use alloc::vec::Vec;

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
pub(super) struct Reader<'a, V> {
    slots: View<'a, V>,
    position: u32,
    head: &'a AtomicU32,
}

impl<T, Tag> Reader<'_, (T, Tag)> {
    /// Removes the oldest item, if it is published. Returns it with its count of failures.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<((T, Tag), u32)> {
        let slot = self.slots.at(self.position);
        let failures = slot.published()?;
        self.position = self.position.wrapping_add(1);
        self.head.store(self.position, Relaxed);
        // SAFETY: the item is published, and the only reader has just moved past it.
        Some((unsafe { slot.read() }, failures))
    }

    /// Appends up to `most` published items to `items`, and returns how many.
    #[inline]
    pub(super) fn pop_run(&mut self, items: &mut Vec<T>, most: usize) -> usize {
        let len = self.slots.published_run(self.position, most);
        items.reserve(len);
        let run = self.slots.run(self.position, len);
        self.position = self.position.wrapping_add(len as u32);
        self.head.store(self.position, Relaxed);
        // SAFETY: the items are published, and the only reader has just moved past them.
        items.extend(run.map(|slot| unsafe { slot.read() }.0));
        len
    }
}
