//! What a worker exports through.

use std::vec::Vec;

/// Sends batches of `T`, on a thread of the worker's. A closure over `&mut Vec<T>` is one, with hooks
/// that do nothing.
///
/// A hook is never retried. Its error goes to [`on_failure`](crate::WorkerBuilder::on_failure) as
/// [`Hook`](crate::ExportFailure::Hook), and then the flush or shutdown that ran it returns
/// [`HookFailed`](crate::WorkerError::HookFailed).
///
/// ```
/// use permitq::{BatchWorker, Exporter, MpscQueue};
/// use std::io::{self, BufWriter, Write};
/// use std::time::Duration;
///
/// struct Lines<W: Write>(BufWriter<W>);
///
/// impl<W: Write> Exporter<String> for Lines<W> {
///     type Error = io::Error;
///
///     fn export(&mut self, lines: &mut Vec<String>) -> io::Result<()> {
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
    /// Before it fails, it may remove the items that it did send. They count as exported, and the
    /// retry gets the rest. If it fails and leaves nothing, the items count as
    /// [`lost`](crate::WorkerReport::lost).
    fn export(&mut self, batch: &mut Vec<T>) -> Result<(), Self::Error>;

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

impl<T, E, F: FnMut(&mut Vec<T>) -> Result<(), E>> Exporter<T> for F {
    type Error = E;

    fn export(&mut self, batch: &mut Vec<T>) -> Result<(), E> {
        self(batch)
    }
}

/// An [`Exporter`] for a worker that is a future. An async closure over `&mut Vec<T>` is one.
///
/// Its futures need not be `Send`. The worker's future is `Send` if they are.
///
/// ```
/// use permitq::{AsyncExporter, BatchWorker, MpscQueue};
/// use tokio::sync::mpsc::{Sender, channel, error::SendError};
///
/// struct Forward(Sender<Vec<u64>>);
///
/// impl AsyncExporter<u64> for Forward {
///     type Error = SendError<Vec<u64>>;
///
///     async fn export(&mut self, batch: &mut Vec<u64>) -> Result<(), Self::Error> {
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
/// [`export_timeout`](crate::WorkerBuilder::export_timeout). The items that a cancelled export had
/// moved out of the batch count as [`lost`](crate::WorkerReport::lost), so send from a borrow.
pub trait AsyncExporter<T> {
    /// Why an export or a hook failed.
    type Error;

    /// As [`Exporter::export`].
    fn export(&mut self, batch: &mut Vec<T>) -> impl Future<Output = Result<(), Self::Error>>;

    /// As [`Exporter::flush`].
    fn flush(&mut self) -> impl Future<Output = Result<(), Self::Error>> {
        async { Ok(()) }
    }

    /// As [`Exporter::shutdown`]. It does not run if the worker's future is dropped.
    fn shutdown(&mut self) -> impl Future<Output = Result<(), Self::Error>> {
        async { Ok(()) }
    }
}

impl<T, E, F: AsyncFnMut(&mut Vec<T>) -> Result<(), E>> AsyncExporter<T> for F {
    type Error = E;

    fn export(&mut self, batch: &mut Vec<T>) -> impl Future<Output = Result<(), E>> {
        self(batch)
    }
}

/// Lets a lane run an [`Exporter`], whose calls block the lane's thread instead of being pending.
pub(super) struct Blocking<X>(pub(super) X);

impl<T, X: Exporter<T>> AsyncExporter<T> for Blocking<X> {
    type Error = X::Error;

    async fn export(&mut self, batch: &mut Vec<T>) -> Result<(), X::Error> {
        self.0.export(batch)
    }

    async fn flush(&mut self) -> Result<(), X::Error> {
        self.0.flush()
    }

    async fn shutdown(&mut self) -> Result<(), X::Error> {
        self.0.shutdown()
    }
}
