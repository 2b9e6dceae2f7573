//! The tally: where a single take notes its place, so that it need not write the producers' cache line.
//!
//! ```text
//!  63                      16   15  9     8      7     0
//! |  head of a multi-consumer  | guards | frozen | places |
//! ```
//!
//! While the tally is **open**, which is neither frozen nor guarded, a take *defers* its place by
//! adding one to it. Otherwise the take gives its place straight back to the counter.
//!
//! - To **credit** the places, a thread freezes and guards the tally, which fixes their number. One CAS
//!   on the counter then adds that number and lowers the counter's `DEFERRING` flag. Any number of
//!   threads may do this at once. The first CAS wins and the others find the flag down, so the places
//!   are credited once, and nobody waits for anybody.
//! - To **reopen** a tally that is frozen and has no guards, a take empties and guards it, raises the flag,
//!   and only then lets go. So no place is ever deferred while the flag is down.
//!
//! The guards are why a credit cannot go stale. However long a thread stalls between reading the number
//! and its CAS, the tally cannot reopen, so the flag cannot rise again for other places.
//!
//! A multi-consumer storage keeps its head in the same word, so that one CAS both takes an item and
//! defers its place.

use core::sync::atomic::AtomicU8;

use crate::sync::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::{AtomicU64, tuning};

const PLACES: u64 = 0xff;
const FROZEN: u64 = 1 << 8;
const GUARD: u64 = 1 << 9;
/// The most guards. Should it ever be reached, it stays, and every take gives its place straight back.
const GUARDS: u64 = 0x7f * GUARD;
const HEAD_SHIFT: u32 = 16;
pub(super) const HEAD_MASK: u64 = u64::MAX >> HEAD_SHIFT;

/// The tally's value at one instant.
#[derive(Clone, Copy)]
pub(super) struct Reading(u64);

impl Reading {
    #[inline]
    pub(super) fn head(self) -> u32 {
        (self.0 >> HEAD_SHIFT) as u32
    }

    /// All 48 bits of it.
    #[inline]
    pub(super) fn wide_head(self) -> u64 {
        self.0 >> HEAD_SHIFT
    }

    /// Whether it is open, and has room for one more place.
    #[inline]
    pub(super) fn can_defer(self) -> bool {
        (self.0 as u16) < u16::from(tuning::TALLY_LIMIT)
    }

    /// Whether it is open, but has no more room.
    pub(super) fn is_full(self) -> bool {
        self.0 as u16 == u16::from(tuning::TALLY_LIMIT)
    }

    fn guarded(self) -> u64 {
        self.0 + if self.0 & GUARDS == GUARDS { 0 } else { GUARD }
    }
}

pub(super) struct Tally {
    word: AtomicU64,
    /// How many more takes give their places straight back before one tries to reopen. It only steers
    /// speed, so consumers may lose each other's updates.
    rest: AtomicU8,
}

impl Tally {
    pub(super) fn new(head: u32) -> Self {
        Self {
            word: AtomicU64::new(u64::from(head) << HEAD_SHIFT | FROZEN),
            rest: AtomicU8::new(tuning::TALLY_FIRST_REST),
        }
    }

    #[inline]
    pub(super) fn read(&self) -> Reading {
        // Acquire pairs with `advance_head`: who sees the head that a sweep moved sees the close before
        // it. And a stamp read next is no older than a lap, so it cannot be the same turn from 2^32
        // positions ago.
        Reading(self.word.load(Acquire))
    }

    /// Defers the place of an item that has left its slot. Returns whether it could.
    #[inline(always)]
    pub(super) fn defer(&self) -> bool {
        let defer = |word| Reading(word).can_defer().then(|| word + 1);
        // Release pairs with `freeze`, whose credit passes the slot's read on to the producers.
        // Acquire pairs with the `FreezeGuard` of whoever reopened: who defers a place sees the flag up, and so
        // is not refused that place.
        // No model needs this Acquire: only the single consumer defers here, and it is the one that reopens.
        self.word.fetch_update(AcqRel, Relaxed, defer).is_ok()
    }

    /// Moves the head past `count` items and, with `defer`, defers one place, if the word still reads
    /// `seen`. Returns whether it did.
    #[inline]
    pub(super) fn advance_head(&self, seen: Reading, count: usize, defer: bool) -> bool {
        let new = seen.0.wrapping_add((count as u64) << HEAD_SHIFT) + u64::from(defer);
        // Acquire: as in `defer`. Release pairs with `read`.
        // No model needs this Acquire: `read` has acquired, unless the tally has reopened since.
        // No model needs this Release: none runs 2^32 positions, and waking sleepers makes `close` end
        // with a fence.
        self.word
            .compare_exchange(seen.0, new, AcqRel, Relaxed)
            .is_ok()
    }

    /// Stops takes from deferring. Returns the number of places, which stands while the guard lives.
    pub(super) fn freeze(&self) -> (FreezeGuard<'_>, usize) {
        let freeze = |word| Some(Reading(word).guarded() | FROZEN);
        // Acquire pairs with `defer`, and with the `FreezeGuard` of whoever reopened, for the flag it raised.
        let (Ok(word) | Err(word)) = self.word.fetch_update(Acquire, Relaxed, freeze);
        (FreezeGuard::new(self, 0), (word & PLACES) as usize)
    }

    /// Whether reopening is likely to pay. It costs several locked instructions, which is a loss if the
    /// producers keep the queue so full that they credit every few places.
    #[inline]
    pub(super) fn is_worth_reopening(&self, seen: Reading) -> bool {
        if seen.0 & PLACES >= u64::from(tuning::TALLY_WORTHWHILE) {
            return true;
        }
        let rest = self.rest.load(Relaxed).checked_sub(1);
        self.rest.store(rest.unwrap_or(tuning::TALLY_REST), Relaxed);
        rest.is_none()
    }

    /// Empties a tally whose places have been credited, runs `raise_flag`, and opens the tally if that
    /// returns `true`. Returns whether it ran and did.
    pub(super) fn reopen(&self, raise_flag: impl FnOnce() -> bool) -> bool {
        let empty = |word| {
            (word & (GUARDS | FROZEN) == FROZEN).then_some(word & !(FROZEN | PLACES) | GUARD)
        };
        // Acquire pairs with each `FreezeGuard`: the last credit comes before the flag rises again.
        // No model needs this Acquire: going without would take load buffering, which loom lacks.
        if self.word.fetch_update(Acquire, Relaxed, empty).is_err() {
            return false;
        }
        let raised = raise_flag();
        drop(FreezeGuard::new(self, if raised { 0 } else { FROZEN }));
        raised
    }
}

/// Keeps the tally from opening.
pub(super) struct FreezeGuard<'a> {
    tally: &'a Tally,
    /// Bits to set on the way out.
    leave: u64,
}

impl<'a> FreezeGuard<'a> {
    fn new(tally: &'a Tally, leave: u64) -> Self {
        Self { tally, leave }
    }
}

impl Drop for FreezeGuard<'_> {
    fn drop(&mut self) {
        let release =
            |word| Some((word - if word & GUARDS == GUARDS { 0 } else { GUARD }) | self.leave);
        // Release pairs with `freeze`, `reopen` and `defer`: they see what this thread did to the flag.
        let _ = self.tally.word.fetch_update(Release, Relaxed, release);
    }
}
