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

use self::takers::Takers;
pub(crate) use self::turns::Need;
use self::turns::Turns;
pub(crate) use self::watchers::Want;
use crate::meter::{Bytes, out_of_line};
use crate::sleep::{Broadcast, Ticket, WakeLock};
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, StallWord};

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
    fn is_multi_consumer(&self) -> bool;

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
    hints: CachePadded<Hints>,
    producers: WakeLock<Turns>,
    /// The ticket of the last producer to be given a grant.
    grantee: AtomicU64,
    takers: WakeLock<Takers>,
    watchers: WakeLock<Broadcast>,
    closers: WakeLock<Broadcast>,
    has_had_closers: AtomicBool,
}

/// What a store may read, on one cache line that has no lock. Each changes under its wait list's.
struct Hints {
    /// The position that some of the watchers sleep behind.
    stall: StallWord,
    /// The least that any watcher wants. Raising their flag publishes both.
    least_items: AtomicUsize,
    least_bytes: AtomicUsize,
    /// A producer needs more room than is free, although some is. A watcher must then stop waiting for
    /// more items, or each would wait for the other.
    short_of_room: AtomicBool,
}

impl Sleepers {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self {
            hints: CachePadded::new(Hints {
                stall: StallWord::new(),
                least_items: AtomicUsize::new(Want::NOTHING.items),
                least_bytes: AtomicUsize::new(Want::NOTHING.bytes),
                short_of_room: AtomicBool::new(false),
            }),
            producers: WakeLock::new(),
            grantee: AtomicU64::new(Ticket::MAX),
            takers: WakeLock::new(),
            watchers: WakeLock::new(),
            closers: WakeLock::new(),
            has_had_closers: AtomicBool::new(false),
        }
    }

    /// Whether a store that has just landed must call [`after_store`], whatever the flags said.
    #[inline(always)]
    pub(crate) fn is_stalled(&self) -> bool {
        self.hints.stall.load_after_store() != 0
    }
}

/// Follows a store that has landed, and that left the counter at `word`.
#[inline(never)]
pub(crate) fn after_store<Q: Waitable>(queue: &Q, word: Q::Word) {
    let is_due = |word| Q::has(word, Flag::Watchers) && watchers::is_any_due(queue, word);
    if watchers::has_stall_ended(queue) || is_due(word) {
        watchers::notify(queue);
    }
    if Q::has(word, Flag::Takers) {
        takers::notify(queue);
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
#[inline(never)]
pub(crate) fn after_return<Q: Waitable>(queue: &Q, word: Q::Word) {
    if queue.is_finished_at(word) {
        after_close(queue);
    } else if Q::has(word, Flag::Producers) {
        producers::notify(queue);
    }
}

/// Follows `close`, and the return of the last place after it.
#[inline(never)]
pub(crate) fn after_close<Q: Waitable>(queue: &Q) {
    let word = queue.load();
    if Q::has(word, Flag::Producers) {
        out_of_line(|| producers::notify(queue));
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
#[inline(always)]
fn load_with_flag<Q: Waitable>(queue: &Q, flag: Flag, needed: bool) -> Q::Word {
    let word = queue.load();
    if needed && !Q::has(word, flag) {
        queue.raise(flag)
    } else {
        word
    }
}
