//! Deadlines, on whichever timer the worker was given.

use std::boxed::Box;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::Context;
use std::time::Duration;

use super::control::lock;

/// A wait of thirty years never ends. Much longer ones overflow a timer that adds to an `Instant`.
const FOR_EVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// The executor's sleep function, shared by the lanes and the collectors.
pub(super) struct Timer<S>(Mutex<S>);

impl<S> Timer<S> {
    pub(super) fn new(sleep: S) -> Self {
        Self(Mutex::new(sleep))
    }

    /// Timers differ on zero and on very long times, so the sleep function is given neither.
    pub(super) fn after<F>(&self, time: Duration) -> Deadline<F>
    where
        S: FnMut(Duration) -> F,
    {
        if time.is_zero() {
            Deadline::Passed
        } else if time >= FOR_EVER {
            Deadline::Never
        } else {
            Deadline::Running(Box::pin(lock(&self.0)(time)))
        }
    }
}

/// A sleep that can be asked again after it has ended.
pub(super) enum Deadline<F> {
    Never,
    Running(Pin<Box<F>>),
    Passed,
}

impl<F: Future> Deadline<F> {
    /// If it has not, the task is woken when it has.
    pub(super) fn has_passed(&mut self, cx: &mut Context<'_>) -> bool {
        let passed = match self {
            Self::Never => false,
            Self::Running(sleep) => sleep.as_mut().poll(cx).is_ready(),
            Self::Passed => true,
        };
        if passed {
            *self = Self::Passed;
        }
        passed
    }
}
