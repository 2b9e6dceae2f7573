//! Every decision that a worker makes. There is no lock, waker, clock or user code here: items are
//! moved, and never dropped.
//!
//! Events come in through the `handle_*` calls, and commands go out through the `poll_*` calls. Each party
//! keeps to its own order, and any order of parties is allowed:
//!
//! | Party | Calls |
//! |---|---|
//! | Everyone, after any event | `poll_notice` until it is `None`. Then wake a lane if `has_lane_work`, and the collectors if `has_collector_work` |
//! | The start, or a new key | `handle_new_queue` |
//! | A queue; a timer | `handle_signal`; `handle_timer` |
//! | A lane | `poll_lane`. During an export or a hook, `poll_interruption`. After it, `handle_attempt` or `handle_hook`. After `Finish`, the hand-over, and then `begin_hook` and `handle_hook` twice |
//! | The collectors | `poll_collector`, `handle_collected` for each item of a direct stretch, and `handle_stretch` |
//! | A caller | `handle_flush` or `handle_shutdown`, `poll_answer` until it has one, and `handle_leaving`. A shutdown that waits no longer calls `handle_shutdown_timeout` |
//! | The hand-over, after `handle_stop` | `poll_leftover` until it is `None` |
//! | Whoever got an `Abandonment` | `handle_abandoned`, once `on_failure` has returned |
//! | The last to leave | `take_remains`, and then `handle_end` |
//!
//! | Module | Decides |
//! |---|---|
//! | this one | The life cycle, and which lists a queue belongs in |
//! | [`feed`] | When a queue's next batch is due |
//! | [`scheduler`] | Which queue is served next |
//! | [`lanes`] | What an exporter does next |
//! | [`queue`], [`job`] | Which items its request has |
//! | [`settling`], [`retry`] | What becomes of them, and when those that failed are tried again |
//! | [`backstop`] | Whether an item that keeps failing is bad |
//! | [`accounts`], [`warnings`] | What an attempt adds to the report, and to the log |
//! | [`flushes`] | When a caller is answered, and with what |
//! | [`passes`] | What the collectors do next |
//! | [`hand_over`] | What a stop leaves for `on_failure` |

mod accounts;
mod backstop;
mod feed;
mod flushes;
mod hand_over;
mod job;
mod lanes;
mod multiset;
mod passes;
mod queue;
mod retry;
mod scheduler;
mod settling;
mod source;
#[cfg(all(test, not(permitq_loom)))]
mod tests;
mod timers;
mod warnings;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;
use std::vec::Vec;

use self::feed::Stage;
use self::flushes::Flushes;
pub(super) use self::flushes::{Answer, CallId};
pub(super) use self::hand_over::Abandonment;
use self::hand_over::Position;
use self::job::JobId;
use self::lanes::LaneState;
pub(super) use self::lanes::{Command, Visit};
use self::passes::Passes;
pub(super) use self::passes::{Progress, Stretch};
use self::queue::Queue;
use self::retry::Pacing;
pub(super) use self::retry::{FailureKind, Outcome, RetryLimits, RetrySettings};
use self::scheduler::Scheduler;
pub(super) use self::source::{Backlog, BatchLimit, Cut, Load, Source, Weighed};
pub(super) use self::timers::{FOR_EVER, OWN_QUEUE, QueueId, TimerCommand, TimerId};
use self::timers::{Owner, Timer, Timers};
use self::warnings::Warnings;
use super::outcome::{WorkerError, WorkerReport};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) lanes: usize,
    pub(crate) is_on_threads: bool,
    pub(crate) batch_limit: BatchLimit,
    pub(crate) max_delay: Duration,
    pub(crate) retry: RetrySettings,
    /// Without hooks, a flush need not wait for the lanes.
    pub(crate) has_hooks: bool,
    pub(crate) has_on_failure: bool,
    pub(crate) export_timeout: Duration,
    pub(crate) drop_timeout: Duration,
    pub(crate) drain_after_timeout: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// A shutdown has been asked for.
    Draining,
    /// Its time ran out, and the worker drains with nobody waiting.
    Overdue,
    /// No more exports start.
    Stopped,
    /// The exporters and the callbacks have been dropped, after a stop or not.
    Ended(bool),
}

/// What a driver must do after any event.
#[derive(Debug)]
pub(crate) enum Notice {
    Timer(TimerCommand),
    /// A caller must look again.
    Answered(CallId),
    /// Every lane must ask for its command again.
    AlertLanes,
    /// Record the items and the bytes of a new batch.
    Batched(usize, usize),
}

