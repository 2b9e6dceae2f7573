//! What becomes of a batch after an attempt.

use std::mem;
use std::time::Duration;
use std::vec::Vec;

use super::Machine;
use super::batch::Batch;
use super::flushes::CallId;
use super::hand_over::Abandonment;
use super::isolation::{Context, Isolation};
use super::retry::{Advice, Remedy};
use super::timers::Owner;

/// How an attempt failed.
pub(in crate::worker) struct Failure<T> {
    /// What the exporter left in the batch.
    pub(in crate::worker) left: Vec<T>,
    /// Whether it has said that it sent the rest. If not, they are lost.
    pub(in crate::worker) sent_the_rest: bool,
    /// Needed only with a time limit.
    pub(in crate::worker) took: Duration,
}

/// What becomes of a batch that failed.
pub(in crate::worker) enum Ruling<T> {
    Retry,
    Split,
    GiveUp(Vec<T>, Abandonment),
    /// The hand-over has it.
    Stopped,
}

impl<T> Machine<T> {
    pub(in crate::worker) fn handle_success(&mut self, lane: usize) {
        let (batch, exported) = self.end_attempt(lane);
        self.record_exported(lane, &batch, exported);
        let id = batch.queue;
        if let Some((isolation, mut context)) = self.isolation_of(&batch) {
            isolation.handle_success(Vec::new(), &mut context);
        }
        self.move_on(batch);
        self.review(id);
    }

    /// Returns whether the batch has a retry left. [`handle_advice`](Self::handle_advice) must follow.
    /// Meanwhile the items are here, so that a stop can hand them over while a callback is stuck.
    pub(in crate::worker) fn handle_failure(&mut self, lane: usize, failure: Failure<T>) -> bool {
        let (mut batch, given) = self.end_attempt(lane);
        let left = failure.left.len();
        // What an exporter has added to a batch is the worker's from here on.
        let (removed, added) = (given.saturating_sub(left), left.saturating_sub(given));
        self.totals.held += added;
        // One more for the failure itself, so that no flush returns before `on_failure` has heard of it.
        self.flushes.unsettled.insert(batch.flush, added + 1);

        batch.spent = batch.spent.saturating_add(failure.took);
        batch.made_progress = failure.sent_the_rest && removed > 0;
        if batch.made_progress {
            self.record_exported(lane, &batch, removed);
            batch.renew(&self.pacing, &mut self.timers);
        } else {
            self.totals.lost += removed as u64;
            self.record_given_up(batch.flush, removed);
        }
        self.totals.failing += 1;
        (self.queues.get_mut(&batch.queue).expect("it has a batch")).failing += 1;
        (batch.items, batch.failures) = (failure.left, batch.failures.saturating_add(1));
        let limits = self.settings.retry;
        let may_retry = left > 0 && (limits.isolates || batch.failures <= limits.retries);
        self.lanes[lane].batch = Some(batch);
        if self.is_stopped() {
            self.surrender_batch(lane);
        }
        may_retry
    }

    pub(in crate::worker) fn handle_advice(&mut self, lane: usize, advice: Advice) -> Ruling<T> {
        let Some(batch) = self.lanes[lane].batch.take() else {
            return Ruling::Stopped;
        };
        let (id, flush) = (batch.queue, batch.flush);
        self.note_failure(id, advice.remedy != Remedy::Split && !batch.made_progress);
        let server_pause = (advice.server_pause).map(|time| self.pacing.server_pause(time));
        if let Some(pause) = server_pause {
            let pause = self.timers.start(Owner::Queue(id), pause);
            let queue = self.queues.get_mut(&id).expect("it has a batch");
            queue.pause_for_server(pause, &self.timers);
        }
        let remedy = match (advice.remedy, batch.items.len()) {
            (_, 0) | (Remedy::Split, 1) => Remedy::GiveUp,
            (remedy, _) => remedy,
        };
        let given_up = match batch.is_trial {
            true => self.end_trial(batch, remedy, server_pause.is_some()),
            false => self.apply_remedy(batch, remedy, server_pause),
        };
        self.review(id);
        let Some(items) = given_up else {
            self.flushes.unsettled.remove(flush, 1);
            return if remedy == Remedy::Split {
                Ruling::Split
            } else {
                Ruling::Retry
            };
        };
        let abandonment = self.begin_abandonment(Some(flush), items.len());
        Ruling::GiveUp(items, abandonment)
    }

