//! The owner's side of a worker.

use std::any::{Any, TypeId};
use std::boxed::Box;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::builder::WorkerBuilder;
use super::control::{Control, Request};
use super::driver::Threads;
use super::keyed::Keyed;
use super::machine::Visit;
use super::outcome::{WorkerError, WorkerReport};
#[cfg(feature = "stats")]
use super::stats::WorkerStats;
use crate::queue::sealed::Private;
use crate::queue::{Producer, WorkQueue};
use crate::sync::fork::Origin;

/// A running consumer that exports a queue's items in batches, with flush, shutdown and retries.
///
/// ```
/// use permitq::{Batch, BatchWorker, MpscQueue};
/// use std::time::Duration;
///
/// let worker = BatchWorker::builder(MpscQueue::new(2048))
///     .batch_size(512)
///     .max_delay(Duration::from_secs(1))
///     .spawn(|spans: &mut Batch<String>| {
///         println!("sending {} spans", spans.len());
///         Ok::<_, std::io::Error>(())
///     })?;
///
/// worker.producer().try_put(|| "GET /".to_owned())?;
/// assert_eq!(worker.shutdown(Duration::from_secs(5))?.exported, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Dropping
///
/// Dropping it is a [`shutdown`](Self::shutdown) with the
/// [`drop_timeout`](WorkerBuilder::drop_timeout), 5 s by default.
/// For a worker that is a future, and on one of the worker's own threads, the drop
/// returns at once and the worker keeps the time itself.
///
/// **A worker in a `static` is never dropped.** Call `shutdown` before the process exits, or its
/// waiting items go with it.
///
/// # Forking
///
/// The worker does not run in a forked child. There, its queue is closed, flush and shutdown return
/// [`Forked`](WorkerError::Forked) and a drop returns at once. [`PerProcess`](crate::PerProcess) gives the child its own.
#[must_use = "dropping a worker shuts it down"]
pub struct BatchWorker<T> {
    control: Arc<Control<T>>,
    /// `None` for a worker that is a future.
    threads: Option<Threads>,
    exporter_type: TypeId,
    origin: Origin,
}

impl<T> BatchWorker<T> {
    /// Starts the settings of a worker that consumes `queue`.
    ///
    /// ```
    /// # use permitq::{BatchWorker, LinkedQueue};
    /// let worker = BatchWorker::builder(LinkedQueue::<u8>::unbounded()).spawn(|_| Ok::<_, ()>(()));
    /// assert!(worker.is_ok());
    /// ```
    pub fn builder<E>(queue: impl WorkQueue<T>) -> WorkerBuilder<T, E> {
        WorkerBuilder::new(queue.permitq_into_consumer(Private))
    }

    pub(super) fn new(
        control: Arc<Control<T>>,
        threads: Option<Threads>,
        exporter_type: TypeId,
    ) -> Self {
        Self {
            control,
            threads,
            exporter_type,
            origin: Origin::here(),
        }
    }

    /// A new producer for the worker's queue. Keep it, instead of making one for each item.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// let worker = BatchWorker::builder(MpscQueue::new(8)).spawn(|_| Ok::<_, ()>(())).unwrap();
    /// let producer = worker.producer();
    /// assert!(producer.try_put(|| "span").is_ok());
    /// ```
    pub fn producer(&self) -> Producer<T> {
        Producer::new(&self.control.queue)
    }

    /// Has the worker serve a queue for each key too, with at most `limit` keys at a time. `make_queue` runs
    /// on the thread that first asks for a key, under no lock; if two ask at once, one's queue is dropped unused.
    ///
    /// The worker's own queue stays, for items with no key, and closing it closes every key. Collectors and
    /// [statistics](crate::guide::statistics) of the queue concern only that one. [`Keyed`] has an example.
    pub fn keyed<K, Q>(
        &self,
        limit: usize,
        make_queue: impl Fn(&K) -> Q + Send + Sync + 'static,
    ) -> Keyed<K, T>
    where
        K: Hash + Eq + Send + Sync + 'static,
        Q: WorkQueue<T>,
        T: Send + 'static,
    {
        let make_queue = move |key: &K| make_queue(key).permitq_into_consumer(Private);
        Keyed::new(Arc::clone(&self.control), limit, Box::new(make_queue))
    }

