//! A lane's waits. Each one also watches for an order to stop.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::control::Control;
use super::ledger::{Orders, Stopped};
use super::outcome::ExportFailure;
use super::retry::Pause;
use super::timer::{Deadline, Timer};

pub(super) struct Watch<'a, T, S, F> {
    pub(super) lane: usize,
    pub(super) control: &'a Control<T>,
    pub(super) timer: &'a Timer<S>,
    /// The `drop_timeout`. It starts when the lane finds the handle gone.
    grace: Option<Deadline<F>>,
}

impl<'a, T, S, F> Watch<'a, T, S, F> {
    pub(super) fn new(lane: usize, control: &'a Control<T>, timer: &'a Timer<S>) -> Self {
        Self {
            lane,
            control,
            timer,
            grace: None,
        }
    }
}

impl<T, S: FnMut(Duration) -> F, F: Future> Watch<'_, T, S, F> {
    /// The lane's orders, unless they are to stop. The task is woken when they change.
    pub(super) fn orders(&mut self, cx: &mut Context<'_>) -> Result<Orders, Stopped> {
        let orders = self
            .control
            .update(|ledger| ledger.orders(self.lane, cx.waker()))?;
        self.keep_time(orders, cx)?;
        Ok(orders)
    }

    /// Times out the shutdown of a worker whose handle has been gone for the `drop_timeout`.
    pub(super) fn keep_time(
        &mut self,
        orders: Orders,
        cx: &mut Context<'_>,
    ) -> Result<(), Stopped> {
        let start = || self.timer.after(self.control.drop_timeout);
        if !orders.orphaned || !self.grace.get_or_insert_with(start).has_passed(cx) {
            return Ok(());
        }
        self.control.update(|ledger| {
            ledger.time_out_shutdown(self.control.drain_after_timeout);
            ledger.check_running()
        })
    }

    pub(super) async fn pause(&mut self, pause: Pause) -> Result<(), Stopped> {
        self.wait_for(self.timer.after(pause.time), pause.shutdown_ends_it)
            .await
    }

    pub(super) async fn wait_for(
        &mut self,
        mut deadline: Deadline<F>,
        shutdown_ends_it: bool,
    ) -> Result<(), Stopped> {
        poll_fn(|cx| {
            let shutting_down = self.orders(cx)?.shutting_down;
            if (shutting_down && shutdown_ends_it) || deadline.has_passed(cx) {
                return Poll::Ready(Ok(()));
            }
            Poll::Pending
        })
        .await
    }

    /// Runs one call of the exporter. If it is pending after `timeout`, or when the worker is stopped,
    /// it is cancelled.
    pub(super) async fn call<E>(
        &mut self,
        timeout: Duration,
        call: impl Future<Output = Result<(), E>>,
    ) -> Result<(), ExportFailure<E>> {
        let mut deadline = self.timer.after(timeout);
        let mut call = pin!(Some(call));
        poll_fn(|cx| {
            let running = call
                .as_mut()
                .as_pin_mut()
                .expect("a finished call is not polled");
            let failure = match self.control.catch(|| running.poll(cx)) {
                Ok(Poll::Ready(result)) => {
                    return Poll::Ready(result.map_err(ExportFailure::Error));
                }
                Err(panic) => ExportFailure::Panicked(panic),
                Ok(Poll::Pending) if self.orders(cx).is_err() => ExportFailure::Stopped,
                Ok(Poll::Pending) if deadline.has_passed(cx) => ExportFailure::TimedOut,
                Ok(Poll::Pending) => return Poll::Pending,
            };
            // Dropping it runs the user's destructors.
            self.control.contain(|| call.set(None));
            Poll::Ready(Err(failure))
        })
        .await
    }
}
