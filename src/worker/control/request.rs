//! A caller's wait for a flush, a shutdown or a hand-over.

use std::future::poll_fn;
use std::iter;
use std::pin::pin;
use std::sync::mpsc::channel;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::Control;
use crate::sleep::block;
use crate::worker::machine::{Answer, CallId};
use crate::worker::outcome::WorkerError;
use crate::worker::receipt::Tracked;

/// The least time that one call of `on_failure` is allowed, before it is taken for stuck.
const STUCK_AFTER: Duration = Duration::from_secs(5);

/// How long a stop waits for an export or a collector to return. One that fails at once, as in most
/// outages, must not keep its items from the hand-over by being caught halfway.
const RUNNING_CALL_GRACE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Answer,
    HandedOver,
    /// That, and no export or collector is running either.
    NothingLeft,
}

/// A flush or a shutdown that has been asked for. Dropping it only gives up the answer.
pub(crate) struct Request<'a, T> {
    control: &'a Control<T>,
    call: CallId,
    is_shutdown: bool,
}

impl<'a, T> Request<'a, T> {
    /// A flush, or else a shutdown whose caller is expected to wait for `timeout`.
    pub(crate) fn new(control: &'a Control<T>, timeout: Option<Duration>) -> Self {
        let call = control.tell(|machine| match timeout {
            None => machine.handle_flush(),
            Some(timeout) => machine.handle_shutdown(timeout),
        });
        let is_shutdown = timeout.is_some();
        Self {
            control,
            call,
            is_shutdown,
        }
    }

    pub(crate) fn block(&self, timeout: Duration) -> Answer {
        let poll = |waker: Option<&_>| self.poll(waker, Goal::Answer);
        block(timeout, poll).unwrap_or_else(|| self.time_out())
    }

    pub(crate) async fn race(&self, timeout: impl Future) -> Answer {
        let answer = self.until(timeout, Goal::Answer).await;
        answer.unwrap_or_else(|| self.time_out())
    }

    /// Waits for a stopped worker's hand-over, for as long as `on_failure` keeps taking items.
    pub(crate) fn block_until_handed_over(&self) {
        let wait = |(time, goal)| block(time, |waker| self.poll(waker, goal));
        self.hand_over_waits().find_map(wait);
    }

    /// The same, as a future.
    pub(crate) async fn handed_over(&self) {
        for (time, goal) in self.hand_over_waits() {
            if self.until(sleep_on_a_thread(time), goal).await.is_some() {
                return;
            }
        }
    }

    /// How long to wait for what, until one wait succeeds.
    fn hand_over_waits(&self) -> impl Iterator<Item = (Duration, Goal)> {
        let (control, mut given_up) = (self.control, None);
        let stuck_after = control.settings.drop_timeout.max(STUCK_AFTER);
        let has_moved = move |_: &_| given_up.replace(control.tell(|it| it.given_up())) != given_up;
        let later = iter::repeat((stuck_after, Goal::HandedOver)).take_while(has_moved);
        iter::once((RUNNING_CALL_GRACE, Goal::NothingLeft)).chain(later)
    }

    /// `None` if `timeout` ends first.
    async fn until(&self, timeout: impl Future, goal: Goal) -> Option<Answer> {
        let mut timeout = pin!(timeout);
        poll_fn(move |cx| match self.poll(Some(cx.waker()), goal) {
            Poll::Pending => timeout.as_mut().poll(cx).map(|_| None),
            ready => ready.map(Some),
        })
        .await
    }

    fn poll(&self, waker: Option<&Waker>, goal: Goal) -> Poll<Answer> {
        let mut waker = waker.cloned();
        self.control.update(|state| {
            let machine = &mut state.machine;
            let answer = match goal {
                Goal::Answer => machine.poll_answer(self.call),
                _ => machine
                    .is_handed_over(goal == Goal::NothingLeft)
                    .then_some(Ok(())),
            };
            if let Some(new) = waker.take_if(|_| answer.is_none()) {
                waker = state.callers.insert(self.call, new);
            }
            answer.map_or(Poll::Pending, Poll::Ready)
        })
    }

    fn time_out(&self) -> Answer {
        self.control.update(|state| {
            if let Some(answer) = state.machine.poll_answer(self.call) {
                return answer;
            } else if self.is_shutdown {
                // Stopping under the lock that the report is made under is what keeps it true.
                state.machine.handle_shutdown_timeout();
            }
            let report = state.report();
            Err(WorkerError::TimedOut { report })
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

/// A timer for a caller whose own has been used up, beside a worker that may be stuck. Without threads it ends
/// at once.
async fn sleep_on_a_thread(time: Duration) {
    let ((alarm, rung), (_cancel_on_drop, cancelled)) = (Tracked::new(()), channel::<()>());
    let _ = std::thread::Builder::new().spawn(move || drop((cancelled.recv_timeout(time), alarm)));
    rung.await;
}
