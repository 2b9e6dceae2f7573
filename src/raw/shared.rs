//! Who owns a queue: its consumers, and reservations that outlive a borrow.

use core::{fmt, mem};

use super::counter::Counter;
use super::storage::{Cursor, Items};
use super::{Engine, Kind, Places, Taker};
use crate::error::CapacityError;
use crate::meter::{Budget, Either, Metered, Tag, Unmetered, dispatch, either, map_either};
#[cfg(feature = "worker")]
use crate::sleep::{Hold, Lease};
use crate::sync::Ordering::{AcqRel, Relaxed};
use crate::sync::{Arc, AtomicUsize};

pub(crate) type AnyPlaces<'a, T> = Either<Places<'a, T, Unmetered>, Places<'a, T, Metered<T>>>;
type Cursors<T> = (Cursor<(T, ())>, Cursor<(T, Tag)>);
type AnyTaker<'a, T> = Either<Taker<'a, T, Unmetered>, Taker<'a, T, Metered<T>>>;

/// What all the consumers, producers and reservations of one queue point to.
#[allow(missing_debug_implementations)] // Public only for the sealed trait's signatures.
pub struct Shared<T> {
    engine: Either<Engine<T, Unmetered>, Engine<T, Metered<T>>>,
    /// Whether the capacity is one that the caller chose.
    bounded: bool,
    /// Live `Consumer`s. The last to go closes and clears the queue.
    consumers: AtomicUsize,
    /// Live `Sender`s. The last to go closes it.
    senders: AtomicUsize,
    #[cfg(feature = "worker")]
    worker: core::sync::atomic::AtomicUsize,
    /// Set on a key's queue.
    #[cfg(feature = "worker")]
    pub(crate) lease: std::sync::OnceLock<std::sync::Arc<Lease>>,
}