pub(crate) struct Machine<T, S> {
    pub(crate) settings: Settings,
    phase: Phase,
    /// Its `queued` and `reserved` are the driver's to fill in, and it adds to `panics`.
    pub(crate) totals: WorkerReport,
    queues: BTreeMap<QueueId, Queue<T, S>>,
    /// How many of them may yet have items.
    unfinished: usize,
    /// Queues to look at.
    unseen: VecDeque<QueueId>,
    /// The queues of keys that are finished, to be dropped outside the lock.
    retired: Vec<S>,
    scheduler: Scheduler,
    latest_job: JobId,
    lanes: Vec<LaneState>,
    /// The flushes settled, and whether the worker was drained, when the lanes were last alerted.
    announced: (Option<CallId>, bool),
    flushes: Flushes,
    passes: Passes<T>,
    /// What a stop has left for the hand-over, and the queues that may have more.
    leftovers: BTreeMap<Position, Vec<T>>,
    unswept: VecDeque<QueueId>,
    /// Calls of `on_failure` that have been ordered, and have not returned.
    abandoning: usize,
    /// The `drop_timeout`, once the handle is gone.
    grace: Timer,
    pacing: Pacing,
    warnings: Warnings,
    timers: Timers,
    notices: VecDeque<Notice>,
}

/// The owner's side.
impl<T, S: Source<Item = T>> Machine<T, S> {
    /// `periods` has one entry for each collector.
    pub(crate) fn new(settings: Settings, periods: &[Duration], seed: u64) -> Self {
        let mut timers = Timers::default();
        Self {
            settings,
            phase: Phase::Running,
            totals: WorkerReport::default(),
            queues: BTreeMap::new(),
            unfinished: 0,
            unseen: VecDeque::new(),
            retired: Vec::new(),
            scheduler: Scheduler::new(settings.lanes, settings.retry.first_backoff),
            latest_job: 0,
            lanes: Vec::from_iter((0..settings.lanes).map(|_| LaneState::default())),
            announced: (settings.has_hooks.then_some(0), false),
            flushes: Flushes::default(),
            passes: Passes::new(periods, &mut timers),
            leftovers: BTreeMap::new(),
            unswept: VecDeque::new(),
            abandoning: 0,
            grace: Timer::default(),
            pacing: Pacing::new(settings.retry, seed),
            warnings: Warnings::default(),
            timers,
            notices: VecDeque::new(),
        }
    }

    /// The first is [`OWN_QUEUE`], which comes before any other event. `key` is the hash of another's key.
    pub(crate) fn handle_new_queue(&mut self, id: QueueId, source: S, key: u64) {
        let is_key = id != OWN_QUEUE;
        // A key has one request in flight, so that it keeps its order.
        let slots = if is_key { 1 } else { self.settings.lanes };
        let standing = self.scheduler.recall(key);
        let queue = Queue::new(id, source, self.settings.max_delay, slots, standing);
        self.queues.insert(id, queue);
        self.unfinished += 1;
        self.scheduler.has_keys = is_key;
        self.update_queue(id);
    }

    /// Asks each lane to make `visit` before its next attempt.
    pub(crate) fn handle_visit(&mut self, visit: &Visit) -> Result<(), WorkerError> {
        if self.is_over() {
            return Err(WorkerError::Stopped);
        }
        // A later flush must wait for the visits, as it does for hooks.
        self.settings.has_hooks = true;
        for lane in &mut self.lanes {
            lane.visits.push_back(visit.clone());
        }
        self.notices.push_back(Notice::AlertLanes);
        Ok(())
    }

    /// Asks for a pass of each collector, and then for every item.
    pub(crate) fn handle_flush(&mut self) -> CallId {
        let call = self.flushes.enlist(false, self.given_up());
        self.passes.ask(self.flushes.next);
        call
    }

    /// Asks to hear when the worker has ended. The caller is expected to wait for `timeout`.
    pub(crate) fn handle_shutdown(&mut self, timeout: Duration) -> CallId {
        let call = self.flushes.enlist(true, self.given_up());
        self.begin_shutdown(timeout);
        call
    }

