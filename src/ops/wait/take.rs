//! Waiting for one item.

use std::boxed::Box;
use std::iter::FusedIterator;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::coop::cooperate;
use super::watcher::{Wake, Watcher};
use crate::meter::{Meter, either, out_of_line, out_of_line_into};
use crate::ops::consume;
use crate::raw::{Consumer, Engine, Shared, Taker};
use crate::sleep::{Attempt, Ticket, block};
use crate::sync::Arc;
use crate::wake::{Waitable, Want, takers};

/// One call's wait for an item. Its owner must [`cancel`](Self::cancel) it when giving up.
///
/// It sleeps among the takers, but as a watcher if it cannot take turns or is behind a store in flight.
struct TakeWaiter {
    /// A sole consumer has no turn, so any ticket says that it has gone to sleep.
    turn: Option<Ticket>,
    watcher: Watcher,
    /// Whether it may be the only one woken for an item. That needs it to come back, or be cancelled.
    takes_turns: bool,
    has_looked: bool,
}

impl TakeWaiter {
    #[inline]
    fn new(takes_turns: bool) -> Self {
        Self {
            turn: None,
            watcher: Watcher::default(),
            takes_turns,
            has_looked: false,
        }
    }

    /// `None` means that the queue is finished.
    #[inline(always)]
    fn poll<T>(&mut self, consumer: &mut Consumer<T>, waker: &Waker) -> Poll<Option<T>> {
        if let Some(item) = consume::try_take(consumer) {
            self.cancel(consumer.shared());
            return Poll::Ready(Some(item));
        }
        let shared = &**consumer.shared();
        if out_of_line(|| either!(shared.engine(), it => self.sleep_alone(it, waker))) {
            return Poll::Pending;
        }
        out_of_line_into(Poll::Pending, move || {
            let attempt = self.attempt(consumer, Some(waker));
            self.watcher.for_task(consumer.shared(), attempt, waker)
        })
    }

    /// With no waker, it only tries.
    fn attempt<T>(
        &mut self,
        consumer: &mut Consumer<T>,
        waker: Option<&Waker>,
    ) -> Attempt<Option<T>> {
        if let Some(item) = consume::try_take(consumer) {
            self.cancel(consumer.shared());
            return Attempt::Ready(Some(item));
        }
        either!(consumer.taker(), mut taker => self.after_empty(&mut taker, waker))
    }

    /// The common sleep: a sole consumer's, on an open queue that stays empty. Returns whether it was that.
    #[inline(always)]
    fn sleep_alone<T, M: Meter<T>>(&mut self, engine: &Engine<T, M>, waker: &Waker) -> bool {
        if engine.is_multi_consumer() || self.watcher.is_registered() {
            return false;
        }
        self.turn = Some(0);
        let word = takers::sleep_alone(engine, waker);
        engine.deliverable(word) == 0 && !Waitable::is_closed(engine, word)
    }

    /// Follows a take that found nothing.
    fn after_empty<T, M: Meter<T>>(
        &mut self,
        taker: &mut Taker<'_, T, M>,
        waker: Option<&Waker>,
    ) -> Attempt<Option<T>> {
        let engine = taker.engine();
        loop {
            // A thread that is spinning keeps off the counter's cache line, which a producer needs next.
            // It finds the end when it is about to sleep.
            let is_first_look = !mem::replace(&mut self.has_looked, true);
            let looks_for_end = waker.is_some() || is_first_look && engine.may_be_closed();
            if looks_for_end && engine.is_finished() {
                self.leave(engine);
                return Attempt::Ready(None);
            }
            if waker.is_some_and(|waker| self.sleep_alone(engine, waker)) {
                return Attempt::Pending;
            }
            match waker.map_or(Attempt::Pending, |waker| self.sleep(engine, waker)) {
                Attempt::Pending => return Attempt::Pending,
                Attempt::Stalled => return Attempt::Stalled,
                Attempt::Ready(_) => {}
            }
            if let Some(item) = consume::take(taker) {
                self.leave(engine);
                return Attempt::Ready(Some(item));
            }
        }
    }

