//! Storing into a ring, which is the same for both but for one wait.

use super::mpmc::wait_for;
use super::slots::{Slots, View};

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

    /// Stores `value` at the position just below `tail`.
    ///
    /// # Safety
    ///
    /// `tail` is this ring's, just after the caller took one position against a held place.
    #[inline(always)]
    pub(in crate::raw) unsafe fn publish_one(&self, tail: u32, value: V, failures: u32) {
        self.slots.prefetch_after(tail);
        // SAFETY: that position is the one below the tail.
        unsafe { self.publish(tail.wrapping_sub(1), value, failures) };
    }

    /// # Safety
    ///
    /// The caller took `position` from this ring's counter, against a held place.
    #[inline(always)]
    unsafe fn publish(&self, position: u32, value: V, failures: u32) {
        let slot = self.slots.at(position);
        if self.multi_consumer && !slot.is_awaiting() {
            // A consumer is still moving the last lap's item out.
            wait_for(move || slot.is_awaiting().then_some(()));
        }
        // SAFETY: the caller owns the position. With several consumers, the stamp has acquired the slot's
        // last read. With one, no more positions are unread than there are places and it reads in order,
        // so it has read the one a lap back; taking the position acquired that read.
        unsafe { slot.publish(value, failures) };
    }

    /// # Safety
    ///
    /// As for [`publish`](Self::publish), for a position for each of `values`, from `first` on.
    #[inline(always)]
    pub(super) unsafe fn publish_all(
        &self,
        first: u32,
        values: impl Iterator<Item = V>,
        failures: u32,
    ) {
        let mut position = first;
        for value in values {
            // SAFETY: the same condition as this function's.
            unsafe { self.publish(position, value, failures) };
            position = position.wrapping_add(1);
        }
        self.slots.prefetch_after(position);
    }
}
