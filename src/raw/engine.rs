//! One queue: a counter, the storage that it bounds, and whoever sleeps on it.
//!
//! This file pushes, closes and tells the sleepers. The engine's other methods are above it: `returns` gives
//! places back, and `claim` takes them.

use core::panic::{RefUnwindSafe, UnwindSafe};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::counter::{Counter, Step, Word};
use super::storage::{Kind, Storage};
use crate::error::{CapacityError, Rejected};
use crate::meter::{Event, Meter};
#[cfg(feature = "std")]
use crate::sync::fork::Origin;
#[cfg(feature = "std")]
use crate::wake::{self, Sleepers};

/// `repr(C)` keeps the counter at one offset for every `M`, so it is read before any dispatch.
#[repr(C)]
pub(crate) struct Engine<T, M: Meter<T>> {
    /// The free places, and the flags that say who is asleep.
    pub(super) counter: Counter,
    /// The items, and the consumers' tally.
    pub(super) storage: Storage<T, M::Tag>,
    /// The byte budget and the statistics, or nothing at all.
    pub(crate) meter: M,
    /// Items dropped by a sweep, or because they were stored after one.
    discarded: AtomicU64,
    /// The wait lists that waiting calls sleep in.
    #[cfg(feature = "std")]
    pub(super) sleepers: Sleepers,
    /// The process that made the queue.
    #[cfg(feature = "std")]
    pub(super) origin: Origin,
}

// Every call leaves the queue consistent when a caller's code panics.
impl<T, M: Meter<T>> UnwindSafe for Engine<T, M> {}
impl<T, M: Meter<T>> RefUnwindSafe for Engine<T, M> {}

impl<T, M: Meter<T>> Engine<T, M> {
    pub(super) fn new(kind: Kind, capacity: usize, meter: M) -> Result<Self, CapacityError> {
        #[cfg(feature = "std")]
        super::os::watch_forks();
        let storage = Storage::new(kind, capacity)?;
        Ok(Self {
            counter: Counter::new(capacity, storage.head().unwrap_or(0), M::ACTIVE),
            storage,
            meter,
            discarded: AtomicU64::new(0),
            #[cfg(feature = "std")]
            sleepers: Sleepers::new(),
            #[cfg(feature = "std")]
            origin: Origin::here(),
        })
    }

    #[inline(always)]
    pub(crate) fn counter(&self) -> &Counter {
        &self.counter
    }

    /// How many items are stored. A ring counts stores in flight.
    pub(crate) fn stored(&self) -> usize {
        self.stored_as_of(self.counter.load())
    }

    pub(crate) fn stored_as_of(&self, word: Word) -> usize {
        self.storage.stored(word)
    }

    /// Whether nothing is stored or in flight, and the counter still reads `word`.
    pub(crate) fn is_empty_since(&self, word: Word) -> bool {
        self.storage.is_drained(word) && self.counter.load() == word
    }

    /// Stores an item that is already built, taking its place as the store begins.
    #[inline(always)]
    pub(crate) fn push(&self, item: T, tag: M::Tag) -> Result<(), Rejected<T>> {
        let word = match self.claim_and_advance(self.storage.step(1)) {
            Ok(word) => word,
            Err(reason) => return Err(Rejected::new(item, reason)),
        };
        // SAFETY: that CAS took one place and began a store of one item.
        self.notify_stored(unsafe { self.storage.write(&self.counter, word, item, tag, 0) });
        Ok(())
    }

    /// Wakes watchers after the queue ran short of room with no item stored.
    pub(crate) fn announce_shortage(&self) {
        self.notify_spent(self.counter.advance(Step::NONE));
    }

    /// Stops admission and, with `clear`, every store that has not yet begun.
    pub(crate) fn close(&self, clear: bool) {
        self.counter.close(clear);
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
        wake::after_spending(self, word);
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
