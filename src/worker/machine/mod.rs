//! Every decision that a worker makes. There is no lock, waker, clock or user code here: items are
//! moved, and never dropped.
//!
//! Events come in through the `handle_*` calls, and commands go out through the `poll_*` calls.
//!
//! | Module | Decides |
//! |---|---|
//! | this one | The life cycle |
//! | [`feed`] | When a queue's next batch is due |
//! | [`scheduler`] | Which queue is served next |
//! | [`lanes`] | What an exporter does next |
//! | [`queue`], [`job`], [`retry`] | What becomes of a batch, and when one that failed is tried again |
//! | [`backstop`] | Whether an item that keeps failing is bad |
//! | [`verdicts`], [`warnings`] | What an attempt adds to the report, and to the log |
//! | [`flushes`] | When a caller is answered, and with what |
//! | [`passes`] | What the collectors do next |
//! | [`hand_over`] | What a stop leaves for `on_failure` |

mod backstop;
mod batch;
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
#[cfg(all(test, not(permitq_loom)))]
mod tests;
mod timers;
mod verdicts;
mod warnings;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;
use std::vec::Vec;

pub(super) use self::batch::{BatchLimit, Cut, Load, OWN_QUEUE, Weighed};
use self::feed::Stage;
pub(super) use self::feed::{Awaited, Sight};
use self::flushes::Flushes;
pub(super) use self::flushes::{Answer, CallId};
use self::hand_over::HandOver;
pub(super) use self::hand_over::{Abandonment, Leftover};
use self::job::JobId;
use self::lanes::Lane;
pub(super) use self::lanes::{Command, Interruption};
use self::passes::Passes;
pub(super) use self::passes::{CollectorCommand, Progress};
use self::queue::Queue;
use self::retry::Pacing;
pub(super) use self::retry::{FailureKind, Outcome, RetryLimits, RetrySettings};
use self::scheduler::Scheduler;
pub(super) use self::timers::{FOR_EVER, QueueId, TimerCommand, TimerId};
use self::timers::{Owner, Timer, Timers};
use self::warnings::Warnings;
use super::outcome::{WorkerError, WorkerReport};

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) lanes: usize,
    pub(super) batch_limit: BatchLimit,
    pub(super) max_delay: Duration,
    pub(super) retry: RetrySettings,
    pub(super) is_on_threads: bool,
    pub(super) has_on_failure: bool,
    pub(super) export_timeout: Duration,
    pub(super) drop_timeout: Duration,
    pub(super) drain_after_timeout: bool,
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
    /// The exporters and the callbacks have been dropped.
    Ended {
        was_stopped: bool,
    },
}

/// What a driver must do after any event.
#[derive(Debug)]
pub(super) enum Notice {
    Timer(TimerCommand),
    Answered(CallId),
    /// Every lane must ask for its command again.
    AlertLanes,
    /// A flush needs [`handle_marks`](Machine::handle_marks).
    CountQueues,
    /// The worker's own queue is finished, so its keys' must close.
    CloseQueues,
    /// A key has nothing to do, and may be retired if it has no producer.
    KeySettled(QueueId),
    /// The machine has forgotten a key.
    KeyFinished(QueueId),
    #[cfg(feature = "stats")]
    Batched {
        items: usize,
        bytes: usize,
    },
}

pub(super) struct Machine<T> {
    settings: Settings,
    phase: Phase,
    /// Its `queued` and `reserved` are the driver's to fill in.
    totals: WorkerReport,
    queues: BTreeMap<QueueId, Queue<T>>,
    /// How many of them may yet have items.
    unfinished: usize,
    /// Queues to look at.
    unseen: VecDeque<QueueId>,
    scheduler: Scheduler,
    latest_job: JobId,
    lanes: Vec<Lane>,
    /// The flushes settled, and whether the worker was drained, when the lanes were last alerted.
    announced: (CallId, bool),
    flushes: Flushes,
    passes: Passes<T>,
    hand_over: HandOver<T>,
    /// The `drop_timeout`, once the handle is gone.
    grace: Timer,
    pacing: Pacing,
    warnings: Warnings,
    timers: Timers,
    notices: VecDeque<Notice>,
}

