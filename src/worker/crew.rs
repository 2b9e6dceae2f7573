//! What a worker's lanes and collectors share, and how the worker ends.
//!
//! Each lane and each collector's task holds the crew, so it is dropped after the last of them.
//! However they ended, even unpolled, that drop accounts for every item and answers every caller.

use std::boxed::Box;
use std::future::poll_fn;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::vec::Vec;

use super::batch::{Batch, BatchLimit};
use super::collector::Collector;
use super::control::{Control, lock};
use super::dispatcher::Dispatcher;
use super::ledger::{Ledger, Verdicts};
use super::outcome::ExportFailure;
use super::retry::{RetryLimits, RetryTests};
use super::timer::Timer;
use crate::sleep::block;

pub(super) type OnFailure<T, E> = Box<dyn FnMut(Vec<T>, ExportFailure<E>) + Send>;

/// `S` is the sleep function, and `F` its future.
pub(super) struct Crew<T, E, S, F> {
    pub(super) control: Arc<Control<T>>,
    pub(super) timer: Timer<S>,
    pub(super) dispatcher: Mutex<Dispatcher<T, F>>,
    pub(super) collectors: Vec<Collector<T>>,
    pub(super) batch_limit: BatchLimit,
    pub(super) export_timeout: Duration,
    pub(super) retry_limits: RetryLimits,
    pub(super) retry_tests: Mutex<RetryTests<E>>,
    pub(super) on_failure: Mutex<OnFailure<T, E>>,
    /// Last, so that a shutdown returns only after the callbacks have been dropped.
    pub(super) end: EndGuard<T>,
}

impl<T, E, S, F> Crew<T, E, S, F> {
    pub(super) fn report_failure(&self, items: Vec<T>, failure: ExportFailure<E>) {
        self.control
            .contain(|| lock(&self.on_failure)(items, failure));
    }

    /// Passes what is left of `batch` to `on_failure`.
    pub(super) fn give_up(&self, batch: &mut Batch<T>, failure: ExportFailure<E>) -> Verdicts {
        let (lost, abandoned) = (batch.discount_removed(), batch.discount_all());
        self.report_failure(mem::take(&mut batch.items), failure);
        Verdicts {
            abandoned,
            lost,
            ..Verdicts::default()
        }
    }

    /// Runs a lane or a collector's task. They contain the panics of the user's code, except the
    /// timer's: that stops the worker, and goes on to the executor.
    pub(super) async fn supervise(&self, task: impl Future<Output = ()>) {
        let mut task = pin!(task);
        poll_fn(|cx| {
            catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(cx))).unwrap_or_else(|panic| {
                self.control.update(Ledger::count_panic);
                self.control.stop();
                resume_unwind(panic)
            })
        })
        .await;
    }

    /// Passes the items of a stopped worker that no lane holds to `on_failure`.
    fn hand_over_waiting_items(&self) {
        // The lock is held throughout, so that a second caller returns only when the first is done.
        let intake = &mut lock(&self.dispatcher).intake;
        let mut batch = Batch::new();
        loop {
            let cut = self.control.update(|ledger| {
                let cut = intake.cut(&mut batch, self.batch_limit);
                ledger.record_cut(cut);
                cut
            });
            if batch.count > 0 {
                self.hand_over_batch(&mut batch);
            } else if cut.got_everything() {
                break;
            } else {
                block(Duration::MAX, |waker| intake.poll_store(waker));
            }
        }
        for item in self.collectors.iter().filter_map(Collector::take_carried) {
            batch.add(item, self.batch_limit);
            self.hand_over_batch(&mut batch);
        }
    }

    fn hand_over_batch(&self, batch: &mut Batch<T>) {
        let verdicts = self.give_up(batch, ExportFailure::Stopped);
        self.control
            .update(|ledger| ledger.record_verdicts(verdicts));
    }
}

impl<T, E, S: FnMut(Duration) -> F, F: Future> Crew<T, E, S, F> {
    pub(super) async fn run_collector(self: Arc<Self>, index: usize) {
        let task = self.collectors[index].run(&self.control, &self.timer);
        self.supervise(task).await;
    }
}

/// A crew, as its handle knows it.
pub(super) trait HandOver {
    /// Passes every item of a stopped worker that is not inside a running export to `on_failure`,
    /// without waiting for those exports.
    fn hand_over(&self);
}

impl<T, E, S, F> HandOver for Crew<T, E, S, F> {
    fn hand_over(&self) {
        // Lanes hand over their own batches, which are older than what is in the queue.
        self.control
            .wait_until(Duration::MAX, |ledger| !ledger.has_batch_between_attempts());
        self.hand_over_waiting_items();
        // A collector that was in the middle of a pass may store more.
        self.control
            .wait_until(Duration::MAX, |ledger| !ledger.has_items_in_hand());
        self.hand_over_waiting_items();
        self.control.update(Ledger::finish_hand_over);
    }
}

impl<T, E, S, F> Drop for Crew<T, E, S, F> {
    fn drop(&mut self) {
        self.end.was_panicking = std::thread::panicking();
        if !self.control.update(|ledger| ledger.is_drained()) {
            self.control.stop();
            self.hand_over_waiting_items();
        }
    }
}

/// Dropping it says that the worker has ended.
pub(super) struct EndGuard<T> {
    control: Arc<Control<T>>,
    /// Whether the thread was unwinding before the crew was dropped, for reasons of its own.
    was_panicking: bool,
}

impl<T> EndGuard<T> {
    pub(super) fn new(control: &Arc<Control<T>>) -> Self {
        Self {
            control: Arc::clone(control),
            was_panicking: false,
        }
    }
}

impl<T> Drop for EndGuard<T> {
    fn drop(&mut self) {
        self.control.update(|ledger| {
            if std::thread::panicking() && !self.was_panicking {
                // A callback's destructor panicked, so this is no clean end.
                ledger.count_panic();
                ledger.stop();
            }
            ledger.end();
        });
    }
}
