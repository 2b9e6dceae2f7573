//! Taking places from the counter.

use super::counter::{Step, Word};
use super::engine::Engine;
use super::opening::Opening;
use super::places::Places;
use crate::error::{Refused, Rejected};
use crate::meter::Meter;
use crate::sync::{CasBackoff, pause};

/// A credit of fewer places than this shows a producer hard on a consumer's heels. Without the pause that
/// follows, 4 producers and 4 consumers move under half as many items.
const MEAGRE_CREDIT: usize = 128;
/// How long that producer then backs off, in pause instructions.
const LET_PLACES_GATHER: u32 = 96;

impl<T, M: Meter<T>> Engine<T, M> {
    /// Takes as many places as are free, from `least` to `most`.
    #[inline(always)]
    pub(crate) fn claim(&self, least: usize, most: usize) -> Result<Places<'_, T, M>, Refused> {
        let count = match self.spend_quickly(most, Step::NONE) {
            Ok(_) => most,
            // A plain queue's caller has made this test already.
            Err(seen) if M::ACTIVE && least > 0 && self.counter().is_exhausted(seen) => {
                return Err(Refused::Full);
            }
            Err(seen) => self.claim_carefully(seen, least, most)?,
        };
        // SAFETY: the counter has just granted them.
        Ok(unsafe { Places::new(self, count) })
    }

    #[inline(never)]
    fn claim_carefully(&self, seen: Word, least: usize, most: usize) -> Result<usize, Refused> {
        let (count, word) = self.spend_carefully(seen, least, most, Step::NONE)?;
        // Taking the last place makes the queue full, which a watcher is waiting to hear.
        self.notify_spent(word);
        Ok(count)
    }

    /// The places that were granted to a sleeper. Panics if there are not that many.
    #[cfg(feature = "std")]
    pub(crate) fn redeem(&self, count: usize) -> Places<'_, T, M> {
        assert!(self.counter().redeem(count), "only a grant can be redeemed");
        // SAFETY: the counter had taken them for a grant, and has just handed them over.
        unsafe { Places::new(self, count) }
    }

    /// Stores an item that is already built. On a ring, one CAS takes its place and its position.
    #[inline(always)]
    pub(crate) fn push(&self, item: T, tag: M::Tag) -> Result<(), Rejected<T>> {
        let Some(ring) = self.storage.ring() else {
            return match self.claim(1, 1) {
                Ok(mut place) => place
                    .store(item, tag, 0)
                    .map_err(|it| Rejected::new(it, Refused::Closed)),
                Err(reason) => Err(Rejected::new(item, reason)),
            };
        };
        let step = Step::positions(1);
        let word = match self
            .spend_quickly(1, step)
            .or_else(|seen| self.advance_carefully(seen, step))
        {
            Ok(word) => word,
            Err(reason) => return Err(Rejected::new(item, reason)),
        };
        // SAFETY: that CAS took one position against the place that it also took.
        unsafe { Opening::below_tail(self, ring, word, 1) }.fill((item, tag), 0);
        Ok(())
    }

    #[inline(never)]
    fn advance_carefully(&self, seen: Word, step: Step) -> Result<Word, Refused> {
        self.spend_carefully(seen, 1, 1, step).map(|(_, word)| word)
    }

    /// The common case: places to spare, and no rival.
    /// Returns the new word, or else the one that it saw.
    #[inline(always)]
    fn spend_quickly(&self, count: usize, step: Step) -> Result<Word, Word> {
        let seen = self.counter().peek();
        let offered =
            self.counter().amply_offers(seen, count) || !M::ACTIVE && seen.plainly_offers(count);
        if !offered {
            return Err(seen);
        }
        self.counter().spend(seen, count, step).ok_or(seen)
    }

    /// Every other case. Returns how many places it took, and the new word.
    #[inline(always)]
    fn spend_carefully(
        &self,
        mut seen: Word,
        least: usize,
        most: usize,
        step: Step,
    ) -> Result<(usize, Word), Refused> {
        let mut backoff = CasBackoff::for_producer();
        loop {
            let mut word = self.counter().load();
            if word.shows_rival_since(seen) {
                // Another producer won the CAS. Let it keep the cache line for a run of items. There
                // is no such pause for a returning place, since it would only starve the consumer.
                backoff.pause();
                word = self.counter().load();
            }
            if word.is_deferring() && self.counter().on_offer(word) <= most {
                // The count is about to run out, but the tally may hold more.
                word = self.credit_for_claim();
            }
            // Either the count is exact or it is ample, so a refusal is true.
            let count = self.counter().available(word, least)?.min(most);
            match self.counter().spend(word, count, step) {
                Some(new) => return Ok((count, new)),
                None => seen = word,
            }
        }
    }

    /// Credits the deferred places. Returns a word whose count is exact or ample.
    #[cold]
    fn credit_for_claim(&self) -> Word {
        let word = self.credit();
        if self.counter().free(word) < MEAGRE_CREDIT.min(self.counter().capacity() / 4) {
            pause(LET_PLACES_GATHER);
        }
        word
    }
}
