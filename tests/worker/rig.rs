//! A real worker, on every backing and every kind of runner.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use permitq::{
    AsyncExporter, Batch, BatchWorker, ExportFailure, Exporter, LinkedQueue, MpmcQueue, MpscQueue,
    Options, Producer, WorkQueue, WorkerBuilder, WorkerError, WorkerReport,
};

/// For what must happen. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// For a wait that cannot succeed.
pub const BRIEF: Duration = Duration::from_millis(2);

pub type Builder = WorkerBuilder<u32, u16>;
pub type Worker = BatchWorker<u32>;

#[derive(Clone, Copy, Debug)]
pub enum Backing {
    Mpsc,
    Mpmc,
    Linked,
}

impl Backing {
    pub const ALL: [Self; 3] = [Self::Mpsc, Self::Mpmc, Self::Linked];

    /// A builder with no delay that could hide a lost wake-up, and no retries.
    pub fn builder(self, capacity: usize, options: Options<u32>) -> (Builder, Producer<u32>) {
        match self {
            Self::Mpsc => over(MpscQueue::with_options(capacity, options).unwrap()),
            Self::Mpmc => over(MpmcQueue::with_options(capacity, options).unwrap()),
            Self::Linked => over(LinkedQueue::with_options(capacity, options).unwrap()),
        }
    }
}

pub fn over(queue: impl WorkQueue<u32>) -> (Builder, Producer<u32>) {
    let producer = queue.producer();
    let builder = BatchWorker::builder(queue).max_delay(Duration::MAX);
    (builder.retries(0), producer)
}

/// An item's size is its value.
pub fn weighed(budget: usize) -> Options<u32> {
    Options::new().byte_budget(budget, |&item| item as usize)
}

#[derive(Clone, Copy, Debug)]
pub enum Runner {
    Thread,
    Tokio,
    Futures,
}

impl Runner {
    pub fn start(
        self,
        builder: Builder,
        mut export: impl FnMut(&mut Batch<u32>) -> Result<(), u16> + Send + 'static,
    ) -> Worker {
        match self {
            Self::Thread => builder.spawn(export).unwrap(),
            Self::Tokio => {
                let (worker, task) = builder
                    .build_async(tokio::time::sleep, async move |batch| export(batch))
                    .unwrap();
                run_on_tokio(task);
                worker
            }
            Self::Futures => {
                let (worker, task) = builder
                    .build_async(sleep_on_a_thread, async move |batch| export(batch))
                    .unwrap();
                thread::spawn(move || futures::executor::block_on(task));
                worker
            }
        }
    }

    pub fn pool<X: Exporter<u32, Error = u16> + Send + 'static>(
        self,
        builder: Builder,
        size: usize,
        mut make: impl FnMut() -> X + Send + 'static,
    ) -> Worker {
        match self {
            Self::Thread => builder.spawn_pool(size, make).unwrap(),
            Self::Tokio => {
                let built =
                    builder.build_async_pool(tokio::time::sleep, size, move || Yielding(make()));
                let (worker, task) = built.unwrap();
                run_on_tokio(task);
                worker
            }
            Self::Futures => {
                let built =
                    builder.build_async_pool(sleep_on_a_thread, size, move || Yielding(make()));
                let (worker, task) = built.unwrap();
                thread::spawn(move || futures::executor::block_on(task));
                worker
            }
        }
    }

    /// Starts a worker that sends each batch to the receiver.
    pub fn recording(self, builder: Builder) -> (Worker, Receiver<Vec<u32>>) {
        let (sender, batches) = channel();
        let export = move |batch: &mut Batch<u32>| sender.send(batch.clone()).map_err(|_| 0);
        (self.start(builder, export), batches)
    }

    /// Starts a worker whose every export waits for the test's verdict.
    pub fn gated(self, builder: Builder) -> (Worker, Gate) {
        let ((arrive, arrivals), (verdicts, verdict)) = (channel(), channel());
        let worker = self.start(builder, move |batch| {
            let _ = arrive.send(batch.clone());
            verdict.recv().unwrap_or(Ok(()))
        });
        (worker, Gate { arrivals, verdicts })
    }
}

/// A blocking exporter as an async one, which is pending once in each call.
pub struct Yielding<X>(pub X);

impl<X: Exporter<u32>> AsyncExporter<u32> for Yielding<X> {
    type Error = X::Error;

    async fn export(&mut self, batch: &mut Batch<u32>) -> Result<(), X::Error> {
        tokio::task::yield_now().await;
        self.0.export(batch)
    }

    async fn flush(&mut self) -> Result<(), X::Error> {
        tokio::task::yield_now().await;
        self.0.flush()
    }

