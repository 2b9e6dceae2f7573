//! Storing into a ring, which is the same for both but for one wait.

use super::mpmc::wait_for;
use super::slots::{Slot, Slots, View};

/// The producers' side of a ring.
pub(in crate::raw) struct Ring<'a, V> {
    slots: View<'a, V>,
    multi_consumer: bool,
}

impl<'a, V> Ring<'a, V> {
    #[inline(always)]
    pub(super) fn single(slots: &'a Slots<V>) -> Self {
        Self {
            slots: slots.view(),
            multi_consumer: false,
        }
    }

    #[inline(always)]
    pub(super) fn shared(slots: &'a Slots<V>) -> Self {
        Self {
            slots: slots.view(),
            multi_consumer: true,
        }
    }

    /// How many positions from `first` on are published with no gap, up to `most`.
    #[cfg(feature = "std")]
    pub(super) fn published_run(&self, first: u32, most: usize) -> usize {
        self.slots.published_run(first, most)
    }

    /// Stores `value` at `position`.
    ///
    /// # Safety
    ///
    /// As for [`publish`](Self::publish).
    #[inline(always)]
    pub(in crate::raw) unsafe fn publish_one(&self, position: u32, value: V, failures: u32) {
        self.slots.prefetch_after(position);
        // SAFETY: the same conditions as this function's.
        unsafe { self.publish(&self.slots.at(position), value, failures) };
    }

    /// `slot` is borrowed, because a linked block may be freed as soon as it is stamped: no argument may
    /// refer straight to it.
    ///
    /// # Safety
    ///
    /// The caller took the slot's position from this ring's queue, against a held place.
    #[inline(always)]
    unsafe fn publish(&self, slot: &Slot<'_, V>, value: V, failures: u32) {
        if self.multi_consumer && !slot.is_awaiting() {
            // A consumer is still moving the last lap's item out.
            let slot = *slot;
            wait_for(move || slot.is_awaiting().then_some(()));
        }
        // SAFETY: the caller owns the position. With several consumers, the stamp has acquired the slot's
        // last read. With one, no more positions are unread than there are places and it reads in order,
        // so it has read the one a lap back; taking the position acquired that read. A linked block is new,
        // or its last read came before through `BlockRef::release`, the spare and the link.
        unsafe { slot.publish(value, failures) };
    }

    /// # Safety
    ///
    /// As for [`publish`](Self::publish), for a position for each of `values`, from `first` on.
    #[inline(always)]
    pub(in crate::raw) unsafe fn publish_all(
        &self,
        first: u32,
        values: impl ExactSizeIterator<Item = V>,
    ) {
        // This comes first, since a linked block may be gone after its last stamp.
        let count = values.len();
        self.slots.prefetch_after(first.wrapping_add(count as u32));
        for (offset, value) in (0..).zip(values) {
            // SAFETY: the same conditions as this function's.
            unsafe { self.publish(&self.slots.at(first.wrapping_add(offset)), value, 0) };
        }
    }
}
