//! One queue's batches, between their cut and their verdict.

use std::boxed::Box;
use std::collections::VecDeque;
use std::mem;
use std::time::Duration;
use std::vec::Vec;

use super::batch::{Batch, BatchLimit};
use super::feed::Feed;
use super::flushes::{CallId, Flushes};
use super::isolation::Isolation;
use super::timers::{QueueId, Timer, Timers};

pub(super) struct Queue<T> {
    pub(super) feed: Feed,
    /// The marks that it has yet to reach, each with the first flush that waits for it.
    marks: VecDeque<(u64, CallId)>,
    /// Its batches that no lane has, oldest first.
    pub(super) waiting: VecDeque<Batch<T>>,
    /// How many batches it has, waiting or not.
    pub(super) batches: usize,
    /// While the default rule has its items, or its requests have yet to grow back to whole batches.
    pub(super) isolation: Option<Box<Isolation<T>>>,
    /// Bounds what that rule holds.
    byte_budget: usize,
    /// Its attempts are numbered as they start.
    pub(super) latest_attempt: u64,
    pub(super) latest_success: u64,
    /// Attempts that have failed since one last sent anything.
    pub(super) failing: u64,
    /// Whether it has a failing queue's [turns](super::turns).
    pub(super) is_failing: bool,
    /// Runs from a key's last failure.
    pub(super) memory: Timer,
    /// With no clock, the longest of these cannot be told, so all must fire.
    server_pauses: Vec<Timer>,
    /// Whether it is in the machine's list of queues to look at.
    pub(super) is_listed_unseen: bool,
    /// Whether it is in the machine's list of queues with work for a lane.
    pub(super) is_listed_ready: bool,
}

impl<T> Queue<T> {
    pub(super) fn new(id: QueueId, max_delay: Duration, byte_budget: usize) -> Self {
        Self {
            feed: Feed::new(id, max_delay),
            marks: VecDeque::new(),
            waiting: VecDeque::new(),
            batches: 0,
            isolation: None,
            byte_budget,
            latest_attempt: 0,
            latest_success: 0,
            failing: 0,
            is_failing: false,
            memory: Timer::default(),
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

    /// Whether every item that has been cut has its verdict.
    pub(super) fn is_settled(&self) -> bool {
        self.batches == 0 && self.isolation.as_ref().is_none_or(|it| it.is_empty())
    }

    pub(super) fn is_paused(&self, timers: &Timers) -> bool {
        !(self.server_pauses.iter()).all(|pause| timers.has_fired(pause))
    }

    /// How large a new batch may be, if there may be one. There is at most one for each of the `lanes`.
    pub(super) fn room(
        &self,
        lanes: usize,
        limit: BatchLimit,
        timers: &Timers,
    ) -> Option<BatchLimit> {
        let room = match &self.isolation {
            Some(isolation) => isolation.room(limit).filter(|_| self.batches == 0),
            None => (self.batches < lanes).then_some(limit),
        };
        room.filter(|_| !self.is_paused(timers))
    }

    /// Keeps a batch until its next attempt.
    pub(super) fn keep(&mut self, batch: Batch<T>) {
        let older = self.waiting.partition_point(|other| other.id < batch.id);
        self.waiting.insert(older, batch);
    }

    /// Passes a batch to the default rule.
    pub(super) fn isolate(&mut self, mut batch: Batch<T>, timers: &mut Timers) {
        let begin = || {
            let backoff = mem::take(&mut batch.backoff);
            Box::new(Isolation::new(
                batch.queue,
                self.byte_budget,
                batch.failures,
                backoff,
            ))
        };
        let isolation = self.isolation.get_or_insert_with(begin);
        timers.cancel(&mut batch.backoff);
        isolation.admit(batch);
        self.batches -= 1;
    }

    /// One of its batches is gone.
    pub(super) fn release(&mut self) {
        self.batches -= 1;
        self.isolation.take_if(|isolation| isolation.is_over());
    }

    pub(super) fn has_attempt_due(&self, timers: &Timers) -> bool {
        !self.is_paused(timers) && self.first_due(timers).is_some() || self.has_trial_due(timers)
    }

    pub(super) fn has_trial_due(&self, timers: &Timers) -> bool {
        !self.is_paused(timers)
            && (self.isolation.as_ref()).is_some_and(|it| it.has_trial_due(timers))
    }

    pub(super) fn take_retry_due(&mut self, timers: &Timers) -> Option<Batch<T>> {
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
        if let Some(isolation) = &mut self.isolation {
            isolation.end_backoff(timers);
        }
    }
}