    async fn shutdown(&mut self) -> Result<(), X::Error> {
        tokio::task::yield_now().await;
        self.0.shutdown()
    }
}

pub fn run_on_tokio(task: impl Future<Output = ()> + Send + 'static) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().build().unwrap();
    let task = runtime.spawn(task);
    thread::spawn(move || runtime.block_on(task));
}

fn sleep_on_a_thread(time: Duration) -> oneshot::Receiver<()> {
    let (ring, alarm) = oneshot::channel();
    thread::spawn(move || {
        thread::sleep(time);
        ring.send(())
    });
    alarm
}

/// Dropping it lets every export succeed.
pub struct Gate {
    arrivals: Receiver<Vec<u32>>,
    verdicts: Sender<Result<(), u16>>,
}

impl Gate {
    /// Waits for the exporter to be called, and leaves it stuck.
    pub fn arrival(&self) -> Vec<u32> {
        next(&self.arrivals)
    }

    pub fn release(&self, verdict: Result<(), u16>) {
        self.verdicts.send(verdict).unwrap();
    }
}

pub fn everywhere(test: impl Fn(Backing, Runner)) {
    for backing in Backing::ALL {
        for runner in [Runner::Thread, Runner::Tokio, Runner::Futures] {
            println!("{backing:?} on {runner:?}");
            test(backing, runner);
        }
    }
}

/// `ExportFailure`, in a form that can be compared.
#[derive(Debug, PartialEq)]
pub enum Why {
    Error(u16),
    Panicked(&'static str),
    Stopped,
    TimedOut,
    Hook(u16),
    Rejected,
}

pub fn why(failure: ExportFailure<u16>) -> Why {
    match failure {
        ExportFailure::Error(status) => Why::Error(status),
        ExportFailure::Panicked(payload) => Why::Panicked(*payload.downcast().unwrap()),
        ExportFailure::Stopped => Why::Stopped,
        ExportFailure::TimedOut => Why::TimedOut,
        ExportFailure::Hook(status) => Why::Hook(status),
        ExportFailure::Rejected => Why::Rejected,
        other => panic!("{other:?}"),
    }
}

pub fn with_failures(builder: Builder) -> (Builder, Receiver<(Vec<u32>, Why)>) {
    let (sender, failures) = channel();
    let builder = builder.on_failure(move |batch, failure| {
        let _ = sender.send((batch, why(failure)));
    });
    (builder, failures)
}

/// Panics without running the hook, whose output from another thread would litter the test's.
pub fn explode(message: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(message))
}

pub fn push(producer: &Producer<u32>, items: impl IntoIterator<Item = u32>) {
    for item in items {
        producer.try_push(item).unwrap();
    }
}

pub fn next<T>(receiver: &Receiver<T>) -> T {
    receiver.recv_timeout(PATIENCE).unwrap()
}

pub fn so_far<T>(receiver: &Receiver<T>) -> Vec<T> {
    receiver.try_iter().collect()
}

/// Runs a call that is given `PATIENCE`, and fails if it returned only because that ran out.
pub fn promptly<R>(call: impl FnOnce() -> R) -> R {
    let start = Instant::now();
    let result = call();
    assert!(start.elapsed() < PATIENCE, "it was never woken");
    result
}

pub fn flush(worker: &Worker) -> Result<(), WorkerError> {
    promptly(|| worker.flush(PATIENCE))
}

pub fn shutdown(worker: &Worker) -> Result<WorkerReport, WorkerError> {
    promptly(|| worker.shutdown(PATIENCE))
}

/// Exported, abandoned, held, queued and reserved.
pub fn tally(report: WorkerReport) -> [usize; 5] {
    let (exported, abandoned) = (report.exported as usize, report.abandoned as usize);
    assert_eq!(report.left(), report.held + report.queued + report.reserved);
    [
        exported,
        abandoned,
        report.held,
        report.queued,
        report.reserved,
    ]
}

pub fn timed_out<R: std::fmt::Debug>(result: Result<R, WorkerError>) -> [usize; 5] {
    match result {
        Err(WorkerError::TimedOut { report, .. }) => tally(report),
        other => panic!("expected a time-out, not {other:?}"),
    }
}

pub fn abandoned<R: std::fmt::Debug>(result: Result<R, WorkerError>) -> u64 {
    match result {
        Err(WorkerError::Abandoned { items, .. }) => items,
        other => panic!("expected items given up, not {other:?}"),
    }
}

/// How many items were given up, and how many of those before the call.
pub fn losses<R: std::fmt::Debug>(result: Result<R, WorkerError>) -> (u64, u64) {
    match result {
        Err(WorkerError::Abandoned { items, earlier, .. }) => (items, earlier),
        other => panic!("expected items given up, not {other:?}"),
    }
}
