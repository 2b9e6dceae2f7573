//! A first-in, first-out line of sleepers, from which any one can leave in constant time.
//!
//! It is a doubly linked list threaded through a vector, so only joining can allocate. A sleeper that
//! is woken stays where it is until it leaves, and so keeps its turn if it has to sleep again.

use std::task::Waker;
use std::vec::Vec;
use std::{iter, mem};

use super::lock::Inheritable;

/// A line that empties keeps the memory for this many sleepers.
const KEPT: usize = 64;
/// The number of an entry that holds no sleeper.
const VACANT: u64 = u64::MAX;

/// What a sleeper keeps, to find itself in its line again.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    spot: Spot,
    number: u64,
}

impl Ticket {
    /// Numbers ascend along the line, and none is given out twice.
    pub(crate) fn number(self) -> u64 {
        self.number
    }
}

/// Where a sleeper is. It is good until that sleeper leaves.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Spot(u32);

struct Entry<W> {
    number: u64,
    previous: Option<Spot>,
    /// The next sleeper or, for a vacant entry, the next vacancy.
    next: Option<Spot>,
    /// `None` once it has been woken.
    waker: Option<Waker>,
    want: W,
}

/// Each sleeper has a `W`, which says what it waits for.
pub(crate) struct Line<W> {
    entries: Vec<Entry<W>>,
    vacancy: Option<Spot>,
    first: Option<Spot>,
    last: Option<Spot>,
    /// Everyone ahead of this one has been woken.
    first_asleep: Option<Spot>,
    asleep: usize,
    woken: usize,
    next_number: u64,
}

impl<W> Default for Line<W> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            vacancy: None,
            first: None,
            last: None,
            first_asleep: None,
            asleep: 0,
            woken: 0,
            next_number: 0,
        }
    }
}

impl<W: Copy> Line<W> {
    #[inline]
    fn entry(&self, spot: Spot) -> &Entry<W> {
        &self.entries[spot.0 as usize]
    }

    #[inline]
    fn entry_mut(&mut self, spot: Spot) -> &mut Entry<W> {
        &mut self.entries[spot.0 as usize]
    }

    /// Adds a sleeper at the back.
    #[inline]
    pub(crate) fn join(&mut self, want: W, waker: Waker) -> Ticket {
        let number = self.next_number;
        self.next_number += 1;
        let entry = Entry {
            number,
            previous: self.last,
            next: None,
            waker: Some(waker),
            want,
        };
        let spot = if let Some(spot) = self.vacancy {
            self.vacancy = mem::replace(self.entry_mut(spot), entry).next;
            spot
        } else {
            let spot =
                u32::try_from(self.entries.len()).expect("fewer than 2^32 calls wait at once");
            self.entries.push(entry);
            Spot(spot)
        };
        match self.last.replace(spot) {
            Some(last) => self.entry_mut(last).next = Some(spot),
            None => self.first = Some(spot),
        }
        self.first_asleep.get_or_insert(spot);
        self.asleep += 1;
        Ticket { spot, number }
    }

    /// Where the ticket's holder is, unless it has been removed.
    #[inline]
    pub(crate) fn find(&self, ticket: Ticket) -> Option<Spot> {
        let entry = self.entries.get(ticket.spot.0 as usize)?;
        (entry.number == ticket.number).then_some(ticket.spot)
    }

    /// Takes a sleeper's waker, for the caller to call. `None` if it has been woken already.
    #[inline]
    pub(crate) fn wake(&mut self, spot: Spot) -> Option<Waker> {
        let entry = self.entry_mut(spot);
        let (waker, next) = (entry.waker.take()?, entry.next);
        self.asleep -= 1;
        self.woken += 1;
        if self.first_asleep == Some(spot) {
            let next = self.asleep_from(next.filter(|_| self.asleep > 0)).next();
            self.first_asleep = next;
        }
        Some(waker)
    }

    /// Gives a sleeper a new waker, without changing its turn. Returns the old one, if it had one.
    #[inline]
    fn sleep_again(&mut self, spot: Spot, waker: Waker) -> Option<Waker> {
        let old = self.entry_mut(spot).waker.replace(waker);
        if old.is_none() {
            self.asleep += 1;
            self.woken -= 1;
            if self
                .first_asleep
                .is_none_or(|first| self.number(spot) < self.number(first))
            {
                self.first_asleep = Some(spot);
            }
        }
        old
    }

