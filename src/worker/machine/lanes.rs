//! What each exporter does next, and what becomes of its batch. A **lane** is an exporter at work.
//!
//! A lane has a batch only for one attempt. Between attempts the batch waits with its queue, and any lane
//! may make the next.

use std::mem;
use std::time::Duration;
use std::vec::Vec;

use super::Machine;
use super::batch::{BatchLimit, Cut, Load, OWN_QUEUE, QueueId};
use super::feed::{Awaited, Sight, Stage};
use super::flushes::CallId;
use super::hand_over::Abandonment;
use super::queue::Batch;
use super::retry::{Advice, Remedy};
use super::timers::{Owner, Timer};
use crate::worker::outcome::WorkerError;

/// Each says which call must report on it before the lane asks for another.
pub(in crate::worker) enum Command<T> {
    /// Look at a queue: [`handle_sight`](Machine::handle_sight).
    Look(QueueId, Awaited),
    /// Move items out of a queue: [`handle_cut`](Machine::handle_cut).
    Cut(QueueId, BatchLimit),
    /// [`handle_success`](Machine::handle_success), or [`handle_failure`](Machine::handle_failure).
    Export(Vec<T>),
    /// Run the `flush` hook: [`handle_flushed`](Machine::handle_flushed).
    Flush,
    /// The worker is drained or stopped, and only the last hooks are left.
    Finish,
    Wait,
}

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
    GiveUp(Vec<T>, Abandonment),
    /// The hand-over has it.
    Stopped,
}

/// Why a call that is pending must be cancelled.
pub(in crate::worker) enum Interruption {
    Stopped,
    TimedOut,
}

pub(super) struct Lane<T> {
    pub(super) batch: Option<Batch<T>>,
    /// How many of that batch's items the exporter has.
    pub(super) exporting: usize,
    /// Its `flush` hook has run for the flushes below this, and it has sent none of their items since.
    flushed: CallId,
    /// What `flushed` becomes when the hook that is running ends.
    flushing: CallId,
    timeout: Timer,
}

impl<T> Default for Lane<T> {
    fn default() -> Self {
        Self {
            batch: None,
            exporting: 0,
            flushed: 0,
            flushing: 0,
            timeout: Timer::default(),
        }
    }
}

impl<T> Lane<T> {
    pub(super) fn flushed(&self) -> CallId {
        self.flushed
    }
}

/// Finding work.
impl<T> Machine<T> {
    pub(in crate::worker) fn poll_lane(&mut self, lane: usize) -> Command<T> {
        if self.is_stopped() {
            return Command::Finish;
        }
        while self.lanes[lane].batch.is_none() {
            if let Some(id) = self.unseen.pop_front() {
                let Some(queue) = self.queues.get_mut(&id) else {
                    continue;
                };
                queue.is_listed_unseen = false;
                return Command::Look(id, queue.feed.awaited(&self.timers));
            }
            // This comes before a flush, or overlapping flushes could prolong a shutdown without end.
            if self.is_drained() {
                return Command::Finish;
            }
            if let Some(flush) = self.flush_below(lane, self.flushes.settled()) {
                return flush;
            }
            let Some(id) = self.ready.pop_front() else {
                return Command::Wait;
            };
            let room = self.room_for_cut(id);
            let Some(queue) = self.queues.get_mut(&id) else {
                continue;
            };
            queue.is_listed_ready = false;
            self.lanes[lane].batch = queue.take_attempt_due(&self.timers);
            match room {
                Some(limit) if self.lanes[lane].batch.is_none() => return Command::Cut(id, limit),
                _ => self.review(id),
            }
        }
        self.begin_attempt(lane)
    }

    fn flush_below(&mut self, lane: usize, end: CallId) -> Option<Command<T>> {
        (self.lanes[lane].flushed < end).then(|| {
            self.lanes[lane].flushing = end;
            self.begin_call(lane);
            Command::Flush
        })
    }

