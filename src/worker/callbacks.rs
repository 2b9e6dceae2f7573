//! The user's callbacks, and how the worker ends.
//!
//! Each lane and the collectors' runner hold the callbacks, so they are dropped after the last of those.
//! However they ended, even unpolled, that drop accounts for every item and answers every caller.

use std::boxed::Box;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use std::vec::Vec;

use super::control::Control;
use super::logging::{Logger, Warning};
use super::machine::{Abandonment, FailureKind};
use super::outcome::ExportFailure;
use super::verdict::{Claims, Delivery, VerdictOf};
use crate::sleep::{Attempt, block};
use crate::sync::{Mutex, lock};

pub(super) type OnFailure<T, E> = Box<dyn FnMut(Vec<T>, ExportFailure<E>) + Send>;

type Test<E, R> = Box<dyn FnMut(&E) -> R + Send>;

/// The user's part in a retry.
pub(super) struct RetryCallbacks<E> {
    pub(super) split_if: Test<E, bool>,
    pub(super) retry_if: Test<E, bool>,
    pub(super) retry_after: Test<E, Option<Duration>>,
    pub(super) on_retry: Test<ExportFailure<E>, ()>,
}

impl<E> Default for RetryCallbacks<E> {
    fn default() -> Self {
        Self {
            split_if: Box::new(|_| false),
            retry_if: Box::new(|_| true),
            retry_after: Box::new(|_| None),
            on_retry: Box::new(|_| {}),
        }
    }
}

pub(crate) struct Callbacks<T, E> {
    pub(super) control: Arc<Control<T>>,
    pub(super) verdict_of: VerdictOf<T>,
    pub(super) retry: Mutex<RetryCallbacks<E>>,
    pub(super) on_failure: Mutex<OnFailure<T, E>>,
    pub(super) logger: Logger,
}

impl<T, E> Callbacks<T, E> {
    /// The kind of `failure`, and the pause that a server asked for. A test that panics becomes the failure.
    pub(super) fn classify(
        &self,
        failure: &mut ExportFailure<E>,
    ) -> (FailureKind, Option<Duration>) {
        let read = || match &*failure {
            ExportFailure::Error(error) => {
                let tests = &mut *lock(&self.retry);
                if (tests.split_if)(error) {
                    (FailureKind::Split, None)
                } else if (tests.retry_if)(error) {
                    (FailureKind::Transient, (tests.retry_after)(error))
                } else {
                    (FailureKind::Permanent, (tests.retry_after)(error))
                }
            }
            ExportFailure::Panicked(_) => (FailureKind::Panic, None),
            _ => (FailureKind::Transient, None),
        };
        self.control.catch(read).unwrap_or_else(|panic| {
            self.control
                .discard(mem::replace(failure, ExportFailure::Panicked(panic)));
            (FailureKind::Panic, None)
        })
    }

    pub(super) fn warn(&self, warning: Warning) {
        self.control.contain(|| self.logger.warn(warning));
    }

    pub(super) fn report_retry(&self, failure: ExportFailure<E>) {
        let report = move || (lock(&self.retry).on_retry)(&{ failure });
        self.control.contain(report);
    }

    pub(super) fn give_up(&self, items: Abandonment<T>, why: ExportFailure<E>, verdict: Delivery) {
        self.abandon(items, verdict, |items| lock(&self.on_failure)(items, why));
    }

    fn abandon(
        &self,
        mut them: Abandonment<T>,
        verdict: Delivery,
        on_failure: impl FnOnce(Vec<T>),
    ) {
        let mut claims = Claims::default();
        claims.add(&them.items, self.verdict_of);
        self.control
            .contain(|| on_failure(mem::take(&mut them.items)));
        self.control.tell(|machine| {
            claims.settle(verdict);
            machine.handle_abandoned(them);
        });
    }

    /// A task's lanes all cancel their exports first, so that no batch is missed or out of order.
    pub(super) async fn hand_over_in_turn(&self) {
        if self.control.is_stopped() {
            self.control.let_others_run().await;
            self.hand_over();
        }
    }

    /// Passes every item of a stopped worker that is not inside a running export to `on_failure`. Any
    /// number of threads may do this at once.
    pub(super) fn hand_over(&self) {
        let control = &*self.control;
        if !control.is_stopped() {
            return;
        }
        // Whoever waits for the hand-over waits for its warning too.
        let whole = control.tell(|machine| machine.begin_abandonment(None, Vec::new()));
        // Held throughout, so that batches arrive in order.
        let mut on_failure = lock(&self.on_failure);
        let next = |waker: Option<&Waker>| match control
            .tell(|machine| machine.poll_leftover(|it| it.has_store_landed(waker)))
        {
            Poll::Ready(items) => Attempt::Ready(items),
            Poll::Pending => Attempt::Stalled,
        };
        while let Some(Some(items)) = block(Duration::MAX, next) {
            let report = |items| on_failure(items, ExportFailure::Stopped);
            self.abandon(items, Delivery::Abandoned, report);
        }
        drop(on_failure);
        while let Some(warning) = control.tell(|machine| machine.poll_warning()) {
            self.warn(warning);
        }
        control.tell(|machine| machine.handle_abandoned(whole));
    }
}

impl<T, E> Drop for Callbacks<T, E> {
    fn drop(&mut self) {
        let control = &*self.control;
        control.tell(|machine| match machine.is_over() {
            true => machine.sweep_again(),
            false => machine.handle_stop(),
        });
        self.hand_over();
        control.discard(control.update(|state| state.take_remains()));
        // A shutdown returns only after the callbacks have been dropped, and is clean only if they went quietly.
        let retry = mem::take(&mut *lock(&self.retry));
        let on_failure = mem::replace(&mut *lock(&self.on_failure), Box::new(|_, _| {}));
        if !(control.discard(retry) & control.discard(on_failure)) {
            control.stop();
        }
        control.tell(|machine| machine.handle_end());
    }
}
