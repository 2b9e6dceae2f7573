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
use crate::sleep::{Due, News, Ticket, drop_contained};
use crate::sync::Ordering::Relaxed;

/// Whether the ticket's holder has a grant. `false` decides nothing, since the news may be on its way.
#[inline]
pub(crate) fn has_grant(queue: &impl Waitable, ticket: Ticket) -> bool {
    queue.sleepers().grantee.load(Relaxed) == ticket
}

/// Joins, or keeps the turn of `ticket`. The waker is called at once if there is room already. Returns `None`
/// if the holder has a grant instead: it has then left, and must redeem its places. Its bytes are charged.
#[inline(always)]
pub(crate) fn sleep(
    queue: &impl Waitable,
    ticket: Option<Ticket>,
    need: Need,
    waker: &Waker,
) -> Option<Ticket> {
    queue.watch_forks();
    // A consumer that has missed a store would otherwise sleep on, with no later store to wake it. Only a
    // newcomer looks, or a task that both puts and takes would keep waking itself.
    if ticket.is_none() && watchers::has_stall_ended(queue) {
        watchers::notify(queue);
    }
    let waker = waker.clone();
    change(
        queue,
        #[inline(always)]
        |turns| {
            if let Some(grantee) = ticket.filter(|&ticket| turns.is_granted(ticket)) {
                // A grantee has been woken, so the list holds no waker of its.
                turns.leave(grantee);
                return (None, Some(waker));
            }
            let (ticket, old) = turns.sleep(ticket, need, waker);
            (Some(ticket), old)
        },
    )
}

/// Returns whether the holder had a grant, which it must redeem as for [`sleep`].
#[inline(always)]
pub(crate) fn leave(queue: &impl Waitable, ticket: Ticket) -> bool {
    change(
        queue,
        #[inline(always)]
        |turns| turns.leave(ticket),
    )
}

/// `change` also returns a waker to drop.
#[inline(always)]
fn change<R>(queue: &impl Waitable, change: impl FnOnce(&mut Turns) -> (R, Option<Waker>)) -> R {
    let (reviewer, producers) = (Reviewer::new(queue), &queue.sleepers().producers);
    let (result, waker) = producers.change(
        change,
        #[inline(always)]
        |turns, news| reviewer.review(turns, news),
    );
    reviewer.finish();
    drop_contained(waker);
    result
}

#[inline(always)]
pub(super) fn notify(queue: &impl Waitable) {
    let (reviewer, producers) = (Reviewer::new(queue), &queue.sleepers().producers);
    producers.notify(
        #[inline(always)]
        |turns, news| reviewer.review(turns, news),
    );
    reviewer.finish();
}

/// Passes on the wake-up of a producer whose waker was called late, and panicked.
pub(crate) fn notify_broken_waker(queue: &impl Waitable) {
    let (reviewer, producers) = (Reviewer::new(queue), &queue.sleepers().producers);
    producers.notify_broken_waker(|turns, news| reviewer.review(turns, news));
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
        let queue = self.queue;
        if news.has_broken_waker() {
            turns.forget_woken();
        }
        let is_listening = turns.is_listening();
        if !is_listening && news.events() > 0 {
            // The flag comes down only once a call has found it up for nothing. Until then, a producer
            // that sleeps again need not raise it.
            queue.lower(Flag::Producers);
        }
        if !is_listening && turns.aside.places == 0 {
            self.set_short(false);
            return Due::NOBODY;
        }
        let mut word = load_with_flag(queue, Flag::Producers, is_listening);
        let overdue = turns.overdue_after(news.events());
        if overdue.is_some() || turns.aside.places > 0 {
            let waker = self.serve_first(turns, overdue, word);
            word = load_with_flag(queue, Flag::Producers, turns.is_listening());
            if waker.is_some() {
                self.set_short(false);
                let more = turns.list.asleep() > 0;
                return Due { waker, more };
            }
        }

        let has_spare =
            |turns: &Turns| queue.free(word) > turns.booked.places || queue.is_closed(word);
        if turns.list.asleep() == 0 || !has_spare(turns) {
            self.set_short(false);
            return Due::NOBODY;
        }
        let waker = match queue.bytes().map(|it| it.limit().checked_sub(it.used())) {
            // Everyone is woken, to be refused.
            _ if queue.is_closed(word) => turns.list.wake_next(),
            Some(None) => None,
            bytes => turns.wake_next(queue.free(word), bytes.flatten()),
        };
        self.set_short(waker.is_none());
        let more = waker.is_some() && turns.list.asleep() > 0 && has_spare(turns);
        Due { waker, more }
    }

    #[inline(always)]
    fn set_short(&self, is_short: bool) {
        let short_of_room = &self.queue.sleepers().hints.short_of_room;
        if is_short != short_of_room.load(Relaxed) {
            short_of_room.store(is_short, Relaxed);
            self.has_shrunk.set(self.has_shrunk.get() || is_short);
        }
    }

    /// Grants the first in line its room if its `need` is overdue, or else sets that much aside. Otherwise, stops
    /// setting any aside. Returns the waker of a grantee that was asleep.
    #[inline(never)]
    fn serve_first(&self, turns: &mut Turns, need: Option<Need>, word: Q::Word) -> Option<Waker> {
        // If takes are still deferring, a credit is on its way, and another review with it.
        let overdue = need.filter(|_| !self.queue.is_closed(word) && !Q::is_deferring(word));
        let is_granted = overdue.is_some_and(|need| self.take_room_for(need));
        let aside = overdue
            .filter(|_| !is_granted)
            .map_or(Room::default(), Need::room);
        if aside != turns.aside {
            turns.aside = aside;
            if let Some(bytes) = self.queue.bytes() {
                bytes.set_aside(aside.bytes);
            }
            self.queue.set_aside(aside.places);
            self.has_shrunk.set(true);
        }
        let (ticket, waker) = is_granted.then(|| turns.grant_first()).flatten()?;
        self.queue.sleepers().grantee.store(ticket, Relaxed);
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