    fn begin_attempt(&mut self, lane: usize) -> Command<T> {
        let covered_by = self.batch_of(lane).flush;
        // An earlier flush must not wait for this batch, so its hook comes first.
        if let Some(flush) = self.flush_below(lane, covered_by.min(self.flushes.batched())) {
            return flush;
        }
        self.begin_call(lane);
        let record = &mut self.lanes[lane];
        let batch = record.batch.as_mut().expect("the lane has a batch");
        if batch.failures == 0 {
            batch.renew(&self.pacing, &mut self.timers);
        }
        self.totals.retries += u64::from(batch.failures > 0);
        record.exporting = batch.items.len();
        Command::Export(mem::take(&mut batch.items))
    }

    pub(in crate::worker) fn handle_sight(&mut self, id: QueueId, sight: Sight) {
        let queue = self.queues.get_mut(&id).expect("it was looked at");
        queue.feed.handle_sight(sight, &mut self.timers);
        if queue.feed.stage == Stage::Finished {
            self.unfinished -= 1;
            if id == OWN_QUEUE && !self.passes.is_last_asked() {
                self.ask_for_last_pass();
            }
        }
        self.review(id);
    }

    /// The lane that cut a batch makes its first attempt.
    pub(in crate::worker) fn handle_cut(
        &mut self,
        lane: usize,
        id: QueueId,
        load: Load<T>,
        cut: Cut,
    ) {
        let queue = self.queues.get_mut(&id).expect("it was cut");
        let flush = queue.next_flush(&self.flushes);
        let is_full = cut.carrying || load.is_full(self.settings.batch_limit);
        queue.feed.handle_cut(cut, is_full, &mut self.timers);
        self.totals.held += cut.taken;
        if !load.items.is_empty() {
            queue.batches += 1;
            self.flushes.unsettled.insert(flush, load.items.len());
            self.lanes[lane].batch = Some(self.new_batch(id, flush, load));
        }
        self.review(id);
    }

    pub(super) fn new_batch(&mut self, id: QueueId, flush: CallId, load: Load<T>) -> Batch<T> {
        #[cfg(feature = "stats")]
        self.notices.push_back(super::Notice::Batched {
            items: load.items.len(),
            bytes: load.bytes,
        });
        self.next_batch += 1;
        Batch::new(self.next_batch, id, flush, load.items)
    }

    fn batch_of(&mut self, lane: usize) -> &mut Batch<T> {
        let batch = self.lanes[lane].batch.as_mut();
        batch.expect("the lane has a batch")
    }
}

/// The exporter's calls.
impl<T> Machine<T> {
    /// Starts the `export_timeout` of a call. A command does this for itself.
    pub(in crate::worker) fn begin_call(&mut self, lane: usize) {
        self.end_call(lane);
        let timeout = self.settings.export_timeout;
        self.lanes[lane].timeout = self.timers.start(Owner::Lane(lane), timeout);
    }

    fn end_call(&mut self, lane: usize) {
        self.timers.cancel(&mut self.lanes[lane].timeout);
    }

    pub(in crate::worker) fn poll_interruption(&self, lane: usize) -> Option<Interruption> {
        if self.is_stopped() {
            return Some(Interruption::Stopped);
        }
        (self.timers.has_fired(&self.lanes[lane].timeout)).then_some(Interruption::TimedOut)
    }

    pub(in crate::worker) fn handle_flushed(&mut self, lane: usize, succeeded: bool) {
        self.end_call(lane);
        let record = &mut self.lanes[lane];
        let calls = mem::replace(&mut record.flushed, record.flushing)..record.flushing;
        if !succeeded {
            self.flushes.fail(calls, WorkerError::HookFailed);
        }
    }

    /// One of a lane's last two hooks has ended. The first does for every later flush too.
    pub(in crate::worker) fn handle_last_hook(&mut self, lane: usize, succeeded: bool) {
        self.lanes[lane].flushing = CallId::MAX;
        self.handle_flushed(lane, succeeded);
        if !succeeded {
            self.flushes.fail_last(WorkerError::HookFailed);
        }
    }

