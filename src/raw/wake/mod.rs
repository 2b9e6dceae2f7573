//! Who is due to wake, and when.
//!
//! A sleeper joins a line, raises that line's flag in the counter, and looks at the queue once more.
//! Every call that could end its wait writes the counter too. So either that call comes first, and the
//! sleeper's last look sees its effect, or it comes second, sees the flag, and has the line reviewed.
//! While nobody sleeps, that costs the other calls one test of a word that they already hold.
//!
//! | Who | Waits for | Is woken |
//! |---|---|---|
//! | [`producers`] | Places and bytes | In order, as many as the room allows |
//! | [`takers`] | One item | In order, one for each item. A single consumer has a [`bell`] instead |
//! | [`watchers`] | A number of items, or a [`stall`]ed store | All together |

mod bell;
mod producers;
mod stall;
mod takers;
mod watchers;

use std::task::Waker;

use crossbeam_utils::CachePadded;

use self::bell::Bell;
pub(crate) use self::producers::Need;
use self::producers::Producers;
use self::stall::Stall;
pub(crate) use self::watchers::Want;
use self::watchers::Watchers;
use super::counter::{Sleeping, Word};
use super::engine::Engine;
use crate::meter::Meter;
use crate::sleep::{Crowd, Line, Ticket, WakeLock, drop_contained};

pub(super) struct Sleepers {
    /// Every store reads this, so it shares a cache line with no lock.
    stall: CachePadded<Stall>,
    producers: CachePadded<Producers>,
    takers: CachePadded<WakeLock<Line<()>>>,
    bell: Bell,
    watchers: CachePadded<Watchers>,
    /// Those who wait for `close`. They need no flag, since every `close` looks for them.
    closers: WakeLock<Crowd>,
}

impl Sleepers {
    pub(super) fn new() -> Self {
        Self {
            stall: CachePadded::new(Stall::new()),
            producers: CachePadded::new(Producers::new()),
            takers: CachePadded::new(WakeLock::new()),
            bell: Bell::new(),
            watchers: CachePadded::new(Watchers::new()),
            closers: WakeLock::new(),
        }
    }
}

impl<T, M: Meter<T>> Engine<T, M> {
    /// Follows a store that has landed, and that left the counter at `word`.
    #[inline(always)]
    pub(super) fn notify_stored(&self, word: Word) {
        let stalled = self.sleepers.stall.is_awaited_after_store();
        if word.has(Sleeping::Takers) | word.has(Sleeping::Watchers) | stalled {
            self.wake_consumers(word);
        }
    }

    #[cold]
    #[inline(never)]
    fn wake_consumers(&self, word: Word) {
        if word.has(Sleeping::Takers) {
            self.wake_takers();
        }
        let has_landed = |position| !self.storage.is_in_flight(position);
        if self.sleepers.stall.position().is_some_and(has_landed) {
            self.wake_watchers();
        } else {
            self.notify_spent(word);
        }
    }

    /// Follows a change to `word` that left less room.
    #[inline]
    pub(super) fn notify_spent(&self, word: Word) {
        if word.has(Sleeping::Watchers)
            && self
                .due(word, self.sleepers.watchers.least_want())
                .is_some()
        {
            self.wake_watchers();
        }
    }

    /// Follows a return of places or bytes that left the counter at `word`.
    #[inline(always)]
    pub(super) fn notify_returned(&self, word: Word) {
        if word.has(Sleeping::Producers) | word.has(Sleeping::Takers) | word.has(Sleeping::Watchers)
        {
            self.wake_after_return(word);
        }
    }

    #[cold]
    #[inline(never)]
    fn wake_after_return(&self, word: Word) {
        if self.counter.is_finished(word) {
            self.notify_closed();
        } else if word.has(Sleeping::Producers) {
            self.wake_producers();
        }
    }

    /// Follows `close`, and the return of the last place after it.
    pub(super) fn notify_closed(&self) {
        let word = self.counter.load();
        if word.has(Sleeping::Producers) {
            self.wake_producers();
        }
        if word.has(Sleeping::Takers) && self.counter.is_finished(word) {
            self.wake_takers();
        }
        if word.has(Sleeping::Watchers) {
            self.wake_watchers();
        }
        self.sleepers.closers.notify(Crowd::review);
    }

    /// Joins those who wait for `close`, in place of `ticket`. The caller must then look once more.
    pub(crate) fn await_close(&self, ticket: Option<Ticket>, waker: &Waker) -> Ticket {
        let waker = waker.clone();
        let join = |crowd: &mut Crowd| (crowd.line.leave(ticket), crowd.line.join((), waker));
        let (old, ticket) = self.sleepers.closers.change(join, Crowd::review);
        drop_contained(old);
        ticket
    }

    pub(crate) fn leave_closers(&self, ticket: Ticket) {
        drop_contained(
            self.sleepers
                .closers
                .change(|crowd| crowd.line.leave(Some(ticket)), Crowd::review),
        );
    }

    /// The counter, with `sleeping`'s flag up if it is `needed`. Called under the lock of that line,
    /// which orders a sleeper against the calls that find the flag up already.
    #[inline]
    fn load_with_flag(&self, sleeping: Sleeping, needed: bool) -> Word {
        let word = self.counter.load();
        if needed && !word.has(sleeping) {
            self.counter.raise(sleeping)
        } else {
            word
        }
    }

    /// How many items a consumer can count on. Those of a cleared queue are about to be discarded.
    #[inline]
    pub(crate) fn deliverable(&self, word: Word) -> usize {
        if word.is_cleared() {
            0
        } else {
            self.stored_as_of(word)
        }
    }
}
