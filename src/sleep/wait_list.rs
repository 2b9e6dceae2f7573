//! Those who wait, longest first.
//!
//! A waiter stays in the list when it is woken, so it has its old turn if it must sleep again.

use std::mem;
use std::task::Waker;
use std::vec::Vec;

use super::lock::{Due, Inheritable, News};

/// A waiter's turn. Tickets ascend, and none is given out twice.
pub(crate) type Ticket = u64;

/// A list keeps room for this many, however few there are.
const FEW: usize = 32;

pub(crate) struct Waiter<V> {
    pub(crate) ticket: Ticket,
    /// `None` once it has been woken.
    waker: Option<Waker>,
    has_left: bool,
    pub(crate) value: V,
}

/// One vector, in which those who leave are only marked until they are the majority. So joining and leaving take
/// constant time on average, but for finding a ticket. Waking does not allocate. It steps over those who are awake
/// or have left, again after an earlier waiter has gone back to sleep.
#[derive(Default)]
pub(crate) struct WaitList<V = ()> {
    entries: Vec<Waiter<V>>,
    /// The index of the first waiter, and of the first who is asleep. Each is the length if there is none.
    first: usize,
    first_asleep: usize,
    waiting: usize,
    asleep: usize,
    next_ticket: Ticket,
}

impl<V: Copy> WaitList<V> {
    /// Keeps the turn of `ticket`, or else joins at the back. `value` is given the new ticket, or else the waiter's
    /// old value. Returns the ticket, and the waker that this one replaced.
    #[inline(always)]
    pub(crate) fn sleep(
        &mut self,
        ticket: Option<Ticket>,
        waker: Waker,
        value: impl FnOnce(Ticket, Option<V>) -> V,
    ) -> (Ticket, Option<Waker>) {
        let waker = Some(waker);
        let Some(index) = ticket.and_then(|ticket| self.find(ticket)) else {
            let (ticket, has_left) = (self.next_ticket, false);
            let value = value(ticket, None);
            self.entries.push(Waiter {
                ticket,
                waker,
                has_left,
                value,
            });
            self.next_ticket += 1;
            (self.waiting, self.asleep) = (self.waiting + 1, self.asleep + 1);
            return (ticket, None);
        };
        let waiter = &mut self.entries[index];
        waiter.value = value(waiter.ticket, Some(waiter.value));
        let old = mem::replace(&mut waiter.waker, waker);
        self.first_asleep = self.first_asleep.min(index);
        self.asleep += usize::from(old.is_none());
        (waiter.ticket, old)
    }

    /// Returns the waiter's value, and its waker unless it has been woken.
    #[inline(always)]
    pub(crate) fn leave(&mut self, ticket: Ticket) -> Option<(V, Option<Waker>)> {
        let index = self.find(ticket)?;
        let left = (self.entries[index].value, self.remove(index));
        if self.is_sparse() {
            self.tidy();
        }
        Some(left)
    }

    #[inline(always)]
    pub(crate) fn first(&mut self) -> Option<&mut Waiter<V>> {
        self.entries.get_mut(self.first)
    }

    #[inline(always)]
    pub(crate) fn first_asleep(&mut self) -> Option<&mut Waiter<V>> {
        self.entries.get_mut(self.first_asleep)
    }

    /// The waker of the first waiter, unless it has been woken.
    pub(crate) fn wake_first(&mut self) -> Option<Waker> {
        self.take_waker(self.first)
    }

    #[inline(always)]
    pub(crate) fn wake_next(&mut self) -> Option<Waker> {
        self.take_waker(self.first_asleep)
    }

    /// Removes those who have been woken, apart from `kept`.
    #[cold]
    pub(crate) fn forget_woken(&mut self, kept: Option<Ticket>) {
        self.retain(|it| it.waker.is_some() || Some(it.ticket) == kept);
    }

    /// Gives up on those who slept before a fork, apart from `kept`.
    pub(crate) fn forget_inherited(&mut self, kept: Option<Ticket>) {
        for waiter in &mut self.entries {
            mem::forget(waiter.waker.take());
        }
        self.asleep = 0;
        self.forget_woken(kept);
    }

    #[inline(always)]
    pub(crate) fn asleep(&self) -> usize {
        self.asleep
    }

    /// Those who have been woken, and have yet to leave or sleep again.
    #[inline(always)]
    pub(crate) fn woken(&self) -> usize {
        self.waiting - self.asleep
    }

