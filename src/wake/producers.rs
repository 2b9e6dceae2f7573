//! Producers who wait for room: places, and bytes of a budget.
//!
//! A review wakes the longest sleepers for as long as their needs fit the room that is free, less what those
//! woken already are expected to use. A woken producer then claims like anyone else, so a newcomer can get
//! in first. That keeps a busy queue moving: handing every place to a sleeper would make everyone wait for
//! the scheduler. The one who lost keeps its turn.
//!
//! But only so often. Once room has come back [`MOST_PASSES`](crate::sync::tuning::MOST_PASSES) times while
//! one producer is first in line, the review takes its room for it: a **grant**. If there is too little, that
//! much is set aside, so that whatever comes back adds up until there is enough.
//!
//! The next in line starts to count only when the first has left. So a task that is woken first and takes
//! all the room goes to the back, behind those who got none.

use std::cell::Cell;
use std::task::Waker;

use super::turns::{Need, Room, Turns};
use super::{Flag, Waitable, load_with_flag, watchers};
use crate::sleep::{Due, News, Ticket, WakeLock, drop_contained};
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicBool, AtomicU64};

/// The two atomics are a review's findings, for those who do not hold the lock.
pub(super) struct Producers {
    turns: WakeLock<Turns>,
    /// The ticket of the last producer to be given a grant.
    grantee: AtomicU64,
    /// A sleeper needs more room than is free, although some is. A watcher must then stop waiting for
    /// more items, or each would wait for the other.
    short_of_room: AtomicBool,
}

impl Producers {
    pub(super) fn new() -> Self {
        Self {
            turns: WakeLock::new(),
            grantee: AtomicU64::new(Ticket::MAX),
            short_of_room: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(super) fn is_short_of_room(&self) -> bool {
        self.short_of_room.load(Relaxed)
    }
}

/// Whether the ticket's holder should come for its grant, instead of claiming. It is only a hint.
#[inline]
pub(crate) fn has_grant(queue: &impl Waitable, ticket: Ticket) -> bool {
    queue.sleepers().producers.grantee.load(Relaxed) == ticket
}

/// Joins, or keeps the turn of `ticket`. The waker is called at once if there is room already. Returns `None`
/// if the holder has a grant instead: it has then left, and must redeem its places. Its bytes are charged.
pub(crate) fn sleep(
    queue: &impl Waitable,
    ticket: Option<Ticket>,
    need: Need,
    waker: &Waker,
) -> Option<Ticket> {
    queue.watch_forks();
    // A consumer that has missed a store would otherwise sleep on, with no later store to wake it.
    if watchers::has_stall_ended(queue) {
        watchers::notify(queue);
    }
    let waker = waker.clone();
    change(queue, |turns| {
        if let Some(grantee) = ticket.filter(|&ticket| turns.is_granted(ticket)) {
            // A grantee has been woken, so the list holds no waker of its.
            turns.leave(grantee);
            return (None, Some(waker));
        }
        let (ticket, old) = turns.sleep(ticket, need, waker);
        (Some(ticket), old)
    })
}

/// Returns whether the holder had a grant, which it must redeem as for [`sleep`].
pub(crate) fn leave(queue: &impl Waitable, ticket: Ticket) -> bool {
    change(queue, |turns| turns.leave(ticket))
}

/// `change` also returns a waker to drop.
#[inline(always)]
fn change<R>(queue: &impl Waitable, change: impl FnOnce(&mut Turns) -> (R, Option<Waker>)) -> R {
    let reviewer = Reviewer::new(queue);
    let (result, waker) = (queue.sleepers().producers.turns)
        .change(change, |turns, news| reviewer.review(turns, news));
    reviewer.finish();
    drop_contained(waker);
    result
}

pub(super) fn notify(queue: &impl Waitable) {
    let reviewer = Reviewer::new(queue);
    (queue.sleepers().producers.turns).notify(|turns, news| reviewer.review(turns, news));
    reviewer.finish();
}

/// Passes on the wake-up of a producer whose waker was called late, and panicked.
pub(crate) fn notify_broken_waker(queue: &impl Waitable) {
    let reviewer = Reviewer::new(queue);
    (queue.sleepers().producers.turns)
        .notify_broken_waker(|turns, news| reviewer.review(turns, news));
    reviewer.finish();
}

/// The reviews of one visit to the lock.
struct Reviewer<'a, Q> {
    queue: &'a Q,
    /// Whether the watchers must hear that there is less room.
    has_shrunk: Cell<bool>,
}

impl<'a, Q: Waitable> Reviewer<'a, Q> {
    #[inline(always)]
    fn new(queue: &'a Q) -> Self {
        let has_shrunk = Cell::new(false);
        Self { queue, has_shrunk }
    }

