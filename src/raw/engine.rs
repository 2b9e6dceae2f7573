//! One queue: a counter, the storage that it bounds, and whoever sleeps on it.
//!
//! This file closes it, and tells the sleepers. The engine's other methods are above it: `returns` gives
//! places back, and `claim` takes them.

use core::panic::{RefUnwindSafe, UnwindSafe};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::counter::{Counter, Step, Word};
use super::storage::{Items, Storage};
use crate::meter::{Event, Meter};
#[cfg(feature = "std")]
use crate::sync::fork::Origin;
#[cfg(feature = "std")]
use crate::wake::{self, Sleepers};

/// `repr(C)` keeps the counter at one offset for every `M`, so it is read before any dispatch.
#[repr(C)]
pub(crate) struct Engine<T, M: Meter<T>> {
    /// The counter, the items, and the consumers' tally.
    pub(super) storage: Storage<T, M::Tag>,
    /// The byte budget and the statistics, or nothing at all.
    pub(crate) meter: M,
    /// The wait lists that waiting calls sleep in.
    #[cfg(feature = "std")]
    pub(super) sleepers: Sleepers,
    /// Items dropped by a sweep, or because they were stored after one.
    discarded: AtomicU64,
    /// The process that made the queue.
    #[cfg(feature = "std")]
    pub(super) origin: Origin,
}

// Every call leaves the queue consistent when a caller's code panics.
impl<T, M: Meter<T>> UnwindSafe for Engine<T, M> {}
impl<T, M: Meter<T>> RefUnwindSafe for Engine<T, M> {}

impl<T, M: Meter<T>> Engine<T, M> {
    /// # Safety
    ///
    /// `items` is new, and was made for `capacity`.
    #[inline(always)]
    pub(super) unsafe fn new(items: Items<T, M::Tag>, capacity: usize, meter: M) -> Self {
        // This may call the system. Any later, the large fields would be built on the stack and copied.
        #[cfg(feature = "std")]
        let origin = Origin::here();
        Self {
            // SAFETY: the same conditions as this function's.
            storage: unsafe { Storage::new(items, capacity, M::ACTIVE) },
            meter,
            discarded: AtomicU64::new(0),
            #[cfg(feature = "std")]
            sleepers: Sleepers::new(),
            #[cfg(feature = "std")]
            origin,
        }
    }

    #[inline(always)]
    pub(crate) fn counter(&self) -> &Counter {
        &self.storage.counter
    }

    /// How many items are stored or in flight.
    pub(crate) fn stored(&self) -> usize {
        self.stored_as_of(self.counter().load())
    }

    pub(crate) fn stored_as_of(&self, word: Word) -> usize {
        self.storage.stored(word)
    }

    /// Returns a test of whether the queue is empty, and has not changed since this call.
    pub(crate) fn empty_since_now(&self) -> impl Fn() -> bool {
        let before = self.storage.reading();
        move || self.storage.stored(before.0) == 0 && self.storage.reading() == before
    }

    /// Wakes watchers after the queue ran short of room with no item stored.
    pub(crate) fn announce_shortage(&self) {
        self.notify_spent(self.counter().advance(Step::NONE));
    }

    /// Stops admission and, with `clear`, every store that has not yet begun.
    pub(crate) fn close(&self, clear: bool) {
        self.counter().close(clear);
        if clear {
            self.storage.seal();
        }
        // From here on every place goes straight to the counter, where the last one is noticed.
        self.exact_word();
        self.notify_closed();
    }

    /// Drops an item that will never be delivered.
    #[cold]
    pub(crate) fn discard(&self, item: T, tag: M::Tag) {
        self.meter.release(tag);
        self.meter.count(Event::Discarded);
        self.discarded.fetch_add(1, Relaxed);
        drop(item);
    }

    #[cfg(feature = "std")]
    pub(crate) fn discarded(&self) -> u64 {
        self.discarded.load(Relaxed)
    }
}

#[cfg(feature = "std")]
impl<T, M: Meter<T>> Engine<T, M> {
    /// Follows a store that has landed, and that left the counter at `word`.
    #[inline(always)]
    pub(super) fn notify_stored(&self, word: Word) {
        if self.sleepers.is_stalled() | word.has_consumers_asleep() {
            wake::after_store(self, word);
        }
    }

    /// Follows a change to `word` that left less room.
    #[inline]
    pub(super) fn notify_spent(&self, word: Word) {
        if word.has(super::counter::Sleeping::Watchers) {
            self.storage.synchronize();
            wake::after_spending(self, word);
        }
    }

    /// Follows a return of places or bytes that left the counter at `word`.
    #[inline(always)]
    pub(super) fn notify_returned(&self, word: Word) {
        if word.has(super::counter::Sleeping::Producers) | word.has_consumers_asleep() {
            wake::after_return(self, word);
        }
    }

    fn notify_closed(&self) {
        wake::after_close(self);
    }
}

/// Without `std`, nobody can sleep.
#[cfg(not(feature = "std"))]
impl<T, M: Meter<T>> Engine<T, M> {
    pub(super) fn notify_stored(&self, _: Word) {}
    pub(super) fn notify_spent(&self, _: Word) {}
    pub(super) fn notify_returned(&self, _: Word) {}
    fn notify_closed(&self) {}
}
