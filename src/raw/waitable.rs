//! What [`wake`](crate::wake) may see and do. It is called only while no position is held, and nothing that
//! it can do here makes a place out of nothing.

use super::counter::{self, Word};
use super::engine::Engine;
use crate::meter::{Bytes, Meter};
use crate::wake::{Flag, Sleepers, Waitable};

#[inline(always)]
fn bit(flag: Flag) -> counter::Sleeping {
    match flag {
        Flag::Producers => counter::Sleeping::Producers,
        Flag::Takers => counter::Sleeping::Takers,
        Flag::Watchers => counter::Sleeping::Watchers,
    }
}

impl<T, M: Meter<T>> Waitable for Engine<T, M> {
    type Word = Word;

    #[inline(always)]
    fn sleepers(&self) -> &Sleepers {
        &self.sleepers
    }

    #[inline(always)]
    fn bytes(&self) -> Option<&Bytes> {
        self.meter.budget().map(|budget| &budget.bytes)
    }

    #[inline(always)]
    fn is_multi_consumer(&self) -> bool {
        self.storage.is_multi_consumer()
    }

    #[inline(always)]
    fn load(&self) -> Word {
        self.counter().load()
    }

    #[inline(always)]
    fn raise(&self, flag: Flag) -> Word {
        let word = self.counter().raise(bit(flag));
        self.storage.synchronize();
        word
    }

    #[inline(always)]
    fn lower(&self, flag: Flag) {
        self.counter().lower(bit(flag));
    }

    #[inline(always)]
    fn has(word: Word, flag: Flag) -> bool {
        word.has(bit(flag))
    }

    #[inline(always)]
    fn is_deferring(word: Word) -> bool {
        word.is_deferring()
    }

    #[inline(always)]
    fn is_closed(&self, word: Word) -> bool {
        self.counter().is_closed(word)
    }

    #[inline(always)]
    fn is_finished_at(&self, word: Word) -> bool {
        self.counter().is_finished(word)
    }

    #[inline(always)]
    fn free(&self, word: Word) -> usize {
        self.counter().free(word)
    }

    #[inline(always)]
    fn admits(&self, word: Word) -> bool {
        self.counter().available(word, 1).is_ok()
    }

    /// Those of a cleared queue are about to be discarded.
    #[inline(always)]
    fn deliverable(&self, word: Word) -> usize {
        if word.is_cleared() {
            0
        } else {
            self.stored_as_of(word)
        }
    }

    fn may_have_landed(&self, position: u32) -> bool {
        self.storage.may_have_landed(position)
    }

    #[inline(always)]
    fn watch_forks(&self) {
        super::os::watch_forks();
    }

    fn credit_deferred(&self) {
        self.credit();
    }

    fn set_aside(&self, places: usize) {
        self.counter().set_aside(places);
    }

    fn grant(&self, places: usize) -> bool {
        self.counter().grant(places)
    }

    fn announce_shortage(&self) {
        Engine::announce_shortage(self);
    }
}

impl<T, M: Meter<T>> Engine<T, M> {
    /// Among the oldest `count` items in `word`, the first whose store is still in flight.
    pub(crate) fn first_in_flight(&self, word: Word, count: usize) -> Option<u32> {
        (!word.is_cleared()).then(|| self.storage.first_in_flight(word, count))?
    }

    /// Whether a position that has been taken is still to be published.
    pub(crate) fn is_in_flight(&self, position: u32) -> bool {
        self.storage.is_in_flight(position)
    }
}
