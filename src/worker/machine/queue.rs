//! One queue's batches, between their cut and their verdict.

use std::collections::VecDeque;
use std::time::Duration;
use std::vec::Vec;

use super::batch::{BatchLimit, QueueId};
use super::feed::Feed;
use super::flushes::{CallId, Flushes};
use super::retry::Pacing;
use super::timers::{Owner, Timer, Timers};

/// Numbers a worker's batches, in the order that they were cut.
pub(super) type BatchId = u64;

pub(super) struct Batch<T> {
    pub(super) id: BatchId,
    pub(super) queue: QueueId,
    /// The first flush that covers it.
    pub(super) flush: CallId,
    /// What its next attempt gets. Empty while the exporter has them.
    pub(super) items: Vec<T>,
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
    pub(super) fn new(id: BatchId, queue: QueueId, flush: CallId, items: Vec<T>) -> Self {
        Self {
            id,
            queue,
            flush,
            items,
            failures: 0,
            spent: Duration::ZERO,
            time_limit: Timer::default(),
            backoff: Timer::default(),
        }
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

pub(super) struct Queue<T> {
    pub(super) feed: Feed,
    /// The marks that it has yet to reach, each with the first flush that waits for it.
    marks: VecDeque<(u64, CallId)>,
    /// Its batches that no lane has, oldest first.
    pub(super) waiting: VecDeque<Batch<T>>,
    /// How many batches it has, waiting or not.
    pub(super) batches: usize,
    /// With no clock, the longest of these cannot be told, so all must fire.
    server_pauses: Vec<Timer>,
    /// Whether it is in the machine's list of queues to look at.
    pub(super) is_listed_unseen: bool,
    /// Whether it is in the machine's list of queues with work for a lane.
    pub(super) is_listed_ready: bool,
}

impl<T> Queue<T> {
    pub(super) fn new(id: QueueId, max_delay: Duration) -> Self {
        Self {
            feed: Feed::new(id, max_delay),
            marks: VecDeque::new(),
            waiting: VecDeque::new(),
            batches: 0,
            server_pauses: Vec::new(),
            is_listed_unseen: false,
            is_listed_ready: false,
        }
    }

    /// Makes the next flush to be marked wait for the `stored` items now in the queue.
    pub(super) fn mark(&mut self, stored: usize, flushes: &mut Flushes) {
        let mark = self.feed.mark(stored);
        if mark > self.marks.back().map_or(self.feed.batched, |last| last.0) {
            self.marks.push_back((mark, flushes.marked));
            flushes.unbatched.insert(flushes.marked, 1);
        }
    }

    /// The first flush that covers the queue's next item.
    pub(super) fn next_flush(&self, flushes: &Flushes) -> CallId {
        self.marks.front().map_or(flushes.marked, |first| first.1)
    }

    pub(super) fn forget_marks_reached(&mut self, flushes: &mut Flushes) {
        while let Some(&(_, flush)) = (self.marks.front()).filter(|m| m.0 <= self.feed.batched) {
            self.marks.pop_front();
            flushes.unbatched.remove(flush, 1);
        }
    }

    pub(super) fn pause_for_server(&mut self, pause: Timer, timers: &Timers) {
        self.server_pauses.retain(|pause| !timers.has_fired(pause));
        self.server_pauses.push(pause);
    }

    fn is_paused(&self, timers: &Timers) -> bool {
        !(self.server_pauses.iter()).all(|pause| timers.has_fired(pause))
    }

    /// How large a new batch may be, if there may be one. There is at most one for each of the `lanes`.
    pub(super) fn room(
        &self,
        lanes: usize,
        limit: BatchLimit,
        timers: &Timers,
    ) -> Option<BatchLimit> {
        (self.batches < lanes && !self.is_paused(timers)).then_some(limit)
    }

    /// Keeps a batch until its next attempt.
    pub(super) fn keep(&mut self, batch: Batch<T>) {
        let older = self.waiting.partition_point(|other| other.id < batch.id);
        self.waiting.insert(older, batch);
    }

    pub(super) fn has_attempt_due(&self, timers: &Timers) -> bool {
        !self.is_paused(timers) && self.first_due(timers).is_some()
    }

    pub(super) fn take_attempt_due(&mut self, timers: &Timers) -> Option<Batch<T>> {
        let index = self.first_due(timers).filter(|_| !self.is_paused(timers))?;
        self.waiting.remove(index)
    }

    fn first_due(&self, timers: &Timers) -> Option<usize> {
        (self.waiting.iter()).position(|batch| timers.has_fired(&batch.backoff))
    }

    pub(super) fn end_backoffs(&mut self, timers: &mut Timers) {
        for batch in &mut self.waiting {
            timers.cancel(&mut batch.backoff);
        }
    }
}
