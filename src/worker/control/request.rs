//! A caller's wait for a flush, a shutdown or a hand-over.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::vec::Vec;

use super::Control;
use super::inbox::Inbox;
use super::state::Goal;
use crate::sleep::block;
use crate::worker::machine::{Answer, CallId};
use crate::worker::outcome::WorkerError;

/// The least time that one call of `on_failure` is allowed, before it is taken for stuck.
const STUCK_AFTER: Duration = Duration::from_secs(5);

/// How long a stop waits for an export or a collector to return. One that fails at once, as in most
/// outages, must not keep its items from the hand-over by being caught halfway.
const RUNNING_CALL_GRACE: Duration = Duration::from_millis(100);

/// A flush or a shutdown that has been asked for. Dropping it only gives up the answer.
pub(in crate::worker) struct Request<'a, T> {
    control: &'a Control<T>,
    call: CallId,
    is_shutdown: bool,
}

impl<T> Control<T> {
    pub(in crate::worker) fn flush(&self) -> Request<'_, T> {
        Request {
            control: self,
            call: self.update(|state| state.machine.handle_flush()),
            is_shutdown: false,
        }
    }

    /// `timeout` is how long the caller is expected to wait.
    pub(in crate::worker) fn shutdown(&self, timeout: Duration) -> Request<'_, T> {
        let call = self.update(|state| {
            state.close_queues();
            state.machine.handle_shutdown(timeout)
        });
        Request {
            control: self,
            call,
            is_shutdown: true,
        }
    }

    /// Waits for a stopped worker's hand-over, for as long as `on_failure` keeps taking items.
    pub(in crate::worker) fn block_until_handed_over(&self) {
        let wait = |time, goal| block(time, |waker| self.poll_goal(goal, waker)).is_some();
        wait(RUNNING_CALL_GRACE, Goal::NoCallRunning);
        let mut given_up = self.given_up();
        while !wait(self.stuck_after(), Goal::HandedOver) && self.has_given_up_more(&mut given_up) {
        }
    }

    /// The same, as a future.
    pub(in crate::worker) async fn handed_over(&self) {
        self.wait(RUNNING_CALL_GRACE, Goal::NoCallRunning).await;
        let mut given_up = self.given_up();
        while !self.wait(self.stuck_after(), Goal::HandedOver).await
            && self.has_given_up_more(&mut given_up)
        {}
    }

    async fn wait(&self, time: Duration, goal: Goal) -> bool {
        let mut time_is_up = pin!(sleep_on_a_thread(time));
        poll_fn(|cx| match self.poll_goal(goal, Some(cx.waker())) {
            Poll::Pending => time_is_up.as_mut().poll(cx).map(|()| false),
            Poll::Ready(()) => Poll::Ready(true),
        })
        .await
    }

    fn has_given_up_more(&self, than: &mut u64) -> bool {
        std::mem::replace(than, self.given_up()) < *than
    }

    fn stuck_after(&self) -> Duration {
        self.settings.drop_timeout.max(STUCK_AFTER)
    }

    fn given_up(&self) -> u64 {
        self.update(|state| state.machine.given_up())
    }

    fn poll_goal(&self, goal: Goal, waker: Option<&Waker>) -> Poll<()> {
        let mut waker = waker.cloned();
        self.update(|state| {
            if goal.is_reached(&state.machine) {
                return Poll::Ready(());
            }
            let waiting = &mut state.awaiting_goals;
            let is_new = |new: &mut Waker| {
                !waiting
                    .iter()
                    .any(|old| old.0 == goal && old.1.will_wake(new))
            };
            let waker = waker.take_if(is_new);
            waiting.extend(waker.map(|waker| (goal, waker)));
            Poll::Pending
        })
    }
}

/// A timer for a caller whose own has been used up. Without threads it ends at once.
async fn sleep_on_a_thread(time: Duration) {
    let (inbox, (_cancel_on_drop, cancelled)) = (Inbox::new(), channel::<()>());
    let signal = inbox.signal_for(0);
    let sleep = move || {
        if cancelled.recv_timeout(time) == Err(RecvTimeoutError::Timeout) {
            signal.wake();
        }
    };
    if std::thread::Builder::new().spawn(sleep).is_ok() {
        poll_fn(|cx| {
            let mut signals = Vec::new();
            inbox.read(&mut signals, Some(cx.waker().clone()));
            signals.first().map_or(Poll::Pending, |_| Poll::Ready(()))
        })
        .await;
    }
}

impl<T> Request<'_, T> {
    pub(in crate::worker) fn block(self, timeout: Duration) -> Answer {
        block(timeout, |waker| self.poll(waker)).unwrap_or_else(|| self.time_out())
    }

    pub(in crate::worker) async fn race(self, timeout: impl Future) -> Answer {
        let mut timeout = pin!(timeout);
        poll_fn(|cx| match self.poll(Some(cx.waker())) {
            Poll::Pending => timeout.as_mut().poll(cx).map(|_| self.time_out()),
            answer => answer,
        })
        .await
    }

    fn poll(&self, waker: Option<&Waker>) -> Poll<Answer> {
        let mut waker = waker.cloned();
        self.control.update(|state| {
            let answer = state.machine.poll_answer(self.call);
            if answer.is_none() {
                waker = (waker.take()).and_then(|new| state.callers.insert(self.call, new));
            }
            answer.map_or(Poll::Pending, Poll::Ready)
        })
    }

    fn time_out(&self) -> Answer {
        self.control.update(|state| {
            if let Some(answer) = state.machine.poll_answer(self.call) {
                return answer;
            }
            if self.is_shutdown {
                // Stopping under the lock that the report is made under is what keeps it true.
                state.machine.handle_shutdown_timeout();
            }
            Err(WorkerError::TimedOut {
                report: state.report(),
            })
        })
    }
}

impl<T> Drop for Request<'_, T> {
    fn drop(&mut self) {
        drop(self.control.update(|state| {
            state.machine.handle_leaving(self.call);
            state.callers.remove(&self.call)
        }));
    }
}