    /// Keeps the turn of `ticket`'s holder if it is here, and otherwise joins. Returns its ticket, and
    /// the waker that this one replaced.
    #[inline]
    pub(crate) fn join_or_stay(
        &mut self,
        ticket: Option<Ticket>,
        want: W,
        waker: Waker,
    ) -> (Ticket, Option<Waker>) {
        match ticket.and_then(|ticket| Some((ticket, self.find(ticket)?))) {
            Some((ticket, spot)) => (ticket, self.sleep_again(spot, waker)),
            None => (self.join(want, waker), None),
        }
    }

    /// Removes a sleeper. Returns its waker, if it had not been woken.
    #[inline]
    pub(crate) fn remove(&mut self, spot: Spot) -> Option<Waker> {
        let waker = self.wake(spot);
        self.woken -= 1;
        let vacancy = self.vacancy.replace(spot);
        let entry = self.entry_mut(spot);
        let (previous, next) = (entry.previous, entry.next);
        (entry.number, entry.next) = (VACANT, vacancy);
        match previous {
            Some(previous) => self.entry_mut(previous).next = next,
            None => self.first = next,
        }
        match next {
            Some(next) => self.entry_mut(next).previous = previous,
            None => self.last = previous,
        }
        waker
    }

    /// Removes those who have been woken, if `should` agrees. They rejoin when they are next polled.
    pub(crate) fn remove_woken(&mut self, mut should: impl FnMut(W) -> bool) {
        let mut next = self.first;
        while let Some(spot) = next {
            let entry = self.entry(spot);
            next = entry.next;
            if entry.waker.is_none() && should(entry.want) {
                self.remove(spot);
            }
        }
    }

    /// Counts everyone as woken, without calling or dropping a waker.
    pub(crate) fn leak_wakers(&mut self) {
        while let Some(spot) = self.first_asleep {
            mem::forget(self.wake(spot));
        }
    }

    /// Removes the ticket's holder, if it is here, and frees the memory that a crowd has left behind.
    /// Returns its waker, if it had not been woken.
    #[inline]
    pub(crate) fn leave(&mut self, ticket: Option<Ticket>) -> Option<Waker> {
        let waker = ticket
            .and_then(|ticket| self.find(ticket))
            .and_then(|spot| self.remove(spot));
        if self.entries.len() > KEPT && self.first.is_none() {
            (self.entries, self.vacancy) = (Vec::new(), None);
        }
        waker
    }

    /// The longest in line, woken or not.
    #[inline]
    pub(crate) fn first(&self) -> Option<Spot> {
        self.first
    }

    /// Those who have not been woken, in order.
    #[inline]
    pub(crate) fn asleep(&self) -> impl Iterator<Item = Spot> {
        self.asleep_from(self.first_asleep).take(self.asleep)
    }

    #[inline]
    fn asleep_from(&self, first: Option<Spot>) -> impl Iterator<Item = Spot> {
        iter::successors(first, |&spot| self.entry(spot).next)
            .filter(|&spot| self.entry(spot).waker.is_some())
    }

    #[inline]
    pub(crate) fn first_asleep(&self) -> Option<Spot> {
        self.first_asleep
    }

    /// How many have been woken, and have yet to leave or sleep again.
    #[inline]
    pub(crate) fn woken(&self) -> usize {
        self.woken
    }

    #[inline]
    pub(crate) fn number(&self, spot: Spot) -> u64 {
        self.entry(spot).number
    }

    /// Everyone who has joined so far has a lower number than this.
    pub(crate) fn next_number(&self) -> u64 {
        self.next_number
    }

    #[inline]
    pub(crate) fn want(&self, spot: Spot) -> W {
        self.entry(spot).want
    }

    #[inline]
    pub(crate) fn want_mut(&mut self, spot: Spot) -> &mut W {
        &mut self.entry_mut(spot).want
    }
}

impl Inheritable for Line<()> {
    fn forget_inherited(&mut self) {
        self.leak_wakers();
        self.remove_woken(|()| true);
    }
}
