//! The admission calls, written once for both `WorkQueue` and `Producer`.

/// Expands to methods of visibility `$vis`, for a `Self` that implements `Admits<T>`. Each example makes its
/// `tx` with the line `$handle`, or with `$owned` where it must not borrow the queue.
macro_rules! admission_calls {
    ($($vis:ident)?, $handle:literal, $owned:literal) => {
        /// Takes a place, then builds the item. If there is no place, `build` never runs.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Refused, WorkQueue};
        /// let queue = MpscQueue::new(1);
        #[doc = $handle]
        /// let mut count = 7;
        /// tx.try_put(|| std::mem::take(&mut count)).unwrap();
        ///
        /// count = 3;
        /// assert_eq!(tx.try_put(|| std::mem::take(&mut count)), Err(Refused::Full));
        /// assert_eq!(count, 3); // Never read, so not lost.
        /// ```
        ///
        /// # Errors
        ///
        /// [`Full`](crate::Refused::Full) if no place is free, or no byte of a budget, and
        /// [`Closed`](crate::Refused::Closed) once the queue is closed.
        ///
        /// # Panics
        ///
        /// A panic in `build` passes to the caller, and the place goes back.
        #[inline(always)]
        $($vis)? fn try_put(&self, build: impl FnOnce() -> T) -> Result<(), $crate::error::Refused> {
            self.try_put_if(|| Some(build())).map(drop)
        }

        /// Like [`try_put`](Self::try_put), but `build` may decline, which gives the place back.
        ///
        /// ```
        /// # use permitq::{Admission, MpscQueue, WorkQueue};
        /// let queue = MpscQueue::new(1);
        #[doc = $handle]
        /// assert_eq!(tx.try_put_if(|| None), Ok(Admission::Declined));
        /// assert_eq!(tx.try_put_if(|| Some(1)), Ok(Admission::Admitted));
        /// ```
        ///
        /// # Errors
        ///
        /// As for [`try_put`](Self::try_put).
        #[inline(always)]
        $($vis)? fn try_put_if(
            &self,
            build: impl FnOnce() -> Option<T>,
        ) -> Result<$crate::ops::admit::Admission, $crate::error::Refused> {
            $crate::ops::put::try_put_if(self.permitq_shared(Private), build)
        }

        /// Like [`try_put`](Self::try_put), and first takes `estimate` bytes of the
        /// [byte budget](crate::Options::byte_budget). Without a budget, the estimate is ignored.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Options, Refused, WorkQueue};
        /// let queue = MpscQueue::with_options(8, Options::new().byte_budget(100, Vec::len)).unwrap();
        #[doc = $handle]
        /// tx.try_put_sized(80, || vec![0_u8; 60]).unwrap();
        /// assert_eq!(tx.try_put_sized(80, || unreachable!()), Err(Refused::Full));
        /// ```
        ///
        /// # Errors
        ///
        /// As for [`try_reserve_sized`](Self::try_reserve_sized).
        #[inline]
        $($vis)? fn try_put_sized(
            &self,
            estimate: usize,
            build: impl FnOnce() -> T,
        ) -> Result<(), $crate::error::Refused> {
            self.try_reserve_sized(estimate).map(|place| place.fill(build()))
        }

        /// Admits an item that is already built.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::new(1);
        #[doc = $handle]
        /// tx.try_push("first").unwrap();
        /// assert_eq!(tx.try_push("second").unwrap_err().into_inner(), "second");
        /// ```
        ///
        /// # Errors
        ///
        /// The item comes back with the reason: [`Full`](crate::Refused::Full) if there is no room for it,
        /// [`Closed`](crate::Refused::Closed), or [`TooLarge`](crate::Refused::TooLarge) if it is over the
        /// whole byte budget.
        #[inline(always)]
        $($vis)? fn try_push(&self, item: T) -> Result<(), $crate::error::Rejected<T>> {
            $crate::ops::put::try_push(self.permitq_shared(Private), item)
        }

        /// Builds items from `source` until it ends or the queue refuses. An element is taken only
        /// with a place in hand, and `build` may decline it.
        ///
        /// Places are claimed up to 32 at a time, and no more than the source's `size_hint` promises.
        /// A group's items are stored, in source order, once the whole group is built.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::new(2);
        #[doc = $handle]
        /// let mut counters = [4, 0, 2, 9];
        /// let batch = tx.try_put_batch(&mut counters, |counter| {
        ///     Some(std::mem::take(counter)).filter(|&delta| delta > 0)
        /// });
        /// assert_eq!((batch.admitted, batch.declined), (2, 1));
        /// assert_eq!(counters, [0, 0, 0, 9]);
        /// ```
        ///
        /// # Panics
        ///
        /// A panic in `build` or the source passes to the caller. The items already built are stored, and
        /// the other places go back.
        #[inline]
        $($vis)? fn try_put_batch<I: IntoIterator>(
            &self,
            source: I,
            build: impl FnMut(I::Item) -> Option<T>,
        ) -> $crate::ops::batch::BatchAdmission<I::IntoIter> {
            let (shared, source) = (self.permitq_shared(Private), source.into_iter());
            dispatch!(shared.engine(), engine => $crate::ops::batch::try_put_batch(engine, source, build))
        }

        /// Like [`try_put_batch`](Self::try_put_batch), for items that are already built.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::new(2);
        #[doc = $handle]
        /// let mut batch = tx.try_push_batch(["a", "b", "c"]);
        /// assert_eq!((batch.admitted, batch.rest.next()), (2, Some("c")));
        /// ```
        #[inline]
        $($vis)? fn try_push_batch<I: IntoIterator<Item = T>>(
            &self,
            items: I,
        ) -> $crate::ops::batch::BatchAdmission<I::IntoIter> {
            self.try_put_batch(items, Some)
        }

        /// Takes a place to fill later, for work that does not fit in a closure.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let mut queue = MpscQueue::new(1);
        #[doc = $handle]
        /// let reservation = tx.try_reserve().unwrap();
        /// assert!(tx.try_push(1).is_err());
        /// reservation.fill(2);
        /// assert_eq!(queue.try_take(), Some(2));
        /// ```
        ///
        /// # Errors
        ///
        /// As for [`try_put`](Self::try_put).
        #[inline(always)]
        $($vis)? fn try_reserve(&self) -> Result<$crate::ops::reserve::Reservation<'_, T>, $crate::error::Refused> {
            let shared = self.permitq_shared(Private);
            if shared.counter().peek().is_plainly_full() {
                return Err($crate::error::Refused::Full);
            }
            $crate::ops::reserve::Reservation::try_new(shared, None)
        }

        /// Like [`try_reserve`](Self::try_reserve), with `estimate` bytes of the
        /// [byte budget](crate::Options::byte_budget), which `fill` settles.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Options, WorkQueue};
        /// let queue = MpscQueue::with_options(8, Options::new().byte_budget(100, String::len)).unwrap();
        #[doc = $handle]
        /// let reservation = tx.try_reserve_sized(64).unwrap();
        /// assert_eq!(tx.bytes_in_use(), 64);
        /// reservation.fill("short".to_owned());
        /// assert_eq!(tx.bytes_in_use(), 5);
        /// ```
        ///
        /// # Errors
        ///
        /// [`Full`](crate::Refused::Full) if no place is free or the estimate does not fit now,
        /// [`Closed`](crate::Refused::Closed), or [`TooLarge`](crate::Refused::TooLarge) if it is over the
        /// whole budget.
        #[inline]
        $($vis)? fn try_reserve_sized(
            &self,
            estimate: usize,
        ) -> Result<$crate::ops::reserve::Reservation<'_, T>, $crate::error::Refused> {
            $crate::ops::reserve::Reservation::try_new(self.permitq_shared(Private), Some(estimate))
        }

        /// Takes `count` places or none.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Refused, WorkQueue};
        /// let queue = MpscQueue::new(3);
        #[doc = $handle]
        /// for (reservation, part) in tx.try_reserve_many(2).unwrap().zip(["head", "body"]) {
        ///     reservation.fill(part);
        /// }
        /// assert_eq!(tx.try_reserve_many(2).unwrap_err(), Refused::Full);
        /// ```
        ///
        /// # Errors
        ///
        /// [`TooLarge`](crate::Refused::TooLarge) if `count` is above the capacity,
        /// [`Full`](crate::Refused::Full) if fewer places are free, or no byte of a budget, and
        /// [`Closed`](crate::Refused::Closed) once the queue is closed.
        $($vis)? fn try_reserve_many(
            &self,
            count: usize,
        ) -> Result<$crate::ops::reserve::Reservations<'_, T>, $crate::error::Refused> {
            $crate::ops::reserve::Reservations::try_new(self.permitq_shared(Private), count)
        }

        /// Like [`try_reserve`](Self::try_reserve), but the reservation borrows nothing.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let mut queue = MpscQueue::new(1);
        #[doc = $owned]
        /// let reservation = tx.try_reserve_owned().unwrap();
        /// reservation.fill(1);
        /// assert_eq!(queue.try_take(), Some(1));
        /// ```
        ///
        /// # Errors
        ///
        /// As for [`try_put`](Self::try_put).
        $($vis)? fn try_reserve_owned(&self) -> Result<$crate::ops::reserve::OwnedReservation<T>, $crate::error::Refused> {
            $crate::ops::reserve::OwnedReservation::try_new(self.permitq_shared(Private))
        }

        /// Like [`try_put`](Self::try_put), but sleeps while the queue is full.
        ///
        /// Sleepers [take turns](crate::guide::waiting#turns): a call that has not slept may get in
        /// first, but the first in line is passed over at most four times.
        ///
        /// A batch, a drain, a retry and a clear hold places while they run your code, so a `put` from
        /// inside one can wait for ever on a place that its own thread holds.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let mut queue = MpscQueue::new(1);
        #[doc = $owned]
        /// std::thread::spawn(move || (0..3).try_for_each(|n| tx.put(|| n)));
        /// assert_eq!([queue.take(), queue.take(), queue.take()], [Some(0), Some(1), Some(2)]);
        /// ```
        ///
        /// # Errors
        ///
        /// [`Closed`](crate::Refused::Closed) if the queue is closed, or closes meanwhile. `build` is then
        /// dropped with whatever it owns: to get an item back, use [`push`](Self::push).
        ///
        /// [`Full`](crate::Refused::Full) only where a [`BatchWorker`](crate::BatchWorker) could never make
        /// room: inside its own callbacks, or in a forked child.
        #[cfg(feature = "std")]
        #[inline(always)]
        $($vis)? fn put(&self, build: impl FnOnce() -> T) -> Result<(), $crate::error::Refused> {
            self.put_timeout(Duration::MAX, build)
        }

        /// Like [`put`](Self::put), but gives up after `timeout`.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Refused, WorkQueue};
        /// # use std::time::Duration;
        /// let queue = MpscQueue::new(1);
        #[doc = $handle]
        /// assert_eq!(tx.put_timeout(Duration::from_millis(1), || 1), Ok(()));
        /// assert_eq!(tx.put_timeout(Duration::from_millis(1), || 2), Err(Refused::Full));
        /// ```
        ///
        /// # Errors
        ///
        /// [`Full`](crate::Refused::Full) if the time runs out, and otherwise as for [`put`](Self::put).
        #[cfg(feature = "std")]
        #[inline(always)]
        $($vis)? fn put_timeout(
            &self,
            timeout: Duration,
            build: impl FnOnce() -> T,
        ) -> Result<(), $crate::error::Refused> {
            $crate::ops::wait::put_timeout(self.permitq_shared(Private), timeout, build)
        }

        /// Like [`put`](Self::put), as a future for any executor.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// # futures::executor::block_on(async {
        /// let mut queue = MpscQueue::new(1);
        #[doc = $handle]
        /// tx.put_async(|| 1).await.unwrap();
        /// assert_eq!(queue.take_async().await, Some(1));
        /// # });
        /// ```
        ///
        /// # Errors
        ///
        /// As for [`put`](Self::put).
        ///
        /// # Panics
        ///
        /// The future may panic if it is polled again after it was ready.
        ///
        /// # Cancel safety
        ///
        /// If the future is dropped before it is ready, `build` is dropped without having run. No place is
        /// kept, and the call loses its turn.
        #[cfg(feature = "std")]
        #[inline]
        $($vis)? fn put_async<F: FnOnce() -> T>(&self, build: F) -> $crate::ops::wait::PutFuture<'_, T, F> {
            $crate::ops::wait::PutFuture::new(self.permitq_shared(Private), build)
        }

        /// Like [`try_push`](Self::try_push), but sleeps while the queue is full.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::new(1);
        #[doc = $handle]
        /// tx.push("first").unwrap();
        /// tx.close();
        /// assert_eq!(tx.push("late").unwrap_err().into_inner(), "late");
        /// ```
        ///
        /// # Errors
        ///
        /// The item comes back with the reason: [`TooLarge`](crate::Refused::TooLarge) if it is over the
        /// whole byte budget, and otherwise as for [`put`](Self::put).
        #[cfg(feature = "std")]
        #[inline(always)]
        $($vis)? fn push(&self, item: T) -> Result<(), $crate::error::Rejected<T>> {
            self.push_timeout(Duration::MAX, item)
        }

        /// Like [`push`](Self::push), but gives up after `timeout`.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Refused, WorkQueue};
        /// # use std::time::Duration;
        /// let queue = MpscQueue::new(1);
        #[doc = $handle]
        /// tx.push("first").unwrap();
        /// let rejected = tx.push_timeout(Duration::from_millis(1), "second").unwrap_err();
        /// assert_eq!((rejected.reason(), rejected.into_inner()), (Refused::Full, "second"));
        /// ```
        ///
        /// # Errors
        ///
        /// [`Full`](crate::Refused::Full) if the time runs out, and otherwise as for [`push`](Self::push).
        #[cfg(feature = "std")]
        #[inline(always)]
        $($vis)? fn push_timeout(
            &self,
            timeout: Duration,
            item: T,
        ) -> Result<(), $crate::error::Rejected<T>> {
            $crate::ops::wait::push_timeout(self.permitq_shared(Private), timeout, item)
        }

        /// Like [`push`](Self::push), as a future for any executor.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// # futures::executor::block_on(async {
        /// let mut queue = MpscQueue::new(1);
        #[doc = $handle]
        /// tx.push_async(1).await.unwrap();
        /// assert_eq!(queue.take_async().await, Some(1));
        /// # });
        /// ```
        ///
        /// # Errors
        ///
        /// As for [`push`](Self::push).
        ///
        /// # Panics
        ///
        /// The future may panic if it is polled again after it was ready.
        ///
        /// # Cancel safety
        ///
        /// If the future is dropped before it is ready, the item is not stored, and **is dropped with it**.
        /// To keep the item, wait with [`reserve_async`](Self::reserve_async) and fill the reservation.
        #[cfg(feature = "std")]
        #[inline]
        $($vis)? fn push_async(&self, item: T) -> $crate::ops::wait::PushFuture<'_, T> {
            $crate::ops::wait::PushFuture::new(self.permitq_shared(Private), item)
        }

        /// Like [`try_reserve`](Self::try_reserve), but sleeps while the queue is full.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::new(1);
        #[doc = $handle]
        /// tx.reserve().unwrap().fill(1);
        /// assert_eq!(tx.in_use(), 1);
        /// ```
        ///
        /// # Errors
        ///
        /// As for [`put`](Self::put).
        #[cfg(feature = "std")]
        #[inline]
        $($vis)? fn reserve(&self) -> Result<$crate::ops::reserve::Reservation<'_, T>, $crate::error::Refused> {
            self.reserve_timeout(Duration::MAX)
        }

        /// Like [`reserve`](Self::reserve), but gives up after `timeout`.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Refused, WorkQueue};
        /// # use std::time::Duration;
        /// let queue = MpscQueue::<u8>::new(1);
        #[doc = $handle]
        /// let _held = tx.reserve().unwrap();
        /// assert_eq!(tx.reserve_timeout(Duration::from_millis(1)).unwrap_err(), Refused::Full);
        /// ```
        ///
        /// # Errors
        ///
        /// [`Full`](crate::Refused::Full) if the time runs out, and otherwise as for [`put`](Self::put).
        #[cfg(feature = "std")]
        #[inline]
        $($vis)? fn reserve_timeout(
            &self,
            timeout: Duration,
        ) -> Result<$crate::ops::reserve::Reservation<'_, T>, $crate::error::Refused> {
            self.reserve_async().block(timeout)
        }

        /// Like [`reserve`](Self::reserve), as a future for any executor.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// # futures::executor::block_on(async {
        /// let queue = MpscQueue::new(1);
        #[doc = $handle]
        /// let reservation = tx.reserve_async().await.unwrap();
        /// reservation.fill(async { "fetched" }.await);
        /// # });
        /// ```
        ///
        /// # Errors
        ///
        /// As for [`put`](Self::put).
        ///
        /// # Cancel safety
        ///
        /// Dropping the future keeps no place, and loses only its turn.
        #[cfg(feature = "std")]
        #[inline]
        $($vis)? fn reserve_async(&self) -> $crate::ops::wait::ReserveFuture<'_, T> {
            $crate::ops::wait::ReserveFuture::new(self.permitq_shared(Private), None)
        }

        /// Like [`try_reserve_owned`](Self::try_reserve_owned), as a future that waits while the queue
        /// is full. The future borrows nothing either, and does not count as a [`Sender`](crate::Sender).
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let mut queue = MpscQueue::new(1);
        #[doc = $handle]
        /// let future = tx.reserve_owned_async();
        /// std::thread::spawn(|| futures::executor::block_on(future).unwrap().fill(7));
        /// assert_eq!(queue.take(), Some(7));
        /// ```
        ///
        /// # Errors
        ///
        /// As for [`put`](Self::put).
        ///
        /// # Cancel safety
        ///
        /// Dropping the future keeps no place, and loses only its turn.
        #[cfg(feature = "std")]
        $($vis)? fn reserve_owned_async(&self) -> $crate::ops::wait::ReserveOwnedFuture<T> {
            $crate::ops::wait::ReserveOwnedFuture::new(self.permitq_shared(Private))
        }

        /// Like [`try_reserve_many`](Self::try_reserve_many), as a future that waits until `count`
        /// places are free. Single puts cannot starve it: once its turn has come, places are set aside
        /// for it as they come back.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Refused, WorkQueue};
        /// # futures::executor::block_on(async {
        /// let queue = MpscQueue::<u8>::new(3);
        #[doc = $handle]
        /// assert_eq!(tx.reserve_many_async(2).await.unwrap().len(), 2);
        /// assert_eq!(tx.reserve_many_async(4).await.unwrap_err(), Refused::TooLarge);
        /// # });
        /// ```
        ///
        /// # Errors
        ///
        /// [`TooLarge`](crate::Refused::TooLarge) if `count` is above the capacity, and otherwise as for
        /// [`put`](Self::put).
        ///
        /// # Cancel safety
        ///
        /// Dropping the future frees the places that were set aside for it, and loses only its turn.
        #[cfg(feature = "std")]
        $($vis)? fn reserve_many_async(
            &self,
            count: usize,
        ) -> $crate::ops::wait::ReserveManyFuture<'_, T> {
            $crate::ops::wait::ReserveManyFuture::new(self.permitq_shared(Private), count)
        }

        /// Like [`try_reserve_sized`](Self::try_reserve_sized), but sleeps for up to `timeout` until
        /// a place and the bytes are free.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Options, WorkQueue};
        /// # use std::time::Duration;
        /// let queue = MpscQueue::with_options(8, Options::new().byte_budget(100, String::len)).unwrap();
        #[doc = $handle]
        /// tx.reserve_sized_timeout(64, Duration::MAX).unwrap().fill("short".to_owned());
        /// assert_eq!(tx.bytes_in_use(), 5);
        /// ```
        ///
        /// # Errors
        ///
        /// [`TooLarge`](crate::Refused::TooLarge) if the estimate is over the whole budget,
        /// [`Full`](crate::Refused::Full) if the time runs out, and otherwise as for [`put`](Self::put).
        #[cfg(feature = "std")]
        $($vis)? fn reserve_sized_timeout(
            &self,
            estimate: usize,
            timeout: Duration,
        ) -> Result<$crate::ops::reserve::Reservation<'_, T>, $crate::error::Refused> {
            self.reserve_sized_async(estimate).block(timeout)
        }

        /// Like [`reserve_sized_timeout`](Self::reserve_sized_timeout), as a future with no timeout.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Options, Refused, WorkQueue};
        /// # futures::executor::block_on(async {
        /// let queue = MpscQueue::with_options(8, Options::new().byte_budget(100, String::len)).unwrap();
        #[doc = $handle]
        /// assert_eq!(tx.reserve_sized_async(101).await.unwrap_err(), Refused::TooLarge);
        /// # });
        /// ```
        ///
        /// # Errors
        ///
        /// [`TooLarge`](crate::Refused::TooLarge) if the estimate is over the whole budget, and otherwise
        /// as for [`put`](Self::put).
        ///
        /// # Cancel safety
        ///
        /// Dropping the future keeps no place and no bytes, and loses only its turn.
        #[cfg(feature = "std")]
        $($vis)? fn reserve_sized_async(&self, estimate: usize) -> $crate::ops::wait::ReserveFuture<'_, T> {
            $crate::ops::wait::ReserveFuture::new(self.permitq_shared(Private), Some(estimate))
        }

        /// Stops admission for good. Stored items can still be taken, and places already granted
        /// can still be filled and retried.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Refused, WorkQueue};
        /// let mut queue = MpscQueue::new(2);
        #[doc = $handle]
        /// tx.try_push(1).unwrap();
        /// tx.close();
        /// assert_eq!(tx.try_put(|| 2), Err(Refused::Closed));
        /// assert_eq!(queue.try_take(), Some(1));
        /// ```
        $($vis)? fn close(&self) {
            self.permitq_shared(Private).close();
        }

        /// Whether admission has stopped.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::<u8>::new(1);
        #[doc = $owned]
        /// drop(queue);
        /// assert!(tx.is_closed());
        /// ```
        $($vis)? fn is_closed(&self) -> bool {
            self.permitq_shared(Private).is_closed()
        }

        /// A future that is ready once admission has stopped, so that a producer can stop working.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::<u8>::new(1);
        #[doc = $owned]
        /// std::thread::spawn(move || drop(queue));
        /// futures::executor::block_on(tx.closed_async());
        /// assert!(tx.is_closed());
        /// ```
        ///
        /// # Cancel safety
        ///
        /// The future only looks, so dropping it loses nothing.
        #[cfg(feature = "std")]
        $($vis)? fn closed_async(&self) -> $crate::ops::wait::ClosedFuture<'_, T> {
            $crate::ops::wait::ClosedFuture::new(self.permitq_shared(Private))
        }

        /// How many places hold an item, a reservation or an item awaiting its retry verdict, are kept
        /// for a waiting producer, or belong to a running batch or drain. Never above the capacity.
        ///
        /// To be exact it may write to the queue's counter, so keep it off a hot path.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::new(8);
        #[doc = $handle]
        /// tx.try_push(1).unwrap();
        /// let _reservation = tx.try_reserve().unwrap();
        /// assert_eq!(tx.in_use(), 2);
        /// ```
        $($vis)? fn in_use(&self) -> usize {
            self.permitq_shared(Private).in_use()
        }

        /// The exact number of places, or `None` if the queue is unbounded.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::<u8>::new(1000);
        #[doc = $handle]
        /// assert_eq!(tx.capacity(), Some(1000));
        /// ```
        $($vis)? fn capacity(&self) -> Option<usize> {
            self.permitq_shared(Private).capacity()
        }

        /// The bytes charged to items and reservations, or zero without a budget. It is above the
        /// budget while that is [overdrawn](crate::Options::byte_budget).
        ///
        /// ```
        /// # use permitq::{MpscQueue, Options, WorkQueue};
        /// let queue = MpscQueue::with_options(8, Options::new().byte_budget(100, Vec::len)).unwrap();
        #[doc = $handle]
        /// tx.try_push(vec![0_u8; 30]).unwrap();
        /// assert_eq!(tx.bytes_in_use(), 30);
        /// ```
        $($vis)? fn bytes_in_use(&self) -> usize {
            self.permitq_shared(Private).budget().map_or(0, |budget| budget.used())
        }

        /// The [byte budget](crate::Options::byte_budget), if there is one.
        ///
        /// ```
        /// # use permitq::{MpscQueue, WorkQueue};
        /// let queue = MpscQueue::<u8>::new(8);
        #[doc = $handle]
        /// assert_eq!(tx.byte_budget(), None);
        /// ```
        $($vis)? fn byte_budget(&self) -> Option<usize> {
            self.permitq_shared(Private).budget().map(|budget| budget.limit())
        }

        /// Reads the [statistics](crate::Options::stats), if the queue keeps any, and starts a new
        /// interval for the distributions. So have one reader.
        ///
        /// ```
        /// # use permitq::{MpscQueue, Options, StatsLevel, WorkQueue};
        /// let queue = MpscQueue::with_options(1, Options::new().stats(StatsLevel::timed(1))).unwrap();
        #[doc = $handle]
        /// assert!(tx.try_push(1).is_ok() && tx.try_push(2).is_err());
        ///
        /// let stats = tx.read_stats().unwrap();
        /// assert_eq!((stats.counts.admitted, stats.counts.refused_full), (1, 1));
        /// assert_eq!(stats.pending_items.unwrap().max, 1);
        /// assert_eq!(tx.read_stats().unwrap().pending_items, None);
        /// ```
        #[cfg(feature = "stats")]
        $($vis)? fn read_stats(&self) -> Option<$crate::meter::stats::Stats> {
            Some(self.permitq_shared(Private).meter()?.recorder.as_ref()?.read())
        }
    };
}

pub(crate) use admission_calls;