    /// What cannot be done under the lock, because it may call wakers.
    #[inline(always)]
    fn finish(self) {
        let word = self.queue.load();
        if Q::has(word, Flag::Producers) && Q::is_deferring(word) {
            // Takes must stop deferring, since sleepers would not hear of their places.
            self.queue.credit_deferred();
        }
        if self.has_shrunk.get() {
            self.queue.announce_shortage();
        }
    }

    #[inline(always)]
    fn review(&self, turns: &mut Turns, news: News) -> Due {
        let (queue, producers) = (self.queue, &self.queue.sleepers().producers);
        if news.has_broken_waker() {
            turns.forget_woken();
        }
        let is_listening = turns.is_listening();
        let mut word = load_with_flag(queue, Flag::Producers, is_listening);
        if !is_listening && news.events() > 0 {
            // The flag comes down only once a call has found it up for nothing. Until then, a producer
            // that sleeps again need not raise it.
            queue.lower(Flag::Producers);
        }
        let (overdue, mut waker) = (turns.overdue_after(news.events()), None);
        if overdue.is_some() || turns.aside.places > 0 {
            waker = self.serve_first(turns, overdue, word);
            word = load_with_flag(queue, Flag::Producers, turns.is_listening());
        }

        let may_wake = |turns: &Turns| {
            !turns.list.is_empty()
                && (queue.is_closed(word) || queue.free(word) > turns.booked.places)
        };
        let tries = waker.is_none() && may_wake(turns);
        if tries {
            waker = self.wake_first(turns, word);
        }
        let is_short = tries && waker.is_none();
        if is_short != producers.is_short_of_room() {
            producers.short_of_room.store(is_short, Relaxed);
            self.has_shrunk.set(self.has_shrunk.get() || is_short);
        }
        let more = waker.is_some() && may_wake(turns);
        Due { waker, more }
    }

    #[inline(always)]
    fn wake_first(&self, turns: &mut Turns, word: Q::Word) -> Option<Waker> {
        if self.queue.is_closed(word) {
            // Everyone is woken, to be refused.
            return turns.list.pop_first();
        }
        let budget = self.queue.bytes();
        let bytes = budget.map_or(Some(usize::MAX), |bytes| {
            bytes.limit().checked_sub(bytes.used())
        })?;
        let places = self.queue.free(word);
        turns.wake_first(Room { places, bytes }, budget.is_some())
    }

    /// Grants the first in line its room if it is `overdue`, or else sets that much aside. Otherwise, stops
    /// setting any aside. Returns the waker of a grantee that was asleep.
    #[inline(never)]
    fn serve_first(
        &self,
        turns: &mut Turns,
        overdue: Option<Need>,
        word: Q::Word,
    ) -> Option<Waker> {
        // If takes are still deferring, a credit is on its way, and another review with it.
        let overdue = overdue.filter(|_| !self.queue.is_closed(word) && !Q::is_deferring(word));
        let is_granted = overdue.is_some_and(|need| self.take_room_for(need));
        let aside = overdue
            .filter(|_| !is_granted)
            .map_or(Room::NONE, Need::room);
        if aside != turns.aside {
            turns.aside = aside;
            if let Some(bytes) = self.queue.bytes() {
                bytes.set_aside(aside.bytes);
            }
            self.queue.set_aside(aside.places);
            self.has_shrunk.set(true);
        }
        let (ticket, waker) = is_granted.then(|| turns.grant_first()).flatten()?;
        self.queue
            .sleepers()
            .producers
            .grantee
            .store(ticket, Relaxed);
        self.has_shrunk.set(true);
        waker
    }

    /// Takes what `need` asks for, whether or not it is set aside. Returns whether there was enough.
    fn take_room_for(&self, need: Need) -> bool {
        let (budget, charge) = (self.queue.bytes(), need.bytes.unwrap_or(0));
        if self.queue.free(self.queue.load()) < need.places
            || budget.is_some_and(|bytes| !bytes.charge_set_aside(need.room().bytes, charge))
        {
            return false;
        }
        let is_granted = self.queue.grant(need.places);
        if let (false, Some(bytes)) = (is_granted, budget) {
            bytes.release(charge);
        }
        is_granted
    }
}