    pub(in crate::worker) fn handle_success(&mut self, lane: usize) {
        self.end_call(lane);
        let exported = mem::take(&mut self.lanes[lane].exporting);
        self.record_exported(lane, exported);
        let batch = self.lanes[lane].batch.take();
        self.release(batch.expect("the lane has a batch"));
    }

    /// Returns whether the batch has a retry left. [`handle_advice`](Self::handle_advice) must follow.
    /// Meanwhile the items are here, so that a stop can hand them over while a callback is stuck.
    pub(in crate::worker) fn handle_failure(&mut self, lane: usize, failure: Failure<T>) -> bool {
        self.end_call(lane);
        let flush = self.batch_of(lane).flush;
        let (given, left) = (
            mem::take(&mut self.lanes[lane].exporting),
            failure.left.len(),
        );
        // What an exporter has added to a batch is the worker's from here on.
        let (removed, added) = (given.saturating_sub(left), left.saturating_sub(given));
        self.totals.held += added;
        // One more for the failure itself, so that no flush returns before `on_failure` has heard of it.
        self.flushes.unsettled.insert(flush, added + 1);

        let made_progress = failure.sent_the_rest && removed > 0;
        if made_progress {
            self.record_exported(lane, removed);
        } else {
            self.totals.lost += removed as u64;
            self.record_given_up(flush, removed);
        }
        let batch = self.lanes[lane]
            .batch
            .as_mut()
            .expect("the lane has a batch");
        batch.spent = batch.spent.saturating_add(failure.took);
        if made_progress {
            batch.renew(&self.pacing, &mut self.timers);
        }
        batch.items = failure.left;
        batch.failures = batch.failures.saturating_add(1);
        let may_retry = left > 0 && self.settings.retry.allow_retry_after(batch.failures);
        if self.is_stopped() {
            self.surrender_batch(lane);
        }
        may_retry
    }

    pub(in crate::worker) fn handle_advice(&mut self, lane: usize, advice: Advice) -> Ruling<T> {
        let Some(mut batch) = self.lanes[lane].batch.take() else {
            return Ruling::Stopped;
        };
        let (id, flush) = (batch.queue, batch.flush);
        let queue = self.queues.get_mut(&id).expect("it has a batch");
        let server_pause = (advice.server_pause).map(|time| self.pacing.server_pause(time));
        if let Some(pause) = server_pause {
            let pause = self.timers.start(Owner::Queue(id), pause);
            queue.pause_for_server(pause, &self.timers);
        }

        let pause = server_pause.unwrap_or_else(|| self.pacing.backoff(batch.failures - 1));
        let retries = advice.remedy == Remedy::Retry
            && !batch.items.is_empty()
            && self.settings.retry.allow_retry_after(batch.failures)
            && batch.spend(pause, &self.pacing, &self.timers);
        if !retries {
            let items = mem::take(&mut batch.items);
            self.release(batch);
            let abandonment = self.begin_abandonment(Some(flush), items.len());
            return Ruling::GiveUp(items, abandonment);
        }
        if server_pause.is_none() {
            batch.backoff = self.timers.start(Owner::Queue(id), pause);
        }
        queue.keep(batch);
        self.flushes.unsettled.remove(flush, 1);
        self.review(id);
        Ruling::Retry
    }

    fn record_exported(&mut self, lane: usize, items: usize) {
        let flush = self.batch_of(lane).flush;
        let record = &mut self.lanes[lane];
        record.flushed = record.flushed.min(flush);
        self.totals.held -= items;
        self.totals.exported += items as u64;
        self.flushes.unsettled.remove(flush, items);
    }

    pub(super) fn record_given_up(&mut self, flush: CallId, items: usize) {
        self.totals.held -= items;
        self.flushes.unsettled.remove(flush, items);
        self.flushes.losses.insert(flush, items);
    }

    /// Makes room for another batch in place of one that has no items left.
    fn release(&mut self, mut batch: Batch<T>) {
        self.timers.cancel(&mut batch.time_limit);
        let queue = self.queues.get_mut(&batch.queue).expect("it has a batch");
        queue.batches -= 1;
        self.review(batch.queue);
    }
}
