//! The permit counter: one 64-bit word that every admission spends from.
//!
//! ```text
//!          63                  32   31    30          6   5       0
//! ring    |         tail         | closed | free places |  flags  |
//!
//!          63     49   48    47                       6   5       0
//! linked  | unused  | closed |       free places        |  flags  |
//! ```
//!
//! A producer takes places by a compare-and-swap (CAS) that lowers the count, and they come back by an
//! addition. `closed` is the count's sign bit: closing biases the count below zero, once, so no CAS
//! can take a place afterwards, while places still come back.
//!
//! The tail is a ring's next position; at the top, it wraps without touching the count. The linked
//! queue has a tail of its own. If its capacity would suit a ring, its count is as narrow as a ring's.
//!
//! Every write is a read-modify-write. So a writer learns of the flags for free, and a `Release` on
//! the word reaches every later `Acquire`.

use crossbeam_utils::CachePadded;

use crate::error::Refused;
use crate::sync::Ordering::{self, AcqRel, Acquire, Relaxed, Release};
use crate::sync::{AtomicU64, AtomicUsize};

/// `close_and_clear` has run: nothing more may be stored.
const CLEARED: u64 = 1;
/// Takes may be noting their places in the [tally](super::tally), so more may be free than the count
/// says. Nobody takes the last place while this is up, so a count of zero is always exact.
const DEFERRING: u64 = 1 << 4;
/// The low half of the word cannot decide a claim alone: the count is wide, the queue is metered, or
/// places are set aside. It is the highest flag, which [`Word::is_plainly_full`] relies on.
const SLOW_PATH: u64 = 1 << 5;
const FLAG_BITS: u32 = 6;
const PLACE: u64 = 1 << FLAG_BITS;
const TAIL_SHIFT: u32 = 32;
const NARROW_CLOSED: u64 = 1 << (TAIL_SHIFT - 1);
const WIDE_CLOSED: u64 = 1 << 48;

/// The most places that a narrow count is given.
pub(super) const NARROW_MAX: usize = 1 << 24;
/// The most places that a wide count is given.
pub(super) const WIDE_MAX: usize = usize::MAX >> if usize::BITS == 64 { 22 } else { 1 };

/// Who may be asleep, as a flag in the word.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "std"), allow(dead_code))]
pub(super) enum Sleeping {
    /// Waiting for room.
    Producers = 1 << 1,
    /// Waiting to take one item.
    Takers = 1 << 2,
    /// Waiting until a number of items are stored.
    Watchers = 1 << 3,
}

/// What a store adds to the top of the word as it begins.
#[derive(Clone, Copy)]
pub(super) struct Step(u64);

impl Step {
    /// No store begins.
    pub(super) const NONE: Self = Self(0);

    #[inline]
    pub(super) fn positions(count: usize) -> Self {
        Self((count as u64) << TAIL_SHIFT)
    }
}

/// The counter's value at one instant.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Word(u64);

impl Word {
    #[inline]
    pub(super) fn tail(self) -> u32 {
        (self.0 >> TAIL_SHIFT) as u32
    }

    #[inline]
    pub(super) fn is_cleared(self) -> bool {
        self.0 & CLEARED != 0
    }

    #[inline]
    pub(super) fn is_deferring(self) -> bool {
        self.0 & DEFERRING != 0
    }