    /// The handle has been dropped, so the worker must time its own shutdown. Returns whether that is
    /// worth waiting for: a shutdown that timed out has had its wait.
    pub(crate) fn handle_orphaning(&mut self) -> bool {
        let worth_waiting = self.phase != Phase::Overdue && !self.is_stopped();
        if worth_waiting {
            self.grace = self.timers.start(Owner::Worker, self.settings.drop_timeout);
            self.begin_shutdown(self.settings.drop_timeout);
            if self.timers.has_fired(&self.grace) {
                self.handle_shutdown_timeout();
            }
        }
        worth_waiting
    }

    fn begin_shutdown(&mut self, timeout: Duration) {
        self.close_queues();
        if self.phase == Phase::Running {
            self.phase = Phase::Draining;
            if !self.is_drained() {
                self.ask_for_last_pass();
            }
        }
        // This leaves time for several more attempts, without hammering a backend that is down.
        let longest = (timeout / 10).clamp(Duration::from_millis(10), Duration::from_secs(5));
        if self.pacing.shutdown_backoff.replace(longest).is_none() {
            for queue in self.queues.values_mut() {
                queue.hurry(&self.pacing, &mut self.timers);
            }
            self.update_queues();
        }
    }

    pub(crate) fn handle_shutdown_timeout(&mut self) {
        self.pacing.shutdown_backoff = None;
        if !self.settings.drain_after_timeout {
            self.handle_stop();
        } else if self.phase == Phase::Draining {
            self.phase = Phase::Overdue;
        }
    }

    pub(crate) fn poll_answer(&mut self, call: CallId) -> Option<Answer> {
        if let Phase::Ended(was_stopped) = self.phase {
            let given_up = self.given_up();
            self.flushes.answer_after_end(call, given_up, was_stopped);
        }
        self.flushes.read_answer(call)
    }

