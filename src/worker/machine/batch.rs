//! A batch: how it is filled, and what is kept with it until its verdict.

use std::time::Duration;
use std::vec::Vec;

use super::flushes::CallId;
use super::retry::Pacing;
use super::timers::{Owner, QueueId, Timer, Timers};

/// The queue that the worker was built on, and that its collectors feed.
pub(in crate::worker) const OWN_QUEUE: QueueId = 0;

/// The most that one batch may hold.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) struct BatchLimit {
    pub(in crate::worker) items: usize,
    pub(in crate::worker) bytes: usize,
}

/// An item, and its size in bytes. The size is zero if the queue has no byte budget.
pub(in crate::worker) type Weighed<T> = (T, usize);

/// The contents of a new batch.
pub(in crate::worker) struct Load<T> {
    pub(in crate::worker) items: Vec<T>,
    pub(in crate::worker) bytes: usize,
}

impl<T> Load<T> {
    /// `buffer` is empty.
    pub(in crate::worker) fn new(buffer: Vec<T>) -> Self {
        Self {
            items: buffer,
            bytes: 0,
        }
    }

    /// Adds an item to a load that is not full, or gives it back if its bytes do not fit. An empty load
    /// takes an item of any size.
    pub(in crate::worker) fn add(
        &mut self,
        (item, bytes): Weighed<T>,
        limit: BatchLimit,
    ) -> Option<Weighed<T>> {
        if !self.items.is_empty() && bytes > limit.bytes - self.bytes {
            return Some((item, bytes));
        }
        self.items.push(item);
        self.bytes += bytes;
        None
    }

    pub(in crate::worker) fn is_full(&self, limit: BatchLimit) -> bool {
        self.items.len() >= limit.items || self.bytes >= limit.bytes
    }
}

/// What filling one load did to its queue.
#[derive(Clone, Copy)]
pub(in crate::worker) struct Cut {
    /// Items removed from the queue.
    pub(in crate::worker) taken: usize,
    /// Items that were stored as the cut began, and are still in the queue.
    pub(in crate::worker) left: usize,
    /// Whether the last item taken did not fit, and waits for the next batch.
    pub(in crate::worker) carrying: bool,
}

impl Cut {
    /// Whether every item that was waiting as the cut began is now in a batch.
    pub(super) fn got_everything(self) -> bool {
        self.left == 0 && !self.carrying
    }
}

/// Numbers a worker's batches, in the order that they were cut.
pub(super) type BatchId = u64;

pub(super) struct Batch<T> {
    pub(super) id: BatchId,
    pub(super) queue: QueueId,
    /// The first flush that covers it.
    pub(super) flush: CallId,
    /// What its next attempt gets. Empty while the exporter has them.
    pub(super) items: Vec<T>,
    /// The parts that splits have put off, last first.
    pub(super) halves: Vec<Vec<T>>,
    /// As it was cut.
    pub(super) bytes: usize,
    /// Whether it is a request that the default rule chose, and that goes back there if it fails.
    pub(super) is_trial: bool,
    /// The number of its latest attempt, among its queue's.
    pub(super) attempt: u64,
    /// Whether that attempt sent some items before it failed.
    pub(super) made_progress: bool,
    /// The queue's latest attempt, when `items` first failed.
    pub(super) first_failure: Option<u64>,
    /// Attempts that have failed, since the last that sent anything.
    pub(super) failures: u32,
    /// The time that those attempts and their pauses took. A timer can say that the time is up, but not
    /// how much is left.
    pub(super) spent: Duration,
    /// `retry_for`, from the first of those attempts.
    pub(super) time_limit: Timer,
    pub(super) backoff: Timer,
}

impl<T> Batch<T> {
    pub(super) fn new(
        id: BatchId,
        queue: QueueId,
        flush: CallId,
        items: Vec<T>,
        bytes: usize,
    ) -> Self {
        Self {
            id,
            queue,
            flush,
            items,
            halves: Vec::new(),
            bytes,
            is_trial: false,
            attempt: 0,
            made_progress: false,
            first_failure: None,
            failures: 0,
            spent: Duration::ZERO,
            time_limit: Timer::default(),
            backoff: Timer::default(),
        }
    }

    /// Puts off the second half of its items.
    pub(super) fn split(&mut self) {
        self.halves.push(self.items.split_off(self.items.len() / 2));
        (self.failures, self.first_failure) = (0, None);
    }

    /// Follows the verdict on its items. Returns whether it has more.
    pub(super) fn take_next_half(&mut self) -> bool {
        (self.failures, self.first_failure) = (0, None);
        self.halves.pop().map(|half| self.items = half).is_some()
    }

    /// Gives it all its retries and all its time again.
    pub(super) fn renew(&mut self, pacing: &Pacing, timers: &mut Timers) {
        (self.failures, self.spent) = (0, Duration::ZERO);
        timers.cancel(&mut self.time_limit);
        self.time_limit = timers.start(Owner::Queue(self.queue), pacing.limits.time);
    }

    /// Spends `pause` of its time. Returns whether a retry after that would start within the limit.
    pub(super) fn spend(&mut self, pause: Duration, pacing: &Pacing, timers: &Timers) -> bool {
        self.spent = self.spent.saturating_add(pause);
        let limits = pacing.limits;
        !limits.has_time_limit() || self.spent <= limits.time && !timers.has_fired(&self.time_limit)
    }
}
