//! Retrying a failed item, in the place that it still holds.

use core::fmt;

use super::admit::{self, HeldPlace};
use crate::error::{Refused, Rejected};
use crate::meter::{Either, Event, Meter, Metered, Unmetered, either, map_either};
use crate::raw::{Consumer, Engine, Taker};

/// What [`process_or_retry`](crate::WorkQueue::process_or_retry) did.
#[derive(Clone, Debug, Eq, PartialEq)]
#[must_use = "an abandoned item comes back in the outcome, and is lost if that is dropped"]
#[non_exhaustive]
pub enum Outcome<T, E> {
    /// No item was visible.
    Empty,
    /// The closure succeeded.
    Done,
    /// The closure failed, and the strategy kept the item.
    #[non_exhaustive]
    Retried {
        /// The closure's error.
        error: E,
        /// Which attempt failed, from 1.
        attempt: u32,
        /// How many pieces the strategy put back: 1, unless it split the item or disposed of it.
        requeued: usize,
    },
    /// The closure failed, and the strategy gave up.
    #[non_exhaustive]
    Abandoned {
        /// The item, or the part of it that was not put back.
        item: T,
        /// The closure's error.
        error: E,
        /// Which attempt failed, from 1.
        attempt: u32,
        /// How many pieces the strategy put back before it gave up on the rest.
        requeued: usize,
    },
}

/// Decides what becomes of an item whose processing failed.
///
/// ```
/// use permitq::{MpscQueue, Outcome, Rejected, RetryQueue, RetryStrategy, WorkQueue};
///
/// /// Retries server errors for ever, and nothing else.
/// struct ServerErrors;
///
/// impl<T> RetryStrategy<T, u16> for ServerErrors {
///     fn on_failure(&mut self, item: T, status: &u16, _: u32, queue: &mut RetryQueue<'_, T>) -> Result<(), T> {
///         match status {
///             500.. => queue.retry(item).map_err(Rejected::into_inner),
///             _ => Err(item),
///         }
///     }
/// }
///
/// let mut queue = MpscQueue::new(1);
/// queue.try_push("span").unwrap();
/// assert!(matches!(queue.process_or_retry(|_| Err(503), &mut ServerErrors), Outcome::Retried { .. }));
/// assert!(matches!(queue.process_or_retry(|_| Err(400), &mut ServerErrors), Outcome::Abandoned { .. }));
/// ```
pub trait RetryStrategy<T, E> {
    /// Puts `item` back through `queue`, whole or in pieces, or returns it as `Err` to abandon it.
    ///
    /// `attempt` is the number of the attempt that just failed, from 1. It stops at `u32::MAX`.
    fn on_failure(
        &mut self,
        item: T,
        error: &E,
        attempt: u32,
        queue: &mut RetryQueue<'_, T>,
    ) -> Result<(), T>;
}

/// Retries each item a fixed number of times, whatever the error.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct MaxRetries {
    retries: u32,
}

impl MaxRetries {
    /// Makes `retries` retries, so `retries + 1` attempts. `u32::MAX` never gives up.
    ///
    /// ```
    /// # use permitq::{MaxRetries, MpscQueue, Outcome, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// queue.try_push("span").unwrap();
    /// let mut attempts = 0;
    /// while queue.in_use() > 0 {
    ///     let _ = queue.process_or_retry(|_| { attempts += 1; Err(()) }, &mut MaxRetries::new(2));
    /// }
    /// assert_eq!(attempts, 3);
    /// ```
    pub const fn new(retries: u32) -> Self {
        Self { retries }
    }
}

impl<T, E> RetryStrategy<T, E> for MaxRetries {
    fn on_failure(
        &mut self,
        item: T,
        _error: &E,
        attempt: u32,
        queue: &mut RetryQueue<'_, T>,
    ) -> Result<(), T> {
        if attempt > self.retries {
            return Err(item);
        }
        queue.retry(item).map_err(Rejected::into_inner)
    }
}

/// A [`RetryStrategy`]'s way back into the queue. It lives for one call, and can only re-admit.
pub struct RetryQueue<'a, T>(Either<Trial<'a, T, Unmetered>, Trial<'a, T, Metered<T>>>);

