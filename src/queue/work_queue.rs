//! The trait that every backing implements.

use alloc::vec::Vec;
#[cfg(feature = "std")]
use core::task::{Context, Poll};
#[cfg(feature = "std")]
use core::time::Duration;

use super::calls::admission_calls;
use super::producer::Producer;
use super::sealed::{Consumes, Private};
use super::sender::Sender;
use crate::error::TakeError;
use crate::meter::{dispatch, either};
use crate::ops::consume;
use crate::ops::retry;
use crate::ops::retry::{Outcome, RetryStrategy};
#[cfg(feature = "std")]
use crate::ops::wait::{Iter, TakeFuture, WaitFuture, Wake};
#[cfg(feature = "std")]
use crate::wake::Want;

/// A bounded hand-off that takes a place before it builds the item.
///
/// | To | At once | Blocking | Async |
/// |---|---|---|---|
/// | Take a place, then build | [`try_put`](Self::try_put), [`try_put_if`](Self::try_put_if), [`try_put_sized`](Self::try_put_sized) | [`put`](Self::put), [`put_timeout`](Self::put_timeout) | [`put_async`](Self::put_async) |
/// | Admit a built item | [`try_push`](Self::try_push) | [`push`](Self::push), [`push_timeout`](Self::push_timeout) | [`push_async`](Self::push_async) |
/// | Admit many | [`try_put_batch`](Self::try_put_batch), [`try_push_batch`](Self::try_push_batch), [`try_reserve_many`](Self::try_reserve_many) | | [`reserve_many_async`](Self::reserve_many_async) |
/// | Hold a place, to fill later | [`try_reserve`](Self::try_reserve), [`try_reserve_owned`](Self::try_reserve_owned) | [`reserve`](Self::reserve), [`reserve_timeout`](Self::reserve_timeout) | [`reserve_async`](Self::reserve_async), [`reserve_owned_async`](Self::reserve_owned_async) |
/// | Hold bytes too | [`try_reserve_sized`](Self::try_reserve_sized) | [`reserve_sized_timeout`](Self::reserve_sized_timeout) | [`reserve_sized_async`](Self::reserve_sized_async) |
/// | Take one item | [`try_take`](Self::try_take), [`try_recv`](Self::try_recv), [`process`](Self::process) | [`take`](Self::take), [`take_timeout`](Self::take_timeout), [`recv_timeout`](Self::recv_timeout), [`iter`](Self::iter) | [`take_async`](Self::take_async), [`poll_take`](Self::poll_take), [`into_stream`](#method.into_stream) |
/// | Take many, or wait for them | [`drain_into`](Self::drain_into), [`process_batch`](Self::process_batch) | [`wait`](Self::wait) | [`wait_async`](Self::wait_async) |
/// | Do work that can fail | [`process_or_handle`](Self::process_or_handle), [`process_or_retry`](Self::process_or_retry) | | |
/// | Admit from other threads | [`sender`](Self::sender), [`producer`](Self::producer) | | |
/// | End | [`close`](Self::close), [`clear`](Self::clear), [`close_and_clear`](Self::close_and_clear), [`is_closed`](Self::is_closed), [`is_finished`](Self::is_finished) | | [`closed_async`](Self::closed_async) |
/// | Measure | [`in_use`](Self::in_use), [`capacity`](Self::capacity), [`bytes_in_use`](Self::bytes_in_use), [`byte_budget`](Self::byte_budget), [`read_stats`](#method.read_stats) | | |
///
/// It is implemented by [`MpscQueue`](crate::MpscQueue), [`MpmcQueue`](crate::MpmcQueue) and
/// [`LinkedQueue`](crate::LinkedQueue), and is sealed. Admission takes `&self`, and is also on
/// [`Producer`] and [`Sender`]. Calls that remove items take `&mut self`. It cannot be a `dyn` type: be
/// generic over it, or hand out a `Producer<T>`, which is one type for every backing. Drop-oldest
/// admission is not here, but on the two queues that allow several consumers.
///
/// Dropping the last queue handle does [`close_and_clear`](Self::close_and_clear).
///
/// A panic in a closure, iterator or destructor passes to the caller, and
/// [leaks no place](crate::guide::promises).
pub trait WorkQueue<T>: Consumes<T> {
    admission_calls!(, "let tx = &queue;", "let tx = queue.producer();");

    /// A handle that can only admit, to clone and send to other threads.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// queue.producer().try_push(1).unwrap();
    /// assert_eq!(queue.try_take(), Some(1));
    /// ```
    fn producer(&self) -> Producer<T> {
        Producer::new(self.permitq_shared(Private))
    }

