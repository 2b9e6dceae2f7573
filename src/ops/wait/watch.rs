//! Waiting until a number of items are stored, without removing any.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::coop::cooperate;
use crate::meter::{Meter, either};
use crate::raw::{Engine, Shared, Want};
use crate::sleep::{Ticket, block};

/// Why [`wait`](crate::WorkQueue::wait) returned.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Wake {
    /// Enough items are stored, or at least one is and the queue is full or closed. It also counts as
    /// full while a sleeping producer needs more room than is free.
    Ready,
    /// The time ran out first. Fewer items may be stored.
    TimedOut,
    /// The queue is closed and every place is back: no item can ever arrive.
    Finished,
}

/// One wait for a number of items. Its owner must [`cancel`](Self::cancel) it when giving up.
#[derive(Default)]
pub(crate) struct Watcher {
    ticket: Option<Ticket>,
}

impl Watcher {
    /// With no waker, it only looks. `Ready` means that the items can be taken, and are not in flight.
    pub(crate) fn poll<T>(
        &mut self,
        shared: &Shared<T>,
        want: Want,
        waker: Option<&Waker>,
    ) -> Poll<Wake> {
        let wake = either!(shared.engine(), engine => self.look_or_sleep(engine, want, waker));
        if wake.is_ready() {
            self.cancel(shared);
        }
        wake
    }

    fn look_or_sleep<T, M: Meter<T>>(
        &mut self,
        engine: &Engine<T, M>,
        want: Want,
        waker: Option<&Waker>,
    ) -> Poll<Wake> {
        loop {
            if engine.is_finished() {
                return Poll::Ready(Wake::Finished);
            }
            let word = engine.counter().load();
            let in_flight = engine
                .due(word, want)
                .map(|count| engine.first_in_flight(word, count));
            let asleep = match (in_flight, waker) {
                // Enough are stored, and all of them have landed.
                (Some(None), _) => return Poll::Ready(Wake::Ready),
                (_, None) => true,
                // Enough are stored, but one has yet to land.
                (Some(Some(position)), Some(waker)) => {
                    !engine.lands_soon(position)
                        && engine.await_store(position, &mut self.ticket, waker)
                }
                // Too few are stored.
                (None, Some(waker)) => {
                    let word = engine.await_items(&mut self.ticket, waker, want);
                    !engine.counter().is_finished(word) && engine.due(word, want).is_none()
                }
            };
            if asleep {
                return Poll::Pending;
            }
        }
    }

    /// Leaves the watchers, so that producers stop looking for someone to wake.
    pub(crate) fn cancel<T>(&mut self, shared: &Shared<T>) {
        if let Some(ticket) = self.ticket.take() {
            either!(shared.engine(), engine => engine.leave_watchers(ticket));
        }
    }
}

/// The future of [`wait_async`](crate::WorkQueue::wait_async).
#[must_use = "futures do nothing unless polled"]
pub struct WaitFuture<'a, T> {
    shared: &'a Shared<T>,
    want: Want,
    watcher: Watcher,
}

impl<'a, T> WaitFuture<'a, T> {
    pub(crate) fn new(shared: &'a Shared<T>, want: Want) -> Self {
        Self {
            shared,
            want,
            watcher: Watcher::default(),
        }
    }

    pub(crate) fn block(mut self, timeout: Duration) -> Wake {
        block(timeout, |waker| {
            self.watcher.poll(self.shared, self.want, waker)
        })
        .unwrap_or(Wake::TimedOut)
    }
}

impl<T> Future for WaitFuture<'_, T> {
    type Output = Wake;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self {
            shared,
            want,
            watcher,
        } = self.get_mut();
        cooperate(cx, |waker| watcher.poll(shared, *want, Some(waker)))
    }
}

impl<T> Drop for WaitFuture<'_, T> {
    fn drop(&mut self) {
        self.watcher.cancel(self.shared);
    }
}

impl<T> fmt::Debug for WaitFuture<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitFuture")
            .field("at_least", &self.want.items)
            .finish_non_exhaustive()
    }
}
