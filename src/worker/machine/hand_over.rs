//! Giving items up, and the **hand-over**: passing all that a stopped worker has left to `on_failure`.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::vec::Vec;

use super::backstop::SuspectId;
use super::batch::{Cut, Load};
use super::flushes::CallId;
use super::job::JobId;
use super::scheduler::Scheduler;
use super::timers::QueueId;
use super::{Machine, Notice, Phase};

/// Items that are with `on_failure`. It goes back through
/// [`handle_abandoned`](Machine::handle_abandoned).
#[must_use]
pub(in crate::worker) struct Abandonment<T> {
    pub(in crate::worker) items: Vec<T>,
    /// The first flush that waits for them. `None` after a stop, which has ended every flush.
    flush: Option<CallId>,
    count: usize,
}

/// The next step of a hand-over.
pub(in crate::worker) enum Leftover<T> {
    Batch(Abandonment<T>),
    /// Move items out of a queue: [`handle_leftover_cut`](Machine::handle_leftover_cut).
    Cut(QueueId),
}

/// Orders the parts of jobs as their items were queued: suspects, then an attempt's, then the rest.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Position(JobId, u64);

impl Position {
    pub(super) fn of_suspect(job: JobId, suspect: SuspectId) -> Self {
        Self(job, suspect)
    }

    pub(super) fn of_attempt(job: JobId) -> Self {
        Self(job, u64::MAX - 1)
    }

    fn of_rest(job: JobId) -> Self {
        Self(job, u64::MAX)
    }
}

pub(super) struct HandOver<T> {
    batches: BTreeMap<Position, Vec<T>>,
    /// Queues that may have items.
    unswept: VecDeque<QueueId>,
    /// Calls of `on_failure` that have been ordered, and have not returned.
    in_progress: usize,
}

impl<T> Default for HandOver<T> {
    fn default() -> Self {
        Self {
            batches: BTreeMap::new(),
            unswept: VecDeque::new(),
            in_progress: 0,
        }
    }
}

impl<T> HandOver<T> {
    pub(super) fn add(&mut self, position: Position, items: Vec<T>) {
        if !items.is_empty() {
            self.batches.insert(position, items);
        }
    }
}

impl<T> Machine<T> {
    /// No more exports may start. Every item that no exporter has is left for the hand-over.
    pub(in crate::worker) fn handle_stop(&mut self) {
        if self.is_stopped() || self.has_ended() {
            return;
        }
        self.advance_flushes();
        self.phase = Phase::Stopped;
        for queue in self.queues.values_mut() {
            for job in queue.jobs.drain(..) {
                self.hand_over
                    .add(Position::of_rest(job.id), job.items.into());
            }
            for (id, suspect) in mem::take(&mut queue.backstop.suspects) {
                self.hand_over
                    .add(Position::of_suspect(suspect.job, id), suspect.items);
            }
        }
        for items in self.passes.take_collected() {
            self.surrender(items);
        }
        self.unseen.clear();
        self.scheduler = Scheduler::default();
        self.timers.cancel_all();
        self.sweep_again();
        self.notices.push_back(Notice::AlertLanes);
    }

    /// Leaves items that are in no batch for the hand-over.
    pub(super) fn surrender(&mut self, items: Vec<T>) {
        self.latest_job += 1;
        self.hand_over
            .add(Position::of_rest(self.latest_job), items);
    }

    /// Has the hand-over look at every queue once more, for reservations that have been filled.
    pub(in crate::worker) fn sweep_again(&mut self) {
        if self.phase == Phase::Stopped {
            self.hand_over.unswept = self.queues.keys().copied().collect();
        }
    }

    pub(in crate::worker) fn poll_hand_over(&mut self) -> Option<Leftover<T>> {
        let Some((_, items)) = self.hand_over.batches.pop_first() else {
            return self.hand_over.unswept.front().copied().map(Leftover::Cut);
        };
        Some(Leftover::Batch(self.begin_abandonment(None, items)))
    }

    pub(in crate::worker) fn handle_leftover_cut(&mut self, load: Load<T>, cut: Cut) {
        self.totals.held += cut.taken;
        self.surrender(load.items);
        if cut.got_everything() {
            self.hand_over.unswept.pop_front();
        }
    }

    /// Whether an export or a collector is running, and may yet leave items for the hand-over.
    pub(in crate::worker) fn has_call_running(&self) -> bool {
        self.passes.is_busy || self.lanes.iter().any(|lane| lane.attempt.is_some())
    }

    /// Whether `on_failure` has had every item that is not inside a running export.
    pub(in crate::worker) fn is_handed_over(&self) -> bool {
        let left = &self.hand_over;
        self.has_ended()
            || left.batches.is_empty() && left.unswept.is_empty() && left.in_progress == 0
    }

    pub(in crate::worker) fn begin_abandonment(
        &mut self,
        flush: Option<CallId>,
        items: Vec<T>,
    ) -> Abandonment<T> {
        // The failure counts as an item, so that no flush returns before `on_failure` has heard of it.
        flush.inspect(|&flush| self.flushes.unsettled.insert(flush, 1));
        self.hand_over.in_progress += 1;
        let count = items.len();
        Abandonment {
            items,
            flush,
            count,
        }
    }

    pub(in crate::worker) fn handle_abandoned(&mut self, abandonment: Abandonment<T>) {
        let (flush, items) = (abandonment.flush, abandonment.count);
        self.hand_over.in_progress -= 1;
        self.totals.abandoned += items as u64;
        self.warnings.dropped += if self.settings.has_on_failure {
            0
        } else {
            items as u64
        };
        match flush {
            Some(flush) => {
                self.record_given_up(flush, items);
                self.flushes.unsettled.remove(flush, 1);
                self.warnings.review_dropped(&mut self.timers);
            }
            None => self.totals.held -= items,
        }
    }
}
