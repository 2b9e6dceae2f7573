//! A worker polled by hand, only when it has been woken, on a clock that the test moves.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::{pending, poll_fn, ready};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use permitq::Batch;
use permitq::WorkerError;

use crate::rig::{Builder, Worker, timed_out};

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A future that is polled only after a wake-up, so a lost one shows as a missing result.
pub struct Task<'a, R> {
    future: Pin<Box<dyn Future<Output = R> + 'a>>,
    woken: Arc<Flag>,
}

impl<'a, R> Task<'a, R> {
    pub fn new(future: impl Future<Output = R> + 'a) -> Self {
        Self {
            future: Box::pin(future),
            woken: Arc::new(Flag(AtomicBool::new(true))),
        }
    }

    /// Polls `future` once, and requires it to wait.
    pub fn waiting(future: impl Future<Output = R> + 'a) -> Self {
        let mut task = Self::new(future);
        assert!(task.poll().is_none(), "it did not wait");
        task
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    pub fn poll(&mut self) -> Option<R> {
        if !self.woken.0.swap(false, SeqCst) {
            return None;
        }
        let waker = Waker::from(Arc::clone(&self.woken));
        match self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        }
    }
}

#[derive(Clone, Default)]
pub struct Clock {
    now: Rc<Cell<Duration>>,
    alarms: Rc<RefCell<BTreeMap<Duration, Vec<Waker>>>>,
}

impl Clock {
    pub fn sleep(&self, time: Duration) -> impl Future<Output = ()> + use<> {
        let (clock, deadline) = (self.clone(), self.now.get() + time);
        poll_fn(move |cx| {
            if clock.now.get() >= deadline {
                return Poll::Ready(());
            }
            let mut alarms = clock.alarms.borrow_mut();
            alarms.entry(deadline).or_default().push(cx.waker().clone());
            Poll::Pending
        })
    }

    pub fn now(&self) -> Duration {
        self.now.get()
    }

    pub fn advance(&self, time: Duration) {
        self.now.set(self.now.get() + time);
        let mut alarms = self.alarms.borrow_mut();
        while let Some(due) = alarms.first_entry().filter(|it| *it.key() <= self.now()) {
            due.remove().into_iter().for_each(Waker::wake);
        }
    }
}

#[derive(Default)]
pub struct Sim {
    /// `None` once the worker has ended.
    pub task: Option<Task<'static, ()>>,
    pub clock: Clock,
    sleeps: Rc<RefCell<Vec<Duration>>>,
    attempts: Rc<RefCell<Vec<Vec<u32>>>>,
}

impl Sim {
    /// Every export succeeds at once.
    pub fn new(builder: Builder) -> (Worker, Self) {
        Self::with(builder, Duration::ZERO, |_| Ok(()))
    }

    /// Every export takes `latency`, and then `verdict` decides. The worker has not been polled.
    pub fn with(
        builder: Builder,
        latency: Duration,
        mut verdict: impl FnMut(&mut Batch<u32>) -> Result<(), u16> + 'static,
    ) -> (Worker, Self) {
        let mut sim = Self::default();
        let (clock, attempts) = (sim.clock.clone(), Rc::clone(&sim.attempts));
        let export = async move |batch: &mut Batch<u32>| {
            attempts.borrow_mut().push(batch.clone());
            clock.sleep(latency).await;
            verdict(batch)
        };
        let (worker, task) = builder.build_async(sim.timer(), export).unwrap();
        sim.task = Some(Task::new(task));
        (worker, sim)
    }

    /// A pool of `size`, whose exports take as many milliseconds as their first item says. Those that
    /// begin with an odd item fail.
    pub fn pool(builder: Builder, size: usize) -> (Worker, Self) {
        Self::exporting(builder, size, async |clock, batch| {
            clock.sleep(ms(batch[0].into())).await;
            if batch[0] % 2 == 0 { Ok(()) } else { Err(503) }
        })
    }

    /// A pool of `size`, each of which exports with `export`.
    pub fn exporting(
        builder: Builder,
        size: usize,
        export: impl AsyncFn(&Clock, &mut Batch<u32>) -> Result<(), u16> + Clone + 'static,
    ) -> (Worker, Self) {
        let mut sim = Self::default();
        let (clock, attempts) = (sim.clock.clone(), Rc::clone(&sim.attempts));
        let make = move || {
            let (clock, attempts, export) = (clock.clone(), Rc::clone(&attempts), export.clone());
            async move |batch: &mut Batch<u32>| {
                attempts.borrow_mut().push(batch.clone());
                export(&clock, batch).await
            }
        };
        let (worker, task) = builder.build_async_pool(sim.timer(), size, make).unwrap();
        sim.task = Some(Task::new(task));
        (worker, sim)
    }

    fn timer(&self) -> impl FnMut(Duration) -> Pin<Box<dyn Future<Output = ()>>> + use<> {
        let (clock, sleeps) = (self.clock.clone(), Rc::clone(&self.sleeps));
        move |time| {
            sleeps.borrow_mut().push(time);
            Box::pin(clock.sleep(time))
        }
    }

    pub fn is_woken(&self) -> bool {
        self.task.as_ref().is_some_and(Task::is_woken)
    }

    pub fn has_ended(&self) -> bool {
        self.task.is_none()
    }

    /// Polls once. Returns the batches that the exporter was called with.
    pub fn step(&mut self) -> Vec<Vec<u32>> {
        self.task.take_if(|task| task.poll().is_some());
        self.attempts.take()
    }

    /// Polls until the worker sleeps or ends. Returns the batches that the exporter was called with.
    pub fn run(&mut self) -> Vec<Vec<u32>> {
        let mut attempts = Vec::new();
        for _ in 0..10_000 {
            if !self.is_woken() {
                return attempts;
            }
            attempts.extend(self.step());
        }
        panic!("the worker spins");
    }

    /// Moves the clock, then runs.
    pub fn after(&mut self, time: Duration) -> Vec<Vec<u32>> {
        self.clock.advance(time);
        self.run()
    }

    /// Runs for `time`, stopping the clock at each alarm.
    pub fn pass(&mut self, time: Duration) {
        let end = self.clock.now() + time;
        self.run();
        while self.clock.now() < end {
            let alarms = self.clock.alarms.borrow().keys().next().copied();
            self.after(alarms.unwrap_or(end).min(end) - self.clock.now());
        }
    }

    /// Makes a call, and runs the worker, which must then have answered it.
    pub fn answer<R>(&mut self, call: impl Future<Output = R>) -> R {
        let mut call = Task::new(call);
        let early = call.poll();
        self.run();
        early.or_else(|| call.poll()).expect("it has no answer")
    }

    pub fn flush(&mut self, worker: &Worker) -> Result<(), WorkerError> {
        self.answer(worker.flush_async(pending()))
    }

    /// A shutdown with no time.
    pub fn stop(&mut self, worker: &Worker) -> [usize; 5] {
        timed_out(self.answer(worker.shutdown_async(ready(()))))
    }

    /// The timers that the worker has started since the last call.
    pub fn sleeps(&self) -> Vec<Duration> {
        self.sleeps.take()
    }
}

pub const NOTHING: [[u32; 0]; 0] = [];
