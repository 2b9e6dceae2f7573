//! Giving places back: straight to the counter, or by way of the [tally](super::tally).

use super::counter::Word;
use super::engine::Engine;
use crate::meter::Meter;

impl<T, M: Meter<T>> Engine<T, M> {
    /// Gives back `count` places that the caller answers for. Returns the new word.
    #[inline(always)]
    pub(super) fn give_back(&self, count: usize) -> Word {
        let word = self.counter().give_back(count);
        self.notify_returned(word);
        word
    }

    /// Gives back the place of a take that could not defer it, and lets later takes defer if that is
    /// likely to pay.
    #[inline(never)]
    pub(super) fn give_back_undeferred(&self) {
        let tally = self.storage.tally();
        // Bytes must go back before their place does, and a budget's cache line is shared anyway.
        if self.meter.budget().is_none() && tally.is_worth_reopening(tally.read()) {
            return self.give_back_reopening();
        }
        self.give_back(1);
    }

    #[inline(never)]
    fn give_back_reopening(&self) {
        let (tally, counter) = (self.storage.tally(), self.counter());
        if counter.allows_deferring(counter.peek()) {
            if tally.read().is_full() {
                self.credit();
            }
            if tally.reopen(|| counter.give_back_and_defer()) {
                return;
            }
        }
        self.give_back(1);
    }

    /// Moves the deferred places into the counter. Returns a word whose count is exact.
    #[cold]
    pub(super) fn credit(&self) -> Word {
        let (guard, count) = self.storage.tally().freeze();
        let credited = self.counter().credit(count);
        drop(guard);
        credited
            .inspect(|&word| self.notify_returned(word))
            .unwrap_or_else(|word| word)
    }

    /// The counter, with every place that has come back.
    pub(crate) fn exact_word(&self) -> Word {
        let word = self.counter().load();
        if word.is_deferring() {
            self.credit()
        } else {
            word
        }
    }

    /// Whether the queue is closed and every place is back.
    pub(crate) fn is_finished(&self) -> bool {
        let mut word = self.counter().load();
        if self.counter().is_closed(word) && word.is_deferring() {
            // `close` is still on its way to the credit.
            self.credit();
            word = self.counter().load();
        }
        self.counter().is_finished(word)
    }

    /// A quick look for a consumer that must keep off the producers' cache line.
    /// Closing freezes the tally, so `false` means that no `close` has returned.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn may_be_closed(&self) -> bool {
        !self.storage.tally().read().can_defer()
    }

    /// Wakes producers after bytes, but no place, went back to the budget.
    pub(crate) fn announce_bytes(&self) {
        self.give_back(0);
    }
}
