//! What each exporter does next. A **lane** is an exporter at work.
//!
//! Between attempts a job waits with its queue, and any lane may make the next.

use std::mem;
use std::time::Duration;
use std::vec::Vec;

use super::Machine;
use super::batch::{BatchLimit, Cut, Load, OWN_QUEUE};
use super::feed::{Awaited, Sight, Stage};
use super::flushes::CallId;
use super::hand_over::Position;
use super::job::JobId;
use super::queue::Subject;
use super::scheduler::Line;
use super::timers::{FOR_EVER, Owner, QueueId, Timer, Timers};
use crate::worker::logging::Warning;
use crate::worker::outcome::WorkerError;

/// The shortest tick that a pending attempt is timed by.
const TICK: Duration = Duration::from_millis(2);

/// Each says which call must report on it before the lane asks for another.
pub(in crate::worker) enum Command<T> {
    /// Look at a queue: [`handle_sight`](Machine::handle_sight).
    Look(QueueId, Awaited),
    /// Move items out of a queue: [`handle_cut`](Machine::handle_cut).
    Cut(QueueId, BatchLimit),
    /// [`handle_attempt`](Machine::handle_attempt), which wants to know how long it took if `is_timed`.
    Export {
        items: Vec<T>,
        is_timed: bool,
    },
    /// Needs no report.
    Warn(Warning),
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
pub(super) struct Lane {
    pub(super) attempt: Option<Attempt>,
    /// The queue that it is cutting a batch from.
    serving: Option<(QueueId, Line)>,
    /// Its `flush` hook has run for the flushes below this, and it has sent none of their items since.
    flushed: CallId,
    /// What `flushed` becomes when the hook that is running ends.
    flushing: CallId,
    timeout: Timer,
}

impl Lane {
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
        let serving = self.lanes[lane].serving.take();
        if let Some(command) = serving.and_then(|(id, line)| self.begin_attempt(lane, id, line)) {
            return command;
        }
        loop {
            if let Some((id, awaited)) = self.poll_look() {
                return Command::Look(id, awaited);
            }
            if let Some(warning) = self.poll_warning() {
                return Command::Warn(warning);
            }
            // This comes before a flush, or overlapping flushes could prolong a shutdown without end.
            if self.is_drained() {
                return Command::Finish;
            }
            if let Some(flush) = self.flush_below(lane, self.flushes.settled()) {
                return flush;
            }
            let Some((id, line)) = self.scheduler.pop(&self.timers) else {
                return Command::Wait;
            };
            let is_retry_due = self
                .queues
                .get(&id)
                .is_some_and(|it| it.ready_job(&self.timers).is_some());
            if !is_retry_due && self.may_cut(id) {
                self.lanes[lane].serving = Some((id, line));
                return Command::Cut(id, self.settings.batch_limit);
            } else if let Some(command) = self.begin_attempt(lane, id, line) {
                return command;
            }
        }
    }

    pub(in crate::worker) fn poll_warning(&mut self) -> Option<Warning> {
        self.warnings.pop(self.is_stopped() || self.is_drained())
    }

    /// The next queue to look at, which needs no lane.
    pub(in crate::worker) fn poll_look(&mut self) -> Option<(QueueId, Awaited)> {
        let id = self.unseen.pop_front()?;
        let queue = self.queues.get_mut(&id).expect("only a look finishes it");
        queue.is_listed_unseen = false;
        Some((id, queue.feed.awaited(&self.timers)))
    }

    fn flush_below(&mut self, lane: usize, end: CallId) -> Option<Command<T>> {
        (self.lanes[lane].flushed < end).then(|| {
            self.lanes[lane].flushing = end;
            self.begin_call(lane);
            Command::Flush
        })
    }

    /// Serves a queue that has left its `line`, if it still has a request to make.
    fn begin_attempt(&mut self, lane: usize, id: QueueId, line: Line) -> Option<Command<T>> {
        let queue = self.queues.get_mut(&id)?;
        queue.is_in_line = false;
        let request = queue.choose(&mut self.pacing, &self.timers);
        let command = request.map(|(subject, flush)| {
            // An earlier flush must not wait for this request, so its hook comes first.
            let hook = self.flush_below(lane, flush.min(self.flushes.batched()));
            hook.unwrap_or_else(|| self.export(lane, id, line, subject, flush))
        });
        self.review(id);
        command
    }

    fn export(
        &mut self,
        lane: usize,
        id: QueueId,
        line: Line,
        subject: Subject,
        flush: CallId,
    ) -> Command<T> {
        self.begin_call(lane);
        self.scheduler.begin_request(line, &mut self.timers);
        let queue = self.queues.get_mut(&id).expect("it has a request");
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
        let has_time_limit = self
            .settings
            .retry
            .limits
            .is_some_and(|it| it.time < FOR_EVER);
        let is_timed = has_time_limit || self.scheduler.has_keys && self.settings.is_on_threads;
        Command::Export { items, is_timed }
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

    /// The lane that cut a batch goes on to serve its queue.
    pub(in crate::worker) fn handle_cut(&mut self, id: QueueId, load: Load<T>, cut: Cut) {
        let queue = self.queues.get_mut(&id).expect("it was cut");
        let flush = queue.next_flush(&self.flushes);
        let is_full = cut.carrying || load.is_full(self.settings.batch_limit);
        queue.feed.handle_cut(cut, is_full, &mut self.timers);
        self.totals.held += cut.taken;
        self.flushes.unsettled.insert(flush, load.items.len());
        self.add_job(id, flush, load);
    }

    pub(super) fn add_job(&mut self, id: QueueId, flush: CallId, load: Load<T>) {
        if load.items.is_empty() {
            return;
        }
        #[cfg(feature = "stats")]
        self.notices.push_back(super::Notice::Batched {
            items: load.items.len(),
            bytes: load.bytes,
        });
        self.latest_job += 1;
        let queue = self.queues.get_mut(&id).expect("the items are its own");
        queue.add_job(self.latest_job, flush, load);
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

    pub(in crate::worker) fn poll_interruption(&mut self, lane: usize) -> Option<Interruption> {
        if self.is_stopped() {
            return Some(Interruption::Stopped);
        }
        let Lane {
            attempt, timeout, ..
        } = &mut self.lanes[lane];
        if let Some(attempt) = attempt.as_mut().filter(|_| self.scheduler.has_keys) {
            attempt.keep_time(&mut self.timers);
        }
        self.timers
            .has_fired(timeout)
            .then_some(Interruption::TimedOut)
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