impl<T> RetryQueue<'_, T> {
    /// Puts an item at the back of the queue, carrying the failed item's count of attempts.
    ///
    /// The first piece uses the failed item's place, so only `close_and_clear` can refuse it. Later
    /// pieces need places of their own.
    ///
    /// # Errors
    ///
    /// The item comes back, with the reason: [`Closed`](Refused::Closed) after `close_and_clear`, and for
    /// a later piece whatever [`try_push`](crate::WorkQueue::try_push) would say.
    ///
    /// # Examples
    ///
    /// ```
    /// # use permitq::{MpscQueue, Rejected, RetryQueue, RetryStrategy, WorkQueue};
    /// struct Halve;
    ///
    /// impl<E> RetryStrategy<Vec<u8>, E> for Halve {
    ///     fn on_failure(&mut self, mut item: Vec<u8>, _: &E, _: u32, queue: &mut RetryQueue<'_, Vec<u8>>) -> Result<(), Vec<u8>> {
    ///         let back = item.split_off(item.len() / 2);
    ///         if let Err(front) = queue.retry(item) {
    ///             return Err([front.into_inner(), back].concat());
    ///         }
    ///         queue.retry(back).map_err(Rejected::into_inner)
    ///     }
    /// }
    ///
    /// let mut queue = MpscQueue::new(2);
    /// queue.try_push(vec![1, 2, 3, 4]).unwrap();
    /// let _ = queue.process_or_retry(|_| Err("too big"), &mut Halve);
    /// assert_eq!(queue.try_take(), Some(vec![1, 2]));
    /// assert_eq!(queue.try_take(), Some(vec![3, 4]));
    /// ```
    pub fn retry(&mut self, item: T) -> Result<(), Rejected<T>> {
        either!(&mut self.0, trial => trial.retry(item))
    }
}

impl<T> fmt::Debug for RetryQueue<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let requeued = either!(&self.0, trial => trial.requeued);
        f.debug_struct("RetryQueue")
            .field("requeued", &requeued)
            .finish_non_exhaustive()
    }
}

/// The place of an item that is being processed, held until the verdict.
struct Trial<'a, T, M: Meter<T>> {
    held: HeldPlace<'a, T, M>,
    tag: M::Tag,
    attempt: u32,
    requeued: usize,
    /// How the item is counted when the trial ends, even by a panic.
    fate: Event,
}

impl<'a, T, M: Meter<T>> Trial<'a, T, M> {
    #[inline]
    fn take(mut taker: Taker<'a, T, M>) -> Option<(T, Self)> {
        let (((item, tag), failures), place) = taker.take()?;
        taker.engine().meter.dequeued(tag);
        let trial = Self {
            held: HeldPlace::inherit(place, tag),
            tag,
            attempt: failures.saturating_add(1),
            requeued: 0,
            fate: Event::Processed,
        };
        Some((item, trial))
    }

    fn engine(&self) -> &'a Engine<T, M> {
        self.held.engine()
    }

    #[inline]
    fn attempt<E>(&mut self, work: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let result = self.engine().meter.timed(self.tag, work);
        result.inspect_err(|_| self.fate = Event::Abandoned)
    }

    fn retry(&mut self, item: T) -> Result<(), Rejected<T>> {
        let engine = self.engine();
        let size = engine.meter.weigh(&item);
        let cleared = |item| Rejected::new(item, admit::refuse(engine, Refused::Closed));
        if self.requeued == 0 {
            self.held.store(item, size, self.attempt).map_err(cleared)?;
            self.fate = Event::Retried;
        } else {
            match admit::try_reserve(engine, Some(size)) {
                Ok(mut place) => place.store(item, size, self.attempt).map_err(cleared)?,
                Err(reason) => return Err(Rejected::new(item, reason)),
            }
            engine.meter.count(Event::Admitted);
        }
        self.requeued += 1;
        Ok(())
    }
}

impl<T, M: Meter<T>> Drop for Trial<'_, T, M> {
    #[inline]
    fn drop(&mut self) {
        self.engine().meter.count(self.fate);
    }
}

pub(crate) fn process_or_retry<T, E>(
    consumer: &mut Consumer<T>,
    work: impl FnOnce(&mut T) -> Result<(), E>,
    strategy: &mut (impl RetryStrategy<T, E> + ?Sized),
) -> Outcome<T, E> {
    let mut item;
    let mut queue = RetryQueue(map_either!(consumer.taker(), taker => {
        let Some((taken, trial)) = Trial::take(taker) else {
            return Outcome::Empty;
        };
        item = taken;
        trial
    }));
    let Err(error) = either!(&mut queue.0, trial => trial.attempt(|| work(&mut item))) else {
        return Outcome::Done;
    };
    let attempt = either!(&queue.0, trial => trial.attempt);
    let verdict = strategy.on_failure(item, &error, attempt, &mut queue);
    let requeued = either!(&queue.0, trial => trial.requeued);
    match verdict {
        Ok(()) => Outcome::Retried {
            error,
            attempt,
            requeued,
        },
        Err(item) => Outcome::Abandoned {
            item,
            error,
            attempt,
            requeued,
        },
    }
}
