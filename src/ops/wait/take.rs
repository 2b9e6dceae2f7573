//! Waiting for one item.

use std::iter::FusedIterator;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::coop::cooperate;
use crate::meter::{Meter, either, out_of_line};
use crate::ops::consume;
use crate::raw::{Consumer, Engine, Shared, Taker, Want};
use crate::sleep::{Ticket, block};

/// Where a taker has left its waker.
#[derive(Clone, Copy)]
enum Bed {
    Nowhere,
    Bell,
    Takers(Ticket),
    Watchers(Ticket),
}

/// One call's wait for an item. Its owner must [`cancel`](Self::cancel) it when giving up.
pub(super) struct TakeWaiter {
    bed: Bed,
    /// Whether it may be the only one woken for an item. That needs it to come back, or be cancelled.
    takes_turns: bool,
    has_looked: bool,
}

impl TakeWaiter {
    #[inline]
    pub(super) fn new(takes_turns: bool) -> Self {
        Self {
            bed: Bed::Nowhere,
            takes_turns,
            has_looked: false,
        }
    }

    /// With no waker, it only tries. `None` means that the queue is finished.
    #[inline(always)]
    pub(super) fn poll<T>(
        &mut self,
        consumer: &mut Consumer<T>,
        waker: Option<&Waker>,
    ) -> Poll<Option<T>> {
        if let Some(item) = consume::try_take(consumer) {
            self.cancel(consumer.shared());
            return Poll::Ready(Some(item));
        }
        out_of_line(
            move || either!(consumer.taker(), mut taker => self.poll_empty(&mut taker, waker)),
        )
    }

    /// Follows a take that found nothing.
    fn poll_empty<T, M: Meter<T>>(
        &mut self,
        taker: &mut Taker<'_, T, M>,
        waker: Option<&Waker>,
    ) -> Poll<Option<T>> {
        let engine = taker.engine();
        loop {
            // A thread that is spinning keeps off the counter's cache line, which a producer needs next.
            // It finds the end when it is about to sleep.
            let is_first_look = !mem::replace(&mut self.has_looked, true);
            let looks_for_end = waker.is_some() || is_first_look && engine.may_be_closed();
            if looks_for_end && engine.is_finished() {
                self.leave(engine);
                return Poll::Ready(None);
            }
            if waker.is_none_or(|waker| self.sleep(taker, waker)) {
                return Poll::Pending;
            }
            if let Some(item) = consume::take(taker) {
                self.leave(engine);
                return Poll::Ready(Some(item));
            }
        }
    }

    /// Returns whether `waker` will be called. If not, there may be an item now, or the end.
    fn sleep<T, M: Meter<T>>(&mut self, taker: &mut Taker<'_, T, M>, waker: &Waker) -> bool {
        let engine = taker.engine();
        if let Some(position) = engine.first_in_flight(engine.counter().load(), 1) {
            return !engine.lands_soon(position)
                && self
                    .among_watchers(engine, |ticket| engine.await_store(position, ticket, waker));
        }
        if let Bed::Watchers(_) = self.bed {
            self.leave(engine);
        }
        let turn = if let Bed::Takers(ticket) = self.bed {
            Some(ticket)
        } else {
            None
        };
        if let Some(ticket) = self
            .takes_turns
            .then(|| engine.await_item(turn, waker))
            .flatten()
        {
            self.bed = Bed::Takers(ticket);
            return true;
        }
        let word = match taker.hang_bell(waker) {
            Some(word) => {
                self.bed = Bed::Bell;
                word
            }
            None => self.among_watchers(engine, |ticket| {
                engine.await_items(ticket, waker, Want::items(1))
            }),
        };
        !engine.counter().is_finished(word) && engine.deliverable(word) == 0
    }

    /// Leaves any other bed, and lets `join` put this waiter among the watchers.
    fn among_watchers<T, M: Meter<T>, R>(
        &mut self,
        engine: &Engine<T, M>,
        join: impl FnOnce(&mut Option<Ticket>) -> R,
    ) -> R {
        self.leave(engine);
        let mut ticket = None;
        let result = join(&mut ticket);
        self.bed = ticket.map_or(Bed::Nowhere, Bed::Watchers);
        result
    }

    /// Takes back the waker. An item that this waiter was woken for passes to the next.
    #[inline(always)]
    pub(super) fn cancel<T>(&mut self, shared: &Shared<T>) {
        if !matches!(self.bed, Bed::Nowhere) {
            either!(shared.engine(), engine => self.leave(engine));
        }
    }

    #[inline(never)]
    fn leave<T, M: Meter<T>>(&mut self, engine: &Engine<T, M>) {
        match mem::replace(&mut self.bed, Bed::Nowhere) {
            Bed::Nowhere => {}
            Bed::Bell => engine.take_down_bell(),
            Bed::Takers(ticket) => engine.leave_takers(ticket),
            Bed::Watchers(ticket) => engine.leave_watchers(ticket),
        }
    }
}

#[inline(always)]
pub(crate) fn take_timeout<T>(consumer: &mut Consumer<T>, timeout: Duration) -> Option<T> {
    consume::try_take(consumer).or_else(|| {
        out_of_line(move || {
            let TakeFuture { consumer, waiter } = &mut TakeFuture::new(consumer);
            block(timeout, |waker| waiter.poll(consumer, waker)).flatten()
        })
    })
}

/// The future of [`take_async`](crate::WorkQueue::take_async).
#[must_use = "futures do nothing unless polled"]
pub struct TakeFuture<'a, T> {
    consumer: &'a mut Consumer<T>,
    waiter: TakeWaiter,
}

impl<'a, T> TakeFuture<'a, T> {
    #[inline]
    pub(crate) fn new(consumer: &'a mut Consumer<T>) -> Self {
        let waiter = TakeWaiter::new(true);
        Self { consumer, waiter }
    }
}

impl<T> Future for TakeFuture<'_, T> {
    type Output = Option<T>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { consumer, waiter } = self.get_mut();
        cooperate(
            cx,
            #[inline(always)]
            |waker| waiter.poll(consumer, Some(waker)),
        )
    }
}

impl<T> Drop for TakeFuture<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.waiter.cancel(self.consumer.shared());
    }
}

/// The iterator of [`iter`](crate::WorkQueue::iter). It blocks for each item, and ends when the queue
/// is finished.
#[must_use = "iterators do nothing unless consumed"]
pub struct Iter<'a, T>(&'a mut Consumer<T>);

impl<'a, T> Iter<'a, T> {
    pub(crate) fn new(consumer: &'a mut Consumer<T>) -> Self {
        Self(consumer)
    }
}

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        take_timeout(self.0, Duration::MAX)
    }
}

impl<T> FusedIterator for Iter<'_, T> {}

super::opaque_debug!(TakeFuture<'_, T>, Iter<'_, T>);
