//! The owner's side of a worker.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::builder::WorkerBuilder;
use super::control::{Control, Request};
use super::ledger::{Ledger, Stopped, Visit};
use super::outcome::{WorkerError, WorkerReport};
use super::queue::Intake;
#[cfg(feature = "stats")]
use super::stats::WorkerStats;
use super::thread::Threads;
use crate::queue::sealed::Private;
use crate::queue::{Producer, WorkQueue};
use crate::sync::fork::Origin;

/// The least time that a drop allows one call of `on_failure`, before it takes that for stuck.
const ON_FAILURE_PATIENCE: Duration = Duration::from_secs(5);

/// A running consumer that exports a queue's items in batches, with flush, shutdown and retries.
///
/// ```
/// use permitq::{BatchWorker, MpscQueue};
/// use std::time::Duration;
///
/// let worker = BatchWorker::builder(MpscQueue::new(2048))
///     .batch_size(512)
///     .max_delay(Duration::from_secs(1))
///     .spawn(|spans: &mut Vec<String>| {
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
/// [`drop_timeout`](WorkerBuilder::drop_timeout), 5 s by default. If that stops the worker, the drop
/// then waits until [`on_failure`](WorkerBuilder::on_failure) has had every item that is not inside a
/// running export. For a worker that is a future, and on one of the worker's own threads, the drop
/// returns at once and the worker keeps the time itself.
///
/// **A worker in a `static` is never dropped.** Call `shutdown` before the process exits, or its
/// waiting items go with it.
///
/// # Forking
///
/// The worker does not run in a forked child. There, flush and shutdown return
/// [`Forked`](WorkerError::Forked) and a drop returns at once. The child makes a new queue and worker.
#[must_use = "dropping a worker shuts it down"]
pub struct BatchWorker<T> {
    control: Arc<Control<T>>,
    /// `None` for a worker that is a future.
    threads: Option<Threads>,
    /// `None` for a bare closure.
    exporter_type: Option<TypeId>,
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
        WorkerBuilder::new(Intake::new(queue.permitq_into_consumer(Private)))
    }

    pub(super) fn new(
        control: &Arc<Control<T>>,
        threads: Option<Threads>,
        exporter_type: Option<TypeId>,
    ) -> Self {
        Self {
            control: Arc::clone(control),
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
        self.control.queue.producer()
    }

    /// Waits until every item stored before the call has been exported, and each exporter's
    /// [`flush`](crate::Exporter::flush) hook has run. It covers a whole pass of each
    /// [collector](WorkerBuilder::collect_every), begun after the call.
    ///
    /// It needs no place, and later items cannot prolong it. It does not wait for open reservations.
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
        self.block(self.control()?.flush(), timeout)
    }

    /// Like [`flush`](Self::flush), as a future for any executor. It times out when `timeout`
    /// completes: give the executor's sleep, or [`pending`](std::future::pending) for no limit.
    /// It does nothing until it is polled.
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
        self.control()?.flush().race(timeout).await
    }

    /// Closes the queue, and waits until its items, its open reservations and a last pass of each
    /// collector have been exported, and the exporters have been shut down and dropped.
    ///
    /// It ends a backoff that is running, and keeps later ones to a tenth of `timeout`, within 10 ms
    /// and 5 s. It does not shorten a pause that a [server asked for](WorkerBuilder::retry_after).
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
    /// [`on_failure`](WorkerBuilder::on_failure), which a drop or a second shutdown waits for.
    pub fn shutdown(&self, timeout: Duration) -> Result<WorkerReport, WorkerError> {
        let result = self.block(self.control()?.shutdown(timeout), timeout);
        self.conclude_shutdown(result)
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
        let result = control.shutdown(control.drop_timeout).race(timeout).await;
        self.conclude_shutdown(result)
    }

    /// Has the worker call `visit` on its exporter, or on each of a pool's, between attempts.
    ///
    /// It returns at once. The visit is made before any attempt that begins after the call, and
    /// before a later flush returns. Visits are made in order, and wait without a bound while an
    /// exporter is stuck.
    ///
    /// ```
    /// # use permitq::{BatchWorker, Exporter, MpscQueue};
    /// # use std::time::Duration;
    /// struct Client {
    ///     token: &'static str,
    /// }
    ///
    /// impl Exporter<u64> for Client {
    ///     type Error = u16;
    ///
    ///     fn export(&mut self, _: &mut Vec<u64>) -> Result<(), u16> {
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
        if self.exporter_type != Some(TypeId::of::<X>()) {
            return Err(WorkerError::WrongExporter);
        }
        let visit: Visit = Arc::new(move |exporter: &mut dyn Any| {
            visit(exporter.downcast_mut().expect("the type has been checked"));
        });
        let asked = control.update(|ledger| ledger.ask_for_visit(&visit));
        asked.map_err(|Stopped| WorkerError::Stopped)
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
            .map(|control| control.update(|ledger| control.report(ledger)))
            .unwrap_or_default()
    }

    /// Reads the queue's [statistics](crate::Options::stats) and the worker's, and starts a new
    /// interval for both. `None` if the queue keeps none, and in a forked child.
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

    fn block(&self, request: Request<'_, T>, timeout: Duration) -> Result<(), WorkerError> {
        if self.threads.as_ref().is_some_and(Threads::include_current) {
            return Err(WorkerError::OwnThread);
        }
        request.block(timeout)
    }

    fn conclude_shutdown(
        &self,
        result: Result<(), WorkerError>,
    ) -> Result<WorkerReport, WorkerError> {
        if result.is_err() {
            self.hand_over_if_stopped();
        }
        result.map(|()| self.report())
    }

    /// A future needs no help with this, since it cancels its exports.
    fn hand_over_if_stopped(&self) {
        if let Some(threads) = &self.threads {
            if self.control.update(Ledger::begin_hand_over) {
                threads.start_hand_over();
            }
        }
    }

    /// Waits for as long as `on_failure` keeps taking items.
    fn await_hand_over(&self) {
        let patience = self.control.drop_timeout.max(ON_FAILURE_PATIENCE);
        let given_up = || self.control.update(|ledger| ledger.given_up());
        loop {
            let before = given_up();
            if self.control.wait_until(patience, Ledger::is_handed_over) || given_up() == before {
                return;
            }
        }
    }
}

impl<T> Drop for BatchWorker<T> {
    fn drop(&mut self) {
        let Ok(control) = self.control() else {
            // This takes no lock, and makes the inherited producers refuse.
            return self.control.queue.close();
        };
        let worth_waiting = control.orphan();
        if self.threads.as_ref().is_none_or(Threads::include_current) {
            return;
        }
        if worth_waiting {
            let _ = self.shutdown(control.drop_timeout);
        }
        if control.is_stopped() {
            self.hand_over_if_stopped();
            self.await_hand_over();
        }
    }
}

impl<T> fmt::Debug for BatchWorker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.control.queue.describe("BatchWorker", f)
    }
}
