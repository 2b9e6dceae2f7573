//! Producers who wait for room: places, and bytes of a budget.
//!
//! A review wakes the longest sleepers whose needs fit the room that is free, less what those woken
//! already are expected to use. A woken producer then claims like anyone else, so a newcomer can get in
//! first. That keeps a busy queue moving: handing every place to a sleeper would make everyone wait for
//! the scheduler. The one who lost keeps its turn.
//!
//! But only so often. Once room has come back [`PATIENCE`](crate::sync::tuning::PATIENCE) times while
//! one producer is first in line, the review takes its room for it, and **grants** it. If there is too
//! little, that much is set aside, so that whatever comes back adds up until there is enough. A grant
//! that is cancelled goes back like a reservation's place.
//!
//! The next in line starts to count only when the first has left. So a task that is woken first and
//! takes all the room goes to the back, behind those who got none.

mod turns;

use std::cell::Cell;
use std::task::Waker;

pub(crate) use self::turns::Need;
use self::turns::{Room, Turns};
use crate::meter::Meter;
use crate::raw::counter::{Sleeping, Word};
use crate::raw::engine::Engine;
use crate::raw::places::Places;
use crate::sleep::{Due, News, Ticket, WakeLock, drop_contained};
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicBool, AtomicU64};

/// The two atomics are a review's findings, for those who do not hold the lock.
pub(super) struct Producers {
    turns: WakeLock<Turns>,
    /// The number of the last producer to be given a grant.
    grantee: AtomicU64,
    /// A sleeper needs more room than is free, although some is. A watcher must then stop waiting for
    /// more items, or each would wait for the other.
    short_of_room: AtomicBool,
}

impl Producers {
    pub(super) fn new() -> Self {
        Self {
            turns: WakeLock::new(),
            grantee: AtomicU64::new(u64::MAX),
            short_of_room: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(super) fn is_short_of_room(&self) -> bool {
        self.short_of_room.load(Relaxed)
    }
}

impl<T, M: Meter<T>> Engine<T, M> {
    /// Whether the ticket's holder should come for its grant, instead of claiming. It is only a hint.
    #[inline]
    pub(crate) fn has_grant_for(&self, ticket: Ticket) -> bool {
        self.sleepers.producers.grantee.load(Relaxed) == ticket.number()
    }

    /// Joins the producers, or keeps the turn of `ticket`. The waker is called at once if there is room
    /// already. If the holder has a grant, it leaves with that instead, its bytes already charged.
    pub(crate) fn await_room(
        &self,
        ticket: &mut Option<Ticket>,
        need: Need,
        waker: &Waker,
    ) -> Option<Places<'_, T, M>> {
        let waker = waker.clone();
        self.change_turns(|turns| {
            if let Some(grantee) = ticket.take_if(|ticket| turns.is_granted(*ticket)) {
                // A grantee has been woken, so the line holds no waker of its.
                return (turns.leave(grantee).0, Some(waker));
            }
            let (kept, old) = turns.sleep(*ticket, need, waker);
            *ticket = Some(kept);
            (None, old)
        })
    }

    /// Returns the holder's grant, if it had one, with its bytes already charged.
    pub(crate) fn leave_producers(&self, ticket: Ticket) -> Option<Places<'_, T, M>> {
        self.change_turns(|turns| turns.leave(ticket))
    }

