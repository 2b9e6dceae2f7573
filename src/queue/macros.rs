//! The three queue types differ only in their storage, so these macros give them their calls.

/// The constructors and traits of `$queue`, a struct with one field, `handle`.
macro_rules! queue_type {
    ($queue:ident, $kind:expr) => {
        impl<T> $queue<T> {
            /// The largest capacity that [`new`](Self::new) accepts.
            pub const MAX_CAPACITY: usize = $kind.max_capacity();

            /// Makes a queue with exactly `capacity` places.
            ///
            /// ```
            #[doc = concat!("use permitq::{", stringify!($queue), ", WorkQueue};")]
            ///
            #[doc = concat!("assert_eq!(", stringify!($queue), "::<u8>::new(1000).capacity(), Some(1000));")]
            /// ```
            ///
            /// # Panics
            ///
            /// With the cause, where [`try_new`](Self::try_new) would fail.
            #[must_use]
            #[track_caller]
            pub fn new(capacity: usize) -> Self {
                match Self::try_new(capacity) {
                    Ok(queue) => queue,
                    Err(error) => panic!("{error}"),
                }
            }

            /// Like [`new`](Self::new), but returns an error instead of panicking.
            ///
            /// ```
            #[doc = concat!("assert!(permitq::", stringify!($queue), "::<u8>::try_new(usize::MAX).is_err());")]
            /// ```
            ///
            /// # Errors
            ///
            /// [`Zero`](crate::CapacityError::Zero), [`TooLarge`](crate::CapacityError::TooLarge) above
            /// [`MAX_CAPACITY`](Self::MAX_CAPACITY), or
            /// [`AllocationFailed`](crate::CapacityError::AllocationFailed) if there is no memory for a ring.
            pub fn try_new(capacity: usize) -> Result<Self, $crate::error::CapacityError> {
                Self::with_options(capacity, $crate::queue::Options::new())
            }

            /// Like [`try_new`](Self::try_new), with a byte budget or statistics.
            ///
            /// ```
            #[doc = concat!("use permitq::{", stringify!($queue), ", Options, WorkQueue};")]
            ///
            /// let options = Options::new().byte_budget(4096, String::len);
            #[doc = concat!("let queue = ", stringify!($queue), "::with_options(100, options).unwrap();")]
            /// assert_eq!(queue.byte_budget(), Some(4096));
            /// ```
            ///
            /// # Errors
            ///
            /// As for [`try_new`](Self::try_new), and [`ZeroBudget`](crate::CapacityError::ZeroBudget) or
            /// [`ZeroSampling`](crate::CapacityError::ZeroSampling) for an option of zero.
            pub fn with_options(
                capacity: usize,
                options: $crate::queue::Options<T>,
            ) -> Result<Self, $crate::error::CapacityError> {
                let consumer = Consumer::new($kind, Some(capacity), options.into_meter()?)?;
                Ok(Self { handle: Handle::new(consumer) })
            }
        }

        impl<T> $crate::queue::WorkQueue<T> for $queue<T> {}

        impl<T> $crate::queue::sealed::Admits<T> for $queue<T> {
            #[inline(always)]
            fn permitq_shared(&self, _: Private) -> &$crate::sync::Arc<$crate::raw::Shared<T>> {
                self.handle.consumer.shared()
            }
        }

        impl<T> $crate::queue::sealed::Consumes<T> for $queue<T> {
            #[inline(always)]
            fn permitq_handle(&mut self, _: Private) -> &mut Handle<T> {
                &mut self.handle
            }

            fn permitq_into_handle(self, _: Private) -> Handle<T> {
                self.handle
            }
        }

        #[cfg(feature = "std")]
        impl<T> IntoIterator for $queue<T> {
            type Item = T;
            type IntoIter = $crate::ops::wait::IntoIter<T>;

            /// Blocks for each item, and ends when the queue is finished.
            fn into_iter(self) -> Self::IntoIter {
                $crate::ops::wait::IntoIter::new(self.handle.consumer)
            }
        }

        #[cfg(feature = "std")]
        impl<'a, T> IntoIterator for &'a mut $queue<T> {
            type Item = T;
            type IntoIter = $crate::ops::wait::Iter<'a, T>;

            /// The same as [`iter`](crate::WorkQueue::iter).
            fn into_iter(self) -> Self::IntoIter {
                $crate::queue::WorkQueue::iter(self)
            }
        }

        impl<T> core::fmt::Debug for $queue<T> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.handle.consumer.shared().describe(stringify!($queue), f)
            }
        }
    };
}

/// What a queue gains from allowing several consumers: `Clone`, and drop-oldest admission.
macro_rules! multi_consumer {
    ($queue:ident) => {
        impl<T> $queue<T> {
            /// Like [`try_put`](crate::WorkQueue::try_put), but a full queue makes room by handing its
            /// oldest item to `evicted`. With a byte budget, that may take several items.
            ///
            /// If the oldest item's store is in flight, it waits for that. It needs a queue handle, because
            /// a `Producer` or `Sender` cannot remove items.
            ///
            /// ```
            #[doc = concat!("let queue = permitq::", stringify!($queue), "::new(1);")]
            /// let mut evicted = Vec::new();
            /// for reading in ["old", "new"] {
            ///     queue.try_put_evicting(|| reading, |oldest| evicted.push(oldest)).unwrap();
            /// }
            /// assert_eq!(evicted, ["old"]);
            /// ```
            ///
            /// # Errors
            ///
            /// [`Full`](crate::Refused::Full) if there is still no room and no item to evict, as when every
            /// place is reserved, and [`Closed`](crate::Refused::Closed) once the queue is closed.
            ///
            /// # Panics
            ///
            /// A panic in either closure passes to the caller, and the evicted item's place and bytes go back.
            #[doc(alias = "drop_oldest")]
            pub fn try_put_evicting(
                &self,
                build: impl FnOnce() -> T,
                evicted: impl FnMut(T),
            ) -> Result<(), $crate::error::Refused> {
                let engine = self.handle.consumer.shared().engine();
                $crate::meter::dispatch!(engine, engine => $crate::ops::evict::try_put_evicting(engine, build, evicted))
            }

            /// Like [`try_put_evicting`](Self::try_put_evicting), for an item that is already built.
            ///
            /// ```
            /// # use permitq::WorkQueue;
            #[doc = concat!("let mut queue = permitq::", stringify!($queue), "::new(1);")]
            /// queue.try_push_evicting("old", drop).unwrap();
            /// queue.try_push_evicting("new", drop).unwrap();
            /// assert_eq!(queue.try_take(), Some("new"));
            /// ```
            ///
            /// # Errors
            ///
            /// The item comes back with the reason: [`TooLarge`](crate::Refused::TooLarge) if it is over
            /// the whole byte budget, and otherwise as for [`try_put_evicting`](Self::try_put_evicting).
            #[doc(alias = "force_push")]
            pub fn try_push_evicting(
                &self,
                item: T,
                evicted: impl FnMut(T),
            ) -> Result<(), $crate::error::Rejected<T>> {
                let engine = self.handle.consumer.shared().engine();
                $crate::meter::dispatch!(engine, engine => $crate::ops::evict::try_push_evicting(engine, item, evicted))
            }
        }

        impl<T> Clone for $queue<T> {
            /// Another consumer of the same queue.
            fn clone(&self) -> Self {
                Self { handle: Handle::new(self.handle.consumer.duplicate()) }
            }
        }
    };
}

pub(super) use {multi_consumer, queue_type};
