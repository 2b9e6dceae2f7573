//! The wakers of those who are asleep, longest first.
//!
//! A sleeper leaves the list as it is woken. It keeps its ticket, so it has its old turn if it must sleep
//! again.

use std::mem;
use std::task::Waker;

use super::lock::{Due, Inheritable, News};
use super::ticket_map::{Ticket, TicketMap};

#[derive(Default)]
pub(crate) struct WaitList {
    asleep: TicketMap<Waker>,
    next_ticket: Ticket,
}

impl WaitList {
    /// Keeps the turn of `ticket`, or else joins at the back. Returns the waker that this one replaced.
    #[inline]
    pub(crate) fn sleep(
        &mut self,
        ticket: Option<Ticket>,
        waker: Waker,
    ) -> (Ticket, Option<Waker>) {
        let ticket = ticket.unwrap_or(self.next_ticket);
        self.next_ticket = self.next_ticket.max(ticket + 1);
        (ticket, self.asleep.insert(ticket, waker))
    }

    /// `None` if it has been woken.
    #[inline]
    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<Waker> {
        self.asleep.remove(ticket)
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<Ticket> {
        self.asleep.first().map(|(ticket, _)| ticket)
    }

    #[inline]
    pub(crate) fn pop_first(&mut self) -> Option<Waker> {
        self.remove(self.first()?)
    }

    pub(crate) fn contains(&mut self, ticket: Ticket) -> bool {
        self.asleep.get_mut(ticket).is_some()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.asleep.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Inheritable for WaitList {
    fn forget_inherited(&mut self) {
        mem::forget(mem::take(&mut self.asleep));
    }
}

/// A wait list whose sleepers are all woken together.
#[derive(Default)]
pub(crate) struct Broadcast {
    pub(crate) list: WaitList,
    /// Those with a lower ticket were here at the last event. One who joins while they are being woken
    /// is left asleep, or a waker that polls at once would be woken without end.
    due_below: Ticket,
}

impl Broadcast {
    /// As [`WaitList::sleep`], but one who has been woken joins at the back.
    #[inline]
    pub(crate) fn sleep(
        &mut self,
        ticket: Option<Ticket>,
        waker: Waker,
    ) -> (Ticket, Option<Waker>) {
        let old = ticket.and_then(|ticket| self.list.remove(ticket));
        (
            self.list.sleep(ticket.filter(|_| old.is_some()), waker).0,
            old,
        )
    }

    #[inline]
    pub(crate) fn review(&mut self, news: News) -> Due {
        if news.events() > 0 {
            self.due_below = self.list.next_ticket;
        }
        let has_due = |waiters: &Self| {
            waiters
                .list
                .first()
                .is_some_and(|first| first < waiters.due_below)
        };
        let waker = has_due(self).then(|| self.list.pop_first()).flatten();
        Due {
            waker,
            more: has_due(self),
        }
    }
}

impl Inheritable for Broadcast {
    fn forget_inherited(&mut self) {
        self.list.forget_inherited();
    }
}
