//! One exporter at work: it asks the machine for a command, does it outside the lock, and reports back.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use std::vec::Vec;

use super::batch::Batch;
use super::callbacks::Callbacks;
use super::control::Control;
use super::exporter::AsyncExporter;
use super::machine::{CallId, Command, FailureKind, Outcome, Visit};
use super::outcome::ExportFailure;
use super::verdict::{Claims, Delivery};
use crate::sync::{Instant, lock};

/// Makes a visit to the user's own exporter, inside an `X`.
pub(super) type ApplyVisit<X> = fn(&mut X, &Visit);

/// Makes an exporter, and runs it as lane number `index` until the worker is drained or stopped. `waker`
/// wakes this future.
pub(super) async fn run<T, X: AsyncExporter<T>>(
    index: usize,
    waker: Waker,
    apply_visit: ApplyVisit<X>,
    make_exporter: impl FnOnce() -> X,
    // Last, so that a future dropped unpolled lets go of the exporter before the worker ends.
    callbacks: Arc<Callbacks<T, X::Error>>,
) {
    let control = &*callbacks.control;
    let mut lane = Lane {
        index,
        callbacks: &callbacks,
        batch: Batch::new(callbacks.verdict_of),
        buffer: Vec::new(),
        is_exporting: false,
    };
    if let Some(mut exporter) = control.contain(make_exporter) {
        lane.work(&mut exporter, &waker, apply_visit).await;
        if control.discard(exporter) {
            return;
        }
    }
    control.stop();
    callbacks.hand_over_in_turn().await;
}

struct Lane<'a, T, E> {
    index: usize,
    callbacks: &'a Callbacks<T, E>,
    batch: Batch<T>,
    /// It is empty, and kept for its memory.
    buffer: Vec<T>,
    is_exporting: bool,
}

impl<T, E> Lane<'_, T, E> {
    async fn work<X>(&mut self, exporter: &mut X, waker: &Waker, apply_visit: ApplyVisit<X>)
    where
        X: AsyncExporter<T, Error = E>,
    {
        let (index, callbacks) = (self.index, self.callbacks);
        let control = &*callbacks.control;
        loop {
            let buffer = &mut self.buffer;
            match poll_fn(|_| control.update(|state| state.poll_lane(index, waker, buffer))).await {
                Command::Export { items, is_timed } => {
                    self.attempt(exporter, items, is_timed).await;
                    control.let_others_run().await;
                }
                Command::Flush => self.run_hook(async { exporter.flush().await }).await,
                Command::Visit(visit) if control.is_stopped() => _ = control.discard(visit),
                Command::Visit(visit) => _ = control.contain(|| apply_visit(exporter, &{ visit })),
                Command::Warn(warning) => callbacks.warn(warning),
                Command::Drop(queue) => _ = control.discard(queue),
                Command::Finish => break,
            }
        }
        callbacks.hand_over_in_turn().await;
        // Even a stopped worker's exporter gets the chance to push out what it has accepted.
        control.tell(|machine| machine.begin_hook(index, CallId::MAX));
        self.run_hook(async { exporter.flush().await }).await;
        control.tell(|machine| machine.begin_hook(index, CallId::MAX));
        self.run_hook(async { exporter.shutdown().await }).await;
    }

    async fn attempt<X>(&mut self, exporter: &mut X, items: Vec<T>, is_timed: bool)
    where
        X: AsyncExporter<T, Error = E>,
    {
        let control = &*self.callbacks.control;
        self.batch.fill(items);
        self.is_exporting = true;
        #[cfg(feature = "stats")]
        let timing = control.exports.as_ref().map(|exports| exports.time());
        let started = is_timed.then(Instant::now);
        // The block moves the call itself, which may panic too, inside the first poll.
        let export = async { exporter.export(&mut self.batch).await };
        let result = call(control, self.index, export).await;
        let took = started.map(|it| Instant::now().saturating_duration_since(it));
        #[cfg(feature = "stats")]
        drop(timing);
        // The error is dealt with before anything else is awaited, so it need not be `Send`.
        self.end_attempt(result.err(), took.unwrap_or_default());
    }

    fn end_attempt(&mut self, mut failure: Option<ExportFailure<E>>, took: Duration) {
        let (callbacks, control) = (self.callbacks, &*self.callbacks.control);
        let (kind, server_pause) = failure.as_mut().map(|it| callbacks.classify(it)).unzip();
        let (mut unsent, mut removed) = self.batch.empty();
        self.is_exporting = false;
        let (mut lost, mut taken_verdict) = (removed.taken, Delivery::Lost);
        if failure.is_none() {
            mem::swap(&mut unsent, &mut removed.sent);
            removed.sent.append(&mut unsent);
            (lost, taken_verdict) = (0, Delivery::Exported);
        }
        let is_split = kind == Some(FailureKind::Split);
        let may_retry = !unsent.is_empty() && !is_split;
        let outcome = Outcome {
            sent: removed.sent.len() + removed.taken - lost,
            lost,
            rejected: removed.rejected,
            unsent,
            failure: kind,
            server_pause: server_pause.flatten(),
            took,
        };
        let mut sent_claims = Claims::default();
        sent_claims.add(&removed.sent, callbacks.verdict_of);
        control.contain(|| removed.sent.clear());
        self.buffer = removed.sent;
        // Under one lock, so that a receipt, a flush and the report never disagree.
        let (rejected, given_up) = control.tell(|machine| {
            sent_claims.settle(Delivery::Exported);
            removed.taken_claims.settle(taken_verdict);
            machine.handle_attempt(self.index, outcome)
        });

        if let Some(items) = rejected {
            callbacks.give_up(items, ExportFailure::Rejected, Delivery::Rejected);
        }
        match (failure, given_up) {
            (Some(why), Some(item)) if is_split => callbacks.give_up(item, why, Delivery::Rejected),
            (Some(why), Some(items)) => callbacks.give_up(items, why, Delivery::Abandoned),
            (Some(why), None) if may_retry && !control.is_stopped() => callbacks.report_retry(why),
            (why, _) => _ = control.discard(why),
        }
    }

    async fn run_hook(&mut self, hook: impl Future<Output = Result<(), E>>) {
        let (callbacks, control) = (self.callbacks, &*self.callbacks.control);
        let result = call(control, self.index, hook).await;
        let succeeded = result.is_ok();
        let report = |why| _ = control.contain(|| lock(&callbacks.on_failure)(Vec::new(), why));
        match result {
            Ok(()) | Err(ExportFailure::Stopped) => {}
            Err(ExportFailure::Error(error)) => report(ExportFailure::Hook(error)),
            Err(why) => report(why),
        }
        control.tell(|machine| machine.handle_hook(self.index, succeeded));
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
        let running = call.as_mut().as_pin_mut().expect("it has not ended");
        let failure = match control.catch(|| running.poll(cx)) {
            Ok(Poll::Ready(result)) => return Poll::Ready(result.map_err(ExportFailure::Error)),
            Ok(Poll::Pending) => control.tell(|machine| machine.poll_interruption(lane)),
            Err(panic) => Some(ExportFailure::Panicked(panic)),
        };
        failure.map_or(Poll::Pending, |failure| {
            // Dropping it runs the user's destructors.
            control.contain(|| call.set(None));
            Poll::Ready(Err(failure))
        })
    })
    .await
}