    /// Waits until every item stored before the call has been exported, and each exporter's
    /// [`flush`](crate::Exporter::flush) hook has run. It covers a whole pass of each
    /// [collector](WorkerBuilder::collect_every), begun after the call.
    ///
    /// It needs no place, and later items cannot prolong it. It does not wait for open reservations. With nothing to
    /// export, no collector, and a closure given to `spawn` or `build_async`, it returns at once, even with no time.
    ///
    /// Like `fsync`, it also reports a failure that came before it, and reports it once. Any number of
    /// threads may flush at once, and flushes that overlap each report it.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::new(8)).spawn(|_| Ok::<_, ()>(())).unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// worker.flush(Duration::from_secs(5)).unwrap();
    /// assert_eq!(worker.report().exported, 1);
    /// ```
    ///
    /// # Errors
    ///
    /// [`Abandoned`](WorkerError::Abandoned) if the worker has given up items that no call has yet
    /// reported. [`TimedOut`](WorkerError::TimedOut) if the time runs out: the flush then goes on
    /// unwaited. [`WorkerError`] has the rarer ones.
    pub fn flush(&self, timeout: Duration) -> Result<(), WorkerError> {
        self.block(&Request::new(self.control()?, None), timeout)
    }

    /// Like [`flush`](Self::flush), as a future for any executor. It times out when `timeout`
    /// completes: give the executor's sleep, or [`pending`](std::future::pending) for no limit.
    /// It does nothing until it is polled.
    ///
    /// It also works on a worker that runs on threads.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let worker = BatchWorker::builder(MpscQueue::new(8)).spawn(|_| Ok::<_, ()>(())).unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// worker.flush_async(tokio::time::sleep(Duration::from_secs(5))).await.unwrap();
    /// assert_eq!(worker.report().exported, 1);
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`flush`](Self::flush).
    ///
    /// # Cancel safety
    ///
    /// If it is dropped while waiting, the flush goes on, and the next one reports any losses.
    pub async fn flush_async(&self, timeout: impl Future<Output = ()>) -> Result<(), WorkerError> {
        let request = Request::new(self.control()?, None);
        self.refuse_own_code()?;
        request.race(timeout).await
    }

    /// Closes the queue, and waits until its items, its open reservations and a last pass of each
    /// collector have been exported, and the exporters have been shut down and dropped.
    ///
    /// It ends a backoff that is running, and keeps later ones to a tenth of `timeout`, within 10 ms
    /// and 5 s. It does not shorten a pause that a [server asked for](WorkerBuilder::retry_after).
    ///
    /// The [default rule](crate::guide::worker#retries) searches for a bad item after that tenth too, and saves its
    /// neighbours. The item itself is retried until the time is up, which with no limit is never.
    ///
    /// It may be called again. Closing the queue through a producer also ends the worker once it has drained.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue, WorkerError};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::<u8>::new(8)).spawn(|_| Ok::<_, ()>(())).unwrap();
    /// let _never_filled = worker.producer().try_reserve_owned().unwrap();
    /// let result = worker.shutdown(Duration::from_millis(10));
    /// assert!(matches!(result, Err(WorkerError::TimedOut { report, .. }) if report.reserved == 1));
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`flush`](Self::flush), and [`report`](Self::report) then has the totals.
    ///
    /// If the time runs out, [`TimedOut`](WorkerError::TimedOut) says exactly what was left, and the
    /// worker stops, unless it is to [drain](WorkerBuilder::drain_after_timeout). Only the `held` items
    /// can still be exported, by the attempts in hand. The rest go to
    /// [`on_failure`](WorkerBuilder::on_failure), and the call waits for that. It waits 100 ms for a running
    /// export: **the batch of a blocking exporter that is stuck for longer is not handed over**, and is gone if the
    /// process exits. [`report`](Self::report) shows it as `held`. The call gives up on a call of `on_failure` that outlasts both
    /// 5 s and the [`drop_timeout`](WorkerBuilder::drop_timeout).
    ///
    /// The timeout holds even with an exporter stuck. An async attempt is cancelled once it is pending. A
    /// reservation goes to `on_failure` if it is filled before the worker has ended, and is `lost` if later.
    /// A stopped worker still runs each exporter's last hooks, and cancels async ones that are pending.
    pub fn shutdown(&self, timeout: Duration) -> Result<WorkerReport, WorkerError> {
        let request = Request::new(self.control()?, Some(timeout));
        let result = self.block(&request, timeout);
        if self.must_hand_over(result) {
            request.block_until_handed_over();
        }
        result.map(|()| self.report())
    }

    /// Like [`shutdown`](Self::shutdown), with a `timeout` as for [`flush_async`](Self::flush_async).
    /// It cannot tell how long that is, so it limits backoffs by the
    /// [`drop_timeout`](WorkerBuilder::drop_timeout).
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # futures::executor::block_on(async {
    /// let worker = BatchWorker::builder(MpscQueue::new(8)).spawn(|_| Ok::<_, ()>(())).unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// assert_eq!(worker.shutdown_async(std::future::pending()).await.unwrap().exported, 1);
    /// # });
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`shutdown`](Self::shutdown).
    ///
    /// # Cancel safety
    ///
    /// If it is dropped while waiting, the queue stays closed and the worker goes on draining.
    pub async fn shutdown_async(
        &self,
        timeout: impl Future<Output = ()>,
    ) -> Result<WorkerReport, WorkerError> {
        let control = self.control()?;
        let request = Request::new(control, Some(control.settings.drop_timeout));
        self.refuse_own_code()?;
        let result = request.race(timeout).await;
        if self.must_hand_over(result) {
            request.handed_over().await;
        }
        result.map(|()| self.report())
    }

    /// Has the worker call `visit` on its exporter, or on each of a pool's, between attempts.
    ///
    /// It returns at once. The visit is made before any attempt that begins after the call, and
    /// before a later flush returns. Visits are made in order, and wait without a bound while an
    /// exporter is stuck.
    ///
    /// ```
    /// # use permitq::{Batch, BatchWorker, Exporter, MpscQueue};
    /// # use std::time::Duration;
    /// struct Client {
    ///     token: &'static str,
    /// }
    ///
    /// impl Exporter<u64> for Client {
    ///     type Error = u16;
    ///
    ///     fn export(&mut self, _: &mut Batch<u64>) -> Result<(), u16> {
    ///         if self.token == "fresh" { Ok(()) } else { Err(401) }
    ///     }
    /// }
    ///
    /// let worker = BatchWorker::builder(MpscQueue::new(8)).spawn_pool(2, || Client { token: "stale" })?;
    /// worker.with_exporter(|client: &mut Client| client.token = "fresh")?;
    /// worker.producer().try_push(7)?;
    /// worker.flush(Duration::from_secs(5))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WrongExporter`](WorkerError::WrongExporter) if the exporter is not an `X`,
    /// [`Stopped`](WorkerError::Stopped) if the worker will export nothing more, and
    /// [`Forked`](WorkerError::Forked) in a forked child.
    pub fn with_exporter<X: 'static>(
        &self,
        visit: impl Fn(&mut X) + Send + Sync + 'static,
    ) -> Result<(), WorkerError> {
        let control = self.control()?;
        if self.exporter_type != TypeId::of::<X>() {
            return Err(WorkerError::WrongExporter);
        }
        let visit: Visit = Arc::new(move |exporter: &mut dyn Any| {
            visit(exporter.downcast_mut().expect("the type has been checked"));
        });
        control.tell(|machine| machine.handle_visit(&visit))
    }

    /// Where the items are now. In a forked child every figure is zero.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::new(8))
    ///     .max_delay(Duration::MAX)
    ///     .spawn(|_| Ok::<_, ()>(()))
    ///     .unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// assert_eq!((worker.report().queued, worker.report().exported), (1, 0));
    /// ```
    pub fn report(&self) -> WorkerReport {
        self.control()
            .map(|control| control.update(|state| state.report()))
            .unwrap_or_default()
    }

    /// Reads the queue's [statistics](crate::Options::stats) and the worker's, and starts a new
    /// interval for both. `None` if the queue keeps none, and in a forked child.
    ///
    /// With [`StatsLevel::timed`](crate::StatsLevel::timed), the worker's three distributions take 288 KiB each.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue, Options, StatsLevel};
    /// # use std::time::Duration;
    /// let queue = MpscQueue::with_options(8, Options::new().stats(StatsLevel::timed(1))).unwrap();
    /// let worker = BatchWorker::builder(queue).spawn(|_| Ok::<_, ()>(())).unwrap();
    /// assert_eq!(worker.producer().try_push_batch(0..3).admitted, 3);
    /// worker.flush(Duration::MAX).unwrap();
    /// assert_eq!(worker.read_stats().unwrap().batch_items.unwrap().max, 3);
    /// ```
    #[cfg(feature = "stats")]
    pub fn read_stats(&self) -> Option<WorkerStats> {
        let exports = self.control().ok()?.exports.as_ref();
        let queue = self.producer().read_stats()?;
        Some(WorkerStats::read(queue, self.report(), exports))
    }

    /// In a forked child, any of its locks may be held by a thread that no longer exists.
    fn control(&self) -> Result<&Control<T>, WorkerError> {
        if self.origin.is_inherited() {
            return Err(WorkerError::Forked);
        }
        Ok(&self.control)
    }

    /// The worker's own code would wait for itself.
    fn refuse_own_code(&self) -> Result<(), WorkerError> {
        match self.control.is_running_own_code() {
            true => Err(WorkerError::OwnThread),
            false => Ok(()),
        }
    }

    /// That also covers a waker that one of the worker's threads is calling.
    fn is_on_own_thread(&self) -> bool {
        self.control.is_running_own_code()
            || self.threads.as_ref().is_some_and(Threads::include_current)
    }

    fn block(&self, request: &Request<'_, T>, timeout: Duration) -> Result<(), WorkerError> {
        if self.is_on_own_thread() {
            return Err(WorkerError::OwnThread);
        }
        request.block(timeout)
    }

    /// Whether a shutdown with this `result` has left a stopped worker. If so, its hand-over has begun.
    fn must_hand_over(&self, result: Result<(), WorkerError>) -> bool {
        let must = matches!(result, Err(WorkerError::TimedOut { .. })) && self.control.is_stopped();
        if must {
            self.start_hand_over();
        }
        must
    }

    fn start_hand_over(&self) {
        self.control.tell(|machine| machine.sweep_again());
        // A future needs no help with this, since it cancels its exports.
        if let Some(threads) = &self.threads {
            threads.start_hand_over();
        }
    }
}

impl<T> Drop for BatchWorker<T> {
    fn drop(&mut self) {
        let Ok(control) = self.control() else {
            return;
        };
        let worth_waiting = control.tell(|machine| machine.handle_orphaning());
        let Some(threads) = &self.threads else {
            return;
        };
        if self.is_on_own_thread() {
            return threads.finish_shutdown_unwaited();
        }
        let timeout = control.settings.drop_timeout;
        if worth_waiting {
            let _ = Request::new(control, Some(timeout)).block(timeout);
        }
        if control.is_stopped() {
            self.start_hand_over();
            Request::new(control, Some(timeout)).block_until_handed_over();
        }
    }
}

impl<T> fmt::Debug for BatchWorker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.control.queue.describe("BatchWorker", f)
    }
}
