//! Whether a failed batch is tried again, and after how long.

use std::boxed::Box;
use std::hash::{BuildHasher, RandomState};
use std::task::{Context, Waker};
use std::time::Duration;

use super::outcome::ExportFailure;
use super::timer::{Deadline, Timer};
use crate::sync::Instant;

/// How long, and how often, a batch may be tried.
#[derive(Clone, Copy)]
pub(super) struct RetryLimits {
    /// `u32::MAX` is no limit.
    pub(super) retries: u32,
    pub(super) time: Duration,
    pub(super) first_step: Duration,
    pub(super) longest_step: Duration,
}

type Test<E, R> = Box<dyn FnMut(&E) -> R + Send>;

/// The user's reading of an exporter's error.
pub(super) struct RetryTests<E> {
    pub(super) retry_if: Test<E, bool>,
    pub(super) retry_after: Test<E, Option<Duration>>,
}

impl<E> RetryTests<E> {
    /// Whether to retry after `failure`, if the batch `may` be, and any pause that the server asked for.
    pub(super) fn read(
        &mut self,
        failure: &ExportFailure<E>,
        may: bool,
    ) -> (bool, Option<Duration>) {
        match failure {
            ExportFailure::Error(error) => {
                (may && (self.retry_if)(error), (self.retry_after)(error))
            }
            ExportFailure::TimedOut => (may, None),
            _ => (false, None),
        }
    }
}

/// A wait before a retry.
#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub(super) time: Duration,
    /// Not if the server asked for it, or a shutdown has limited it already.
    pub(super) shutdown_ends_it: bool,
}

/// What is left of one batch's limits.
pub(super) struct RetrySchedule<F> {
    retries_left: u32,
    step: Duration,
    longest_step: Duration,
    time_limit: Option<TimeLimit<F>>,
}

impl<F: Future> RetrySchedule<F> {
    /// Starts at the batch's first attempt.
    pub(super) fn start(limits: RetryLimits, timer: &Timer<impl FnMut(Duration) -> F>) -> Self {
        Self {
            retries_left: limits.retries,
            step: limits.first_step,
            longest_step: limits.longest_step,
            time_limit: (limits.time < Duration::MAX).then(|| TimeLimit {
                limit: limits.time,
                deadline: timer.after(limits.time),
                started: Instant::now(),
                paused: Duration::ZERO,
            }),
        }
    }

    pub(super) fn has_retries_left(&self) -> bool {
        self.retries_left > 0
    }

    /// Spends a retry. Returns the pause before it, or `None` if that would outlast the time limit.
    ///
    /// It is the one `requested` by the server, or else a backoff, within the `shutdown_limit`. Both
    /// are jittered, so that workers that failed together drift apart.
    pub(super) fn next_pause(
        &mut self,
        requested: Option<Duration>,
        shutdown_limit: Option<Duration>,
    ) -> Option<Pause> {
        self.retries_left -= u32::from(self.retries_left < u32::MAX);
        let time = match requested {
            Some(time) => with_jitter(time),
            None => {
                let step = self.step;
                self.step = step.saturating_mul(2).min(self.longest_step);
                (step - random_up_to(step / 2)).min(shutdown_limit.unwrap_or(Duration::MAX))
            }
        };
        let pause = Pause {
            time,
            shutdown_ends_it: requested.is_none() && shutdown_limit.is_none(),
        };
        let in_time = |limit: &mut TimeLimit<F>| limit.admits(time);
        self.time_limit
            .as_mut()
            .is_none_or(in_time)
            .then_some(pause)
    }
}

/// `retry_for`, for one batch.
///
/// The executor's timer can say that the time is up, but not how much is left. The system's clock
/// can, but does not follow a timer that a test has paused, which the sum of the pauses does.
struct TimeLimit<F> {
    limit: Duration,
    deadline: Deadline<F>,
    started: Instant,
    paused: Duration,
}

impl<F: Future> TimeLimit<F> {
    /// Whether a retry after `pause` would start in time.
    fn admits(&mut self, pause: Duration) -> bool {
        let elapsed = Instant::now().saturating_duration_since(self.started);
        let retry_at = elapsed.max(self.paused).saturating_add(pause);
        self.paused = self.paused.saturating_add(pause);
        let mut unwoken = Context::from_waker(Waker::noop());
        retry_at <= self.limit && !self.deadline.has_passed(&mut unwoken)
    }
}

/// A server's pause, with up to a fifth added.
pub(super) fn with_jitter(requested: Duration) -> Duration {
    requested.saturating_add(random_up_to(requested / 5))
}

fn random_up_to(most: Duration) -> Duration {
    // Each `RandomState` has keys of its own, which is randomness enough without a dependency.
    let random = RandomState::new().hash_one(()) as u32;
    let share = f64::from(random) / f64::from(u32::MAX);
    most.mul_f64(share).min(most)
}
