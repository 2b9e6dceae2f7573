//! Removing items.

use alloc::vec::Vec;

use super::counter::Word;
use super::engine::Engine;
use super::places::Places;
use super::storage::{Drain, Entry, distance};
use super::store_wait::StoreWait;
use crate::meter::{Meter, out_of_line};
use crate::sync::{pause, tuning::GROUP};

/// How long a drain that has caught up with a running producer backs off, in pause instructions.
const LINGER: u32 = 64;
/// The least capacity at which a single take does so too.
const ROOM_TO_LINGER: usize = 128;
/// A linked push is slower, so a single take backs off longer for as many items to gather.
const LINKED_LINGER: u32 = 4 * LINGER;

/// The right to remove items. For the single-consumer ring, at most one exists at a time.
pub(crate) struct Taker<'a, T, M: Meter<T>> {
    engine: &'a Engine<T, M>,
}

type Taken<'a, T, M> = (Entry<T, <M as Meter<T>>::Tag>, Places<'a, T, M>);

impl<'a, T, M: Meter<T>> Taker<'a, T, M> {
    /// # Safety
    ///
    /// Unless the storage is multi-consumer, no other `Taker` of `engine` is used while this one lives,
    /// and earlier ones happened before.
    #[inline(always)]
    pub(super) unsafe fn new(engine: &'a Engine<T, M>) -> Self {
        Self { engine }
    }

    /// A way to remove items through a shared reference, unless the storage has a single consumer.
    pub(crate) fn shared(engine: &'a Engine<T, M>) -> Option<Self> {
        engine
            .storage
            .is_multi_consumer()
            .then_some(Self { engine })
    }

    #[inline]
    pub(crate) fn engine(&self) -> &'a Engine<T, M> {
        self.engine
    }

    /// Removes the oldest visible item and frees its place. With a byte budget, `account` runs before
    /// the place is free.
    #[inline(always)]
    pub(crate) fn take_and_free(&mut self, account: impl FnOnce(M::Tag)) -> Option<T> {
        let engine = self.engine;
        let finish = move |tag, deferred: bool| {
            account(tag);
            if !deferred {
                engine.give_back_undeferred();
            }
        };
        // SAFETY: a single-consumer ring has one `Taker`, and it is borrowed mutably.
        unsafe { engine.storage.pop_deferring(finish, || ran_dry(engine)) }
    }

    /// Removes the oldest visible item, along with the place that it held.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Taken<'a, T, M>> {
        self.take_before(None)
    }

    #[inline]
    fn take_before(&mut self, end: Option<u32>) -> Option<Taken<'a, T, M>> {
        // SAFETY: a single-consumer ring has one `Taker`, and it is borrowed mutably.
        let entry = unsafe { self.engine.storage.pop(end) }?;
        // SAFETY: the item has left its slot, and its place is still in use.
        Some((entry, unsafe { Places::new(self.engine, 1) }))
    }

    /// Hands up to `limit` items to `each`, one at a time, and gives their places back in groups.
    #[inline]
    pub(crate) fn drain(&mut self, limit: usize, each: impl FnMut((T, M::Tag))) -> usize {
        let engine = self.engine;
        // SAFETY: a single-consumer ring has one `Taker`, and it is borrowed mutably until the
        // drain ends, so `each` cannot reach it.
        unsafe {
            engine.storage.drain(InGroups {
                engine,
                limit,
                each,
            })
        }
    }

    /// Appends up to `limit` items to `items`, a group at a time, and drops their tags. `None` if
    /// the storage cannot do that.
    #[inline]
    pub(crate) fn drain_runs(&mut self, items: &mut Vec<T>, limit: usize) -> Option<usize> {
        let mut taken = 0;
        while taken < limit {
            let group = GROUP.min(limit - taken);
            // SAFETY: a single-consumer ring has one `Taker`, and it is borrowed mutably.
            let count = unsafe { self.engine.storage.pop_run(items, group) }?;
            taken += count;
            // SAFETY: the items have left their slots, and their places are still in use.
            let word = unsafe { Places::new(self.engine, count) }.release();
            if count < group {
                linger(self.engine, word);
                break;
            }
        }
        Some(taken)
    }

    /// Discards what is stored now, waiting for stores in flight.
    pub(crate) fn clear(&mut self) -> usize {
        let word = self.engine.counter.load();
        self.sweep(self.engine.stored_as_of(word), Some(word.tail()))
    }

    /// Closes, forbids every later store, and discards the rest.
    pub(crate) fn close_and_clear(&mut self) -> usize {
        /// Finishes the sweep when a destructor panics, since nobody else will.
        struct Finish<'t, 'a, T, M: Meter<T>>(&'t mut Taker<'a, T, M>);

        impl<T, M: Meter<T>> Drop for Finish<'_, '_, T, M> {
            fn drop(&mut self) {
                self.0.sweep(usize::MAX, None);
            }
        }

        self.engine.close(true);
        let finish = Finish(self);
        let discarded = finish.0.sweep(usize::MAX, None);
        core::mem::forget(finish);
        discarded
    }

    /// Discards up to `limit` items from before a ring's position `end`, until nothing is stored or in
    /// flight.
    fn sweep(&mut self, limit: usize, end: Option<u32>) -> usize {
        let engine = self.engine;
        let is_at_end = || {
            engine
                .storage
                .head()
                .zip(end)
                .is_some_and(|(head, end)| distance(head, end) == 0)
        };
        let mut store_wait = StoreWait::new();
        let mut discarded = 0;
        while discarded < limit && !is_at_end() {
            if let Some((((item, tag), _), _place)) = self.take_before(end) {
                discarded += 1;
                engine.discard(item, tag);
                store_wait = StoreWait::new();
            } else if engine.storage.is_drained(engine.counter.load()) || !store_wait.wait(engine) {
                break;
            }
        }
        discarded
    }
}

