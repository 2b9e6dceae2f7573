//! Starting a worker: on threads or as a future, with a closure, one exporter or a pool.

use std::any::TypeId;
use std::boxed::Box;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;
use std::vec::Vec;

use super::batch::Batch;
use super::builder::WorkerBuilder;
use super::callbacks::Callbacks;
use super::collector::Parts;
use super::control::{Clock, Control};
use super::driver::{self, Deadlines, Threads};
use super::exporter::{AsyncExporter, Blocking, Exporter};
use super::handle::BatchWorker;
use super::lane::ApplyVisit;
use super::logging::Logger;
use super::machine::{Machine, Visit};
use super::outcome::WorkerBuildError;
use crate::sync::{Mutex, lock};

impl<T, E> WorkerBuilder<T, E> {
    /// Starts the worker on a thread of its own, with a closure as its exporter.
    ///
    /// `export` gets each [`Batch`]. If it fails, the items that it has not marked are retried.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// use std::io::Write;
    ///
    /// let worker = BatchWorker::builder(MpscQueue::<String>::new(1000))
    ///     .spawn(|lines| writeln!(std::io::stdout(), "{}", lines.join("\n")))?;
    /// worker.producer().try_put(|| "started".to_owned())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A [`WorkerBuildError`] names a bad setting, or says that a thread would not start.
    pub fn spawn(
        mut self,
        export: impl FnMut(&mut Batch<T>) -> Result<(), E> + Send + 'static,
    ) -> Result<BatchWorker<T>, WorkerBuildError>
    where
        T: Send + 'static,
        E: 'static,
    {
        self.settings.has_hooks = false;
        self.spawn_exporter(export)
    }

