//! Places held across a caller's own code.

use core::fmt;
use core::iter::FusedIterator;

use super::admit::{self, HeldPlace};
use crate::error::Refused;
use crate::meter::{Either, Meter, Metered, Tag, Unmetered, dispatch, either, map_either};
use crate::raw::{AnyPlaces, OwnedPlaces, Shared};
use crate::sync::Arc;

/// One place in a queue, waiting for its item. Dropping it gives the place back.
///
/// It holds a place but no position, so it delays nobody else's items. Leaking it with
/// `mem::forget` is safe, but the place never returns and the queue never finishes.
#[must_use = "dropping a reservation gives its place back"]
pub struct Reservation<'a, T>(Either<HeldPlace<'a, T, Unmetered>, HeldPlace<'a, T, Metered<T>>>);

impl<'a, T> Reservation<'a, T> {
    #[inline(always)]
    pub(crate) fn try_new(shared: &'a Shared<T>, estimate: Option<usize>) -> Result<Self, Refused> {
        Ok(Self(
            map_either!(shared.engine(), engine => admit::try_reserve(engine, estimate)?),
        ))
    }

    /// One place, with `charged` bytes of any budget.
    #[cfg(feature = "std")]
    #[inline]
    pub(super) fn open(place: AnyPlaces<'a, T>, charged: usize) -> Self {
        Self(map_either!(place, place => HeldPlace::open(place, charged)))
    }

    /// Like [`fill`](Self::fill), without the move. Call it once.
    #[inline(never)]
    pub(super) fn fill_unmoved(&mut self, item: T) {
        either!(&mut self.0, place => place.fill(item));
    }

    /// Like [`fill`](Self::fill), for an item that has been weighed.
    #[cfg(feature = "std")]
    pub(crate) fn fill_weighed(self, item: T, size: usize) {
        either!(self.0, mut place => place.fill_weighed(item, size));
    }

    /// Stores `item`, behind everything stored so far.
    ///
    /// This works after `close`. After `close_and_clear`, the item is dropped at once.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// let reservation = queue.try_reserve().unwrap();
    /// queue.close();
    /// reservation.fill("still welcome");
    /// assert_eq!(queue.try_take(), Some("still welcome"));
    /// ```
    #[inline(always)]
    pub fn fill(self, item: T) {
        dispatch!(self.0, mut place => place.fill(item));
    }
}

/// The reservations of one [`try_reserve_many`](crate::WorkQueue::try_reserve_many). Dropping it
/// gives back those not yet yielded.
#[must_use = "dropping reservations gives their places back"]
pub struct Reservations<'a, T>(AnyPlaces<'a, T>);

impl<'a, T> Reservations<'a, T> {
    #[cfg(feature = "std")]
    pub(super) fn new(places: AnyPlaces<'a, T>) -> Self {
        Self(places)
    }

    pub(crate) fn try_new(shared: &'a Shared<T>, count: usize) -> Result<Self, Refused> {
        Ok(Self(
            map_either!(shared.engine(), engine => admit::try_reserve_many(engine, count)?),
        ))
    }
}

impl<'a, T> Iterator for Reservations<'a, T> {
    type Item = Reservation<'a, T>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Reservation(
            map_either!(&mut self.0, places => HeldPlace::open(places.split_off(1)?, 0)),
        ))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = either!(&self.0, places => places.len());
        (left, Some(left))
    }
}

impl<T> ExactSizeIterator for Reservations<'_, T> {}
impl<T> FusedIterator for Reservations<'_, T> {}

/// A [`Reservation`] that borrows nothing, so it can move to another thread or task.
#[must_use = "dropping a reservation gives its place back"]
pub struct OwnedReservation<T> {
    place: OwnedPlaces<T>,
    /// On a metered queue, what was noted when the place was granted.
    opened: Tag,
    #[cfg(feature = "worker")]
    _key: Option<crate::sleep::Hold>,
}

impl<T> OwnedReservation<T> {
    pub(crate) fn try_new(shared: &Arc<Shared<T>>) -> Result<Self, Refused> {
        Ok(Self::new(shared, Reservations::try_new(shared, 1)?.0))
    }

    pub(super) fn new(shared: &Arc<Shared<T>>, place: AnyPlaces<'_, T>) -> Self {
        Self {
            place: OwnedPlaces::new(shared, place),
            opened: shared
                .meter()
                .map(|meter| meter.open(0))
                .unwrap_or_default(),
            #[cfg(feature = "worker")]
            _key: shared.hold_key(),
        }
    }

    /// Stores `item`, as [`Reservation::fill`] does.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// let reservation = queue.try_reserve_owned().unwrap();
    /// std::thread::spawn(move || reservation.fill(7)).join().unwrap();
    /// assert_eq!(queue.try_take(), Some(7));
    /// ```
    pub fn fill(mut self, item: T) {
        match self.place.take() {
            Either::Plain(place) => HeldPlace::inherit(place, ()).fill(item),
            Either::Metered(place) => HeldPlace::inherit(place, self.opened).fill(item),
        }
    }
}

impl<T> fmt::Debug for Reservation<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Reservations<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservations")
            .field("len", &self.len())
            .finish()
    }
}

impl<T> fmt::Debug for OwnedReservation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedReservation").finish_non_exhaustive()
    }
}
