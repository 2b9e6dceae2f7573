//! The user's callbacks, and how the worker ends.
//!
//! Each lane and the collectors' runner hold the callbacks, so they are dropped after the last of those.
//! However they ended, even unpolled, that drop accounts for every item and answers every caller.

use std::boxed::Box;
use std::sync::Arc;
use std::time::Duration;
use std::vec::Vec;

use super::control::Control;
use super::logging::{Logger, Warning};
use super::machine::{Abandonment, FailureKind};
use super::outcome::ExportFailure;
use super::slip::{Claims, Delivery, SlipOf};
use crate::sleep::block;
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

pub(super) struct Callbacks<T, E> {
    pub(super) control: Arc<Control<T>>,
    pub(super) slip_of: SlipOf<T>,
    retry: Mutex<RetryCallbacks<E>>,
    on_failure: Mutex<OnFailure<T, E>>,
    logger: Logger,
    /// Last, so that a shutdown returns only after the callbacks have been dropped.
    end: EndGuard<T>,
}

impl<T, E> Callbacks<T, E> {
    pub(super) fn new(
        control: Arc<Control<T>>,
        retry: RetryCallbacks<E>,
        on_failure: OnFailure<T, E>,
        slip_of: SlipOf<T>,
        logger: Logger,
    ) -> Self {
        Self {
            end: EndGuard {
                control: Arc::clone(&control),
                was_panicking: false,
            },
            control,
            slip_of,
            retry: Mutex::new(retry),
            on_failure: Mutex::new(on_failure),
            logger,
        }
    }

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
            self.control.count_panic();
            let error = std::mem::replace(failure, ExportFailure::Panicked(panic));
            self.control.contain(|| drop(error));
            (FailureKind::Panic, None)
        })
    }

    pub(super) fn warn(&self, warning: Warning) {
        self.control.contain(|| self.logger.warn(warning));
    }

    pub(super) fn report_retry(&self, failure: ExportFailure<E>) {
        (self.control).contain(move || (lock(&self.retry).on_retry)(&{ failure }));
    }

    pub(super) fn report_failure(&self, items: Vec<T>, failure: ExportFailure<E>) {
        (self.control).contain(|| lock(&self.on_failure)(items, failure));
    }

    pub(super) fn give_up(
        &self,
        items: Abandonment<T>,
        failure: ExportFailure<E>,
        verdict: Delivery,
    ) {
        self.abandon(items, verdict, |items| {
            lock(&self.on_failure)(items, failure)
        });
    }

    fn abandon(
        &self,
        mut abandonment: Abandonment<T>,
        verdict: Delivery,
        on_failure: impl FnOnce(Vec<T>),
    ) {
        let (items, mut claims) = (std::mem::take(&mut abandonment.items), Claims::default());
        claims.add(&items, self.slip_of);
        self.control.contain(|| on_failure(items));
        self.control.update(|state| {
            claims.settle(verdict);
            state.machine.handle_abandoned(abandonment);
        });
    }

    /// Passes every item of a stopped worker that is not inside a running export to `on_failure`. Any
    /// number of threads may do this at once.
    pub(super) fn hand_over(&self) {
        if !self.control.is_stopped() {
            return;
        }
        // Whoever waits for the hand-over waits for its warning too.
        let whole = self
            .control
            .update(|state| state.machine.begin_abandonment(None, Vec::new()));
        // Held throughout, so that batches arrive in order.
        let mut on_failure = lock(&self.on_failure);
        let next = |waker: Option<&_>| self.control.update(|state| state.poll_leftover(waker));
        while let Some(Some(items)) = block(Duration::MAX, next) {
            self.abandon(items, Delivery::Abandoned, |items| {
                on_failure(items, ExportFailure::Stopped)
            });
        }
        drop(on_failure);
        while let Some(warning) = self.control.update(|state| state.machine.poll_warning()) {
            self.warn(warning);
        }
        self.control
            .update(|state| state.machine.handle_abandoned(whole));
    }
}

impl<T, E> Drop for Callbacks<T, E> {
    fn drop(&mut self) {
        self.end.was_panicking = std::thread::panicking();
        if !self.control.update(|state| state.machine.is_drained()) {
            self.control.stop();
        }
        self.control.update(|state| state.machine.sweep_again());
        self.hand_over();
        let queues = self.control.update(|state| state.take_intakes());
        self.control.contain(|| drop(queues));
    }
}

/// Dropping it says that the worker has ended.
struct EndGuard<T> {
    control: Arc<Control<T>>,
    /// Whether the thread was unwinding before the callbacks were dropped, for reasons of its own.
    was_panicking: bool,
}

impl<T> Drop for EndGuard<T> {
    fn drop(&mut self) {
        self.control.update(|state| {
            if std::thread::panicking() && !self.was_panicking {
                // A callback's destructor panicked, so this is no clean end.
                state.machine.handle_panic();
                state.machine.handle_stop();
            }
            state.machine.handle_end();
        });
    }
}
