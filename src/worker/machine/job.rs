//! A **job**: one batch, from its cut until each of its items has a verdict or has been set aside.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;
use std::vec::Vec;

use super::flushes::CallId;
use super::retry::RetryLimits;
use super::source::Load;
use super::timers::{FOR_EVER, Owner, Timer, Timers};

/// Numbers a worker's jobs, in the order that they were cut.
pub(super) type JobId = u64;

pub(super) enum JobState {
    Ready,
    Exporting,
    BackingOff(Timer),
}

pub(super) struct Job<T> {
    pub(super) id: JobId,
    /// The first flush that covers it.
    pub(super) flush: CallId,
    pub(super) state: JobState,
    /// An attempt takes some from the front, and puts back those that it did not send.
    pub(super) items: VecDeque<T>,
    /// The bytes of the largest item.
    pub(super) heaviest: usize,
    /// No attempt crosses a split. Each is the number of items behind it, and the last is the nearest.
    splits: Vec<usize>,
    /// In a search, how many items at the front are known to fail together.
    pub(super) failing_together: usize,
    /// Pauses in a row, each of which doubles the next.
    pub(super) backoffs: u32,
    /// Attempts that have failed since it last made progress.
    pub(super) failures: u32,
    /// The time that they and their pauses took. A timer cannot say how much of its own is left.
    pub(super) spent: Duration,
    /// The end of `retry_for`, or of the default rule's patience.
    pub(super) deadline: Option<Timer>,
}

impl<T> Job<T> {
    pub(super) fn new(id: JobId, flush: CallId, load: Load<T>, backoffs: u32) -> Self {
        Self {
            id,
            flush,
            state: JobState::Ready,
            items: load.items.into(),
            heaviest: load.heaviest,
            splits: Vec::new(),
            failing_together: 0,
            backoffs,
            failures: 0,
            spent: Duration::ZERO,
            deadline: None,
        }
    }

    pub(super) fn is_ready(&self, timers: &Timers) -> bool {
        match &self.state {
            JobState::Ready => true,
            JobState::Exporting => false,
            JobState::BackingOff(backoff) => timers.has_fired(backoff),
        }
    }

    /// The items of its next attempt.
    pub(super) fn take_front(&mut self) -> Vec<T> {
        self.state = JobState::Exporting;
        let held = self.items.len();
        self.splits
            .truncate(self.splits.partition_point(|&behind| behind < held));
        let part = held - self.splits.last().unwrap_or(&0);
        let count = match self.failing_together {
            0 => part,
            together => (together / 2).clamp(1, part),
        };
        match count == held {
            true => mem::take(&mut self.items).into(),
            false => self.items.drain(..count).collect(),
        }
    }

    pub(super) fn put_back(&mut self, unsent: Vec<T>) {
        for item in unsent.into_iter().rev() {
            self.items.push_front(item);
        }
    }

    /// Puts `unsent` back as two halves.
    pub(super) fn split(&mut self, unsent: Vec<T>) {
        let behind = self.items.len();
        self.splits
            .extend([behind, behind + unsent.len().div_ceil(2)]);
        self.put_back(unsent);
    }

    /// Gives it all its retries and all its time again.
    pub(super) fn renew(&mut self, timers: &mut Timers) {
        (self.failures, self.failing_together) = (0, 0);
        self.spent = Duration::ZERO;
        timers.reset(&mut self.deadline);
    }

    /// Whether its deadline has passed. If it has none, one starts that is `time` away.
    pub(super) fn is_overdue(&mut self, time: Duration, timers: &mut Timers) -> bool {
        let start = || timers.start(Owner::Nobody, time);
        let deadline = self.deadline.get_or_insert_with(start);
        timers.has_fired(deadline)
    }

    /// Spends `pause` of its time. Returns whether a retry after that would be within the limits.
    pub(super) fn may_retry(
        &mut self,
        pause: Duration,
        limits: RetryLimits,
        timers: &mut Timers,
    ) -> bool {
        self.spent = self.spent.saturating_add(pause);
        self.failures <= limits.retries
            && (self.spent <= limits.time || limits.time >= FOR_EVER)
            && !self.is_overdue(limits.time, timers)
    }
}
