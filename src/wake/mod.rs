//! Who is due to wake, and when.
//!
//! A sleeper joins a wait list, raises that list's flag in the counter, and looks at the queue once more.
//! Every call that could end its wait writes the counter too. So either that call comes first, and the
//! sleeper's last look sees its effect, or it comes second, sees the flag, and has the list reviewed.
//! While nobody sleeps, that costs the other calls one test of a word that they already hold.
//!
//! | Who | Waits for | Is woken |
//! |---|---|---|
//! | [`producers`] | Places and bytes | In order, as many as the room allows |
//! | [`takers`] | One item | In order, one for each item |
//! | [`watchers`] | A number of items, or a store in flight | All together |
//! | [`closers`] | `close` | All together |
//!
//! A mistake here can lose a wake-up, but nothing worse: the queue is reached only through [`Waitable`].

#![forbid(unsafe_code)]

pub(crate) mod closers;
pub(crate) mod producers;
pub(crate) mod takers;
mod turns;
pub(crate) mod watchers;

use crossbeam_utils::CachePadded;

use self::producers::Producers;
use self::takers::Takers;
pub(crate) use self::turns::Need;
pub(crate) use self::watchers::Want;
use self::watchers::Watchers;
use crate::meter::Bytes;
use crate::sleep::{Broadcast, WakeLock};
use crate::sync::StallWord;

/// A wait list, as its flag in the counter names it.
#[derive(Clone, Copy)]
pub(crate) enum Flag {
    Producers,
    Takers,
    Watchers,
}

/// What waking needs of a queue.
pub(crate) trait Waitable {
    /// The counter at one instant.
    type Word: Copy;

    fn sleepers(&self) -> &Sleepers;
    fn bytes(&self) -> Option<&Bytes>;

    fn load(&self) -> Self::Word;
    /// Returns the new word: every change before it is in that word, and every change after it sees the flag.
    fn raise(&self, flag: Flag) -> Self::Word;
    fn lower(&self, flag: Flag);

    fn has(word: Self::Word, flag: Flag) -> bool;
    /// Whether more places may be free than `word` says.
    fn is_deferring(word: Self::Word) -> bool;
    fn is_closed(&self, word: Self::Word) -> bool;
    fn is_finished_at(&self, word: Self::Word) -> bool;
    /// Places, set aside or not.
    fn free(&self, word: Self::Word) -> usize;
    /// Whether a new call would get a place.
    fn admits(&self, word: Self::Word) -> bool;
    /// How many items a consumer can count on. Some may be in flight.
    fn deliverable(&self, word: Self::Word) -> usize;
    /// Whether the store at a position that has been taken may have landed. It takes no lock.
    fn may_have_landed(&self, position: u32) -> bool;

    /// Precedes a sleep, so that sleeping and waking need no system call to learn of a fork.
    fn watch_forks(&self);

    /// Has the deferred places added to the counter, which leads to another review.
    fn credit_deferred(&self);
    /// Keeps that many free places for [`grant`](Self::grant), until it is called with zero.
    fn set_aside(&self, places: usize);
    /// Takes places for a sleeper to redeem, and lowers the producers' flag if any were set aside. Returns
    /// whether there were enough.
    fn grant(&self, places: usize) -> bool;
    /// Has the watchers hear that there is less room.
    fn announce_shortage(&self);
}

pub(crate) struct Sleepers {
    /// The position that some of the watchers sleep behind. Every store reads it, so it shares a cache line
    /// with no lock.
    stall: CachePadded<StallWord>,
    producers: CachePadded<Producers>,
    takers: CachePadded<WakeLock<Takers>>,
    watchers: CachePadded<Watchers>,
    closers: WakeLock<Broadcast>,
}

impl Sleepers {
    pub(crate) fn new() -> Self {
        Self {
            stall: CachePadded::new(StallWord::new()),
            producers: CachePadded::new(Producers::new()),
            takers: CachePadded::new(WakeLock::new()),
            watchers: CachePadded::new(Watchers::new()),
            closers: WakeLock::new(),
        }
    }

    /// Whether a store that has just landed must call [`after_store`], whatever the flags said.
    #[inline(always)]
    pub(crate) fn is_stalled(&self) -> bool {
        self.stall.load_after_store() != 0
    }
}

/// Follows a store that has landed, and that left the counter at `word`.
#[cold]
#[inline(never)]
pub(crate) fn after_store<Q: Waitable>(queue: &Q, word: Q::Word) {
    if Q::has(word, Flag::Takers) {
        takers::notify(queue);
    }
    if watchers::has_stall_ended(queue) {
        watchers::notify(queue);
    } else {
        after_spending(queue, word);
    }
}

/// Follows a change to `word` that left less room.
#[inline]
pub(crate) fn after_spending<Q: Waitable>(queue: &Q, word: Q::Word) {
    if Q::has(word, Flag::Watchers) && watchers::is_any_due(queue, word) {
        watchers::notify(queue);
    }
}

/// Follows a return of places or bytes that left the counter at `word`.
#[cold]
#[inline(never)]
pub(crate) fn after_return<Q: Waitable>(queue: &Q, word: Q::Word) {
    if queue.is_finished_at(word) {
        after_close(queue);
    } else if Q::has(word, Flag::Producers) {
        producers::notify(queue);
    }
}

/// Follows `close`, and the return of the last place after it.
pub(crate) fn after_close<Q: Waitable>(queue: &Q) {
    let word = queue.load();
    if Q::has(word, Flag::Producers) {
        producers::notify(queue);
    }
    if Q::has(word, Flag::Takers) && queue.is_finished_at(word) {
        takers::notify(queue);
    }
    if Q::has(word, Flag::Watchers) {
        watchers::notify(queue);
    }
    closers::notify(queue.sleepers());
}

/// The counter, with `flag` up if it is `needed`. Called under the lock of that wait list, which orders a
/// sleeper against the calls that find the flag up already.
#[inline]
fn load_with_flag<Q: Waitable>(queue: &Q, flag: Flag, needed: bool) -> Q::Word {
    let word = queue.load();
    if needed && !Q::has(word, flag) {
        queue.raise(flag)
    } else {
        word
    }
}
