//! The waiting producers, and whose turn it is. This is only bookkeeping: it touches no counter.

use std::mem;
use std::task::Waker;

use crate::sleep::{Inheritable, Ticket, WaitList};
use crate::sync::tuning::MOST_PASSES;

/// What a waiting producer needs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Need {
    pub(crate) places: usize,
    /// The bytes to charge to a budget. `None` if the item's size is unknown, which needs one byte free.
    pub(crate) bytes: Option<usize>,
}

impl Need {
    /// The least room in which it can be met.
    #[inline]
    pub(super) fn room(self) -> Room {
        let (places, bytes) = (self.places, self.bytes.unwrap_or(1));
        Room { places, bytes }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Room {
    pub(super) places: usize,
    pub(super) bytes: usize,
}

impl Room {
    #[inline]
    fn subtract(&mut self, part: Self) {
        self.places -= part.places;
        self.bytes -= part.bytes;
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Request {
    need: Need,
    /// The room that it was woken for, and is expected to use.
    booked: Room,
    /// How much more often room may come back, while it is first in line, before it is granted its own.
    passes: usize,
}

#[derive(Default)]
pub(super) struct Turns {
    pub(super) list: WaitList<Request>,
    /// What all those who have been woken are expected to use. Nobody else is woken for it.
    pub(super) booked: Room,
    /// The waiter whose room has been taken from the counter and the budget on its behalf.
    grantee: Option<Ticket>,
    /// What the counter and the budget are keeping for the first in line.
    pub(super) aside: Room,
}

impl Inheritable for Turns {
    /// A grant stays, since the thread that forked may be the one to come for it.
    fn forget_inherited(&mut self) {
        self.list.forget_inherited(self.grantee);
        self.booked = Room::default();
    }
}

impl Turns {
    /// Joins, or keeps the turn of `ticket`. Returns the ticket and any waker that it replaced.
    #[inline(always)]
    pub(super) fn sleep(
        &mut self,
        ticket: Option<Ticket>,
        need: Need,
        waker: Waker,
    ) -> (Ticket, Option<Waker>) {
        self.list.sleep(ticket, waker, |ticket, old| {
            let passes = old.map_or_else(|| most_passes(ticket), |it| it.passes);
            old.inspect(|it| self.booked.subtract(it.booked));
            let booked = Room::default();
            Request {
                need,
                booked,
                passes,
            }
        })
    }

    /// Returns whether the ticket's holder had a grant, and its waker.
    #[inline(always)]
    pub(super) fn leave(&mut self, ticket: Ticket) -> (bool, Option<Waker>) {
        let Some((request, waker)) = self.list.leave(ticket) else {
            return (false, None);
        };
        self.booked.subtract(request.booked);
        (self.grantee.take_if(|it| *it == ticket).is_some(), waker)
    }

    #[inline]
    pub(super) fn is_granted(&self, ticket: Ticket) -> bool {
        self.grantee == Some(ticket)
    }

    /// Stops expecting anything of those who have been woken.
    pub(super) fn forget_woken(&mut self) {
        self.list.forget_woken(self.grantee);
        self.booked = Room::default();
    }

    /// Whether each return of room matters: someone is asleep, or the first in line may be passed over.
    #[inline]
    pub(super) fn is_listening(&self) -> bool {
        self.list.asleep() > 0 || self.list.woken() > 0 && self.grantee.is_none()
    }

    /// Counts `returns` against the first in line. Returns its need, if it has waited long enough.
    #[inline(always)]
    pub(super) fn overdue_after(&mut self, returns: usize) -> Option<Need> {
        let first = &mut self.list.first().filter(|_| self.grantee.is_none())?.value;
        first.passes = first.passes.saturating_sub(returns);
        (first.passes == 0).then_some(first.need)
    }

    /// Notes that the first in line has its room. Returns its waker, unless it has been woken already.
    #[inline]
    pub(super) fn grant_first(&mut self) -> Option<(Ticket, Option<Waker>)> {
        let first = self.list.first()?;
        self.booked.subtract(mem::take(&mut first.value.booked));
        self.grantee = Some(first.ticket);
        Some((first.ticket, self.list.wake_first()))
    }

    /// Wakes the longest sleeper, if its need fits what the bookings and what is set aside leave of the free
    /// `places`, and of a budget's free `bytes`. Nobody is woken past it.
    #[inline(always)]
    pub(super) fn wake_next(&mut self, places: usize, bytes: Option<usize>) -> Option<Waker> {
        let request = &mut self.list.first_asleep()?.value;
        if places < self.booked.places + self.aside.places + request.need.places {
            return None;
        } else if let Some(bytes) = bytes {
            let spare = bytes
                .checked_sub(self.booked.bytes)?
                .checked_sub(self.aside.bytes)?;
            spare.checked_sub(request.need.room().bytes)?;
            // An item of unknown size may take them all.
            request.booked.bytes = request.need.bytes.unwrap_or(spare);
            self.booked.bytes += request.booked.bytes;
        }
        request.booked.places = request.need.places;
        self.booked.places += request.need.places;
        self.list.wake_next()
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
