//! The common store: a place free, and no rival. On a ring without options, it is all of a put that a
//! caller's own code holds.
//!
//! Nothing here refuses. If any of that is not so, the caller goes the general way.

use core::mem;

use super::counter::{Step, Word};
use super::engine::Engine;
use super::opening::Opening;
use super::shared::Shared;
use crate::meter::{Either, Meter, Unmetered, out_of_line};

/// One place. Dropping it gives the place back.
pub(crate) struct QuickPlace<'a, T, M: Meter<T> = Unmetered>(&'a Engine<T, M>);

impl<'a, T> QuickPlace<'a, T> {
    /// Takes a place in a queue without options, if the counter still reads `seen`.
    #[inline(always)]
    pub(crate) fn claim(shared: &'a Shared<T>, seen: Word) -> Option<Self> {
        let engine = plainly_offering(shared, seen)?;
        engine.counter().spend(seen, 1, Step::NONE)?;
        Some(Self(engine))
    }
}

impl<'a, T, M: Meter<T>> QuickPlace<'a, T, M> {
    /// Takes a place in any queue that has more than one free, if the counter still reads `seen`.
    #[inline(always)]
    pub(crate) fn claim_one_of_many(engine: &'a Engine<T, M>, seen: Word) -> Option<Self> {
        let counter = engine.counter();
        (counter.amply_offers(seen, 1) && counter.spend(seen, 1, Step::NONE).is_some())
            .then(|| Self(engine))
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &'a Engine<T, M> {
        self.0
    }

    /// Stores `item`. After `close_and_clear` it is dropped at once.
    #[inline(always)]
    pub(crate) fn fill(self, item: T, tag: M::Tag) {
        match self.0.storage.ring() {
            Some(_) => self.fill_inline(item, tag),
            None => self.fill_linked(item, tag),
        }
    }

    #[inline(never)]
    fn fill_linked(self, item: T, tag: M::Tag) {
        self.fill_inline(item, tag);
    }

    #[inline(always)]
    fn fill_inline(self, item: T, tag: M::Tag) {
        // SAFETY: this holds a place, and is forgotten once the item has it.
        let Some(opening) = (unsafe { self.0.begin_store(1) }) else {
            return self.0.discard(item, tag);
        };
        mem::forget(self);
        opening.fill((item, tag), 0);
    }
}

impl<T, M: Meter<T>> Drop for QuickPlace<'_, T, M> {
    #[inline(always)]
    fn drop(&mut self) {
        let engine = self.0;
        out_of_line(move || engine.give_back(1));
    }
}

/// Stores `item` in a queue without options, if the counter still reads `seen`.
#[inline(always)]
pub(crate) fn push_quickly<T>(shared: &Shared<T>, seen: Word, item: T) -> Result<(), T> {
    let Some(opening) = open_quickly(shared, seen) else {
        return Err(item);
    };
    opening.fill((item, ()), 0);
    Ok(())
}

/// The same, for an item that is moved only if it is stored. Returns whether it was.
#[cfg(feature = "std")]
#[inline(always)]
pub(crate) fn push_quickly_from<T>(shared: &Shared<T>, item: &mut Option<T>) -> bool {
    let seen = shared.counter().peek();
    if seen.is_plainly_full() || item.is_none() {
        return false;
    }
    let Some(opening) = open_quickly(shared, seen) else {
        return false;
    };
    opening.fill((item.take().expect("it was there"), ()), 0);
    true
}

/// Takes a place and its position, which on a ring is one CAS.
#[inline(always)]
fn open_quickly<T>(shared: &Shared<T>, seen: Word) -> Option<Opening<'_, T, Unmetered>> {
    let Either::Plain(engine) = shared.engine() else {
        return None;
    };
    let Some(ring) = engine.storage.ring() else {
        return open_linked(engine, seen);
    };
    let counter = Some(engine.counter()).filter(|_| seen.plainly_offers(1))?;
    let word = counter.spend(seen, 1, Step::positions(1))?;
    // SAFETY: that CAS took one position against the place that it also took.
    Some(unsafe { Opening::below_tail(engine, ring, word, 1) })
}

#[inline(always)]
fn open_linked<T>(engine: &Engine<T, Unmetered>, seen: Word) -> Option<Opening<'_, T, Unmetered>> {
    let list = engine.storage.list()?;
    let place = QuickPlace::claim_one_of_many(engine, seen)?;
    // SAFETY: `place` is held, and is forgotten once the opening has it.
    let opening = unsafe { engine.begin_linked_store(list, 1) }?;
    mem::forget(place);
    Some(opening)
}

#[inline(always)]
fn plainly_offering<T>(shared: &Shared<T>, seen: Word) -> Option<&Engine<T, Unmetered>> {
    match shared.engine() {
        Either::Plain(engine) if seen.plainly_offers(1) => Some(engine),
        _ => None,
    }
}
