//! The common store, which is all of a put that a caller's own code holds: a ring without options, a
//! place free, and no rival.
//!
//! Nothing here refuses. If any of that is not so, the caller goes the general way, out of line.

use core::mem::{self, ManuallyDrop};

use super::counter::{Step, Word};
use super::engine::Engine;
use super::places::Places;
use super::shared::Shared;
use crate::meter::{Either, Unmetered, out_of_line};

/// One place in a queue without options. Dropping it gives the place back.
pub(crate) struct QuickPlace<'a, T>(&'a Engine<T, Unmetered>);

impl<'a, T> QuickPlace<'a, T> {
    /// Takes a place, if the counter still reads `seen`.
    #[inline(always)]
    pub(crate) fn claim(shared: &'a Shared<T>, seen: Word) -> Option<Self> {
        let engine = plainly_offering(shared, seen)?;
        engine.counter.spend(seen, 1, Step::NONE)?;
        Some(Self(engine))
    }

    /// Stores `item`. After `close_and_clear` it is dropped at once.
    #[inline(always)]
    pub(crate) fn fill(self, item: T) {
        let (engine, step) = (self.0, Step::positions(1));
        let Some(ring) = engine.storage.ring() else {
            return out_of_line(move || {
                let mut place = self.into_places();
                if let Err(late) = place.store(item, (), 0) {
                    engine.discard(late, ());
                }
            });
        };
        let word = engine.counter.advance(step);
        if word.is_cleared() {
            engine.counter.retreat(step);
            return engine.discard(item, ());
        }
        // The item holds the place from here on.
        mem::forget(self);
        // SAFETY: `advance` took one position against that place.
        unsafe { ring.publish_one(word.tail(), (item, ()), 0) };
        engine.notify_stored(word);
    }

    fn into_places(self) -> Places<'a, T, Unmetered> {
        // SAFETY: `claim` took the place, and `self` will neither fill it nor give it back.
        unsafe { Places::new(ManuallyDrop::new(self).0, 1) }
    }
}

impl<T> Drop for QuickPlace<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        let engine = self.0;
        out_of_line(move || engine.give_back(1));
    }
}

/// Takes a place and its position together, if the counter still reads `seen`, and stores `item`.
#[inline(always)]
pub(crate) fn push_quickly<T>(shared: &Shared<T>, seen: Word, item: T) -> Result<(), T> {
    let Some(engine) = plainly_offering(shared, seen) else {
        return Err(item);
    };
    let Some(ring) = engine.storage.ring() else {
        return Err(item);
    };
    let Some(word) = engine.counter.spend(seen, 1, Step::positions(1)) else {
        return Err(item);
    };
    // SAFETY: that CAS took one position against the place that it also took.
    unsafe { ring.publish_one(word.tail(), (item, ()), 0) };
    engine.notify_stored(word);
    Ok(())
}

#[inline(always)]
fn plainly_offering<T>(shared: &Shared<T>, seen: Word) -> Option<&Engine<T, Unmetered>> {
    match shared.engine() {
        Either::Plain(engine) if seen.plainly_offers(1) => Some(engine),
        _ => None,
    }
}