    /// Returns the items to give up, if it comes to that.
    fn apply_remedy(
        &mut self,
        mut batch: Batch<T>,
        remedy: Remedy,
        server_pause: Option<Duration>,
    ) -> Option<Vec<T>> {
        let limits = self.settings.retry;
        let pause = server_pause.unwrap_or_else(|| self.pacing.backoff(batch.failures - 1));
        let has_retries = batch.failures <= limits.retries;
        let may_retry =
            limits.isolates || has_retries && batch.spend(pause, &self.pacing, &self.timers);
        if remedy == Remedy::GiveUp || remedy == Remedy::Retry && !may_retry {
            let items = mem::take(&mut batch.items);
            self.move_on(batch);
            return Some(items);
        }
        let queue = self.queues.get_mut(&batch.queue).expect("it has a batch");
        if remedy == Remedy::Split {
            batch.split();
            queue.keep(batch);
            return None;
        }
        batch.first_failure.get_or_insert(queue.latest_attempt);
        if server_pause.is_none() {
            batch.backoff = self.timers.start(Owner::Queue(batch.queue), pause);
        }
        match has_retries {
            true => queue.keep(batch),
            false => queue.isolate(batch, &mut self.timers),
        }
        None
    }

    /// The same, for a request that the default rule chose.
    fn end_trial(
        &mut self,
        mut batch: Batch<T>,
        remedy: Remedy,
        has_server_pause: bool,
    ) -> Option<Vec<T>> {
        let left = mem::take(&mut batch.items);
        let (isolation, mut context) = self.isolation_of(&batch).expect("it is a trial");
        let mut given_up = None;
        match remedy {
            Remedy::GiveUp => {
                isolation.handle_loss(&mut context);
                given_up = Some(left);
            }
            Remedy::Split => isolation.handle_split(left, &mut context),
            Remedy::Retry if batch.made_progress => isolation.handle_success(left, &mut context),
            Remedy::Retry => {
                given_up = isolation.handle_failure(left, has_server_pause, &mut context)
            }
        }
        self.move_on(batch);
        given_up
    }

    fn isolation_of(&mut self, batch: &Batch<T>) -> Option<(&mut Isolation<T>, Context<'_>)> {
        self.isolation(batch.queue).filter(|_| batch.is_trial)
    }

    /// Returns the lane's batch, and how many items the exporter was given.
    fn end_attempt(&mut self, lane: usize) -> (Batch<T>, usize) {
        self.end_call(lane);
        let record = &mut self.lanes[lane];
        let batch = record.batch.take().expect("the lane has a batch");
        (batch, mem::take(&mut record.exporting))
    }

    fn record_exported(&mut self, lane: usize, batch: &Batch<T>, items: usize) {
        self.lanes[lane].note_export(batch.flush);
        let queue = self.queues.get_mut(&batch.queue).expect("it has a batch");
        queue.latest_success = queue.latest_success.max(batch.attempt);
        self.totals.held -= items;
        self.totals.exported += items as u64;
        self.totals.failing -= mem::take(&mut queue.failing);
        queue.is_failing = false;
        self.timers.cancel(&mut queue.memory);
        self.flushes.unsettled.remove(batch.flush, items);
    }

    pub(super) fn record_given_up(&mut self, flush: CallId, items: usize) {
        self.totals.held -= items;
        self.flushes.unsettled.remove(flush, items);
        self.flushes.losses.insert(flush, items);
    }

    /// Follows the verdict on a batch's items: on to its next half, or to make room for another batch.
    fn move_on(&mut self, mut batch: Batch<T>) {
        self.timers.cancel(&mut batch.time_limit);
        let queue = self.queues.get_mut(&batch.queue).expect("it has a batch");
        match batch.take_next_half() {
            true => queue.keep(batch),
            false => queue.release(),
        }
    }
}