    /// A handle that can only admit, and is counted: dropping the last [`Sender`] closes the queue. So
    /// call this once, and clone the result, as with [`channel`](crate::channel).
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// queue.sender().try_push(1).unwrap();
    /// assert_eq!(queue.try_take(), Some(1));
    /// assert!(queue.is_finished());
    /// ```
    fn sender(&self) -> Sender<T> {
        Sender::new(self.permitq_shared(Private))
    }

    /// Removes the oldest item. `None` means that nothing is visible now: on a ring, an item
    /// [can be hidden](crate::guide::promises#an-item-can-be-hidden) while an earlier producer is in the
    /// middle of its store, even one that this thread has just put.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// queue.try_push(1).unwrap();
    /// assert_eq!((queue.try_take(), queue.try_take()), (Some(1), None));
    /// ```
    #[inline(always)]
    fn try_take(&mut self) -> Option<T> {
        consume::try_take(self.permitq_consumer(Private))
    }

    /// Like [`try_take`](Self::try_take), and says whether an item may yet come.
    ///
    /// ```
    /// # use permitq::{TakeError, WorkQueue};
    /// let (tx, mut rx) = permitq::channel::<u8>(1);
    /// assert_eq!(rx.try_recv(), Err(TakeError::Empty));
    /// drop(tx);
    /// assert_eq!(rx.try_recv(), Err(TakeError::Finished));
    /// ```
    ///
    /// # Errors
    ///
    /// [`Finished`](TakeError::Finished) if the queue [is](Self::is_finished), and otherwise
    /// [`Empty`](TakeError::Empty).
    #[inline]
    fn try_recv(&mut self) -> Result<T, TakeError> {
        self.try_take().ok_or_else(|| why_no_item(self))
    }

    /// Removes the oldest item and runs `work` on it. Its place is free before `work` runs.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// queue.try_push("four").unwrap();
    /// assert_eq!(queue.process(str::len), Some(4));
    /// ```
    #[inline]
    fn process<R>(&mut self, work: impl FnOnce(T) -> R) -> Option<R> {
        dispatch!(self.permitq_consumer(Private).taker(), mut taker => consume::process(&mut taker, work))
    }

    /// Runs `work` on up to `limit` items, removing one at a time. Returns how many.
    ///
    /// Places go back in groups of up to 32, and all of them by the time this returns or unwinds.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(8);
    /// assert_eq!(queue.try_push_batch(1..=5).admitted, 5);
    /// let mut sum = 0;
    /// assert_eq!(queue.process_batch(3, |n| sum += n), 3);
    /// assert_eq!(sum, 6);
    /// ```
    ///
    /// # Panics
    ///
    /// A panic in `work` passes to the caller. The items that it had not reached are still queued.
    #[inline]
    fn process_batch(&mut self, limit: usize, work: impl FnMut(T)) -> usize {
        let taker = self.permitq_consumer(Private).taker();
        dispatch!(taker, mut taker => consume::process_batch(&mut taker, limit, work))
    }

    /// Appends up to `limit` items to `items`. Returns how many.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(8);
    /// assert_eq!(queue.try_push_batch(1..=2).admitted, 2);
    /// let mut items = vec![0];
    /// assert_eq!(queue.drain_into(&mut items, 100), 2);
    /// assert_eq!(items, [0, 1, 2]);
    /// ```
    #[inline]
    fn drain_into(&mut self, items: &mut Vec<T>, limit: usize) -> usize {
        let taker = self.permitq_consumer(Private).taker();
        dispatch!(taker, mut taker => consume::drain_into(&mut taker, items, limit))
    }

    /// Runs `work` on the oldest item, and gives it to `handle` if that fails. Returns whether there
    /// was an item.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// queue.try_push("span").unwrap();
    /// let mut failed = Vec::new();
    /// assert!(queue.process_or_handle(|_| Err(503), |item, error| failed.push((item, error))));
    /// assert_eq!(failed, [("span", 503)]);
    /// ```
    fn process_or_handle<E>(
        &mut self,
        work: impl FnOnce(&mut T) -> Result<(), E>,
        handle: impl FnOnce(T, E),
    ) -> bool {
        let processed = self.process(|mut item| work(&mut item).map_err(|error| (item, error)));
        processed
            .map(|result| result.map_err(|(item, error)| handle(item, error)))
            .is_some()
    }

