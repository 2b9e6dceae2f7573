//! Waiting for a reservation.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::coop::cooperate;
use super::room::RoomWaiter;
use crate::error::Refused;
use crate::meter::either;
use crate::ops::admit;
use crate::ops::reserve::{OwnedReservation, Reservation, Reservations};
use crate::raw::Shared;
use crate::sleep::block;
use crate::sync::Arc;

/// The future of [`reserve_async`](crate::WorkQueue::reserve_async).
#[must_use = "futures do nothing unless polled"]
pub struct ReserveFuture<'a, T> {
    pub(super) shared: &'a Shared<T>,
    pub(super) waiter: RoomWaiter,
}

impl<'a, T> ReserveFuture<'a, T> {
    #[inline]
    pub(crate) fn new(shared: &'a Shared<T>, estimate: Option<usize>) -> Self {
        let waiter = RoomWaiter::new(shared, 1, estimate);
        Self { shared, waiter }
    }

    #[inline(always)]
    pub(super) fn step(
        &mut self,
        waker: Option<&Waker>,
    ) -> Poll<Result<Reservation<'a, T>, Refused>> {
        let places = self.waiter.poll(self.shared, waker);
        places.map_ok(|places| Reservation::open(places, self.waiter.charge()))
    }

    pub(crate) fn block(mut self, timeout: Duration) -> Result<Reservation<'a, T>, Refused> {
        block(timeout, |waker| self.step(waker)).unwrap_or_else(|| {
            Err(either!(self.shared.engine(), engine => admit::refuse(engine, Refused::Full)))
        })
    }
}

impl<'a, T> Future for ReserveFuture<'a, T> {
    type Output = Result<Reservation<'a, T>, Refused>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        cooperate(cx, |waker| self.step(Some(waker)))
    }
}

impl<T> Drop for ReserveFuture<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.waiter.cancel(self.shared);
    }
}

/// The future of [`reserve_many_async`](crate::WorkQueue::reserve_many_async).
#[must_use = "futures do nothing unless polled"]
pub struct ReserveManyFuture<'a, T> {
    shared: &'a Shared<T>,
    waiter: RoomWaiter,
}

impl<'a, T> ReserveManyFuture<'a, T> {
    pub(crate) fn new(shared: &'a Shared<T>, count: usize) -> Self {
        let waiter = RoomWaiter::new(shared, count, None);
        Self { shared, waiter }
    }
}

impl<'a, T> Future for ReserveManyFuture<'a, T> {
    type Output = Result<Reservations<'a, T>, Refused>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, waiter } = self.get_mut();
        cooperate(cx, |waker| waiter.poll(shared, Some(waker))).map_ok(Reservations::new)
    }
}

impl<T> Drop for ReserveManyFuture<'_, T> {
    fn drop(&mut self) {
        self.waiter.cancel(self.shared);
    }
}

/// The future of [`reserve_owned_async`](crate::WorkQueue::reserve_owned_async). It borrows nothing.
#[must_use = "futures do nothing unless polled"]
pub struct ReserveOwnedFuture<T> {
    shared: Arc<Shared<T>>,
    waiter: RoomWaiter,
    #[cfg(feature = "worker")]
    _key: Option<crate::sleep::Hold>,
}

impl<T> ReserveOwnedFuture<T> {
    pub(crate) fn new(shared: &Arc<Shared<T>>) -> Self {
        Self {
            shared: Arc::clone(shared),
            #[cfg(feature = "worker")]
            _key: shared.hold_key(),
            waiter: RoomWaiter::new(shared, 1, None),
        }
    }
}

impl<T> Future for ReserveOwnedFuture<T> {
    type Output = Result<OwnedReservation<T>, Refused>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, waiter, .. } = self.get_mut();
        cooperate(cx, |waker| waiter.poll(shared, Some(waker)))
            .map_ok(|place| OwnedReservation::new(shared, place))
    }
}

impl<T> Drop for ReserveOwnedFuture<T> {
    fn drop(&mut self) {
        self.waiter.cancel(&self.shared);
    }
}

super::opaque_debug!(
    ReserveFuture<'_, T>,
    ReserveManyFuture<'_, T>,
    ReserveOwnedFuture<T>
);