/// The owner's side.
impl<T> Machine<T> {
    /// `periods` has one entry for each collector.
    pub(super) fn new(settings: Settings, periods: &[Duration], seed: u64) -> Self {
        let mut timers = Timers::default();
        Self {
            settings,
            phase: Phase::Running,
            totals: WorkerReport::default(),
            queues: BTreeMap::new(),
            unfinished: 0,
            unseen: VecDeque::new(),
            scheduler: Scheduler::new(settings.lanes, settings.retry.first_backoff),
            latest_job: 0,
            lanes: Vec::from_iter((0..settings.lanes).map(|_| Lane::default())),
            announced: (0, false),
            flushes: Flushes::default(),
            passes: Passes::new(periods, &mut timers),
            hand_over: HandOver::default(),
            grace: Timer::default(),
            pacing: Pacing::new(settings.retry, seed),
            warnings: Warnings::default(),
            timers,
            notices: VecDeque::new(),
        }
    }

    /// The first is [`OWN_QUEUE`], which comes before any other event. `key` is the hash of another's key.
    pub(super) fn handle_new_queue(&mut self, id: QueueId, byte_budget: usize, key: u64) {
        // A key has one request in flight, so that it keeps its order.
        let slots = if id == OWN_QUEUE {
            self.settings.lanes
        } else {
            1
        };
        let standing = self.scheduler.recall(key);
        let queue = Queue::new(id, self.settings.max_delay, byte_budget, slots, standing);
        self.queues.insert(id, queue);
        self.unfinished += 1;
        self.scheduler.has_keys = id != OWN_QUEUE;
        self.review(id);
    }

    /// Asks for a pass of each collector, and then for every item.
    pub(super) fn handle_flush(&mut self) -> CallId {
        let call = self.flushes.enlist(false, self.given_up());
        self.passes.ask(self.flushes.next);
        call
    }

    /// Asks to hear when the worker has ended. The caller is expected to wait for `timeout`.
    pub(super) fn handle_shutdown(&mut self, timeout: Duration) -> CallId {
        let call = self.flushes.enlist(true, self.given_up());
        self.begin_shutdown(timeout);
        call
    }

    /// The handle has been dropped, so the worker must time its own shutdown. Returns whether that is
    /// worth waiting for: a shutdown that timed out has had its wait.
    pub(super) fn handle_orphaning(&mut self) -> bool {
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
        if self.phase == Phase::Running {
            self.phase = Phase::Draining;
            if !self.is_drained() {
                self.ask_for_last_pass();
            }
        }
        // This leaves time for several more attempts, without hammering a backend that is down.
        let longest = (timeout / 10).clamp(Duration::from_millis(10), Duration::from_secs(5));
        if self.pacing.shutdown_backoff.replace(longest).is_none() {
            for id in Vec::from_iter(self.queues.keys().copied()) {
                let queue = self.queues.get_mut(&id).expect("it was just listed");
                queue.hurry(&self.pacing, &mut self.timers);
                self.review(id);
            }
        }
    }

    pub(super) fn handle_shutdown_timeout(&mut self) {
        self.pacing.shutdown_backoff = None;
        if !self.settings.drain_after_timeout {
            self.handle_stop();
        } else if self.phase == Phase::Draining {
            self.phase = Phase::Overdue;
        }
    }

    /// The worker is gone, and its exporters with it.
    pub(super) fn handle_end(&mut self) {
        self.advance_flushes();
        self.phase = Phase::Ended {
            was_stopped: self.is_stopped(),
        };
        self.timers.cancel_all();
        self.flushes.wake_every_caller();
    }

    pub(super) fn handle_panic(&mut self) {
        self.totals.panics += 1;
    }

    /// A caller waits no longer.
    pub(super) fn handle_leaving(&mut self, call: CallId) {
        if self.flushes.leave(call) && self.timers.has_fired(&self.grace) {
            self.pacing.shutdown_backoff = None;
        }
    }

    pub(super) fn poll_answer(&mut self, call: CallId) -> Option<Answer> {
        if let Phase::Ended { was_stopped } = self.phase {
            (self.flushes).answer_after_end(call, self.given_up(), was_stopped);
        }
        self.flushes.read_answer(call)
    }

    pub(super) fn totals(&self) -> WorkerReport {
        self.totals
    }

    /// Items that will never be exported.
    pub(super) fn given_up(&self) -> u64 {
        self.totals.abandoned + self.totals.lost
    }

    pub(super) fn is_stopped(&self) -> bool {
        matches!(
            self.phase,
            Phase::Stopped | Phase::Ended { was_stopped: true }
        )
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended { .. })
    }

    /// Whether there will be no more attempts, since nothing is left.
    pub(super) fn is_drained(&self) -> bool {
        self.unfinished == 0 && self.passes.are_done() && self.flushes.unsettled.least().is_none()
    }
}