    /// `Ready` if there may be an item now, or the end.
    fn sleep<T, M: Meter<T>>(&mut self, engine: &Engine<T, M>, waker: &Waker) -> Attempt<Wake> {
        let has_turns = self.takes_turns && engine.is_multi_consumer();
        if has_turns && engine.first_in_flight(engine.load(), 1).is_none() {
            self.watcher.leave(engine);
            self.turn = Some(takers::sleep(engine, self.turn, waker));
            return Attempt::Pending;
        }
        let attempt = self.watcher.attempt_in(engine, Want::items(1), Some(waker));
        if !matches!(attempt, Attempt::Ready(_)) {
            self.leave_turn(engine);
        }
        attempt
    }

    /// Takes back the waker. An item that this waiter was woken for passes to the next.
    #[inline(always)]
    fn cancel<T>(&mut self, shared: &Shared<T>) {
        if self.turn.is_some() || self.watcher.is_registered() {
            either!(shared.engine(), engine => self.leave(engine));
        }
    }

    #[inline(never)]
    fn leave<T, M: Meter<T>>(&mut self, queue: &Engine<T, M>) {
        self.watcher.leave(queue);
        self.leave_turn(queue);
    }

    #[inline(always)]
    fn leave_turn<T, M: Meter<T>>(&mut self, queue: &Engine<T, M>) {
        match self.turn.take() {
            Some(ticket) if queue.is_multi_consumer() => takers::leave(queue, ticket),
            Some(_) => takers::leave_alone(queue),
            None => {}
        }
    }
}

#[inline(always)]
pub(crate) fn take_timeout<T>(consumer: &mut Consumer<T>, timeout: Duration) -> Option<T> {
    consume::try_take(consumer).or_else(|| {
        out_of_line(move || {
            let TakeFuture { consumer, waiter } = &mut TakeFuture::new(consumer);
            block(timeout, |waker| waiter.attempt(consumer, waker)).flatten()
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
            |waker| waiter.poll(consumer, waker),
        )
    }
}

impl<T> Drop for TakeFuture<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.waiter.cancel(self.consumer.shared());
    }
}

/// The wait of [`poll_take`](crate::WorkQueue::poll_take), which lasts from one call to the next. It is made
/// on first use.
pub(crate) struct Poller<T>(Option<Box<Polling<T>>>);

struct Polling<T> {
    shared: Arc<Shared<T>>,
    waiter: TakeWaiter,
}

impl<T> Poller<T> {
    pub(crate) const fn new() -> Self {
        Self(None)
    }

    /// `consumer` is always the same.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        consumer: &mut Consumer<T>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<T>> {
        let polling = self.0.get_or_insert_with(|| {
            // It is not told when its caller stops polling, so it could not pass on a wake-up that was meant
            // for it alone.
            let (shared, waiter) = (Arc::clone(consumer.shared()), TakeWaiter::new(false));
            Box::new(Polling { shared, waiter })
        });
        cooperate(cx, |waker| polling.waiter.poll(consumer, waker))
    }
}

impl<T> Drop for Polling<T> {
    fn drop(&mut self) {
        self.waiter.cancel(&self.shared);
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

/// The same as [`Iter`], and owns its queue handle.
#[must_use = "iterators do nothing unless consumed"]
pub struct IntoIter<T>(Consumer<T>);

impl<T> IntoIter<T> {
    pub(crate) fn new(consumer: Consumer<T>) -> Self {
        Self(consumer)
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        Iter(&mut self.0).next()
    }
}

impl<T> FusedIterator for IntoIter<T> {}

super::opaque_debug!(TakeFuture<'_, T>, Iter<'_, T>, IntoIter<T>);
