//! One exporter at work: it asks the machine for a duty, does it outside the lock, and reports back.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use std::vec::Vec;

use super::batch::{Batch, Removed};
use super::callbacks::Callbacks;
use super::control::{Control, Duty, Visit};
use super::exporter::AsyncExporter;
use super::machine::{FailureKind, Interruption, Machine, Outcome};
use super::outcome::ExportFailure;
use super::slip::{Claims, Delivery};
use crate::sync::Instant;

/// Makes a visit to the user's own exporter, inside an `X`.
pub(super) type Reach<X> = fn(&mut X, &Visit);

/// Makes an exporter, and runs it as lane number `index` until the worker is drained or stopped. `waker`
/// wakes this future.
pub(super) async fn run<T, X: AsyncExporter<T>>(
    index: usize,
    waker: Waker,
    reach: Reach<X>,
    make_exporter: impl FnOnce() -> X,
    // Last, so that a future dropped unpolled lets go of the exporter before the worker ends.
    callbacks: Arc<Callbacks<T, X::Error>>,
) {
    let mut lane = Lane {
        index,
        callbacks: &callbacks,
        control: &callbacks.control,
        batch: Batch::new(callbacks.slip_of),
        buffer: Vec::new(),
        is_exporting: false,
    };
    let ended_well = match lane.control.contain(make_exporter) {
        Some(mut exporter) => {
            lane.work(&mut exporter, &waker, reach).await;
            lane.control.contain(|| drop(exporter)).is_some()
        }
        None => false,
    };
    if !ended_well {
        lane.control.stop();
        lane.hand_over().await;
    }
}

struct Lane<'a, T, E> {
    index: usize,
    callbacks: &'a Callbacks<T, E>,
    control: &'a Control<T>,
    batch: Batch<T>,
    /// It is empty, and kept for its memory.
    buffer: Vec<T>,
    is_exporting: bool,
}

