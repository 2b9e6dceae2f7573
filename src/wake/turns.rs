//! The waiting producers, and whose turn it is. This is only bookkeeping: it touches no counter.

use std::mem;
use std::task::Waker;

use crate::sleep::{Inheritable, Ticket, TicketMap, WaitList};
use crate::sync::tuning::MOST_PASSES;

/// What a waiting producer needs.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(crate) places: usize,
    /// The bytes to charge to a budget. `None` if the item's size is unknown, which needs one byte free.
    pub(crate) bytes: Option<usize>,
}

impl Need {
    /// The least room in which it can be met.
    #[inline]
    pub(super) fn room(self) -> Room {
        Room {
            places: self.places,
            bytes: self.bytes.unwrap_or(1),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Room {
    pub(super) places: usize,
    pub(super) bytes: usize,
}

impl Room {
    pub(super) const NONE: Self = Self {
        places: 0,
        bytes: 0,
    };

    /// What is left once `part` is gone, if it fits.
    #[inline]
    pub(super) fn less(self, part: Self) -> Option<Self> {
        Some(Self {
            places: self.places.checked_sub(part.places)?,
            bytes: self.bytes.checked_sub(part.bytes)?,
        })
    }
}

struct Waiter {
    need: Need,
    /// The room that it was woken for, and is expected to use.
    booked: Room,
}

#[derive(Default)]
pub(super) struct Turns {
    pub(super) list: WaitList,
    /// Everyone who waits, woken or not.
    waiters: TicketMap<Waiter>,
    /// What all those who have been woken are expected to use. Nobody else is woken for it.
    pub(super) booked: Room,
    /// The first in line, and how often room has come back since it got there.
    passes: (Ticket, usize),
    /// The waiter whose room has been taken from the counter and the budget on its behalf.
    grantee: Option<Ticket>,
    /// What the counter and the budget are keeping for the first in line.
    pub(super) aside: Room,
}

impl Inheritable for Turns {
    /// A grant stays, since the thread that forked may be the one to come for it.
    fn forget_inherited(&mut self) {
        self.list.forget_inherited();
        self.forget_woken();
    }
}

impl Turns {
    /// Joins, or keeps the turn of `ticket`. Returns the ticket and any waker that it replaced.
    #[inline]
    pub(super) fn sleep(
        &mut self,
        ticket: Option<Ticket>,
        need: Need,
        waker: Waker,
    ) -> (Ticket, Option<Waker>) {
        let (ticket, old) = self.list.sleep(ticket, waker);
        let waiter = Waiter {
            need,
            booked: Room::NONE,
        };
        let woken = self.waiters.insert(ticket, waiter);
        self.unbook(woken.map_or(Room::NONE, |woken| woken.booked));
        (ticket, old)
    }

    /// Returns whether the ticket's holder had a grant, and its waker.
    #[inline]
    pub(super) fn leave(&mut self, ticket: Ticket) -> (bool, Option<Waker>) {
        let waiter = self.waiters.remove(ticket);
        self.unbook(waiter.map_or(Room::NONE, |waiter| waiter.booked));
        let had_grant = self.grantee.take_if(|grantee| *grantee == ticket).is_some();
        (had_grant, self.list.remove(ticket))
    }

    #[inline]
    pub(super) fn is_granted(&self, ticket: Ticket) -> bool {
        self.grantee == Some(ticket)
    }

    /// Stops expecting anything of those who have been woken.
    pub(super) fn forget_woken(&mut self) {
        (self.waiters).retain(|ticket| self.list.contains(ticket) || self.grantee == Some(ticket));
        self.booked = Room::NONE;
    }

    /// Whether each return of room matters: someone is asleep, or the first in line may be passed over.
    #[inline]
    pub(super) fn is_listening(&self) -> bool {
        !self.list.is_empty() || self.grantee.is_none() && self.waiters.len() > 0
    }

    /// Counts `returns` against the first in line. Returns its need, if it has waited long enough.
    #[inline]
    pub(super) fn overdue_after(&mut self, returns: usize) -> Option<Need> {
        let (first, waiter) = self.waiters.first().filter(|_| self.grantee.is_none())?;
        let before = if self.passes.0 == first {
            self.passes.1
        } else {
            0
        };
        self.passes = (first, before.saturating_add(returns));
        (self.passes.1 >= most_passes(first)).then_some(waiter.need)
    }

    /// Notes that the first in line has its room. Returns its waker, unless it has been woken already.
    pub(super) fn grant_first(&mut self) -> Option<(Ticket, Option<Waker>)> {
        let (ticket, _) = self.waiters.first()?;
        let booked = mem::take(&mut self.waiters.get_mut(ticket)?.booked);
        self.unbook(booked);
        self.grantee = Some(ticket);
        Some((ticket, self.list.remove(ticket)))
    }

    /// Wakes the longest sleeper, if its need fits what the bookings and what is set aside leave of `free`.
    /// Nobody is woken past it. An item of unknown size may take all the bytes, if `is_budgeted`.
    #[inline]
    pub(super) fn wake_first(&mut self, free: Room, is_budgeted: bool) -> Option<Waker> {
        let spare = free.less(self.booked)?.less(self.aside)?;
        let waiter = self.waiters.get_mut(self.list.first()?)?;
        waiter.booked = spare.less(waiter.need.room()).map(|_| waiter.need.room())?;
        if is_budgeted && waiter.need.bytes.is_none() {
            waiter.booked.bytes = spare.bytes;
        }
        self.booked.places += waiter.booked.places;
        self.booked.bytes += waiter.booked.bytes;
        self.list.pop_first()
    }

    #[inline]
    fn unbook(&mut self, room: Room) {
        self.booked.places -= room.places;
        self.booked.bytes -= room.bytes;
    }
}

/// [`MOST_PASSES`], or one less, as if by the toss of a coin. Tasks on one executor run in a fixed order,
/// and with a fixed number they can fall into a cycle in which the same ones always get the most room:
/// 16 times the share of others, in the test of shares.
#[inline]
fn most_passes(ticket: Ticket) -> usize {
    let coin = (ticket ^ ticket >> 3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63;
    (MOST_PASSES - coin as usize).max(2)
}