/// The loop of [`Taker::drain`].
struct InGroups<'a, T, M: Meter<T>, F> {
    engine: &'a Engine<T, M>,
    limit: usize,
    each: F,
}

impl<T, M: Meter<T>, F: FnMut((T, M::Tag))> Drain<(T, M::Tag)> for InGroups<'_, T, M, F> {
    #[inline]
    fn run(mut self, mut pop: impl FnMut() -> Option<(T, M::Tag)>) -> usize {
        let engine = self.engine;
        let mut taken = 0;
        while taken < self.limit {
            let group = GROUP.min(self.limit - taken);
            // SAFETY: there are no places to answer for yet.
            let mut emptied = unsafe { Places::new(engine, 0) };
            while emptied.len() < group {
                let Some(value) = pop() else {
                    taken += emptied.len();
                    linger(engine, emptied.release());
                    return taken;
                };
                // SAFETY: the item has left its slot, and its place is still in use.
                emptied.merge(unsafe { Places::new(engine, 1) });
                (self.each)(value);
            }
            taken += group;
        }
        taken
    }
}

/// Follows a single take that found nothing.
#[inline(never)]
fn ran_dry<T, M: Meter<T>>(engine: &Engine<T, M>) {
    // In a small queue, the producer would run out of places during the pause.
    if engine.counter.capacity() >= ROOM_TO_LINGER && engine.storage.note_dry() {
        out_of_line(move || {
            if !engine.storage.is_drained(engine.counter.peek()) {
                let is_ring = engine.storage.ring().is_some();
                pause(if is_ring { LINGER } else { LINKED_LINGER });
            }
        });
    }
}

/// Ends a drain that ran dry, and left the counter at `word` if it gave any places back.
#[inline]
fn linger<T, M: Meter<T>>(engine: &Engine<T, M>, word: Option<Word>) {
    if word.is_some_and(|word| engine.stored_as_of(word) > 0) {
        // A producer is storing right now. Coming straight back for one or two items would take the
        // counter's cache line from it each time.
        pause(LINGER);
    }
}
