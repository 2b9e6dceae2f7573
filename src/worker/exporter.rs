//! What a worker exports through.

use super::batch::Batch;

/// Sends batches of `T`, on a thread of the worker's. A closure over `&mut Batch<T>` is one, with hooks
/// that do nothing.
///
/// A hook is never retried. Its error goes to [`on_failure`](crate::WorkerBuilder::on_failure) as
/// [`Hook`](crate::ExportFailure::Hook), and then the flush or shutdown that ran it returns
/// [`HookFailed`](crate::WorkerError::HookFailed).
///
/// Hooks run on the worker, inside the timeout of the call that waits for them.
///
/// ```
/// use permitq::{Batch, BatchWorker, Exporter, MpscQueue};
/// use std::io::{self, BufWriter, Write};
/// use std::time::Duration;
///
/// struct Lines<W: Write>(BufWriter<W>);
///
/// impl<W: Write> Exporter<String> for Lines<W> {
///     type Error = io::Error;
///
///     fn export(&mut self, lines: &mut Batch<String>) -> io::Result<()> {
///         lines.iter().try_for_each(|line| writeln!(self.0, "{line}"))
///     }
///
///     fn flush(&mut self) -> io::Result<()> {
///         self.0.flush()
///     }
/// }
///
/// let worker = BatchWorker::builder(MpscQueue::new(1000))
///     .spawn_exporter(Lines(BufWriter::new(io::stdout())))?;
/// worker.producer().try_put(|| "started".to_owned())?;
/// worker.flush(Duration::from_secs(5))?; // The line has left the buffer.
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Exporter<T> {
    /// Why an export or a hook failed.
    type Error;

    /// Sends a batch, which has its oldest item first and is never empty.
    ///
    /// # Errors
    ///
    /// After an error, the items that are not marked are retried. [`Batch`] has the rules.
    ///
    /// # Panics
    ///
    /// After a panic the batch is halved, in order, and an item that panics alone is given up:
    /// [`on_failure`](crate::WorkerBuilder::on_failure) gets the payload. With [`retries`](crate::WorkerBuilder::retries)
    /// or `retry_for`, the whole batch is given up. With `panic = "abort"` the process ends instead.
    fn export(&mut self, batch: &mut Batch<T>) -> Result<(), Self::Error>;

    /// Pushes out whatever is buffered. It runs for each flush, after this exporter's last batch of
    /// the flushed items, and once more before [`shutdown`](Self::shutdown). Flushes that overlap may
    /// share one call.
    fn flush(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Runs once, after the last batch, just before the exporter is dropped. It also runs in a worker
    /// that has been stopped, though nobody waits for it then.
    fn shutdown(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}

impl<T, E, F: FnMut(&mut Batch<T>) -> Result<(), E>> Exporter<T> for F {
    type Error = E;

    fn export(&mut self, batch: &mut Batch<T>) -> Result<(), E> {
        self(batch)
    }
}

/// An [`Exporter`] for a worker that is a future. An async closure over `&mut Batch<T>` is one.
///
/// ```
/// use permitq::{AsyncExporter, Batch, BatchWorker, MpscQueue};
/// use tokio::sync::mpsc::{Sender, channel, error::SendError};
///
/// struct Forward(Sender<Vec<u64>>);
///
/// impl AsyncExporter<u64> for Forward {
///     type Error = SendError<Vec<u64>>;
///
///     async fn export(&mut self, batch: &mut Batch<u64>) -> Result<(), Self::Error> {
///         self.0.send(batch.clone()).await
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (sender, mut batches) = channel(1);
/// let (worker, task) = BatchWorker::builder(MpscQueue::new(1))
///     .build_async_exporter(tokio::time::sleep, Forward(sender))?;
/// tokio::spawn(task);
/// worker.producer().try_push(7)?;
/// assert_eq!(batches.recv().await, Some(vec![7]));
/// # Ok(())
/// # }
/// ```
///
/// # Cancel safety
///
/// A pending call is cancelled when the worker is stopped, and by
/// [`export_timeout`](crate::WorkerBuilder::export_timeout). The marks that a cancelled export
/// has made still count, and what it has taken is [`lost`](crate::WorkerReport::lost).
///
/// # Which forms are `Send`
///
/// Its futures need not be `Send`, but `tokio::spawn` needs the worker's to be. That is `Send` if the items,
/// the timer, the exporter and its futures are, and the compiler can see it. The error need not be.
///
/// | Exporter | `Send` |
/// |---|---|
/// | An async closure or an `AsyncExporter`, of a known type | Yes, if what it holds across an `await` is |
/// | Either of those around a generic client, whose trait promises a `Send` future | Yes |
/// | A type parameter, bounded by `AsyncFnMut` or `AsyncExporter` | No: Rust cannot yet bound those futures. Return the worker's future, and spawn it where the type is known |
///
/// ```
/// use permitq::{AsyncExporter, Batch, BatchWorker, MpscQueue, WorkerBuildError};
/// use std::io;
/// use tokio::time::sleep;
///
/// trait Client: Clone + Send + 'static {
///     fn post(&mut self, spans: &[u64]) -> impl Future<Output = io::Result<()>> + Send;
/// }
///
/// fn with_a_closure(mut client: impl Client) -> Result<BatchWorker<u64>, WorkerBuildError> {
///     let (worker, task) = BatchWorker::builder(MpscQueue::new(2048))
///         .build_async(sleep, async move |spans| client.post(spans).await)?;
///     tokio::spawn(task);
///     Ok(worker)
/// }
///
/// struct Posting<C>(C);
///
/// impl<C: Client> AsyncExporter<u64> for Posting<C> {
///     type Error = io::Error;
///
///     async fn export(&mut self, spans: &mut Batch<u64>) -> io::Result<()> {
///         self.0.post(spans).await
///     }
/// }
///
/// fn with_a_pool(client: impl Client) -> Result<BatchWorker<u64>, WorkerBuildError> {
///     let (worker, task) = BatchWorker::builder(MpscQueue::new(2048))
///         .build_async_pool(sleep, 8, move || Posting(client.clone()))?;
///     tokio::spawn(task);
///     Ok(worker)
/// }
/// ```
///
/// ```compile_fail
/// use permitq::{AsyncExporter, BatchWorker, MpscQueue};
///
/// fn with_any_exporter(exporter: impl AsyncExporter<u64, Error = ()> + Send + 'static) {
///     let (_worker, task) = BatchWorker::builder(MpscQueue::new(2048))
///         .build_async_exporter(tokio::time::sleep, exporter)
///         .unwrap();
///     tokio::spawn(task); // Nothing says that this exporter's futures are `Send`.
/// }
/// ```
pub trait AsyncExporter<T> {
    /// Why an export or a hook failed.
    type Error;

    /// As [`Exporter::export`].
    fn export(&mut self, batch: &mut Batch<T>) -> impl Future<Output = Result<(), Self::Error>>;

    /// As [`Exporter::flush`].
    fn flush(&mut self) -> impl Future<Output = Result<(), Self::Error>> {
        async { Ok(()) }
    }

    /// As [`Exporter::shutdown`]. It does not run if the worker's future is dropped.
    fn shutdown(&mut self) -> impl Future<Output = Result<(), Self::Error>> {
        async { Ok(()) }
    }
}

impl<T, E, F: AsyncFnMut(&mut Batch<T>) -> Result<(), E>> AsyncExporter<T> for F {
    type Error = E;

    fn export(&mut self, batch: &mut Batch<T>) -> impl Future<Output = Result<(), E>> {
        self(batch)
    }
}

/// Lets a lane run an [`Exporter`], whose calls block the lane's thread instead of being pending.
pub(super) struct Blocking<X>(pub(super) X);

impl<T, X: Exporter<T>> AsyncExporter<T> for Blocking<X> {
    type Error = X::Error;

    async fn export(&mut self, batch: &mut Batch<T>) -> Result<(), X::Error> {
        self.0.export(batch)
    }

    async fn flush(&mut self) -> Result<(), X::Error> {
        self.0.flush()
    }

    async fn shutdown(&mut self) -> Result<(), X::Error> {
        self.0.shutdown()
    }
}
