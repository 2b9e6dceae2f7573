//! What each exporter does next. A **lane** is an exporter at work.
//!
//! A lane has a batch only for one attempt. Between attempts the batch waits with its queue, and any lane
//! may make the next.

use std::mem;
use std::vec::Vec;

use super::Machine;
use super::batch::{Batch, BatchLimit, Cut, Load, OWN_QUEUE};
use super::feed::{Awaited, Sight, Stage};
use super::flushes::CallId;
use super::timers::{Owner, QueueId, Timer};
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

/// Why a call that is pending must be cancelled.
pub(in crate::worker) enum Interruption {
    Stopped,
    TimedOut,
}

pub(super) struct Lane<T> {
    pub(super) batch: Option<Batch<T>>,
    /// How many of that batch's items the exporter has.
    pub(super) exporting: usize,
    /// Whether that batch came with a failing queue's turn.
    pub(super) serves_failing: bool,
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
            serves_failing: false,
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

    /// The exporter has accepted items that `flush` covers.
    pub(super) fn note_export(&mut self, flush: CallId) {
        self.flushed = self.flushed.min(flush);
    }
}

/// Finding work.
impl<T> Machine<T> {
    pub(in crate::worker) fn poll_lane(&mut self, lane: usize) -> Command<T> {
        if self.is_stopped() {
            return Command::Finish;
        }
        while self.lanes[lane].batch.is_none() {
            if let Some((id, awaited)) = self.poll_look() {
                return Command::Look(id, awaited);
            }
            // This comes before a flush, or overlapping flushes could prolong a shutdown without end.
            if self.is_drained() {
                return Command::Finish;
            }
            if let Some(flush) = self.flush_below(lane, self.flushes.settled()) {
                return flush;
            }
            let Some(id) = self.take_turn(lane) else {
                return Command::Wait;
            };
            if let Some(limit) = self.serve(lane, id) {
                return Command::Cut(id, limit);
            }
        }
        self.begin_attempt(lane)
    }

    /// The next queue to look at, which needs no lane.
    pub(in crate::worker) fn poll_look(&mut self) -> Option<(QueueId, Awaited)> {
        let id = self.unseen.pop_front()?;
        let queue = self.queues.get_mut(&id).expect("only a look finishes it");
        queue.is_listed_unseen = false;
        Some((id, queue.feed.awaited(&self.timers)))
    }

    /// Gives the lane a batch of a queue that was ready, or else says how large a one it may cut.
    fn serve(&mut self, lane: usize, id: QueueId) -> Option<BatchLimit> {
        let room = self.room_for_cut(id);
        let may_have_lane = self.may_have_lane(self.queues.get(&id)?);
        let queue = self.queues.get_mut(&id)?;
        queue.is_listed_ready = false;
        if !may_have_lane {
            return None;
        }
        let mut batch = queue.take_retry_due(&self.timers);
        if batch.is_none() && room.is_some() {
            return room;
        } else if batch.is_none() && queue.has_trial_due(&self.timers) {
            queue.batches += 1;
            batch = (self.isolation(id))
                .map(|(isolation, mut context)| isolation.begin_trial(&mut context));
        }
        self.lanes[lane].batch = batch;
        self.review(id);
        None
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
        let queue = self.queues.get_mut(&batch.queue).expect("it has a batch");
        queue.latest_attempt += 1;
        batch.attempt = queue.latest_attempt;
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
                self.notices.push_back(super::Notice::CloseQueues);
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
            self.lanes[lane].batch = self.new_batch(id, flush, load);
        }
        self.review(id);
    }

    /// `None` if the default rule has taken it over.
    pub(super) fn new_batch(
        &mut self,
        id: QueueId,
        flush: CallId,
        load: Load<T>,
    ) -> Option<Batch<T>> {
        #[cfg(feature = "stats")]
        self.notices.push_back(super::Notice::Batched {
            items: load.items.len(),
            bytes: load.bytes,
        });
        self.next_batch += 1;
        let batch = Batch::new(self.next_batch, id, flush, load.items, load.bytes);
        let queue = self.queues.get_mut(&id).expect("it has a batch");
        if queue.isolation.is_none() {
            return Some(batch);
        }
        queue.isolate(batch, &mut self.timers);
        None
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

    pub(super) fn end_call(&mut self, lane: usize) {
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
}