/// The driver's side.
impl<T> Machine<T> {
    /// Call this after every event, until it returns `None`.
    pub(super) fn poll_notice(&mut self) -> Option<Notice> {
        if self.passes.markable(self.flushes.next) > self.flushes.marked {
            return Some(Notice::CountQueues);
        }
        self.advance_flushes();
        (self.notices.pop_front())
            .or_else(|| self.timers.commands.pop_front().map(Notice::Timer))
            .or_else(|| self.flushes.answered.pop_front().map(Notice::Answered))
    }

    /// Marks the end of each queue, given how many items it has `stored`.
    pub(super) fn handle_marks(&mut self, stored: impl IntoIterator<Item = (QueueId, usize)>) {
        for (id, stored) in stored {
            if let Some(queue) = self.queues.get_mut(&id) {
                queue.mark(stored, &mut self.flushes);
                self.review(id);
            }
        }
        self.flushes.marked = self.passes.markable(self.flushes.next);
    }

    /// What was awaited in a queue may have come.
    pub(super) fn handle_signal(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.feed.look_again();
            self.review(id);
        }
    }

    /// Returns the lane whose call has run out of time, if that is what the timer was for.
    pub(super) fn handle_timer(&mut self, timer: TimerId) -> Option<usize> {
        match self.timers.fire(timer)? {
            Owner::Queue(id) => self.handle_signal(id),
            Owner::Collector(index) => self.passes.end_period(index),
            Owner::Worker => self.handle_shutdown_timeout(),
            Owner::Lane(lane) => return Some(lane),
            Owner::Nobody => {}
        }
        None
    }

    /// Whether an idle lane should ask for a command.
    pub(super) fn has_work(&self) -> bool {
        !self.unseen.is_empty() || self.scheduler.next_line(&self.timers).is_some()
    }

    /// Follows any change to a queue, and puts it in the lists where it now belongs.
    fn review(&mut self, id: QueueId) {
        let (may_cut, is_stopped) = (self.may_cut(id), self.is_stopped());
        let Some(queue) = self.queues.get_mut(&id).filter(|_| !is_stopped) else {
            return;
        };
        queue.forget_marks_reached(&mut self.flushes);
        if queue.feed.stage == Stage::Unseen && !mem::replace(&mut queue.is_listed_unseen, true) {
            self.unseen.push_back(id);
        }
        if queue.feed.stage == Stage::Due && !may_cut {
            queue.feed.postpone();
        }
        let has_work = may_cut || queue.has_request(&self.timers);
        if has_work && !mem::replace(&mut queue.is_in_line, true) {
            let was_interrupted = queue.backstop.accused.is_some();
            self.scheduler.join(id, queue.standing, was_interrupted);
        }
        if id == OWN_QUEUE || !queue.is_settled() {
            return;
        }
        if queue.feed.stage == Stage::Finished {
            self.totals.failing -= queue.failing;
            self.scheduler.remember(queue.standing);
            self.queues.remove(&id);
            self.notices.push_back(Notice::KeyFinished(id));
        } else if queue.feed.stage == Stage::Watched && !queue.is_paused(&self.timers) {
            self.notices.push_back(Notice::KeySettled(id));
        }
    }

    /// Whether a queue's next batch is due, and may be cut now.
    fn may_cut(&self, id: QueueId) -> bool {
        let may_cut =
            |it: &Queue<T>| it.feed.stage == Stage::Due && it.has_room_for_job(&self.timers);
        self.queues.get(&id).is_some_and(may_cut) && !(id == OWN_QUEUE && self.is_a_pass_next())
    }

    /// Ends the flushes that can end, and alerts the lanes if they have hooks to run.
    fn advance_flushes(&mut self) {
        if self.has_ended() {
            return;
        } else if self.is_stopped() {
            return (self.flushes).end_below(self.flushes.next, Some(WorkerError::Stopped));
        }
        let settled = self.flushes.settled();
        let progress = (settled, self.is_drained());
        if mem::replace(&mut self.announced, progress) != progress {
            self.notices.push_back(Notice::AlertLanes);
        }
        if !self.flushes.has_ended_all_below(settled) {
            let flushed = self.lanes.iter().map(Lane::flushed);
            (self.flushes).end_below(flushed.fold(settled, CallId::min), None);
        }
    }
}
