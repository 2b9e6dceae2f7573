//! What a worker tells its owner.

use std::any::Any;
use std::boxed::Box;
use std::{fmt, io};

/// Where a worker's items are, at one moment.
///
/// Each item that the worker has taken is in exactly one of `exported`, `abandoned`, `lost` and `held`.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct WorkerReport {
    /// Items of the batches that succeeded, and those that were [marked as sent](crate::Batch::mark_sent).
    pub exported: u64,
    /// Items that were given up or rejected, and passed to [`on_failure`](crate::WorkerBuilder::on_failure).
    pub abandoned: u64,
    /// Items that the exporter [took](crate::Batch::take_without_retry) in an attempt that did not succeed. They
    /// may or may not have been sent, and `on_failure` never had them. Also reservations that were filled after a
    /// stopped worker had ended.
    pub lost: u64,
    /// Items out of the queue with no verdict yet: being exported, or awaiting an attempt.
    pub held: usize,
    /// Items still in the queue.
    pub queued: usize,
    /// Places in use with no item in them, such as open reservations.
    pub reserved: usize,
    /// Attempts at a batch, other than its first.
    pub retries: u64,
    /// Attempts that have failed since the last that exported anything, summed over the keys. It climbs during an outage.
    pub failing: u64,
    /// Panics in an exporter, a collector, a callback or a destructor.
    pub panics: u64,
}

impl WorkerReport {
    /// What is neither exported nor given up: `held + queued + reserved`.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// let worker = BatchWorker::builder(MpscQueue::<u8>::new(8)).spawn(|_| Ok::<_, ()>(())).unwrap();
    /// let _open = worker.producer().try_reserve_owned().unwrap();
    /// assert_eq!(worker.report().left(), 1);
    /// ```
    pub fn left(&self) -> usize {
        self.held + self.queued + self.reserved
    }
}

/// Why a flush or a shutdown cannot say that everything was exported.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum WorkerError {
    /// The worker got through the items, but gave some up.
    #[error("the worker gave up {items} of its items")]
    #[non_exhaustive]
    Abandoned {
        /// How many were abandoned or lost, since the last flush or shutdown that reported any.
        items: u64,
        /// How many of `items` had been given up before this call. They may be the caller's own: the
        /// worker does not wait for a flush to try an item.
        earlier: u64,
    },
    /// The time ran out.
    #[error("timed out with {} items left", report.left())]
    #[non_exhaustive]
    TimedOut {
        /// Where the items were at that moment.
        report: WorkerReport,
    },
    /// The worker was stopped before its queue finished: a shutdown timed out, its future was
    /// dropped, or an exporter could not be made.
    #[error("the worker was stopped before its queue finished")]
    Stopped,
    /// The call was made in a forked child, where the worker does not run.
    #[error("the worker belongs to the process that this one was forked from")]
    Forked,
    /// The call was made by the worker's own exporter or callback, or would block one of its threads. It took effect, but could not wait.
    #[error("the worker's own thread cannot wait for the worker")]
    OwnThread,
    /// An exporter's `flush` or `shutdown` hook failed, and
    /// [`on_failure`](crate::WorkerBuilder::on_failure) has been told why. If items were given up too,
    /// the next call reports them.
    #[error("an exporter's flush or shutdown hook failed")]
    HookFailed,
    /// A collector panicked in the pass that the call waited for, so some elements were not read. If
    /// items were given up too, the next call reports them.
    #[error("a collector panicked, so its pass was not whole")]
    CollectorPanicked,
    /// [`with_exporter`](crate::BatchWorker::with_exporter) named a type that the exporter is not.
    #[error("the worker's exporter is not of that type")]
    WrongExporter,
}

/// What went wrong, for [`on_failure`](crate::WorkerBuilder::on_failure) and
/// [`on_retry`](crate::WorkerBuilder::on_retry).
#[derive(Debug)]
#[non_exhaustive]
pub enum ExportFailure<E> {
    /// The last attempt returned this error.
    Error(E),
    /// The exporter, `split_if`, `retry_if` or `retry_after` panicked, with this payload.
    Panicked(Box<dyn Any + Send>),
    /// The worker was stopped first. An attempt that it cancelled may have stored the items.
    Stopped,
    /// The last attempt, or a hook, outlasted the
    /// [`export_timeout`](crate::WorkerBuilder::export_timeout).
    TimedOut,
    /// The exporter's `flush` or `shutdown` hook returned this error. No items come with it.
    Hook(E),
    /// The exporter [rejected](crate::Batch::reject) these items.
    Rejected,
}

impl<E: fmt::Display> fmt::Display for ExportFailure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => write!(f, "the export failed: {error}"),
            Self::Panicked(_) => f.write_str("the export panicked"),
            Self::Stopped => f.write_str("the worker was stopped before the export"),
            Self::TimedOut => f.write_str("the export timed out"),
            Self::Rejected => f.write_str("the exporter rejected the items"),
            Self::Hook(error) => write!(f, "the exporter's flush or shutdown failed: {error}"),
        }
    }
}

/// Why a worker could not be started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkerBuildError {
    /// `batch_size` was zero.
    #[error("batch_size must be at least 1, not zero")]
    ZeroBatchSize,
    /// `batch_bytes` was zero.
    #[error("batch_bytes must be at least 1, not zero")]
    ZeroBatchBytes,
    /// `batch_bytes` was set, but the queue does not weigh its items.
    #[error("batch_bytes needs a queue with a byte budget, which may be usize::MAX")]
    NoByteBudget,
    /// The first pause given to `backoff` was longer than the longest.
    #[error("the first backoff must not be longer than the longest")]
    BackoffAboveLongest,
    /// The thread's name contained a NUL byte.
    #[error("thread_name must not contain a NUL byte")]
    NulInThreadName,
    /// The system would not start a thread.
    #[error("could not start the worker's thread")]
    Spawn(#[source] io::Error),
    /// A collector's period was zero.
    #[error("collect_every needs a period above zero")]
    ZeroPeriod,
    /// A pool's size was zero, or above 1024.
    #[error("a pool must have from 1 to 1024 exporters")]
    PoolSize,
    /// `export_timeout` was set for a worker that runs on threads.
    #[error(
        "export_timeout cannot cancel a thread: use an async worker, or time out in the exporter"
    )]
    ExportTimeoutOnThread,
}
