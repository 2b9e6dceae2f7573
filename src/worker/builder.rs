//! A worker's settings.

use std::boxed::Box;
use std::fmt;
use std::string::String;
use std::time::Duration;
use std::vec::Vec;

use super::callbacks::{OnFailure, RetryCallbacks};
use super::collector::Collector;
use super::machine::{BatchLimit, FOR_EVER, RetryLimits, RetrySettings, Settings};
use super::outcome::{ExportFailure, WorkerBuildError};
use super::receipt::Tracked;
use super::verdict::VerdictOf;
use crate::raw::Consumer;

/// The most exporters in a pool. The worker's bookkeeping for a batch looks at each of them.
const MAX_POOL_SIZE: usize = 1024;

/// The settings of a [`BatchWorker`](crate::BatchWorker) over items `T`, whose exporter fails with `E`.
///
/// They are checked by the call that starts the worker, such as [`spawn`](Self::spawn) or
/// [`build_async`](Self::build_async). The builder owns the queue, so an error there drops it.
///
/// A duration of zero means no time at all. `Duration::MAX`, or anything from 30 years up, means no limit.
///
/// # When a batch leaves
///
/// Batches leave in queue order, each when an exporter is free and the first of these happens:
///
/// - [`batch_size`](Self::batch_size) items or [`batch_bytes`](Self::batch_bytes) bytes are waiting.
/// - The queue is full or closed.
/// - A flush covers one of its items, or a collector's pass is waiting behind them.
/// - Its oldest item has waited for [`max_delay`](Self::max_delay).
///
/// Its places and bytes go back to the queue before it is exported. A put below the threshold makes no
/// system call, except the first after the worker has gone idle. An idle worker has no timer but its
/// collectors', and uses no processor time.
#[must_use = "a builder does nothing until `spawn` or `build_async`"]
pub struct WorkerBuilder<T, E> {
    pub(super) queue: Consumer<T>,
    pub(super) settings: Settings,
    has_max_delay: bool,
    pub(super) verdict_of: VerdictOf<T>,
    pub(super) collectors: Vec<Collector<T>>,
    pub(super) jitter_seed: Option<u64>,
    pub(super) retry_callbacks: RetryCallbacks<E>,
    pub(super) on_failure: OnFailure<T, E>,
    pub(super) thread_name: String,
}

const DEFAULTS: Settings = Settings {
    lanes: 1,
    is_on_threads: false,
    batch_limit: BatchLimit {
        items: 512,
        bytes: usize::MAX,
    },
    max_delay: Duration::from_secs(1),
    retry: RetrySettings {
        limits: None,
        patience: Duration::from_secs(2 * 60),
        first_backoff: Duration::from_millis(100),
        longest_backoff: Duration::from_secs(5),
    },
    has_hooks: true,
    has_on_failure: false,
    export_timeout: Duration::MAX,
    drop_timeout: Duration::from_secs(5),
    drain_after_timeout: false,
};

const NO_LIMITS: RetryLimits = RetryLimits {
    retries: u32::MAX,
    time: Duration::MAX,
};

impl<T, E> WorkerBuilder<T, E> {
    pub(super) fn new(queue: Consumer<T>) -> Self {
        Self {
            queue,
            settings: DEFAULTS,
            has_max_delay: false,
            verdict_of: None,
            collectors: Vec::new(),
            jitter_seed: None,
            retry_callbacks: RetryCallbacks::default(),
            on_failure: Box::new(|_, _| {}),
            thread_name: "permitq-worker".into(),
        }
    }

    /// The most items in a batch, and how many wake the worker. A full queue wakes it too. The
    /// default is 512.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue, WorkQueue};
    /// let queue = MpscQueue::new(8);
    /// assert_eq!(queue.try_push_batch(1..=3).admitted, 3);
    /// let (sender, batches) = std::sync::mpsc::channel();
    /// drop(BatchWorker::builder(queue).batch_size(2).spawn(move |batch| sender.send(batch.clone())));
    /// assert_eq!(Vec::from_iter(batches), [vec![1, 2], vec![3]]);
    /// ```
    pub fn batch_size(mut self, items: usize) -> Self {
        self.settings.batch_limit.items = items;
        self
    }