    #[inline]
    pub(super) fn has(self, sleeping: Sleeping) -> bool {
        self.0 & sleeping as u64 != 0
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    pub(super) fn has_consumers_asleep(self) -> bool {
        self.has(Sleeping::Takers) | self.has(Sleeping::Watchers)
    }

    /// The common refusal, in one comparison. `false` decides nothing.
    #[inline(always)]
    pub(crate) fn is_plainly_full(self) -> bool {
        // Only a closed queue has every lower flag up. Comparing with a power of two would become a test for
        // zero, which the compiler takes to be unlikely, and so makes a jump.
        (self.0 as u32) < SLOW_PATH as u32 - 1
    }

    /// Whether `count` places can be taken with no further thought. `false` decides nothing.
    #[inline(always)]
    pub(super) fn plainly_offers(self, count: usize) -> bool {
        // Before the last place goes, the tally must be credited. After it, watchers must be told.
        let last_is_plain = || self.0 & (DEFERRING | Sleeping::Watchers as u64) == 0;
        let free = (self.0 as u32 >> FLAG_BITS) as usize;
        self.0 & (NARROW_CLOSED | SLOW_PATH) == 0
            && (free > count || free == count && last_is_plain())
    }

    /// Whether a producer has taken a place or a position since `earlier`.
    #[inline]
    pub(super) fn shows_rival_since(self, earlier: Self) -> bool {
        self.0 >> FLAG_BITS < earlier.0 >> FLAG_BITS || self.tail() > earlier.tail()
    }
}

/// The producers' cache line.
struct Hot {
    word: AtomicU64,
    /// The linked queue's tail, which is here so that a store moves no second cache line.
    list_tail: AtomicU64,
}

pub(crate) struct Counter {
    hot: CachePadded<Hot>,
    capacity: usize,
    /// The count's sign bit.
    closed: u64,
    /// [`SLOW_PATH`] if that flag never comes down, and otherwise zero.
    #[cfg(feature = "std")]
    lasting_slow_path: u64,
    /// Free places that only the longest sleeper may have, while the producers' flag is up.
    set_aside: AtomicUsize,
    /// Places that have been taken for a sleeper, who has yet to come for them.
    #[cfg(feature = "std")]
    granted: AtomicUsize,
}

impl Counter {
    #[inline(always)]
    pub(super) fn new(capacity: usize, (tail, list_tail): (u32, u64), metered: bool) -> Self {
        let narrow = capacity <= NARROW_MAX;
        let lasting_slow_path = if narrow && !metered { 0 } else { SLOW_PATH };
        let word = u64::from(tail) << TAIL_SHIFT | places(capacity) | lasting_slow_path;
        Self {
            hot: CachePadded::new(Hot {
                word: AtomicU64::new(word),
                list_tail: AtomicU64::new(list_tail),
            }),
            capacity,
            closed: if narrow { NARROW_CLOSED } else { WIDE_CLOSED },
            #[cfg(feature = "std")]
            lasting_slow_path,
            set_aside: AtomicUsize::new(0),
            #[cfg(feature = "std")]
            granted: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline(always)]
    pub(super) fn list_tail(&self) -> &AtomicU64 {
        &self.hot.list_tail
    }

    #[inline]
    pub(crate) fn load(&self) -> Word {
        // Acquire pairs with `give_back` and `close`: who sees the queue finished
        // or closed also sees what led up to that.
        Word(self.hot.word.load(Acquire))
    }

    /// A guess for [`spend`](Self::spend) to confirm.
    #[inline(always)]
    pub(crate) fn peek(&self) -> Word {
        Word(self.hot.word.load(Relaxed))
    }

    #[inline]
    pub(super) fn free(&self, word: Word) -> usize {
        ((word.0 & (self.closed - 1)) >> FLAG_BITS) as usize
    }

    /// The free places that are not set aside. In a closed queue, none are.
    #[inline]
    pub(super) fn on_offer(&self, word: Word) -> usize {
        if word.0 & SLOW_PATH == 0 || !word.has(Sleeping::Producers) || self.is_closed(word) {
            return self.free(word);
        }
        self.free(word).saturating_sub(self.set_aside.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_closed(&self, word: Word) -> bool {
        word.0 & self.closed != 0
    }

    /// Too high if `word` is deferring.
    pub(crate) fn in_use(&self, word: Word) -> usize {
        self.capacity - self.on_offer(word)
    }

    /// Whether `word` shows the queue closed with every place back.
    #[inline]
    pub(crate) fn is_finished(&self, word: Word) -> bool {
        self.is_closed(word) && self.free(word) == self.capacity
    }

    /// The places on offer in `word`, if there are `needed`.
    #[inline]
    pub(crate) fn available(&self, word: Word, needed: usize) -> Result<usize, Refused> {
        match self.on_offer(word) {
            _ if self.is_closed(word) => Err(Refused::Closed),
            free if free < needed => Err(Refused::Full),
            free => Ok(free),
        }
    }

    /// Like [`Word::plainly_offers`], for a metered or wide queue, where [`SLOW_PATH`] is always up.
    #[inline(always)]
    pub(super) fn amply_offers(&self, word: Word, count: usize) -> bool {
        word.0 & (self.closed | Sleeping::Producers as u64) == 0 && self.free(word) > count
    }

    /// Like [`Word::is_plainly_full`], for any queue.
    #[inline(always)]
    pub(super) fn is_exhausted(&self, word: Word) -> bool {
        self.free(word) == 0 && !self.is_closed(word)
    }

    /// Takes `count` of the places free in `seen` and adds `step`, if the counter still reads `seen`.
    /// Returns the new word.
    ///
    /// It is a CAS, not a subtraction that backs out: an overdraft would refuse others falsely.
    #[inline(always)]
    pub(super) fn spend(&self, seen: Word, count: usize, step: Step) -> Option<Word> {
        let new = (seen.0 - places(count)).wrapping_add(step.0);
        // Acquire pairs with `give_back`, `credit` and `advance`: the slot's last read comes before
        // this thread's write to it. It pairs with `raise` too, for the threshold a watcher set.
        let swapped = self
            .hot
            .word
            .compare_exchange(seen.0, new, Acquire, Relaxed);
        swapped.is_ok().then_some(Word(new))
    }

    /// Begins a store against places already held. Returns the new word.
    #[inline]
    pub(super) fn advance(&self, step: Step) -> Word {
        // Acquire: as in `spend`. The place may be older than the slot's last read, so the claim
        // cannot do this. Release pairs with a later `spend` or `advance`, when a retry reuses its
        // place without a `give_back`, and with `raise`, for the bytes that the item was charged.
        self.add(step.0, AcqRel)
    }

    /// Undoes the `step` of a store that found the queue cleared.
    #[inline]
    pub(super) fn retreat(&self, step: Step) {
        self.add(step.0.wrapping_neg(), Relaxed);
    }

    /// Returns `count` places. Returns the new word.
    #[inline]
    pub(super) fn give_back(&self, count: usize) -> Word {
        // Release pairs with `spend` and `advance`, which reuse the slot, and with `load` and `raise`.
        // Acquire pairs with `raise`: who sees the flag finds the sleeper in its wait list.
        // No model needs this Acquire: that list's lock gives the same order.
        self.add(places(count), AcqRel)
    }

    #[inline]
    fn add(&self, amount: u64, ordering: Ordering) -> Word {
        Word(
            self.hot
                .word
                .fetch_add(amount, ordering)
                .wrapping_add(amount),
        )
    }

    /// Whether takes could defer their places, once one more is back. They cannot while someone
    /// must hear of each one: a sleeping producer, or whoever waits for a closed queue to finish.
    #[inline]
    pub(super) fn allows_deferring(&self, word: Word) -> bool {
        !self.is_closed(word) && !word.has(Sleeping::Producers)
    }

    /// Returns one place and raises [`DEFERRING`], if that is allowed. Returns whether it was.
    pub(super) fn give_back_and_defer(&self) -> bool {
        let defer = |word| {
            self.allows_deferring(Word(word))
                .then(|| (word + PLACE) | DEFERRING)
        };
        // Release: as in `give_back`.
        self.hot.word.fetch_update(Release, Relaxed, defer).is_ok()
    }

    /// Adds `count` deferred places and lowers [`DEFERRING`], unless another thread already has.
    /// Returns the new word, or else the one that showed the flag down.
    pub(super) fn credit(&self, count: usize) -> Result<Word, Word> {
        let credited = |word| word - DEFERRING + places(count);
        let credit = |word| Word(word).is_deferring().then(|| credited(word));
        // Release: as in `give_back`, on behalf of the takes whose places these are.
        let before = self.hot.word.fetch_update(Release, Relaxed, credit);
        before.map(|word| Word(credited(word))).map_err(Word)
    }

    /// Stops admission and, with `clear`, every store that has not yet begun.
    pub(super) fn close(&self, clear: bool) {
        let bits = self.closed | if clear { CLEARED } else { 0 };
        // Release pairs with `load`: who sees the queue closed sees what came before the call.
        self.hot.word.fetch_or(bits, Release);
    }
}

#[cfg(feature = "std")]
impl Counter {
    /// Says that someone is about to sleep. Returns the new word: every change before it is in that
    /// word, and every change after it sees the flag.
    #[inline]
    pub(super) fn raise(&self, sleeping: Sleeping) -> Word {
        let flag = sleeping as u64;
        // Release pairs with `spend`, `advance`, `give_back` and `load`: who sees
        // the flag sees the sleeper and its threshold. Acquire pairs with
        // `advance` and `give_back`, for the budget.
        Word(self.hot.word.fetch_or(flag, AcqRel) | flag)
    }

    #[inline]
    pub(super) fn lower(&self, sleeping: Sleeping) {
        self.hot.word.fetch_and(!(sleeping as u64), Relaxed);
    }

    /// Keeps `count` free places from everyone but [`grant`](Self::grant), until
    /// this is called with zero. One thread at a time may call these two.
    pub(super) fn set_aside(&self, count: usize) {
        self.set_aside.store(count, Relaxed);
        if count > 0 {
            // Release pairs with `load`: who sees this write sees the count.
            self.hot.word.fetch_or(SLOW_PATH, Release);
        } else {
            self.hot
                .word
                .fetch_and(!SLOW_PATH | self.lasting_slow_path, Relaxed);
        }
    }

    /// Takes `count` places, set aside or not, and keeps them for [`redeem`](Self::redeem).
    /// Returns whether it did.
    ///
    /// Nobody may be refused for the same places twice over, as spent and as set aside. So if any are set
    /// aside, the same CAS lowers the producers' flag, which suspends that. The caller must then stop
    /// setting them aside, and raise the flag again if it is needed.
    pub(super) fn grant(&self, count: usize) -> bool {
        let suspend = if self.set_aside.load(Relaxed) > 0 {
            Sleeping::Producers as u64
        } else {
            0
        };
        let spend = |word| {
            let fits = self.free(Word(word)) >= count && word & (self.closed | DEFERRING) == 0;
            fits.then(|| (word - places(count)) & !suspend)
        };
        // The store that fills these places acquires for itself, in `advance`.
        let is_spent = self.hot.word.fetch_update(Relaxed, Relaxed, spend).is_ok();
        if is_spent {
            // Release pairs with `redeem`, so that its store comes after the spending above.
            // No model needs this Release: the wait list's lock orders the two as well.
            self.granted.fetch_add(count, Release);
        }
        is_spent
    }

    /// Hands over `count` of the places that have been granted, if there are that many.
    pub(super) fn redeem(&self, count: usize) -> bool {
        // Acquire pairs with `grant`.
        // No model needs this Acquire: as there.
        (self
            .granted
            .fetch_update(Acquire, Relaxed, |granted| granted.checked_sub(count)))
        .is_ok()
    }
}

#[inline]
fn places(count: usize) -> u64 {
    count as u64 * PLACE
}