    /// Like [`spawn`](Self::spawn), with an [`Exporter`], which has an example.
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn).
    pub fn spawn_exporter(
        self,
        exporter: impl Exporter<T, Error = E> + Send + 'static,
    ) -> Result<BatchWorker<T>, WorkerBuildError>
    where
        T: Send + 'static,
        E: 'static,
    {
        self.start_threads([move || exporter].into_iter())
    }

    /// Starts `size` threads with an exporter each, so that as many batches can be in flight.
    ///
    /// Each thread calls `make_exporter` for itself, one at a time, so an exporter need not be `Send`.
    /// If that panics, the worker stops. Batches start in queue order, and may finish in any.
    ///
    /// One export at a time caps a 50 ms endpoint at 20 batches a second. Use a pool instead of several
    /// workers on one queue, whose flushes would not cover each other's batches. A batch is cut only when it
    /// is due, so a light load still fills one at a time. Each has its own retries and pauses, and a flush
    /// waits for every batch with one of its items, and for no later one.
    ///
    /// ```
    /// # use permitq::{Batch, BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::new(4096)).batch_size(100).spawn_pool(8, || {
    ///     let mut body = String::new(); // Each exporter has its own.
    ///     move |spans: &mut Batch<u64>| {
    ///         body = format!("{spans:?}");
    ///         Ok::<_, std::io::Error>(())
    ///     }
    /// })?;
    /// assert_eq!(worker.producer().try_push_batch(0..800).admitted, 800);
    /// assert_eq!(worker.shutdown(Duration::from_secs(5))?.exported, 800);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn). `size` must be from 1 to 1024.
    pub fn spawn_pool<X: Exporter<T, Error = E> + 'static>(
        self,
        size: usize,
        make_exporter: impl FnMut() -> X + Send + 'static,
    ) -> Result<BatchWorker<T>, WorkerBuildError>
    where
        T: Send + 'static,
        E: 'static,
    {
        self.start_threads(share(make_exporter, size))
    }

    /// Makes the worker as a future, for the caller to run on any executor.
    ///
    /// `sleep` is the executor's timer, and should count from when it is called. `export` is as for
    /// [`spawn`](Self::spawn). The future is `Send` if they and the items are, and ends when the
    /// worker does.
    ///
    /// It yields after each attempt. A pool's exporters and the collectors all run in that one task, and each
    /// wake-up polls them all. [`AsyncExporter`] says which generic forms are `Send`.
    ///
    /// ```
    /// # use permitq::{Batch, BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (sender, mut batches) = tokio::sync::mpsc::channel(1);
    /// let (worker, task) = BatchWorker::builder(MpscQueue::new(1))
    ///     .build_async(tokio::time::sleep, async move |batch| sender.send(batch.clone()).await)?;
    /// tokio::spawn(task);
    /// worker.producer().try_push(7)?;
    /// assert_eq!(batches.recv().await, Some(vec![7]));
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// A [`WorkerBuildError`] names a bad setting.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future, polled or not, stops the worker. It closes the queue, and passes every
    /// item to [`on_failure`](Self::on_failure).
    pub fn build_async<F: Future>(
        mut self,
        sleep: impl FnMut(Duration) -> F,
        export: impl AsyncFnMut(&mut Batch<T>) -> Result<(), E>,
    ) -> Result<(BatchWorker<T>, impl Future<Output = ()>), WorkerBuildError> {
        // The closure may borrow, so it has no `TypeId`. Nobody can name its type for a visit anyway.
        struct Unnamed;
        self.settings.has_hooks = false;
        let makers = [move || export].into_iter();
        self.build_task(sleep, makers, TypeId::of::<Unnamed>(), |_, _| {})
    }

    /// Like [`build_async`](Self::build_async), with an [`AsyncExporter`], which has an example.
    ///
    /// # Errors
    ///
    /// As for [`build_async`](Self::build_async).
    pub fn build_async_exporter<F: Future, X: AsyncExporter<T, Error = E> + 'static>(
        self,
        sleep: impl FnMut(Duration) -> F,
        exporter: X,
    ) -> Result<(BatchWorker<T>, impl Future<Output = ()>), WorkerBuildError> {
        let makers = [move || exporter].into_iter();
        self.build_task(sleep, makers, TypeId::of::<X>(), visit_directly)
    }

    /// Like [`spawn_pool`](Self::spawn_pool), as one future that runs `size` exporters side by side. It
    /// makes them when it is first polled. The rest is as for [`build_async`](Self::build_async).
    ///
    /// ```
    /// # use permitq::{Batch, BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// use tokio::time::sleep;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (worker, task) = BatchWorker::builder(MpscQueue::new(4096))
    ///     .batch_size(100)
    ///     .build_async_pool(sleep, 8, || {
    ///         async |_spans: &mut Batch<u64>| {
    ///             sleep(Duration::from_millis(50)).await;
    ///             Ok::<_, std::io::Error>(())
    ///         }
    ///     })?;
    /// tokio::spawn(task);
    /// assert_eq!(worker.producer().try_push_batch(0..800).admitted, 800);
    /// assert_eq!(worker.shutdown_async(sleep(Duration::from_secs(5))).await?.exported, 800);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`build_async`](Self::build_async). `size` must be from 1 to 1024.
    pub fn build_async_pool<F: Future, X: AsyncExporter<T, Error = E> + 'static>(
        self,
        sleep: impl FnMut(Duration) -> F,
        size: usize,
        make_exporter: impl FnMut() -> X,
    ) -> Result<(BatchWorker<T>, impl Future<Output = ()>), WorkerBuildError> {
        let makers = share(make_exporter, size);
        self.build_task(sleep, makers, TypeId::of::<X>(), visit_directly)
    }

    fn start_threads<X: Exporter<T, Error = E> + 'static>(
        mut self,
        makers: impl ExactSizeIterator<Item = impl FnOnce() -> X + Send + 'static>,
    ) -> Result<BatchWorker<T>, WorkerBuildError>
    where
        T: Send + 'static,
        E: 'static,
    {
        self.settings.is_on_threads = true;
        let name = self.thread_name.clone();
        let parts = self.assemble(makers.len(), Box::new(Deadlines::default()))?;
        let control = Arc::clone(&parts.0.control);
        let makers = makers.map(|make| || Blocking(make()));
        let apply_visit: ApplyVisit<Blocking<X>> = |exporter, visit| visit(&mut exporter.0);
        let threads = Threads::start(name, parts, makers, apply_visit);
        let threads = threads.map_err(WorkerBuildError::Spawn)?;
        Ok(BatchWorker::new(control, Some(threads), TypeId::of::<X>()))
    }

    fn build_task<F: Future, X: AsyncExporter<T, Error = E>>(
        self,
        sleep: impl FnMut(Duration) -> F,
        makers: impl ExactSizeIterator<Item = impl FnOnce() -> X>,
        exporter_type: TypeId,
        apply_visit: ApplyVisit<X>,
    ) -> Result<(BatchWorker<T>, impl Future<Output = ()>), WorkerBuildError> {
        let (clock, input) = driver::task_clock();
        let parts = self.assemble(makers.len(), clock)?;
        let worker = BatchWorker::new(Arc::clone(&parts.0.control), None, exporter_type);
        let task = driver::task(input, sleep, parts, makers, apply_visit);
        Ok((worker, task))
    }

    fn assemble(
        mut self,
        lanes: usize,
        clock: Box<dyn Clock>,
    ) -> Result<Parts<T, E>, WorkerBuildError> {
        self.settings.lanes = lanes;
        self.check()?;
        let periods = Vec::from_iter(self.collectors.iter().map(|collector| collector.period));
        // Each `RandomState` has keys of its own, which is randomness enough without a dependency.
        let seed = self.jitter_seed.unwrap_or(RandomState::new().hash_one(()));
        let machine = Machine::new(self.settings, &periods, seed);
        let callbacks = Callbacks {
            control: Control::new(self.queue, machine, clock),
            verdict_of: self.verdict_of,
            retry: Mutex::new(self.retry_callbacks),
            on_failure: Mutex::new(self.on_failure),
            logger: Logger::new(self.thread_name),
        };
        Ok((Arc::new(callbacks), self.collectors))
    }
}

/// Lets each of `size` lanes call `make` once. It is dropped after the last call.
fn share<X>(
    make: impl FnMut() -> X,
    size: usize,
) -> impl ExactSizeIterator<Item = impl FnOnce() -> X> {
    let make = Arc::new(Mutex::new(make));
    std::iter::repeat_n(make, size).map(|make| move || lock(&make)())
}

fn visit_directly<X: 'static>(exporter: &mut X, visit: &Visit) {
    visit(exporter);
}