    /// The most bytes in a batch, and how many wake the worker. A larger item goes alone.
    ///
    /// Sizes come from the queue's [byte budget](crate::Options::byte_budget), so it needs one.
    ///
    /// A budget of `usize::MAX` gives sizes without a bound. Each item is weighed once, and those of size
    /// zero count only towards [`batch_size`](Self::batch_size).
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue, Options, WorkQueue};
    /// let queue = MpscQueue::with_options(8, Options::<&str>::new().byte_budget(100, |s| s.len())).unwrap();
    /// assert_eq!(queue.try_push_batch(["ab", "cd", "efghij"]).admitted, 3);
    /// let (sender, batches) = std::sync::mpsc::channel();
    /// drop(BatchWorker::builder(queue).batch_bytes(5).spawn(move |batch| sender.send(batch.concat())));
    /// assert_eq!(Vec::from_iter(batches), ["abcd", "efghij"]);
    /// ```
    pub fn batch_bytes(mut self, bytes: usize) -> Self {
        self.settings.batch_limit.bytes = bytes;
        self
    }

    /// The longest that an item waits for its batch to fill. It waits longer only for earlier
    /// batches. The default is one second, or zero with [`receipts`](Self::receipts). `Duration::MAX` waits for ever.
    ///
    /// An item that arrives during an export is timed from the start of that export, so a slow exporter
    /// adds no second delay. One that finds the worker still awake is timed from the last export too,
    /// since telling the worker of it would cost a system call. The worker stays awake for an eighth of
    /// the delay after a full batch, and for all of it after a short one.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let (sender, batches) = std::sync::mpsc::channel();
    /// let worker = BatchWorker::builder(MpscQueue::new(8))
    ///     .max_delay(Duration::from_millis(5))
    ///     .spawn(move |batch| sender.send(batch.clone()))
    ///     .unwrap();
    /// worker.producer().try_push("alone").unwrap();
    /// assert_eq!(batches.recv().unwrap(), ["alone"]);
    /// ```
    pub fn max_delay(mut self, delay: Duration) -> Self {
        (self.settings.max_delay, self.has_max_delay) = (delay, true);
        self
    }

    /// Adds a collector, which reads `source()` every `period`, and once more for each flush and for
    /// the shutdown. `build` makes each element's item, or declines it with `None`.
    ///
    /// As with [`try_put_batch`](crate::Producer::try_put_batch), an element is read only when there
    /// is room for its item. A pass that runs out of room resumes where it stopped, and the next one
    /// begins after it has ended, so `source()` must be finite. The first period starts with the
    /// worker. It must not be zero, and `Duration::MAX` collects only for a flush or the shutdown.
    ///
    /// Passes keep to a fixed grid, and skip the times that they miss. A worker may have several collectors.
    /// On threads they share one of their own, so a slow export delays no pass. Last passes share batches.
    ///
    /// | Case | What happens |
    /// |---|---|
    /// | The queue runs out of places | The pass waits until the items ahead of it have left, then resumes straight into batches, taking turns with the queue. So busy producers cannot starve it, and its items stay in order |
    /// | `shutdown`, a drop, or a close | The worker runs one last pass, though the queue is closed. A flush made after that shares it |
    /// | An outage | The queue fills and the rest of the counts stay in their counters. An unbounded queue never fills |
    /// | The worker is stopped | What has been read goes to `on_failure`. No further element is read |
    /// | The byte budget's size function panics | The item goes as one of no size, and the panic is counted |
    /// | `build` or the source panics | That element, or the rest of the pass, is skipped. A call that waited for the pass returns `CollectorPanicked` |
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    ///
    /// static COUNTERS: [AtomicU64; 100] = [const { AtomicU64::new(1) }; 100];
    ///
    /// let worker = BatchWorker::builder(MpscQueue::new(8))
    ///     .collect_every(Duration::from_secs(10), || &COUNTERS, |counter| {
    ///         Some(counter.swap(0, Relaxed)).filter(|&count| count > 0)
    ///     })
    ///     .spawn(|_counts| Ok::<_, ()>(()))
    ///     .unwrap();
    /// assert_eq!(worker.shutdown(Duration::from_secs(5)).unwrap().exported, 100);
    /// ```
    pub fn collect_every<I>(
        mut self,
        period: Duration,
        mut source: impl FnMut() -> I + Send + 'static,
        build: impl FnMut(I::Item) -> Option<T> + Send + 'static,
    ) -> Self
    where
        I: IntoIterator<IntoIter: Send + 'static>,
    {
        let source = move || source().into_iter();
        self.collectors.push(Collector::new(period, source, build));
        self
    }

    /// How many times a failed batch is tried again before it is given up. `u32::MAX` never gives up. An
    /// attempt that marks an item renews the count. A panic gives the whole batch up at once.
    ///
    /// This or [`retry_for`](Self::retry_for) replaces [the default rule](crate::guide::worker#retries), which
    /// gives nothing up for an outage. Batches then stay whole and, with one exporter, in strict order, as a
    /// sink needs that deduplicates by batch.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::new(8)).retries(1).spawn(|_| Err(503)).unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// assert!(worker.flush(Duration::MAX).is_err());
    /// assert_eq!(worker.report().retries, 1);
    /// ```
    pub fn retries(mut self, retries: u32) -> Self {
        self.settings.retry.limits.get_or_insert(NO_LIMITS).retries = retries;
        self
    }

    /// How long a batch is retried, from the start of its first attempt. It is given up as soon as the
    /// next retry could not start within that time. An attempt that is running is not cut short, and
    /// one that marks an item renews the time. Like [`retries`](Self::retries), it replaces the
    /// default rule.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue, WorkerError};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::new(8))
    ///     .retry_for(Duration::from_millis(200))
    ///     .spawn(|_| Err(503))
    ///     .unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// assert!(matches!(worker.flush(Duration::MAX), Err(WorkerError::Abandoned { .. })));
    /// ```
    pub fn retry_for(mut self, time: Duration) -> Self {
        self.settings.retry.limits.get_or_insert(NO_LIMITS).time = time;
        self
    }

    /// How long [the default rule](crate::guide::worker#retries) retries a batch whole before it searches for a
    /// bad item. The default is two minutes. An item is given up only after it has failed for ten times as long
    /// while others passed. `Duration::MAX` never searches, not even in a shutdown.
    ///
    /// An outage that outlasts it may reorder items, so for quick verdicts prefer [`split_if`](Self::split_if).
    /// It has no effect with [`retries`](Self::retries) or [`retry_for`](Self::retry_for).
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue, WorkQueue};
    /// # use std::time::Duration;
    /// let queue = MpscQueue::new(8);
    /// assert_eq!(queue.try_push_batch(["bad", "good"]).admitted, 2);
    /// let (sender, sent) = std::sync::mpsc::channel();
    /// let _worker = BatchWorker::builder(queue)
    ///     .isolate_after(Duration::from_millis(50))
    /// #   .max_delay(Duration::ZERO)
    /// #   .drop_timeout(Duration::ZERO)
    ///     .spawn(move |rows| if rows.contains(&"bad") { Err(500) } else { sender.send(rows[0]).or(Err(500)) })
    ///     .unwrap();
    /// assert_eq!(sent.recv(), Ok("good"));
    /// ```
    pub fn isolate_after(mut self, patience: Duration) -> Self {
        self.settings.retry.patience = patience;
        self
    }

    /// Makes the pauses and the default rule's choices the same in every run of a test.
    #[doc(hidden)]
    pub fn jitter_seed(mut self, seed: u64) -> Self {
        self.jitter_seed = Some(seed);
        self
    }

    /// The pauses before retries. The step starts at `first` for each batch and doubles up to
    /// `longest`; a pause is a random 50 to 100% of it. The defaults are 100 ms and 5 s. A
    /// [shutdown](crate::BatchWorker::shutdown) shortens them.
    ///
    /// A flush shortens none. Later items wait in the queue meanwhile, unless another exporter of a pool
    /// is free.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::<u8>::new(8))
    ///     .backoff(Duration::from_secs(1), Duration::from_secs(30))
    ///     .spawn(|_| Err(503));
    /// assert!(worker.is_ok());
    /// ```
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.settings.retry.first_backoff = first;
        self.settings.retry.longest_backoff = longest;
        self
    }

    /// Which errors mean that the batch is too large or has a bad item, as a 413 or a constraint violation
    /// does. Such a batch is halved at once, with no pause and no retry spent, and the halves go in order.
    /// An item that fails so alone is given up, and its receipt says [`Rejected`](crate::Delivery::Rejected). It is asked before [`retry_if`](Self::retry_if).
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue, WorkQueue};
    /// let queue = MpscQueue::new(8);
    /// assert_eq!(queue.try_push_batch(1..=4).admitted, 4);
    /// let (sender, sent) = std::sync::mpsc::channel();
    /// drop(BatchWorker::builder(queue).split_if(|status: &u16| *status == 413).spawn(move |batch| {
    ///     if batch.len() > 2 { Err(413) } else { sender.send(batch.clone()).map_err(|_| 500) }
    /// }));
    /// assert_eq!(Vec::from_iter(sent), [[1, 2], [3, 4]]);
    /// ```
    pub fn split_if(mut self, test: impl FnMut(&E) -> bool + Send + 'static) -> Self {
        self.retry_callbacks.split_if = Box::new(test);
        self
    }

    /// Hears of each failed attempt whose items will be tried again, so that an outage can be logged while
    /// it lasts. It runs on the worker, one call at a time. [`WorkerReport::failing`](crate::WorkerReport::failing)
    /// counts the failures in a row.
    ///
    /// ```
    /// # use permitq::{BatchWorker, ExportFailure, MpscQueue};
    /// # use std::time::Duration;
    /// let (log, lines) = std::sync::mpsc::channel();
    /// let worker = BatchWorker::builder(MpscQueue::new(1))
    ///     .on_retry(move |why: &ExportFailure<u16>| _ = log.send(why.to_string()))
    ///     .drop_timeout(Duration::ZERO)
    ///     .spawn(|_| Err(503))
    ///     .unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// assert_eq!(lines.recv().unwrap(), "the export failed: 503");
    /// assert!(worker.report().failing > 0);
    /// ```
    pub fn on_retry(mut self, callback: impl FnMut(&ExportFailure<E>) + Send + 'static) -> Self {
        self.retry_callbacks.on_retry = Box::new(callback);
        self
    }

    /// Which errors are worth a retry. By default all are. After any other, the whole batch is given up, so name
    /// only errors that can never pass: a 401, a 404 or a 429 can. [`split_if`](Self::split_if) saves the good items.
    ///
    /// Write out the type of `test`'s parameter, which is not known until the exporter is.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::new(8))
    ///     .retry_if(|status: &u16| *status != 410) // Gone: the account has been deleted.
    ///     .spawn(|_| Err(410))
    ///     .unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// assert!(worker.flush(Duration::MAX).is_err());
    /// assert_eq!(worker.report().retries, 0);
    /// ```
    pub fn retry_if(mut self, test: impl FnMut(&E) -> bool + Send + 'static) -> Self {
        self.retry_callbacks.retry_if = Box::new(test);
        self
    }

    /// Reads the pause that a server asked for out of an error. It replaces the backoff, with up to a
    /// fifth added as jitter, and lasts at least the first backoff and at most an hour. All of the queue's
    /// batches wait for it, even if this one is given up, and not even a shutdown shortens it.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// struct Throttled {
    ///     retry_after: Option<Duration>,
    /// }
    ///
    /// let worker = BatchWorker::builder(MpscQueue::new(8))
    ///     .retry_after(|error: &Throttled| error.retry_after)
    ///     .spawn(|_| Err(Throttled { retry_after: Some(Duration::from_secs(60)) }))
    ///     .unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// assert!(worker.shutdown(Duration::from_millis(200)).is_err());
    /// assert_eq!(worker.report().retries, 0);
    /// ```
    pub fn retry_after(
        mut self,
        read: impl FnMut(&E) -> Option<Duration> + Send + 'static,
    ) -> Self {
        self.retry_callbacks.retry_after = Box::new(read);
        self
    }

    /// Cancels an async attempt that is still pending after `time`, and retries it like one that
    /// failed. It limits the exporter's hooks too. By default there is no limit.
    ///
    /// A thread cannot be cancelled, so [`spawn`](Self::spawn) and its kin refuse this setting with
    /// [`ExportTimeoutOnThread`](WorkerBuildError::ExportTimeoutOnThread). Give a blocking exporter's
    /// client a timeout instead.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::{future::pending, time::Duration};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let (worker, task) = BatchWorker::builder(MpscQueue::new(8))
    ///     .export_timeout(Duration::from_millis(10))
    ///     .retries(1)
    ///     .build_async(tokio::time::sleep, async |_| pending::<Result<(), ()>>().await)
    ///     .unwrap();
    /// tokio::spawn(task);
    /// worker.producer().try_push("span").unwrap();
    /// assert!(worker.flush_async(pending()).await.is_err());
    /// assert_eq!(worker.report().retries, 1);
    /// # }
    /// ```
    pub fn export_timeout(mut self, time: Duration) -> Self {
        self.settings.export_timeout = time;
        self
    }

    /// Receives the items that are given up or rejected, and why. It also hears, with no items, of a hook that
    /// failed, and of a failure that lost what the exporter had taken. It runs on the worker, one call at a time, before the flush that covers
    /// the batch returns. By default the items are dropped, with a warning in the log. Either way they are counted.
    ///
    /// ```
    /// # use permitq::{BatchWorker, ExportFailure, MpscQueue};
    /// let (sender, failed) = std::sync::mpsc::channel();
    /// let worker = BatchWorker::builder(MpscQueue::new(1))
    ///     .retries(0)
    ///     .on_failure(move |batch, why| sender.send((batch, why)).unwrap())
    ///     .spawn(|_| Err(503))
    ///     .unwrap();
    /// worker.producer().try_push(7).unwrap();
    /// assert!(matches!(failed.recv().unwrap(), (batch, ExportFailure::Error(503)) if batch == [7]));
    /// ```
    pub fn on_failure(
        mut self,
        callback: impl FnMut(Vec<T>, ExportFailure<E>) + Send + 'static,
    ) -> Self {
        (self.on_failure, self.settings.has_on_failure) = (Box::new(callback), true);
        self
    }

    /// The timeout of the shutdown that dropping the handle starts. The default is 5 s.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::<u8>::new(8))
    ///     .drop_timeout(Duration::from_millis(10))
    ///     .spawn(|_| Ok::<_, ()>(()))
    ///     .unwrap();
    /// let _never_filled = worker.producer().try_reserve_owned().unwrap();
    /// drop(worker); // Gives up on the reservation after 10 ms.
    /// ```
    pub fn drop_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drop_timeout = timeout;
        self
    }

    /// Makes a shutdown or a drop that times out only stop waiting. The worker goes on draining for as
    /// long as that takes, or the process lives. By default it stops.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::new(8))
    ///     .drain_after_timeout()
    ///     .spawn(|_| Ok::<_, ()>(()))
    ///     .unwrap();
    /// let slow = worker.producer().try_reserve_owned().unwrap();
    /// assert!(worker.shutdown(Duration::ZERO).is_err());
    /// slow.fill("late");
    /// assert_eq!(worker.shutdown(Duration::MAX).unwrap().exported, 1);
    /// ```
    pub fn drain_after_timeout(mut self) -> Self {
        self.settings.drain_after_timeout = true;
        self
    }

    /// The name of the worker's threads, with which its warnings begin. The default is `permitq-worker`.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// let (sender, threads) = std::sync::mpsc::channel();
    /// let worker = BatchWorker::builder(MpscQueue::new(1))
    ///     .thread_name("span-export")
    ///     .spawn(move |_| sender.send(std::thread::current()))
    ///     .unwrap();
    /// worker.producer().try_push("span").unwrap();
    /// assert_eq!(threads.recv().unwrap().name(), Some("span-export"));
    /// ```
    pub fn thread_name(mut self, name: impl Into<String>) -> Self {
        self.thread_name = name.into();
        self
    }

    pub(super) fn check(&self) -> Result<(), WorkerBuildError> {
        let (batch_limit, retry) = (self.settings.batch_limit, self.settings.retry);
        let is_on_threads = self.settings.is_on_threads;
        let has_budget = self.queue.shared().budget().is_some();
        Err(if is_on_threads && self.thread_name.contains('\0') {
            WorkerBuildError::NulInThreadName
        } else if is_on_threads && self.settings.export_timeout < FOR_EVER {
            WorkerBuildError::ExportTimeoutOnThread
        } else if batch_limit.items == 0 {
            WorkerBuildError::ZeroBatchSize
        } else if batch_limit.bytes == 0 {
            WorkerBuildError::ZeroBatchBytes
        } else if batch_limit.bytes < usize::MAX && !has_budget {
            WorkerBuildError::NoByteBudget
        } else if retry.first_backoff > retry.longest_backoff {
            WorkerBuildError::BackoffAboveLongest
        } else if self.collectors.iter().any(|it| it.period.is_zero()) {
            WorkerBuildError::ZeroPeriod
        } else if !(1..=MAX_POOL_SIZE).contains(&self.settings.lanes) {
            WorkerBuildError::PoolSize
        } else {
            return Ok(());
        })
    }
}

impl<T, E> WorkerBuilder<Tracked<T>, E> {
    /// Settles each item's [`Receipt`](crate::Receipt), with the verdict that the report gives it. It makes the
    /// default [`max_delay`](Self::max_delay) zero, so that batches form only while the exporter is busy.
    /// [`Tracked`] has an example.
    pub fn receipts(mut self) -> Self {
        self.verdict_of = Some(Tracked::verdict);
        if !self.has_max_delay {
            self.settings.max_delay = Duration::ZERO;
        }
        self
    }
}

// It never pins an item.
impl<T, E> Unpin for WorkerBuilder<T, E> {}

impl<T, E> fmt::Debug for WorkerBuilder<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let BatchLimit { items, bytes } = self.settings.batch_limit;
        f.debug_struct("WorkerBuilder")
            .field("batch_size", &items)
            .field("batch_bytes", &(bytes < usize::MAX).then_some(bytes))
            .field("max_delay", &self.settings.max_delay)
            .field("retries", &self.settings.retry.limits.map(|it| it.retries))
            .finish_non_exhaustive()
    }
}
