//! What a worker and its handle share, and one caller's wait on it.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use super::ledger::{Ledger, Ticket};
use super::outcome::{WorkerError, WorkerReport};
use super::queue::QueueView;
#[cfg(feature = "stats")]
use super::stats::Exports;
use crate::sleep::{block, wake_contained};
use crate::sync::Mutex;

pub(super) struct Control<T> {
    pub(super) queue: QueueView<T>,
    /// Producers never take this lock, and nobody holds it across an export or a callback.
    ledger: Mutex<Ledger>,
    /// A copy of the ledger's that needs no lock, since a collector looks before each element.
    stopped: AtomicBool,
    pub(super) drop_timeout: Duration,
    pub(super) drain_after_timeout: bool,
    #[cfg(feature = "stats")]
    pub(super) exports: Option<Exports>,
}

impl<T> Control<T> {
    pub(super) fn new(
        queue: QueueView<T>,
        ledger: Ledger,
        drop_timeout: Duration,
        drain_after_timeout: bool,
    ) -> Self {
        Self {
            #[cfg(feature = "stats")]
            exports: Exports::new(&queue),
            queue,
            ledger: Mutex::new(ledger),
            stopped: AtomicBool::new(false),
            drop_timeout,
            drain_after_timeout,
        }
    }

    /// Runs `change` under the lock, then wakes those whom it concerns.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Ledger) -> R) -> R {
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut ledger);
        self.stopped.store(ledger.is_stopped(), Relaxed);
        let due = ledger.take_due();
        drop(ledger);
        for waker in due {
            wake_contained(waker);
        }
        result
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Blocks until `condition` holds, or for `timeout`. Returns whether it does.
    pub(super) fn wait_until(&self, timeout: Duration, condition: fn(&Ledger) -> bool) -> bool {
        let poll =
            |waker: Option<&Waker>| self.update(|ledger| ledger.poll_until(condition, waker));
        block(timeout, poll).is_some()
    }

    pub(super) fn report(&self, ledger: &Ledger) -> WorkerReport {
        ledger.report(self.queue.queued_and_reserved())
    }

    /// Stops a worker that cannot go on.
    pub(super) fn stop(&self) {
        self.queue.close();
        self.update(Ledger::stop);
    }

    /// Runs the user's code on the worker, and catches a panic in it.
    pub(super) fn catch<R>(&self, call: impl FnOnce() -> R) -> std::thread::Result<R> {
        catch_unwind(AssertUnwindSafe(|| self.queue.as_consumer(call)))
    }

    /// Like [`catch`](Self::catch), for a panic that is only counted.
    pub(super) fn contain<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        self.catch(call)
            .map_err(|_| self.update(Ledger::count_panic))
            .ok()
    }

    pub(super) fn flush(&self) -> Request<'_, T> {
        Request {
            control: self,
            ticket: self.update(|ledger| ledger.ask_for_flush(self.queue.stored())),
            is_shutdown: false,
        }
    }

    /// `timeout` is how long the caller is expected to wait.
    pub(super) fn shutdown(&self, timeout: Duration) -> Request<'_, T> {
        // Asking comes first, or a worker that saw the close would run a last pass of its own too.
        let ticket = self.update(|ledger| ledger.ask_for_shutdown(longest_backoff(timeout)));
        self.queue.close();
        Request {
            control: self,
            ticket,
            is_shutdown: true,
        }
    }

    /// Starts the shutdown of a worker whose handle is gone. Returns whether it is worth waiting for.
    pub(super) fn orphan(&self) -> bool {
        let longest = longest_backoff(self.drop_timeout);
        let worth_waiting = self.update(|ledger| ledger.orphan(longest));
        self.queue.close();
        worth_waiting
    }
}

/// The longest backoff during a shutdown of `timeout`. It leaves time for several more attempts,
/// without hammering a backend that is down.
fn longest_backoff(timeout: Duration) -> Duration {
    (timeout / 10).clamp(Duration::from_millis(10), Duration::from_secs(5))
}

/// Takes a lock that only the lanes and the collectors share. The worker outlives a panic in the
/// user's code, so its locks must too.
pub(super) fn lock<T>(mutex: &std::sync::Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A flush or a shutdown that has been asked for. Dropping it only gives up the answer.
pub(super) struct Request<'a, T> {
    control: &'a Control<T>,
    ticket: Ticket,
    is_shutdown: bool,
}

impl<T> Request<'_, T> {
    pub(super) fn block(self, timeout: Duration) -> Result<(), WorkerError> {
        block(timeout, |waker| self.poll(waker)).unwrap_or_else(|| self.time_out())
    }

    pub(super) async fn race(self, timeout: impl Future) -> Result<(), WorkerError> {
        let mut timeout = pin!(timeout);
        poll_fn(|cx| match self.poll(Some(cx.waker())) {
            Poll::Pending => timeout.as_mut().poll(cx).map(|_| self.time_out()),
            answer => answer,
        })
        .await
    }

    fn poll(&self, waker: Option<&Waker>) -> Poll<Result<(), WorkerError>> {
        self.control
            .update(|ledger| ledger.poll_answer(self.ticket, waker))
    }

    fn time_out(&self) -> Result<(), WorkerError> {
        self.control.update(|ledger| {
            if let Poll::Ready(answer) = ledger.poll_answer(self.ticket, None) {
                return answer;
            }
            if self.is_shutdown {
                // Stopping under the lock that the report is made under is what keeps it true.
                ledger.time_out_shutdown(self.control.drain_after_timeout);
            }
            let report = self.control.report(ledger);
            Err(WorkerError::TimedOut { report })
        })
    }
}

impl<T> Drop for Request<'_, T> {
    fn drop(&mut self) {
        self.control.update(|ledger| ledger.leave(self.ticket));
    }
}
