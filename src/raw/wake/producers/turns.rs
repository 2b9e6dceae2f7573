//! The producers' line, and whose turn it is. This is only bookkeeping: it touches no counter.

use std::task::Waker;

use crate::sleep::{Inheritable, Line, Spot, Ticket};
use crate::sync::tuning::PATIENCE;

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
    pub(super) const ALL: Self = Self {
        places: usize::MAX,
        bytes: usize::MAX,
    };

    /// What is left once `part` is gone, if it fits.
    #[inline]
    pub(super) fn less(self, part: Self) -> Option<Self> {
        Some(Self {
            places: self.places.checked_sub(part.places)?,
            bytes: self.bytes.checked_sub(part.bytes)?,
        })
    }

    #[inline]
    fn holds(self, part: Self) -> bool {
        self.less(part).is_some()
    }

    #[inline]
    fn min(self, other: Self) -> Self {
        Self {
            places: self.places.min(other.places),
            bytes: self.bytes.min(other.bytes),
        }
    }
}

#[derive(Clone, Copy)]
struct Request {
    need: Need,
    /// The room that it was woken for, and is expected to use.
    booked: Room,
    /// Its room has been taken from the counter and the budget on its behalf.
    granted: bool,
}

#[derive(Default)]
pub(super) struct Turns {
    line: Line<Request>,
    /// What all those who have been woken are expected to use. Nobody else is woken for it.
    booked: Room,
    /// No sleeper needs less than this, so with less room there is no need to look along the line.
    smallest: Room,
    /// The room in which the last search found nobody. That can hold `smallest`, if some sleepers need
    /// more places and the others more bytes.
    too_little: Room,
    /// The number of the first in line, and how often room has come back since it got there.
    first: (u64, usize),
    /// What the counter and the budget are keeping for the first in line.
    pub(super) aside: Room,
}

impl Inheritable for Turns {
    /// A grant stays, since the thread that forked may be the one to come for it.
    fn forget_inherited(&mut self) {
        self.line.leak_wakers();
        self.forget_woken();
    }
}

impl Turns {
    /// Joins the line, or keeps the turn of `ticket`. Returns the ticket and any waker it replaced.
    #[inline]
    pub(super) fn sleep(
        &mut self,
        ticket: Option<Ticket>,
        need: Need,
        waker: Waker,
    ) -> (Ticket, Option<Waker>) {
        self.smallest = if self.line.first_asleep().is_some() {
            self.smallest.min(need.room())
        } else {
            need.room()
        };
        if self.too_little.holds(need.room()) {
            self.too_little = Room::NONE;
        }
        if let Some(spot) = ticket.and_then(|ticket| self.line.find(ticket)) {
            self.book(spot, Room::NONE);
        }
        self.line.join_or_stay(
            ticket,
            Request {
                need,
                booked: Room::NONE,
                granted: false,
            },
            waker,
        )
    }

    /// Removes the ticket's holder. Returns what was taken on its behalf, if anything, and its waker.
    #[inline]
    pub(super) fn leave(&mut self, ticket: Ticket) -> (Option<Need>, Option<Waker>) {
        let Some(spot) = self.line.find(ticket) else {
            return (None, None);
        };
        self.book(spot, Room::NONE);
        let request = self.line.want(spot);
        (
            request.granted.then_some(request.need),
            self.line.leave(Some(ticket)),
        )
    }

    #[inline]
    pub(super) fn is_granted(&self, ticket: Ticket) -> bool {
        self.line
            .find(ticket)
            .is_some_and(|spot| self.line.want(spot).granted)
    }

    /// Stops expecting anything of those who have been woken.
    pub(super) fn forget_woken(&mut self) {
        self.line.remove_woken(|request| !request.granted);
        self.booked = Room::NONE;
    }

    /// Whether each return of room matters: someone is asleep, or the first in line may be passed over.
    #[inline]
    pub(super) fn is_listening(&self) -> bool {
        self.line.first_asleep().is_some()
            || self
                .line
                .first()
                .is_some_and(|first| !self.line.want(first).granted)
    }

    /// Counts `returns` against the first in line. Returns its need, if it has waited long enough.
    #[inline]
    pub(super) fn overdue_after(&mut self, returns: usize) -> Option<Need> {
        let first = self.line.first()?;
        let (number, request) = (self.line.number(first), self.line.want(first));
        let before = if self.first.0 == number {
            self.first.1
        } else {
            0
        };
        self.first = (number, before.saturating_add(returns));
        (self.first.1 >= patience(number) && !request.granted).then_some(request.need)
    }

    /// Notes that the first in line has its room. Returns its number, and its waker unless it has been
    /// woken already.
    pub(super) fn grant_first(&mut self) -> Option<(u64, Option<Waker>)> {
        let first = self.line.first()?;
        self.book(first, Room::NONE);
        self.line.want_mut(first).granted = true;
        Some((self.line.number(first), self.line.wake(first)))
    }

    #[inline]
    pub(super) fn first_asleep(&self) -> Option<Spot> {
        self.line.first_asleep()
    }

    #[inline]
    pub(super) fn booked_places(&self) -> usize {
        self.booked.places
    }

    /// What is left of `room` after the bookings and what is set aside. `None` if that is less than none.
    #[inline]
    pub(super) fn spare(&self, room: Room) -> Option<Room> {
        room.less(self.booked)?.less(self.aside)
    }

    /// The longest sleeper whose need fits `room`.
    #[inline]
    pub(super) fn next_to_fit(&mut self, room: Room) -> Option<Spot> {
        let first = self.line.first_asleep()?;
        if room.holds(self.line.want(first).need.room()) {
            return Some(first);
        }
        self.search(room)
    }

    #[cold]
    fn search(&mut self, room: Room) -> Option<Spot> {
        if !room.holds(self.smallest) || self.too_little.holds(room) {
            return None;
        }
        let mut smallest = Room::ALL;
        let found = self.line.asleep().find(|&spot| {
            let needed = self.line.want(spot).need.room();
            smallest = smallest.min(needed);
            room.holds(needed)
        });
        if found.is_none() {
            (self.smallest, self.too_little) = (smallest, room);
        }
        found
    }

    /// Wakes a sleeper for some of `room`. An item of unknown size is expected to take `typical_bytes`.
    #[inline]
    pub(super) fn wake(&mut self, spot: Spot, room: Room, typical_bytes: usize) -> Option<Waker> {
        let need = self.line.want(spot).need;
        self.book(
            spot,
            room.min(Room {
                places: need.places,
                bytes: need.bytes.unwrap_or(typical_bytes),
            }),
        );
        self.line.wake(spot)
    }

    #[inline]
    fn book(&mut self, spot: Spot, room: Room) {
        let old = std::mem::replace(&mut self.line.want_mut(spot).booked, room);
        self.booked.places = self.booked.places - old.places + room.places;
        self.booked.bytes = self.booked.bytes - old.bytes + room.bytes;
    }
}

/// [`PATIENCE`], or one less, as if by the toss of a coin. Tasks on one executor run in a fixed order, and
/// with a fixed patience they can fall into a cycle in which the same ones always get the most room.
#[inline]
fn patience(number: u64) -> usize {
    let coin = (number ^ number >> 3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63;
    (PATIENCE - coin as usize).max(2)
}