    /// Runs `work` on the oldest item, and asks `strategy` what to do if that fails.
    ///
    /// The item keeps its place until the verdict, so a retry is not refused by a full or closed
    /// queue. A retried item goes to the back.
    ///
    /// ```
    /// # use permitq::{MaxRetries, MpscQueue, Outcome, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// queue.try_push("span").unwrap();
    /// let mut once = MaxRetries::new(1);
    /// assert!(matches!(queue.process_or_retry(|_| Err(503), &mut once), Outcome::Retried { .. }));
    /// assert!(matches!(
    ///     queue.process_or_retry(|_| Err(503), &mut once),
    ///     Outcome::Abandoned { item: "span", error: 503, .. }
    /// ));
    /// ```
    ///
    /// # Panics
    ///
    /// A panic in `work` or `strategy` passes to the caller. The item is dropped and its place goes back,
    /// unless it had already been put back.
    fn process_or_retry<E>(
        &mut self,
        work: impl FnOnce(&mut T) -> Result<(), E>,
        strategy: &mut (impl RetryStrategy<T, E> + ?Sized),
    ) -> Outcome<T, E> {
        retry::process_or_retry(self.permitq_consumer(Private), work, strategy)
    }

    /// Removes the oldest item, sleeping until there is one. `None` means that the queue
    /// [is finished](Self::is_finished).
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// let producer = queue.producer();
    /// std::thread::spawn(move || {
    ///     producer.try_push(1).unwrap();
    ///     producer.close();
    /// });
    /// assert_eq!((queue.take(), queue.take()), (Some(1), None));
    /// ```
    #[cfg(feature = "std")]
    #[inline]
    fn take(&mut self) -> Option<T> {
        self.take_timeout(Duration::MAX)
    }

    /// Like [`take`](Self::take), but also returns `None` after `timeout`.
    /// [`is_finished`](Self::is_finished) says whether more can come.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// # use std::time::Duration;
    /// let mut queue = MpscQueue::<u8>::new(1);
    /// assert_eq!(queue.take_timeout(Duration::from_millis(1)), None);
    /// assert!(!queue.is_finished());
    /// ```
    #[cfg(feature = "std")]
    #[inline]
    fn take_timeout(&mut self, timeout: Duration) -> Option<T> {
        crate::ops::wait::take_timeout(self.permitq_consumer(Private), timeout)
    }

