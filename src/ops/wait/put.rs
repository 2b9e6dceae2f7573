//! Waiting to store an item, built or not.
//!
//! Each call first goes the way of its `try_*` twin, since on a plain queue with a place free that is
//! all there is to do. Otherwise it waits for a reservation, and fills it.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::coop::cooperate;
use super::reserve::ReserveFuture;
use crate::error::{Refused, Rejected};
use crate::meter::{Either, out_of_line};
use crate::raw::{QuickPlace, Shared, push_quickly, push_quickly_from};

/// Hands `build` back if it has to go the long way.
#[inline(always)]
fn put_at_once<T, F: FnOnce() -> T>(shared: &Shared<T>, build: F) -> Result<(), F> {
    let seen = shared.counter().peek();
    let Some(place) = QuickPlace::claim(shared, seen) else {
        return Err(build);
    };
    place.fill(build(), ());
    Ok(())
}

/// Hands `item` back if it has to go the long way.
#[inline(always)]
fn push_at_once<T>(shared: &Shared<T>, item: T) -> Result<(), T> {
    let seen = shared.counter().peek();
    if seen.is_plainly_full() {
        return Err(item);
    }
    push_quickly(shared, seen, item).or_else(|item| {
        out_of_line(move || match shared.engine() {
            Either::Plain(engine) => engine.push(item, ()).map_err(Rejected::into_inner),
            Either::Metered(_) => Err(item),
        })
    })
}

fn reserve_for<'a, T>(shared: &'a Shared<T>, item: &T) -> ReserveFuture<'a, T> {
    ReserveFuture::new(shared, shared.budget().map(|budget| budget.weigh(item)))
}

#[inline(always)]
pub(crate) fn put_timeout<T>(
    shared: &Shared<T>,
    timeout: Duration,
    build: impl FnOnce() -> T,
) -> Result<(), Refused> {
    put_at_once(shared, build).or_else(|build| {
        out_of_line(move || {
            ReserveFuture::new(shared, None)
                .block(timeout)
                .map(|place| place.fill(build()))
        })
    })
}

#[inline(always)]
pub(crate) fn push_timeout<T>(
    shared: &Shared<T>,
    timeout: Duration,
    item: T,
) -> Result<(), Rejected<T>> {
    push_at_once(shared, item).or_else(|item| {
        out_of_line(move || {
            match reserve_for(shared, &item).block(timeout) {
                Ok(place) => place.fill(item),
                Err(reason) => return Err(Rejected::new(item, reason)),
            }
            Ok(())
        })
    })
}

/// The future of [`put_async`](crate::WorkQueue::put_async).
#[must_use = "futures do nothing unless polled"]
pub struct PutFuture<'a, T, F> {
    reserve: ReserveFuture<'a, T>,
    build: Option<F>,
}

// The closure is never pinned.
impl<T, F> Unpin for PutFuture<'_, T, F> {}

impl<'a, T, F: FnOnce() -> T> PutFuture<'a, T, F> {
    #[inline]
    pub(crate) fn new(shared: &'a Shared<T>, build: F) -> Self {
        Self {
            reserve: ReserveFuture::new(shared, None),
            build: Some(build),
        }
    }

    #[inline]
    fn take_build(&mut self) -> F {
        self.build
            .take()
            .expect("`PutFuture` was polled after it completed")
    }

    #[inline(never)]
    fn wait(&mut self, waker: &Waker) -> Poll<Result<(), Refused>> {
        let place = ready!(self.reserve.step(Some(waker)))?;
        place.fill(self.take_build()());
        Poll::Ready(Ok(()))
    }
}

impl<T, F: FnOnce() -> T> Future for PutFuture<'_, T, F> {
    type Output = Result<(), Refused>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        cooperate(
            cx,
            #[inline(always)]
            |waker| {
                if !self.reserve.waiter.is_registered() {
                    match put_at_once(self.reserve.shared, self.take_build()) {
                        Ok(()) => return Poll::Ready(Ok(())),
                        Err(build) => self.build = Some(build),
                    }
                }
                self.wait(waker)
            },
        )
    }
}

/// The future of [`push_async`](crate::WorkQueue::push_async).
#[must_use = "futures do nothing unless polled"]
pub struct PushFuture<'a, T> {
    reserve: ReserveFuture<'a, T>,
    item: Option<T>,
}

// The item is never pinned.
impl<T> Unpin for PushFuture<'_, T> {}

impl<'a, T> PushFuture<'a, T> {
    #[inline]
    pub(crate) fn new(shared: &'a Shared<T>, item: T) -> Self {
        Self {
            reserve: ReserveFuture::new(shared, None),
            item: Some(item),
        }
    }

    /// The item stays in the future until it has a place, so that a large one is not copied about.
    #[inline(never)]
    fn wait(&mut self, waker: &Waker) -> Poll<Result<(), Refused>> {
        let item = self.item.as_ref().expect(POLLED_AGAIN);
        if !self.reserve.waiter.is_registered() {
            self.reserve
                .waiter
                .estimate(self.reserve.shared.budget().map(|it| it.weigh(item)));
        }
        let place = ready!(self.reserve.step(Some(waker)))?;
        place.fill(self.item.take().expect(POLLED_AGAIN));
        Poll::Ready(Ok(()))
    }
}

const POLLED_AGAIN: &str = "`PushFuture` was polled after it completed";

impl<T> Future for PushFuture<'_, T> {
    type Output = Result<(), Rejected<T>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        cooperate(
            cx,
            #[inline(always)]
            |waker| {
                // One that was woken pushes like a newcomer, which is quicker than filling a reservation.
                let ReserveFuture { shared, waiter } = &mut this.reserve;
                if !waiter.has_grant(shared) && push_quickly_from(shared, &mut this.item) {
                    waiter.cancel(shared);
                    return Poll::Ready(Ok(()));
                }
                let result = this.wait(waker);
                result
                    .map_err(|reason| Rejected::new(this.item.take().expect(POLLED_AGAIN), reason))
            },
        )
    }
}

super::opaque_debug!(PutFuture<'_, T, F>, PushFuture<'_, T>);
