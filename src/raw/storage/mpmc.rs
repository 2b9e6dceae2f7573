//! The multi-consumer ring: the stamped slots of Dmitry Vyukov's bounded queue, with the permit
//! counter in place of its test for a full ring.
//!
//! A consumer that sees the oldest items published makes them its own with one CAS on the head, moves
//! them out, and marks each slot as awaiting the next lap. Consumers finish out of order, and the CAS
//! may already have freed the place, so a producer waits for that mark before it writes.
//!
//! The head is part of the [tally](crate::raw::tally)'s word.

use super::slots::{Slot, Slots};
use crate::raw::tally::{Reading, Tally};
use crate::sync::{Backoff, CasBackoff};

/// Consecutive positions that one consumer has made its own.
pub(super) struct Run {
    first: u32,
    pub(super) len: usize,
    /// Whether the place is in the tally.
    pub(super) deferred: bool,
}

#[repr(C)]
pub(in crate::raw) struct MpmcRing<V> {
    pub(super) slots: Slots<V>,
}

impl<V> MpmcRing<V> {
    /// Moves the head past the oldest item, if it is published and `wanted` agrees to its position. With
    /// `defer`, its place goes into the tally if that is open.
    #[inline(always)]
    pub(super) fn pick_one(
        &self,
        tally: &Tally,
        defer: bool,
        wanted: impl Fn(u32) -> bool,
    ) -> Option<Run> {
        let slots = self.slots.view();
        pick(tally, defer, |seen| {
            let first = seen.head();
            usize::from(wanted(first) && slots.at(first).published().is_some())
        })
    }

    /// Moves the head past up to `most` published items. `prepare` is told how many before each try, so
    /// that it can do what must not be done while a position is held.
    #[inline(always)]
    pub(super) fn pick_many(
        &self,
        tally: &Tally,
        most: usize,
        mut prepare: impl FnMut(usize),
    ) -> Option<Run> {
        let slots = self.slots.view();
        pick(tally, false, |seen| {
            let len = slots.published_run(seen.head(), most);
            prepare(len);
            len
        })
    }

    /// Moves the item of a run of one out. Returns it with its count of failures.
    ///
    /// # Safety
    ///
    /// `run` came from this ring.
    #[inline(always)]
    pub(super) unsafe fn read_one(&self, run: Run) -> (V, u32) {
        let slots = self.slots.view();
        // SAFETY: the position is the caller's, and `run` is used up.
        unsafe { read(slots.at(run.first), slots.len()) }
    }

    /// Moves the items of `run` out.
    ///
    /// # Safety
    ///
    /// `run` came from this ring, and the iterator is run to its end with no caller's code in between.
    #[inline(always)]
    pub(super) unsafe fn read_all(&self, run: Run) -> impl Iterator<Item = V> {
        let slots = self.slots.view();
        let len = slots.len();
        // SAFETY: the positions are the caller's, `run` is used up, and each is yielded once.
        slots
            .run(run.first, run.len)
            .map(move |slot| unsafe { read(slot, len) }.0)
    }
}

/// Moves the head past as many items as `published_from` finds there.
#[inline(always)]
pub(super) fn pick(
    tally: &Tally,
    defer: bool,
    mut published_from: impl FnMut(Reading) -> usize,
) -> Option<Run> {
    let mut backoff = CasBackoff::for_consumer();
    let mut seen = tally.read();
    loop {
        let (first, deferred) = (seen.head(), defer && seen.can_defer());
        let len = published_from(seen);
        if len > 0 && tally.advance_head(seen, len, deferred) {
            return Some(Run {
                first,
                len,
                deferred,
            });
        }
        seen = tally.read();
        if seen.head() != first {
            // Another consumer took the item. Let it keep the cache line for a run of them.
            backoff.pause();
            seen = tally.read();
        } else if len == 0 {
            // The oldest position has no item yet: the ring is empty, or its store is in flight.
            return None;
        }
        // Otherwise only the tally changed under the CAS.
    }
}

/// Empties a slot of a ring of `len`.
///
/// # Safety
///
/// Its position is in a [`Run`] of the caller's, and has not been read.
#[inline(always)]
unsafe fn read<V>(slot: Slot<'_, V>, len: u32) -> (V, u32) {
    // `pick` saw it published, unless this thread stalled before its CAS while the 48-bit head came
    // right round. Looking again keeps even that from reading an empty slot.
    let failures = slot
        .published()
        .unwrap_or_else(move || wait_for(move || slot.published()));
    // SAFETY: the item is published, and the CAS made it this caller's.
    let value = unsafe { slot.read() };
    slot.vacate(len);
    (value, failures)
}

/// Waits for a thread that is a few instructions from done, unless it has been descheduled.
#[cold]
#[inline(never)]
pub(super) fn wait_for<R>(look: impl Fn() -> Option<R>) -> R {
    let backoff = Backoff::new();
    loop {
        backoff.snooze();
        if let Some(found) = look() {
            return found;
        }
    }
}