impl<T, E> Lane<'_, T, E> {
    async fn work<X: AsyncExporter<T, Error = E>>(
        &mut self,
        exporter: &mut X,
        waker: &Waker,
        reach: Reach<X>,
    ) {
        let (index, control) = (self.index, self.control);
        loop {
            let next = poll_fn(|_| {
                control.update(|state| state.poll_duty(index, waker, &mut self.buffer))
            });
            match next.await {
                Duty::Visit(visit) => _ = control.contain(|| reach(exporter, &{ visit })),
                Duty::Drop(keys) => keys
                    .into_iter()
                    .for_each(|key| _ = control.contain(|| drop(key))),
                Duty::Flush => {
                    let flushed = self.run_hook(async { exporter.flush().await }).await;
                    self.tell(|machine| machine.handle_flushed(index, flushed));
                }
                Duty::Warn(warning) => self.callbacks.warn(warning),
                Duty::Export { items, is_timed } => {
                    self.batch.fill(items);
                    self.is_exporting = true;
                    self.attempt(exporter, is_timed).await;
                    control.let_others_run().await;
                }
                Duty::Finish => break,
            }
        }
        self.hand_over().await;
        // Even a stopped worker's exporter gets the chance to push out what it has accepted.
        self.run_last_hook(async { exporter.flush().await }).await;
        self.run_last_hook(async { exporter.shutdown().await })
            .await;
    }

    /// The error is dealt with before anything else is awaited, so it need not be `Send`.
    async fn attempt(&mut self, exporter: &mut impl AsyncExporter<T, Error = E>, is_timed: bool) {
        let (index, control) = (self.index, self.control);
        #[cfg(feature = "stats")]
        let timing = control.exports.as_ref().map(|exports| exports.time());
        let started = is_timed.then(Instant::now);
        // The block moves the call itself, which may panic too, inside the first poll.
        let export = async { exporter.export(&mut self.batch).await };
        let result = call(control, index, export).await;
        #[cfg(feature = "stats")]
        drop(timing);

        let took = started.map_or(Duration::ZERO, |it| {
            Instant::now().saturating_duration_since(it)
        });
        self.end_attempt(result.err(), took);
    }

    fn end_attempt(&mut self, mut failure: Option<ExportFailure<E>>, took: Duration) {
        let (callbacks, control) = (self.callbacks, self.control);
        let (kind, server_pause) = failure.as_mut().map(|it| callbacks.classify(it)).unzip();
        let (
            mut unsent,
            Removed {
                mut sent,
                rejected,
                taken,
            },
        ) = self.batch.empty();
        let ((taken, mut taken_claims), mut sent_claims) = (taken, Claims::default());
        self.is_exporting = false;
        if failure.is_none() {
            unsent.append(&mut sent);
            std::mem::swap(&mut unsent, &mut sent);
        }
        let (lost, verdict) = match failure {
            None => (0, Delivery::Exported),
            Some(_) => (taken, Delivery::Lost),
        };
        let may_retry = !unsent.is_empty() && kind != Some(FailureKind::Split);
        let outcome = Outcome {
            sent: sent.len() + taken - lost,
            lost,
            rejected,
            unsent,
            failure: kind,
            server_pause: server_pause.flatten(),
            took,
        };
        sent_claims.add(&sent, callbacks.slip_of);
        control.contain(|| sent.clear());
        self.buffer = sent;
        // Under one lock, so that a receipt, a flush and the report never disagree.
        let (rejected, given_up) = control.update(|state| {
            sent_claims.settle(Delivery::Exported);
            taken_claims.settle(verdict);
            state.machine.handle_attempt(self.index, outcome)
        });

        if let Some(items) = rejected {
            callbacks.give_up(items, ExportFailure::Rejected, Delivery::Rejected);
        }
        match (failure, given_up) {
            (Some(failure), Some(items)) if kind == Some(FailureKind::Split) => {
                callbacks.give_up(items, failure, Delivery::Rejected);
            }
            (Some(failure), Some(items)) => callbacks.give_up(items, failure, Delivery::Abandoned),
            (Some(failure), None) if may_retry && !control.is_stopped() => {
                callbacks.report_retry(failure)
            }
            (failure, _) => _ = control.contain(|| drop(failure)),
        }
    }

    /// Returns whether the hook succeeded.
    async fn run_hook(&mut self, hook: impl Future<Output = Result<(), E>>) -> bool {
        let failure = match call(self.control, self.index, hook).await {
            Ok(()) => return true,
            Err(ExportFailure::Stopped) => return false,
            Err(ExportFailure::Error(error)) => ExportFailure::Hook(error),
            Err(failure) => failure,
        };
        self.callbacks.report_failure(Vec::new(), failure);
        false
    }

    async fn run_last_hook(&mut self, hook: impl Future<Output = Result<(), E>>) {
        self.tell(|machine| machine.begin_call(self.index));
        let succeeded = self.run_hook(hook).await;
        self.tell(|machine| machine.handle_last_hook(self.index, succeeded));
    }

    async fn hand_over(&mut self) {
        if self.control.is_stopped() {
            // The other lanes of a task cancel their exports first, so that batches arrive in order.
            self.control.let_others_run().await;
            self.callbacks.hand_over();
            let visits = self.control.update(|state| state.take_visits(self.index));
            self.control.contain(|| drop(visits));
        }
    }

    fn tell<R>(&self, event: impl FnOnce(&mut Machine<T>) -> R) -> R {
        self.control.update(|state| event(&mut state.machine))
    }
}

/// The future of a stopped worker has been dropped in the middle of an export.
impl<T, E> Drop for Lane<'_, T, E> {
    fn drop(&mut self) {
        if self.is_exporting {
            self.end_attempt(Some(ExportFailure::Stopped), Duration::ZERO);
        }
    }
}

/// Runs one call of a lane's exporter. If it is pending when the machine interrupts it, it is cancelled.
async fn call<T, E>(
    control: &Control<T>,
    lane: usize,
    call: impl Future<Output = Result<(), E>>,
) -> Result<(), ExportFailure<E>> {
    let mut call = pin!(Some(call));
    poll_fn(|cx| {
        let running = (call.as_mut().as_pin_mut()).expect("a finished call is not polled");
        let failure = match control.catch(|| running.poll(cx)) {
            Ok(Poll::Ready(result)) => return Poll::Ready(result.map_err(ExportFailure::Error)),
            Ok(Poll::Pending) => {
                match control.update(|state| state.machine.poll_interruption(lane)) {
                    Some(Interruption::Stopped) => ExportFailure::Stopped,
                    Some(Interruption::TimedOut) => ExportFailure::TimedOut,
                    None => return Poll::Pending,
                }
            }
            Err(panic) => {
                control.count_panic();
                ExportFailure::Panicked(panic)
            }
        };
        // Dropping it runs the user's destructors.
        control.contain(|| call.set(None));
        Poll::Ready(Err(failure))
    })
    .await
}
