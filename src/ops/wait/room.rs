//! Waiting for places, and for bytes of a budget.

use std::task::{Poll, Waker};

use super::is_futile;
use crate::error::Refused;
use crate::meter::{Either, Meter, either, out_of_line};
use crate::ops::admit::{self, HeldPlace};
use crate::raw::{AnyPlaces, Engine, Places, Shared};
use crate::sleep::Ticket;
use crate::wake::{Need, producers};

/// One call's wait for room. Its owner must [`cancel`](Self::cancel) it when giving up.
pub(super) struct RoomWaiter {
    need: Need,
    ticket: Option<Ticket>,
}

impl RoomWaiter {
    /// Without a budget, the estimate is ignored.
    #[inline(always)]
    pub(super) fn new<T>(shared: &Shared<T>, places: usize, estimate: Option<usize>) -> Self {
        let bytes = estimate.filter(|_| shared.budget().is_some());
        Self {
            need: Need { places, bytes },
            ticket: None,
        }
    }

    /// Sets the bytes that it needs, before it has slept.
    #[inline]
    pub(super) fn estimate(&mut self, bytes: Option<usize>) {
        self.need.bytes = bytes;
    }

    #[inline]
    pub(super) fn is_registered(&self) -> bool {
        self.ticket.is_some()
    }

    /// Whether it should come for its grant, and not take other room.
    #[inline]
    pub(super) fn has_grant<T>(&self, shared: &Shared<T>) -> bool {
        let has_grant = |ticket| either!(shared.engine(), it => producers::has_grant(it, ticket));
        self.ticket.is_some_and(has_grant)
    }

    /// The bytes that come charged with the places.
    #[inline]
    pub(super) fn charge(&self) -> usize {
        self.need.bytes.unwrap_or(0)
    }

    /// With no waker, it only tries. A refusal is counted.
    #[inline(always)]
    pub(super) fn poll<'a, T>(
        &mut self,
        shared: &'a Shared<T>,
        waker: Option<&Waker>,
    ) -> Poll<Result<AnyPlaces<'a, T>, Refused>> {
        match shared.engine() {
            Either::Plain(engine) => self.poll_in(shared, engine, waker).map_ok(Either::Plain),
            Either::Metered(engine) => {
                out_of_line(|| self.poll_in(shared, engine, waker)).map_ok(Either::Metered)
            }
        }
    }

    #[inline(always)]
    fn poll_in<'a, T, M: Meter<T>>(
        &mut self,
        shared: &Shared<T>,
        engine: &'a Engine<T, M>,
        waker: Option<&Waker>,
    ) -> Poll<Result<Places<'a, T, M>, Refused>> {
        if let Some(ticket) = self.ticket.take_if(|it| producers::has_grant(engine, *it)) {
            out_of_line(move || producers::leave(engine, ticket));
        } else {
            let claimed = if self.need.places == 1 && engine.counter().peek().is_plainly_full() {
                Err(Refused::Full)
            } else {
                admit::claim(engine, self.need.places, self.need.bytes)
            };
            if !matches!(claimed, Err(Refused::Full) if !is_futile(shared)) {
                self.cancel(shared);
                return Poll::Ready(claimed.map_err(|reason| admit::refuse(engine, reason)));
            }
            let Some(waker) = waker else {
                return Poll::Pending;
            };
            self.ticket = producers::sleep(engine, self.ticket, self.need, waker);
            if self.is_registered() {
                return Poll::Pending;
            }
        }
        let granted = engine.redeem(self.need.places);
        if shared.is_closed() {
            self.give_back(granted);
            return Poll::Ready(Err(admit::refuse(engine, Refused::Closed)));
        }
        Poll::Ready(Ok(granted))
    }

    /// Leaves the wait list. Whatever this waiter was woken for or granted passes to the next.
    #[inline(always)]
    pub(super) fn cancel<T>(&mut self, shared: &Shared<T>) {
        if self.is_registered() {
            either!(shared.engine(), engine => self.leave(engine));
        }
    }

    #[inline(never)]
    fn leave<T, M: Meter<T>>(&mut self, engine: &Engine<T, M>) {
        if self
            .ticket
            .take()
            .is_some_and(|it| producers::leave(engine, it))
        {
            self.give_back(engine.redeem(self.need.places));
        }
    }

    #[cold]
    fn give_back<T, M: Meter<T>>(&self, granted: Places<'_, T, M>) {
        drop(HeldPlace::inherit(
            granted,
            M::recharged(M::Tag::default(), self.charge()),
        ));
    }
}