impl<T> Shared<T> {
    #[inline(always)]
    fn new(engine: Either<Engine<T, Unmetered>, Engine<T, Metered<T>>>, bounded: bool) -> Self {
        Self {
            engine,
            bounded,
            consumers: AtomicUsize::new(1),
            senders: AtomicUsize::new(0),
            #[cfg(feature = "worker")]
            worker: 0.into(),
            #[cfg(feature = "worker")]
            lease: std::sync::OnceLock::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> Either<&Engine<T, Unmetered>, &Engine<T, Metered<T>>> {
        map_either!(&self.engine, engine => engine)
    }

    /// Both arms are the same address, so this compiles to no branch.
    #[inline(always)]
    pub(crate) fn counter(&self) -> &Counter {
        either!(&self.engine, engine => engine.counter())
    }

    pub(crate) fn close(&self) {
        either!(&self.engine, engine => engine.close(false));
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        let counter = self.counter();
        counter.is_closed(counter.load())
    }

    /// Whether `close_and_clear` has run, as it does when the last consumer goes.
    #[cfg(feature = "sink")]
    pub(crate) fn is_cleared(&self) -> bool {
        self.counter().load().is_cleared()
    }

    /// Whether it has, and some item will never be delivered.
    #[cfg(feature = "sink")]
    pub(crate) fn has_lost_items(&self) -> bool {
        self.is_cleared() && either!(&self.engine, it => it.stored() > 0 || it.discarded() > 0)
    }

    pub(crate) fn in_use(&self) -> usize {
        self.counter()
            .in_use(either!(&self.engine, engine => engine.exact_word()))
    }

    pub(crate) fn is_finished(&self) -> bool {
        either!(&self.engine, engine => engine.is_finished())
    }

    /// Counts one more `Sender`.
    pub(crate) fn add_sender(&self) {
        self.senders.fetch_add(1, Relaxed);
    }

    /// Counts one `Sender` fewer, and closes the queue if it was the last.
    pub(crate) fn remove_sender(&self) {
        // AcqRel pairs with itself: whatever the other senders did comes before the close.
        if self.senders.fetch_sub(1, AcqRel) == 1 {
            self.close();
        }
    }

    pub(crate) fn meter(&self) -> Option<&Metered<T>> {
        match &self.engine {
            Either::Plain(_) => None,
            Either::Metered(engine) => Some(&engine.meter),
        }
    }

    pub(crate) fn budget(&self) -> Option<&Budget<T>> {
        self.meter()?.budget.as_ref()
    }

    pub(crate) fn capacity(&self) -> Option<usize> {
        self.bounded.then(|| self.counter().capacity())
    }

    /// Names the batch worker that consumes the queue.
    #[cfg(feature = "worker")]
    pub(crate) fn set_worker(&self, worker: usize) {
        self.worker.store(worker, Relaxed);
    }

    /// That worker, or zero.
    #[cfg(feature = "worker")]
    pub(crate) fn worker(&self) -> usize {
        self.worker.load(Relaxed)
    }

    /// For a handle that can put items, and borrows no other. `None` unless this is a live key's queue.
    #[cfg(feature = "worker")]
    #[inline]
    pub(crate) fn hold_key(&self) -> Option<Hold> {
        self.lease.get()?.hold()
    }

    /// The `Debug` form of every handle.
    pub(crate) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("capacity", &self.capacity())
            .field("in_use", &self.in_use())
            .field("closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}

/// A consuming handle. Dropping the last one closes and clears the queue.
#[allow(missing_debug_implementations)] // Public only for the sealed trait's signatures.
pub struct Consumer<T> {
    shared: Arc<Shared<T>>,
    /// One for each kind of engine.
    cursors: Cursors<T>,
}

impl<T> Consumer<T> {
    /// A `capacity` of `None` is unbounded.
    pub(crate) fn new(
        kind: Kind,
        capacity: Option<usize>,
        meter: Option<Metered<T>>,
    ) -> Result<Self, CapacityError> {
        let places = capacity.unwrap_or(kind.max_capacity());
        let (bounded, mut shared) = (capacity.is_some(), Arc::new_uninit());
        let place = Arc::get_mut(&mut shared).expect("it is new");
        // SAFETY: each engine's items are made for its capacity, and either arm writes the value.
        unsafe {
            match meter {
                None => {
                    let items = Items::new(kind, places)?;
                    place.write(Shared::new(
                        Either::Plain(Engine::new(items, places, Unmetered)),
                        bounded,
                    ))
                }
                Some(meter) => {
                    let items = Items::new(kind, places)?;
                    place.write(Shared::new(
                        Either::Metered(Engine::new(items, places, meter)),
                        bounded,
                    ))
                }
            };
            Ok(Self::of(shared.assume_init()))
        }
    }

    fn of(shared: Arc<Shared<T>>) -> Self {
        let cursors = (Cursor::new(), Cursor::new());
        Self { shared, cursors }
    }

    #[inline(always)]
    pub(crate) fn shared(&self) -> &Arc<Shared<T>> {
        &self.shared
    }

    #[inline(always)]
    pub(crate) fn taker(&mut self) -> AnyTaker<'_, T> {
        // SAFETY: a single-consumer queue has one `Consumer`, and the taker borrows it mutably. The cursors are
        // used with no other queue.
        unsafe {
            match self.shared.engine() {
                Either::Plain(engine) => Either::Plain(Taker::new(engine, &mut self.cursors.0)),
                Either::Metered(engine) => Either::Metered(Taker::new(engine, &mut self.cursors.1)),
            }
        }
    }

    /// Another handle. Panics if the backing has a single consumer.
    pub(crate) fn duplicate(&self) -> Self {
        let multi_consumer =
            either!(self.shared.engine(), engine => engine.storage.is_multi_consumer());
        assert!(multi_consumer, "a single-consumer queue has one handle");
        let shared = Arc::clone(&self.shared);
        shared.consumers.fetch_add(1, Relaxed);
        Self::of(shared)
    }
}

impl<T> Drop for Consumer<T> {
    fn drop(&mut self) {
        // The count only elects who clears: a sweep is safe beside other consumers.
        if self.shared.consumers.fetch_sub(1, Relaxed) == 1 {
            dispatch!(self.taker(), mut taker => taker.close_and_clear());
        }
    }
}

/// Places that keep their queue alive instead of borrowing it.
pub(crate) struct OwnedPlaces<T> {
    shared: Arc<Shared<T>>,
    count: usize,
}

impl<T> OwnedPlaces<T> {
    /// Panics if `places` belong to another queue.
    pub(crate) fn new(shared: &Arc<Shared<T>>, places: AnyPlaces<'_, T>) -> Self {
        either!(places, places => {
            assert!(core::ptr::eq(places.engine().counter(), shared.counter()));
            let count = places.len();
            mem::forget(places);
            Self { shared: Arc::clone(shared), count }
        })
    }

    /// Moves the places out, leaving none.
    pub(crate) fn take(&mut self) -> AnyPlaces<'_, T> {
        let count = mem::take(&mut self.count);
        // SAFETY: `new` took these places over from this queue, and `self` has just let them go.
        map_either!(self.shared.engine(), engine => unsafe { Places::new(engine, count) })
    }
}

impl<T> Drop for OwnedPlaces<T> {
    fn drop(&mut self) {
        drop(self.take());
    }
}