    /// A caller waits no longer.
    pub(crate) fn handle_leaving(&mut self, call: CallId) {
        if self.flushes.leave(call) && self.timers.has_fired(&self.grace) {
            self.pacing.shutdown_backoff = None;
        }
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &S> {
        self.queues.values().map(|queue| &queue.source)
    }

    /// Items that will never be exported.
    pub(crate) fn given_up(&self) -> u64 {
        self.totals.abandoned + self.totals.lost
    }

    pub(crate) fn is_stopped(&self) -> bool {
        matches!(self.phase, Phase::Stopped | Phase::Ended(true))
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    fn is_drained(&self) -> bool {
        let is_settled = self.flushes.unsettled.least().is_none();
        self.unfinished == 0 && self.passes.first_unanswered().is_none() && is_settled
    }

    /// Whether there will be no more attempts.
    pub(crate) fn is_over(&self) -> bool {
        self.is_stopped() || self.is_drained()
    }
}

/// The driver's side.
impl<T, S: Source<Item = T>> Machine<T, S> {
    pub(crate) fn poll_notice(&mut self) -> Option<Notice> {
        let markable = self.passes.first_unanswered().unwrap_or(self.flushes.next);
        if markable > self.flushes.marked {
            for queue in self.queues.values_mut() {
                queue.mark(&mut self.flushes);
            }
            self.update_queues();
            self.flushes.marked = markable;
        }
        self.advance_flushes();
        let notice = self.notices.pop_front();
        notice
            .or_else(|| self.timers.commands.pop_front().map(Notice::Timer))
            .or_else(|| self.flushes.answered.pop_front().map(Notice::Answered))
    }

    /// Whether an idle lane should ask for a command.
    pub(crate) fn has_lane_work(&self) -> bool {
        let has_chores = !self.unseen.is_empty() || !self.retired.is_empty();
        has_chores || self.scheduler.next_line(&self.timers).is_some()
    }

    /// What was awaited in a queue may have come.
    pub(crate) fn handle_signal(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.feed.look_again();
            self.update_queue(id);
        }
    }

    /// `now` gives the time since the start. Returns the lane whose call has run out of time, if that is what
    /// the timer was for.
    pub(crate) fn handle_timer(
        &mut self,
        timer: TimerId,
        now: impl Fn() -> Duration,
    ) -> Option<usize> {
        match self.timers.fire(timer)? {
            Owner::Queue(id) => self.handle_signal(id),
            Owner::Collector(index) => self.passes.end_period(index, now(), &mut self.timers),
            Owner::Worker => self.handle_shutdown_timeout(),
            Owner::Lane(lane) => return Some(lane),
            Owner::Nobody => {}
        }
        None
    }

    /// Retires every key that can be, without waiting for a lane to be free. Returns their queues.
    pub(crate) fn retire_keys(&mut self) -> Vec<S> {
        self.look_at_queues();
        mem::take(&mut self.retired)
    }

    /// Lets go of the queues and the visits, to be dropped outside the lock.
    pub(crate) fn take_remains(&mut self) -> impl Sized + use<T, S> {
        let visits = Vec::from_iter(self.lanes.iter_mut().flat_map(|it| it.visits.drain(..)));
        self.unswept.clear();
        (mem::take(&mut self.queues), self.retire_keys(), visits)
    }

    /// The worker is gone, and its exporters with it.
    pub(crate) fn handle_end(&mut self) {
        self.advance_flushes();
        self.phase = Phase::Ended(self.is_stopped());
        self.timers.cancel_all();
        self.flushes.wake_every_caller();
    }

    fn close_queues(&mut self) {
        self.queues.values_mut().for_each(|it| it.source.close());
    }

    fn look_at_queues(&mut self) {
        while let Some(id) = self.unseen.pop_front() {
            let Some(queue) = self.queues.get_mut(&id) else {
                continue;
            };
            let limit = self.settings.batch_limit;
            queue.is_listed_unseen = false;
            queue.feed.look(&mut queue.source, limit, &mut self.timers);
            if queue.feed.stage == Stage::Finished {
                self.unfinished -= 1;
                if id == OWN_QUEUE && !self.passes.is_last_asked {
                    self.close_queues();
                    self.ask_for_last_pass();
                }
            }
            self.update_queue(id);
        }
    }

    fn update_queues(&mut self) {
        for id in Vec::from_iter(self.queues.keys().copied()) {
            self.update_queue(id);
        }
    }

    /// Follows any change to a queue, and puts it in the lists where it now belongs.
    fn update_queue(&mut self, id: QueueId) {
        let (may_cut, is_stopped) = (self.may_cut(id), self.is_stopped());
        let Some(queue) = self.queues.get_mut(&id).filter(|_| !is_stopped) else {
            return;
        };
        queue.forget_marks_reached(&mut self.flushes);
        let is_idle_key = id != OWN_QUEUE && queue.is_settled();
        match queue.feed.stage {
            Stage::Due if !may_cut => queue.feed.postpone(),
            // The queue is closed and drained like any other, so not even a stray producer's item is lost.
            Stage::Watched
                if is_idle_key && !queue.is_paused(&self.timers) && queue.source.try_retire() =>
            {
                queue.source.close();
                queue.feed.look_again();
            }
            Stage::Finished if is_idle_key => {
                queue.source.close();
                self.totals.failing -= queue.failing;
                self.scheduler.remember(queue.standing);
                return self
                    .retired
                    .extend(self.queues.remove(&id).map(|it| it.source));
            }
            _ => {}
        }
        if queue.feed.stage == Stage::Unseen && !mem::replace(&mut queue.is_listed_unseen, true) {
            self.unseen.push_back(id);
        }
        let has_work = may_cut || queue.has_request(&self.timers);
        if has_work && !mem::replace(&mut queue.is_in_line, true) {
            let was_interrupted = queue.backstop.accused.is_some();
            self.scheduler.join(id, queue.standing, was_interrupted);
        }
    }

    /// Whether a queue's next batch is due, and may be cut now.
    fn may_cut(&self, id: QueueId) -> bool {
        let due = self
            .queues
            .get(&id)
            .filter(|it| it.feed.stage == Stage::Due);
        due.is_some_and(|it| it.has_room_for_job(&self.timers))
            && !(id == OWN_QUEUE && self.is_a_pass_next())
    }

    /// Ends the flushes that can end, and alerts the lanes if they have hooks to run.
    fn advance_flushes(&mut self) {
        let (next, settled) = (self.flushes.next, self.flushes.settled());
        if self.has_ended() {
            return;
        } else if self.is_stopped() {
            return self.flushes.end_below(next, Some(WorkerError::Stopped));
        }
        let has_hooks = self.settings.has_hooks;
        let progress = (has_hooks.then_some(settled), self.is_drained());
        if mem::replace(&mut self.announced, progress) != progress {
            self.notices.push_back(Notice::AlertLanes);
        }
        if self.flushes.ended < settled {
            let flushed = self.lanes.iter().filter(|_| has_hooks).map(|it| it.flushed);
            self.flushes
                .end_below(flushed.fold(settled, CallId::min), None);
        }
    }
}