    /// `change` returns the grant that it removed from the line, and a waker to drop.
    #[inline(always)]
    fn change_turns(
        &self,
        change: impl FnOnce(&mut Turns) -> (Option<Need>, Option<Waker>),
    ) -> Option<Places<'_, T, M>> {
        let shrunk = Cell::new(false);
        let review = |turns: &mut Turns, news| self.review_producers(turns, news, &shrunk);
        let (granted, waker) = self.sleepers.producers.turns.change(change, review);
        // SAFETY: a review took these places for a request that has now left the line, under its lock,
        // so they are handed over once.
        let places = granted.map(|need| unsafe { Places::new(self, need.places) });
        self.after_reviews(shrunk.get());
        drop_contained(waker);
        places
    }

    pub(super) fn wake_producers(&self) {
        let shrunk = Cell::new(false);
        self.sleepers
            .producers
            .turns
            .notify(|turns, news| self.review_producers(turns, news, &shrunk));
        self.after_reviews(shrunk.get());
    }

    /// What a review cannot do under the lock, because it may call wakers.
    #[inline(always)]
    fn after_reviews(&self, shrunk: bool) {
        let word = self.counter.peek();
        if word.has(Sleeping::Producers) && word.is_deferring() {
            // Takes must stop deferring, since sleepers would not hear of their places.
            self.credit();
        }
        if shrunk {
            self.announce_shortage();
        }
    }

    /// Sets `shrunk` if watchers must hear that there is less room, which is done outside the lock.
    #[inline(always)]
    fn review_producers(&self, turns: &mut Turns, news: News, shrunk: &Cell<bool>) -> Due {
        if news.has_broken_waker() {
            turns.forget_woken();
        }
        let listening = turns.is_listening();
        let mut word = self.load_with_flag(Sleeping::Producers, listening);
        if !listening && news.events() > 0 {
            // The flag comes down only once a call has found it up for nothing. Until then, a producer
            // that sleeps again need not raise it.
            self.counter.lower(Sleeping::Producers);
        }
        let overdue = turns.overdue_after(news.events());
        let mut granted = None;
        if overdue.is_some() || turns.aside.places > 0 {
            granted = self.serve_first(turns, overdue, word, shrunk);
            word = self.load_with_flag(Sleeping::Producers, turns.is_listening());
        }
        let (due, short_of_room) = match granted {
            Some(waker) => (
                Due {
                    waker: Some(waker),
                    more: true,
                },
                false,
            ),
            None => self.wake_next_to_fit(turns, word),
        };
        if short_of_room != self.sleepers.producers.is_short_of_room() {
            self.sleepers
                .producers
                .short_of_room
                .store(short_of_room, Relaxed);
            shrunk.set(shrunk.get() || short_of_room);
        }
        due
    }

    /// Also returns whether a sleeper is short of room, although a place is free.
    #[inline(always)]
    fn wake_next_to_fit(&self, turns: &mut Turns, word: Word) -> (Due, bool) {
        let (places, budget) = (self.counter.free(word), self.meter.budget());
        let closed = self.counter.is_closed(word);
        let Some(first) = turns
            .first_asleep()
            .filter(|_| closed || places > turns.booked_places())
        else {
            return (Due::NOBODY, false);
        };
        let (spot, room) = if closed {
            // Everyone is woken, to be refused.
            (first, Room::NONE)
        } else {
            let bytes = budget.map_or(Some(usize::MAX), |budget| {
                budget.limit().checked_sub(budget.used())
            });
            let room = bytes.and_then(|bytes| turns.spare(Room { places, bytes }));
            match room.and_then(|room| Some((turns.next_to_fit(room)?, room))) {
                Some(fitting) => fitting,
                None => return (Due::NOBODY, true),
            }
        };
        let waker = turns.wake(spot, room, budget.map_or(0, |budget| budget.typical_size()));
        let more = turns.first_asleep().is_some() && (closed || places > turns.booked_places());
        (Due { waker, more }, false)
    }

    /// Grants the first in line its room if it is `overdue`, or else sets that much aside. Otherwise, stops
    /// setting any aside. Returns the waker of a grantee that was asleep.
    #[inline(never)]
    fn serve_first(
        &self,
        turns: &mut Turns,
        overdue: Option<Need>,
        word: Word,
        shrunk: &Cell<bool>,
    ) -> Option<Waker> {
        // If takes are still deferring, a credit is on its way, and another review with it.
        let overdue = overdue.filter(|_| !self.counter.is_closed(word) && !word.is_deferring());
        let granted = overdue.is_some_and(|need| self.take_room_for(need));
        let aside = overdue.filter(|_| !granted).map_or(Room::NONE, Need::room);
        if aside != turns.aside {
            turns.aside = aside;
            if let Some(budget) = self.meter.budget() {
                budget.set_aside(aside.bytes);
            }
            self.counter.set_aside(aside.places);
            shrunk.set(true);
        }
        let (number, waker) = granted.then(|| turns.grant_first()).flatten()?;
        self.sleepers.producers.grantee.store(number, Relaxed);
        shrunk.set(true);
        waker
    }

    /// Takes what `need` asks for, whether or not it is set aside. Returns whether there was enough.
    fn take_room_for(&self, need: Need) -> bool {
        let (budget, charge) = (self.meter.budget(), need.bytes.unwrap_or(0));
        if self.counter.free(self.counter.peek()) < need.places
            || budget.is_some_and(|budget| !budget.charge_set_aside(need.room().bytes, charge))
        {
            return false;
        }
        let spent = self.counter.spend_set_aside(need.places);
        if let (false, Some(budget)) = (spent, budget) {
            budget.release(charge);
        }
        spent
    }
}