    #[inline(always)]
    fn find(&self, ticket: Ticket) -> Option<usize> {
        // The tickets are consecutive, unless the list has been tidied.
        let guess = ticket.wrapping_sub(self.entries.first()?.ticket) as usize;
        match self.entries.get(guess) {
            Some(waiter) if waiter.ticket == ticket => (!waiter.has_left).then_some(guess),
            _ => self.search(ticket),
        }
    }

    #[cold]
    fn search(&self, ticket: Ticket) -> Option<usize> {
        let index = self.entries.binary_search_by_key(&ticket, |it| it.ticket);
        index.ok().filter(|&index| !self.entries[index].has_left)
    }

    #[inline(always)]
    fn take_waker(&mut self, index: usize) -> Option<Waker> {
        let waker = self.entries.get_mut(index)?.waker.take()?;
        self.asleep -= 1;
        let is_awake = |it: &Waiter<V>| it.waker.is_none();
        if self.asleep == 0 {
            self.first_asleep = self.entries.len();
        }
        while self.entries.get(self.first_asleep).is_some_and(is_awake) {
            self.first_asleep += 1;
        }
        Some(waker)
    }

    #[inline(always)]
    fn remove(&mut self, index: usize) -> Option<Waker> {
        if self.entries.len() == 1 {
            (self.first_asleep, self.waiting, self.asleep) = (0, 0, 0);
            return self.entries.pop()?.waker;
        }
        self.entries[index].has_left = true;
        let waker = self.take_waker(index);
        self.waiting -= 1;
        if self.waiting == 0 {
            self.entries.clear();
            (self.first, self.first_asleep) = (0, 0);
            return waker;
        }
        while self.entries.get(self.first).is_some_and(|it| it.has_left) {
            self.first += 1;
        }
        waker
    }

    #[inline(always)]
    fn is_sparse(&self) -> bool {
        // A short list is tidied before it outgrows its room, so that a few steady waiters never allocate.
        let (len, room) = (self.entries.len(), self.entries.capacity());
        (len >= FEW / 2 || room > FEW) && len >= 2 * self.waiting
    }

    #[inline(never)]
    fn tidy(&mut self) {
        self.retain(|_| true);
        if self.entries.capacity() > 8 * self.waiting {
            self.entries.shrink_to(FEW.max(2 * self.waiting));
        }
    }

    fn retain(&mut self, keep: impl Fn(&Waiter<V>) -> bool) {
        self.entries.retain(|it| !it.has_left && keep(it));
        (self.first, self.waiting) = (0, self.entries.len());
        let asleep = self.entries.iter().position(|it| it.waker.is_some());
        self.first_asleep = asleep.unwrap_or(self.waiting);
    }
}

/// A wait list whose sleepers are all woken together. They leave it as they are.
#[derive(Default)]
pub(crate) struct Broadcast {
    list: WaitList,
    /// Those with a lower ticket were here at the last event. One who joins while they are being woken
    /// is left asleep, or a waker that polls at once would be woken without end.
    due_below: Ticket,
}

impl Broadcast {
    /// Returns the ticket, which is new unless its holder was still asleep, and any waker that it replaced.
    #[inline]
    pub(crate) fn sleep(
        &mut self,
        ticket: Option<Ticket>,
        waker: Waker,
    ) -> (Ticket, Option<Waker>) {
        // A review cannot do this, since it may allocate.
        if self.list.is_sparse() {
            self.list.tidy();
        }
        self.list.sleep(ticket, waker, |_, _| ())
    }

    #[inline]
    pub(crate) fn leave(&mut self, ticket: Ticket) -> Option<Waker> {
        self.list.leave(ticket)?.1
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.list.asleep
    }

    #[inline]
    pub(crate) fn review(&mut self, news: News) -> Due {
        let (list, due_below) = (&mut self.list, &mut self.due_below);
        if news.events() > 0 {
            *due_below = list.next_ticket;
        }
        let has_due = |list: &mut WaitList| list.first().is_some_and(|it| it.ticket < *due_below);
        let waker = has_due(list).then(|| list.remove(list.first)).flatten();
        let more = has_due(list);
        Due { waker, more }
    }
}

impl Inheritable for Broadcast {
    fn forget_inherited(&mut self) {
        self.list.forget_inherited(None);
    }
}