    /// Like [`take_timeout`](Self::take_timeout), and says whether an item may yet come.
    ///
    /// ```
    /// # use permitq::{TakeError, WorkQueue};
    /// let (_tx, mut rx) = permitq::channel::<u8>(1);
    /// assert_eq!(rx.recv_timeout(std::time::Duration::from_millis(1)), Err(TakeError::Empty));
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`try_recv`](Self::try_recv).
    #[cfg(feature = "std")]
    #[inline]
    fn recv_timeout(&mut self, timeout: Duration) -> Result<T, TakeError> {
        self.take_timeout(timeout).ok_or_else(|| why_no_item(self))
    }

    /// Like [`take_async`](Self::take_async), for a future or a stream that is written by hand. Polling a fresh
    /// `take_async()` each time would never be woken.
    ///
    /// After `Pending`, the latest call's waker is woken by an item or the end, unless this handle has waited
    /// in another call since. It takes no turn, so one that is not polled again holds up no other consumer.
    ///
    /// ```
    /// # use permitq::WorkQueue;
    /// let (tx, mut rx) = permitq::channel(1);
    /// std::thread::spawn(move || tx.push(7));
    /// let item = std::future::poll_fn(|cx| rx.poll_take(cx));
    /// assert_eq!(futures::executor::block_on(item), Some(7));
    /// ```
    #[cfg(feature = "std")]
    #[inline]
    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.permitq_handle(Private).poll_take(cx)
    }

    /// Like [`take`](Self::take), as a future for any executor. [On tokio](crate::guide::waiting#on-tokio),
    /// turn on the feature `tokio`, or a loop that always finds an item never yields.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// # futures::executor::block_on(async {
    /// let mut queue = MpscQueue::new(1);
    /// queue.try_push(1).unwrap();
    /// assert_eq!(queue.take_async().await, Some(1));
    /// # });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped before it is ready, it has removed nothing, and an item that it was woken
    /// for passes to the next sleeper.
    #[cfg(feature = "std")]
    #[inline]
    fn take_async(&mut self) -> TakeFuture<'_, T> {
        TakeFuture::new(self.permitq_consumer(Private))
    }

    /// An iterator that [`take`](Self::take)s each item, and ends when the queue is finished.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// let sender = queue.sender();
    /// std::thread::spawn(move || (0..3).try_for_each(|n| sender.push(n)));
    /// assert_eq!(queue.iter().collect::<Vec<_>>(), [0, 1, 2]);
    /// ```
    #[cfg(feature = "std")]
    fn iter(&mut self) -> Iter<'_, T> {
        Iter::new(self.permitq_consumer(Private))
    }

    /// Sleeps until `at_least` items are stored, or at least one is and the queue is full or closed.
    ///
    /// Puts below the threshold make no system call. The queue is also full while a sleeping producer
    /// needs more room than is free, once a byte budget is spent, or if a call has found too few bytes
    /// free and none have come back since. With several consumers, another may take the items first.
    ///
    /// ```
    /// # use permitq::{MpscQueue, Wake, WorkQueue};
    /// # use std::time::Duration;
    /// let queue = MpscQueue::new(8);
    /// assert_eq!(queue.try_push_batch(0..3).admitted, 3);
    /// assert_eq!(queue.wait(3, Duration::MAX), Wake::Ready);
    /// assert_eq!(queue.wait(4, Duration::from_millis(1)), Wake::TimedOut);
    /// ```
    #[cfg(feature = "std")]
    fn wait(&self, at_least: usize, timeout: Duration) -> Wake {
        self.wait_async(at_least).block(timeout)
    }

    /// Like [`wait`](Self::wait), as a future for any executor. For a timeout, use the executor's.
    ///
    /// ```
    /// # use permitq::{MpscQueue, Wake, WorkQueue};
    /// # futures::executor::block_on(async {
    /// let queue = MpscQueue::<u8>::new(8);
    /// queue.close();
    /// assert_eq!(queue.wait_async(4).await, Wake::Finished);
    /// # });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// The future removes nothing, so dropping it loses nothing.
    #[cfg(feature = "std")]
    fn wait_async(&self, at_least: usize) -> WaitFuture<'_, T> {
        WaitFuture::new(self.permitq_shared(Private), Want::items(at_least))
    }

    /// Turns this handle into a stream of its items, which ends when the queue is finished.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// use futures::StreamExt;
    /// # futures::executor::block_on(async {
    /// let queue = MpscQueue::new(8);
    /// assert_eq!(queue.try_push_batch(0..3).admitted, 3);
    /// queue.close();
    /// assert_eq!(queue.into_stream().collect::<Vec<_>>().await, [0, 1, 2]);
    /// # });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping a `next()` before it is ready loses no item. Dropping the stream drops the handle.
    #[cfg(feature = "stream")]
    fn into_stream(self) -> super::stream::TakeStream<T>
    where
        Self: Sized,
    {
        super::stream::TakeStream::new(self.permitq_into_handle(Private))
    }

    /// Drops the items that were stored on entry, and returns how many. Admission goes on.
    ///
    /// It waits for stores in flight. The linked queue drops as many items as were stored: newer ones, if
    /// other consumers take the old ones first.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(1);
    /// queue.try_push(1).unwrap();
    /// assert_eq!(queue.clear(), 1);
    /// assert!(queue.try_push(2).is_ok());
    /// ```
    ///
    /// # Panics
    ///
    /// A panic in an item's destructor passes to the caller, and the later items are still queued.
    fn clear(&mut self) -> usize {
        either!(self.permitq_consumer(Private).taker(), mut taker => taker.clear())
    }

    /// Closes the queue and drops its items in one step. Returns how many this call dropped.
    ///
    /// No consuming call that starts afterwards delivers an item, and a later `fill` drops its item
    /// at once. It waits for stores in flight, but never for reservations.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut queue = MpscQueue::new(2);
    /// queue.try_push(1).unwrap();
    /// let late = queue.try_reserve_owned().unwrap();
    /// assert_eq!(queue.close_and_clear(), 1);
    /// late.fill(2);
    /// assert_eq!(queue.try_take(), None);
    /// ```
    ///
    /// # Panics
    ///
    /// A panic in an item's destructor passes to the caller, once the other items have been dropped. As
    /// with `Vec`, a second panic aborts.
    #[doc(alias = "shutdown")]
    fn close_and_clear(&mut self) -> usize {
        either!(self.permitq_consumer(Private).taker(), mut taker => taker.close_and_clear())
    }

    /// Whether the queue is closed and every place is back, so that no item can ever arrive.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let queue = MpscQueue::<u8>::new(1);
    /// let reservation = queue.try_reserve().unwrap();
    /// queue.close();
    /// assert!(!queue.is_finished());
    /// drop(reservation);
    /// assert!(queue.is_finished());
    /// ```
    fn is_finished(&self) -> bool {
        self.permitq_shared(Private).is_finished()
    }
}

fn why_no_item<T>(queue: &(impl WorkQueue<T> + ?Sized)) -> TakeError {
    match queue.is_finished() {
        true => TakeError::Finished,
        false => TakeError::Empty,
    }
}
