//! Starting a worker: on threads or as a future, with a closure, one exporter or a pool.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::vec::Vec;

use super::builder::WorkerBuilder;
use super::control::{Control, lock};
use super::crew::{Crew, EndGuard};
use super::dispatcher::Dispatcher;
use super::exporter::{AsyncExporter, Blocking, Exporter};
use super::handle::BatchWorker;
use super::lane::{self, LaneStyle, Reach};
use super::ledger::Ledger;
use super::outcome::WorkerBuildError;
use super::task::{Group, WorkerTask};
use super::thread::{self, Threads};
use super::timer::Timer;

/// The most exporters in a pool. The worker's bookkeeping for a batch looks at each of them.
pub(super) const MAX_POOL_SIZE: usize = 1024;

impl<T, E> WorkerBuilder<T, E> {
    /// Starts the worker on a thread of its own, with a closure as its exporter.
    ///
    /// `export` gets each batch, oldest item first and never empty. Before it fails, it may remove
    /// the items that it did send: see [`Exporter::export`].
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
        self,
        export: impl FnMut(&mut Vec<T>) -> Result<(), E> + Send + 'static,
    ) -> Result<BatchWorker<T>, WorkerBuildError>
    where
        T: Send + 'static,
        E: 'static,
    {
        self.start_threads([move || export].into_iter(), false)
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
        self.start_threads([move || exporter].into_iter(), true)
    }

    /// Starts `size` threads with an exporter each, so that as many batches can be in flight.
    ///
    /// Each thread calls `make_exporter` for itself, one at a time, so an exporter need not be `Send`.
    /// If that panics, the worker stops. Batches start in queue order, and may finish in any.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// let worker = BatchWorker::builder(MpscQueue::new(4096)).batch_size(100).spawn_pool(8, || {
    ///     let mut body = String::new(); // Each exporter has its own.
    ///     move |spans: &mut Vec<u64>| {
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
        self.start_threads(share(make_exporter, size), true)
    }

    /// Makes the worker as a future, for the caller to run on any executor.
    ///
    /// `sleep` is the executor's timer, and should count from when it is called. `export` is as for
    /// [`spawn`](Self::spawn). The future is `Send` if they and the items are, and ends when the
    /// worker does.
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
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
        self,
        sleep: impl FnMut(Duration) -> F,
        export: impl AsyncFnMut(&mut Vec<T>) -> Result<(), E>,
    ) -> Result<(BatchWorker<T>, impl Future<Output = ()>), WorkerBuildError> {
        self.build_task(sleep, [move || export].into_iter(), None)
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
        self.build_task(
            sleep,
            [move || exporter].into_iter(),
            Some(reach_directly()),
        )
    }

    /// Like [`spawn_pool`](Self::spawn_pool), as one future that runs `size` exporters side by side. It
    /// makes them when it is first polled. The rest is as for [`build_async`](Self::build_async).
    ///
    /// ```
    /// # use permitq::{BatchWorker, MpscQueue};
    /// # use std::time::Duration;
    /// use tokio::time::sleep;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (worker, task) = BatchWorker::builder(MpscQueue::new(4096))
    ///     .batch_size(100)
    ///     .build_async_pool(sleep, 8, || {
    ///         async |_spans: &mut Vec<u64>| {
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
        self.build_task(sleep, share(make_exporter, size), Some(reach_directly()))
    }

    /// Runs a lane for each of `makers` on a thread of its own, and the collectors on one more.
    fn start_threads<X: Exporter<T, Error = E> + 'static>(
        self,
        makers: impl ExactSizeIterator<Item = impl FnOnce() -> X + Send + 'static>,
        has_hooks: bool,
    ) -> Result<BatchWorker<T>, WorkerBuildError>
    where
        T: Send + 'static,
        E: 'static,
    {
        self.check_for_threads()?;
        let name = self.thread_name.clone();
        let crew = self.assemble(thread::sleep, makers.len(), has_hooks)?;
        let threads = Threads::new(name, &crew.control, &crew);
        let spawn_all = || {
            for (index, make_exporter) in makers.enumerate() {
                let style = LaneStyle {
                    reach: Some(|exporter: &mut Blocking<X>| -> &mut dyn Any { &mut exporter.0 }),
                    shares_executor: false,
                };
                let (crew, make_exporter) = (Arc::clone(&crew), || Blocking(make_exporter()));
                threads.spawn(move || thread::run(lane::run(index, style, make_exporter, crew)))?;
            }
            if !crew.collectors.is_empty() {
                let crew = Arc::clone(&crew);
                threads.spawn(move || thread::run(collectors_of(crew)))?;
            }
            Ok(())
        };
        if let Err(error) = spawn_all() {
            crew.control.stop();
            return Err(WorkerBuildError::Spawn(error));
        }
        let exporter_type = has_hooks.then(TypeId::of::<X>);
        Ok(BatchWorker::new(
            &crew.control,
            Some(threads),
            exporter_type,
        ))
    }

    /// Makes one future of the collectors, and a lane for each of `makers`.
    fn build_task<F: Future, X: AsyncExporter<T, Error = E>>(
        self,
        sleep: impl FnMut(Duration) -> F,
        makers: impl ExactSizeIterator<Item = impl FnOnce() -> X>,
        visitable: Option<(TypeId, Reach<X>)>,
    ) -> Result<(BatchWorker<T>, impl Future<Output = ()>), WorkerBuildError> {
        let (exporter_type, reach) = visitable.unzip();
        let crew = self.assemble(sleep, makers.len(), reach.is_some())?;
        let lanes = Group::new(makers.enumerate().map(|(index, make_exporter)| {
            let style = LaneStyle {
                reach,
                shares_executor: true,
            };
            lane::run(index, style, make_exporter, Arc::clone(&crew))
        }));
        let worker = BatchWorker::new(&crew.control, None, exporter_type);
        let task = WorkerTask {
            _queue: crew.control.queue.close_on_drop(),
            collectors: collectors_of(crew),
            lanes,
        };
        Ok((worker, task))
    }

    fn assemble<S, F>(
        self,
        sleep: S,
        lanes: usize,
        has_hooks: bool,
    ) -> Result<Arc<Crew<T, E, S, F>>, WorkerBuildError> {
        self.check()?;
        if !(1..=MAX_POOL_SIZE).contains(&lanes) {
            return Err(WorkerBuildError::PoolSize);
        }
        let (batch_limit, retry_limits) = (self.batch_limit(), self.retry_limits());
        let ledger = Ledger::new(lanes, self.collectors.len(), has_hooks);
        let control = Control::new(
            self.intake.view(),
            ledger,
            self.drop_timeout,
            self.drain_after_timeout,
        );
        control.queue.tie_to_process();
        let control = Arc::new(control);
        Ok(Arc::new(Crew {
            end: EndGuard::new(&control),
            control,
            timer: Timer::new(sleep),
            dispatcher: Mutex::new(Dispatcher::new(self.intake, batch_limit, self.max_delay)),
            collectors: self.collectors,
            batch_limit,
            export_timeout: self.export_timeout,
            retry_limits,
            retry_tests: Mutex::new(self.retry_tests),
            on_failure: Mutex::new(self.on_failure),
        }))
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

fn reach_directly<X: 'static>() -> (TypeId, Reach<X>) {
    (TypeId::of::<X>(), |exporter| exporter)
}

fn collectors_of<T, E, S: FnMut(Duration) -> F, F: Future>(
    crew: Arc<Crew<T, E, S, F>>,
) -> Group<impl Future<Output = ()>> {
    Group::new((0..crew.collectors.len()).map(|index| Arc::clone(&crew).run_collector(index)))
}
