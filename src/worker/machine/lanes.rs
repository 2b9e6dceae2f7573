//! What each exporter does next. A **lane** is an exporter at work.
//!
//! Between attempts a job waits with its queue, and any lane may make the next.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;
use std::vec::Vec;

use super::flushes::CallId;
use super::hand_over::Position;
use super::job::JobId;
use super::queue::Subject;
use super::scheduler::Line;
use super::source::{Load, Source};
use super::timers::{FOR_EVER, Owner, QueueId, Timer, Timers};
use super::{Machine, Notice};
use crate::worker::logging::Warning;
use crate::worker::outcome::{ExportFailure, WorkerError};

/// The shortest tick that a pending attempt is timed by.
const TICK: Duration = Duration::from_millis(2);

/// A call of the owner's, to be made on an exporter.
pub(crate) type Visit = Arc<dyn Fn(&mut dyn Any) + Send + Sync>;

/// What a lane is to do outside the lock.
pub(crate) enum Command<T, S> {
    /// [`handle_attempt`](Machine::handle_attempt) follows, and wants to know how long it took if `is_timed`.
    Export {
        items: Vec<T>,
        is_timed: bool,
    },
    /// Run the `flush` hook. [`handle_hook`](Machine::handle_hook) follows.
    Flush,
    Visit(Visit),
    Warn(Warning),
    /// Drop the queue of a key that is finished.
    Drop(S),
    /// The worker is drained or stopped, and only the hand-over and the last hooks are left.
    Finish,
}

/// An export that is running.
pub(super) struct Attempt {
    pub(super) queue: QueueId,
    pub(super) line: Line,
    pub(super) subject: Subject,
    job: JobId,
    pub(super) flush: CallId,
    /// A task's only clock is its timers, so they measure how long it has been pending.
    pub(super) tick: Timer,
    pub(super) ticked: Duration,
}

impl Attempt {
    pub(super) fn position(&self) -> Position {
        match self.subject {
            Subject::Probe(suspect, _) => Position::of_suspect(self.job, suspect),
            Subject::Job(..) => Position::of_attempt(self.job),
        }
    }

    /// Each tick adds a quarter, so a long attempt needs few. It counts from its start.
    fn keep_time(&mut self, timers: &mut Timers) {
        if timers.has_fired(&self.tick) {
            let length = TICK.max(self.ticked / 4);
            self.ticked += length;
            self.tick = timers.start(Owner::Nobody, length);
        }
    }
}

#[derive(Default)]
pub(super) struct LaneState {
    pub(super) attempt: Option<Attempt>,
    pub(super) visits: VecDeque<Visit>,
    /// Its `flush` hook has run for the flushes below this, and it has sent none of their items since.
    pub(super) flushed: CallId,
    /// What `flushed` becomes when the hook that is running ends.
    flushing: CallId,
    /// The `export_timeout` of the call that is running.
    pub(super) timeout: Timer,
}

impl<T, S: Source<Item = T>> Machine<T, S> {
    /// `None` if there is nothing to do. `buffer` is an empty vector for a new batch.
    pub(crate) fn poll_lane(&mut self, lane: usize, buffer: &mut Vec<T>) -> Option<Command<T, S>> {
        loop {
            self.look_at_queues();
            let chore = self.retired.pop().map(Command::Drop);
            let chore = chore.or_else(|| self.lanes[lane].visits.pop_front().map(Command::Visit));
            if let Some(chore) = chore.or_else(|| self.poll_warning().map(Command::Warn)) {
                return Some(chore);
            }
            // This comes before a flush, or overlapping flushes could prolong a shutdown without end.
            if self.is_over() {
                return Some(Command::Finish);
            }
            if let Some(flush) = self.flush_below(lane, self.flushes.settled()) {
                return Some(flush);
            }
            let (id, line) = self.scheduler.pop(&self.timers)?;
            if self.may_cut(id) && self.queues[&id].ready_job(&self.timers).is_none() {
                self.cut(id, mem::take(buffer));
            }
            let command = self.serve(lane, id, line);
            self.update_queue(id);
            if command.is_some() {
                return command;
            }
        }
    }

