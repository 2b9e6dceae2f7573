//! One queue: a counter, the storage that it bounds, and whoever sleeps on it.
//!
//! This file stores items and closes. The engine's other methods are beside it: `claim` takes places,
//! `returns` gives them back, and `wake` tells the sleepers.

use core::mem;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::counter::{Counter, Step, Word};
use super::places::Places;
use super::storage::{Kind, Storage};
#[cfg(feature = "std")]
use super::wake::Sleepers;
use crate::error::{CapacityError, Rejected};
use crate::meter::{Event, Meter};
#[cfg(feature = "std")]
use crate::sync::fork::Origin;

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
    /// The lines that waiting calls sleep in.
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
        // SAFETY: that swap took one place and began a store of one item.
        self.notify_stored(unsafe { self.storage.write(&self.counter, word, item, tag, 0) });
        Ok(())
    }

    /// Stores `item` in one of `places`. It comes back if the queue has been cleared.
    #[inline(always)]
    pub(super) fn store(
        places: &mut Places<'_, T, M>,
        item: T,
        tag: M::Tag,
        failures: u32,
    ) -> Result<(), T> {
        let this = places.engine();
        let Some(word) = Self::begin_store(places, 1) else {
            return Err(item);
        };
        // SAFETY: `begin_store` began a store of one item.
        this.notify_stored(unsafe { this.storage.write(&this.counter, word, item, tag, failures) });
        Ok(())
    }

    /// Stores every one of `values` in `places`, or none if the queue has been cleared.
    ///
    /// # Safety
    ///
    /// `values` yields exactly its length, and neither panics nor runs a caller's code.
    #[inline]
    pub(super) unsafe fn store_all<I>(places: &mut Places<'_, T, M>, values: I) -> Result<(), I>
    where
        I: ExactSizeIterator<Item = (T, M::Tag)>,
    {
        let this = places.engine();
        let Some(word) = Self::begin_store(places, values.len()) else {
            return Err(values);
        };
        // SAFETY: `begin_store` began a store of that many items, and the caller promises them.
        this.notify_stored(unsafe { this.storage.write_all(&this.counter, word, values, 0) });
        Ok(())
    }

    /// Uses up `count` of `places` to begin a store, which the caller must complete. Returns the new
    /// word, or `None` if the queue has been cleared.
    #[inline(always)]
    fn begin_store(places: &mut Places<'_, T, M>, count: usize) -> Option<Word> {
        let this = places.engine();
        let used = places.split_off(count).expect("an item needs a place");
        let step = this.storage.step(count);
        let word = this.counter.advance(step);
        if word.is_cleared() {
            this.counter.retreat(step);
            places.merge(used);
            return None;
        }
        // The items hold these places from here on.
        mem::forget(used);
        Some(word)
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

/// Without `std`, nobody can sleep.
#[cfg(not(feature = "std"))]
impl<T, M: Meter<T>> Engine<T, M> {
    pub(super) fn notify_stored(&self, _: Word) {}
    pub(super) fn notify_spent(&self, _: Word) {}
    pub(super) fn notify_returned(&self, _: Word) {}
    fn notify_closed(&self) {}
}