    pub(crate) fn poll_warning(&mut self) -> Option<Warning> {
        self.warnings.pop(self.is_over())
    }

    /// Why a lane's call, which is pending, must be cancelled.
    pub(crate) fn poll_interruption<E>(&mut self, lane: usize) -> Option<ExportFailure<E>> {
        if self.is_stopped() {
            return Some(ExportFailure::Stopped);
        }
        let (lane, timers) = (&mut self.lanes[lane], &mut self.timers);
        if let Some(attempt) = lane.attempt.as_mut().filter(|_| self.scheduler.has_keys) {
            attempt.keep_time(timers);
        }
        timers
            .has_fired(&lane.timeout)
            .then_some(ExportFailure::TimedOut)
    }

    /// Begins a hook on behalf of the flushes below `end`. A lane's last two do for all.
    pub(crate) fn begin_hook(&mut self, lane: usize, end: CallId) {
        self.lanes[lane].flushing = end;
        self.start_timeout(lane);
    }

    pub(crate) fn handle_hook(&mut self, lane: usize, succeeded: bool) {
        let lane = &mut self.lanes[lane];
        self.timers.cancel(&mut lane.timeout);
        let calls = mem::replace(&mut lane.flushed, lane.flushing)..lane.flushing;
        if !succeeded {
            self.flushes.fail(calls, WorkerError::HookFailed);
        }
    }

    fn flush_below(&mut self, lane: usize, end: CallId) -> Option<Command<T, S>> {
        (self.settings.has_hooks && self.lanes[lane].flushed < end).then(|| {
            self.begin_hook(lane, end);
            Command::Flush
        })
    }

    fn start_timeout(&mut self, lane: usize) {
        let timeout = self.settings.export_timeout;
        self.lanes[lane].timeout = self.timers.start(Owner::Lane(lane), timeout);
    }

    fn cut(&mut self, id: QueueId, buffer: Vec<T>) {
        let (mut load, limit) = (Load::new(buffer), self.settings.batch_limit);
        let queue = self.queues.get_mut(&id).expect("it may be cut");
        let cut = queue.source.cut(&mut load, limit);
        let flush = queue.next_flush(&self.flushes);
        let is_full = cut.carrying || load.is_full(limit);
        queue.feed.handle_cut(cut, is_full, &mut self.timers);
        self.totals.held += cut.taken;
        self.flushes.unsettled.insert(flush, load.items.len());
        self.add_job(id, flush, load);
    }

    pub(super) fn add_job(&mut self, id: QueueId, flush: CallId, load: Load<T>) {
        if let Some(queue) = self.queues.get_mut(&id).filter(|_| !load.items.is_empty()) {
            let notice = Notice::Batched(load.items.len(), load.bytes);
            self.notices.push_back(notice);
            self.latest_job += 1;
            queue.add_job(self.latest_job, flush, load);
        }
    }

    /// Serves a queue that has left its `line`, if it still has a request to make.
    fn serve(&mut self, lane: usize, id: QueueId, line: Line) -> Option<Command<T, S>> {
        let queue = self.queues.get_mut(&id)?;
        queue.is_in_line = false;
        let (subject, flush) = queue.choose(&mut self.pacing, &self.timers)?;
        // An earlier flush must not wait for this request, so its hook comes first.
        if let Some(hook) = self.flush_below(lane, flush.min(self.flushes.batched())) {
            return Some(hook);
        }
        self.start_timeout(lane);
        self.scheduler.begin_request(line, &mut self.timers);
        let queue = self.queues.get_mut(&id)?;
        let (items, job, is_retry) = queue.begin(subject, &self.pacing, &mut self.timers);
        self.totals.retries += u64::from(is_retry);
        self.lanes[lane].attempt = Some(Attempt {
            queue: id,
            line,
            subject,
            job,
            flush,
            tick: Timer::default(),
            ticked: Duration::ZERO,
        });
        let limits = self.settings.retry.limits;
        let is_shared = self.scheduler.has_keys && self.settings.is_on_threads;
        let is_timed = is_shared || limits.is_some_and(|it| it.time < FOR_EVER);
        Some(Command::Export { items, is_timed })
    }
}
