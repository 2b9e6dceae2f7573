//! Giving items up, and the **hand-over**: passing all that a stopped worker has left to `on_failure`.

use std::mem;
use std::task::Poll;
use std::vec::Vec;

use super::backstop::SuspectId;
use super::flushes::CallId;
use super::job::JobId;
use super::scheduler::Scheduler;
use super::source::{Load, Source};
use super::{Machine, Notice, Phase};

/// Items for `on_failure`. It goes back through [`handle_abandoned`](Machine::handle_abandoned).
#[must_use]
pub(crate) struct Abandonment<T> {
    pub(crate) items: Vec<T>,
    count: usize,
    /// The first flush that waits for them. `None` in a hand-over, since the stop has ended every flush.
    flush: Option<CallId>,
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

impl<T, S: Source<Item = T>> Machine<T, S> {
    /// No more exports may start. Every item that no exporter has is left for the hand-over.
    pub(crate) fn handle_stop(&mut self) {
        self.close_queues();
        if self.is_stopped() || self.has_ended() {
            return;
        }
        self.advance_flushes();
        self.phase = Phase::Stopped;
        let mut left = Vec::new();
        for queue in self.queues.values_mut() {
            for job in queue.jobs.drain(..) {
                left.push((Position::of_rest(job.id), job.items.into()));
            }
            for (id, suspect) in mem::take(&mut queue.backstop.suspects) {
                left.push((Position::of_suspect(suspect.job, id), suspect.items));
            }
        }
        left.into_iter()
            .for_each(|(position, items)| self.leave_over(position, items));
        self.passes
            .take_collected()
            .for_each(|items| self.leave_over_last(items));
        self.unseen.clear();
        self.scheduler = Scheduler::default();
        self.timers.cancel_all();
        self.sweep_again();
    }

    pub(super) fn leave_over(&mut self, position: Position, items: Vec<T>) {
        if !items.is_empty() {
            self.leftovers.insert(position, items);
        }
    }

    /// For items that are in no job.
    pub(super) fn leave_over_last(&mut self, items: Vec<T>) {
        self.latest_job += 1;
        self.leave_over(Position::of_rest(self.latest_job), items);
    }

    /// Has the hand-over look at every queue once more, for reservations that have been filled.
    pub(crate) fn sweep_again(&mut self) {
        if self.phase == Phase::Stopped {
            self.unswept = self.queues.keys().copied().collect();
            self.notices.push_back(Notice::AlertLanes);
        }
    }

    /// The next batch of the hand-over. It is pending behind a store in flight, unless that `has_landed`.
    pub(crate) fn poll_leftover(
        &mut self,
        mut has_landed: impl FnMut(&mut S) -> bool,
    ) -> Poll<Option<Abandonment<T>>> {
        while let Some(id) = self.unswept.front().filter(|_| self.leftovers.is_empty()) {
            let queue = self.queues.get_mut(id).expect("a stopped worker keeps it");
            let mut load = Load::new(Vec::new());
            let cut = queue.source.cut(&mut load, self.settings.batch_limit);
            if cut.got_everything() {
                self.unswept.pop_front();
            } else if load.items.is_empty() && !has_landed(&mut queue.source) {
                return Poll::Pending;
            }
            self.totals.held += cut.taken;
            self.leave_over_last(load.items);
        }
        let next = self.leftovers.pop_first();
        Poll::Ready(next.map(|(_, items)| self.begin_abandonment(None, items)))
    }

    /// Whether `on_failure` has had every item, apart from any inside an export or a collector that is running.
    /// With `waits_for_calls`, there must be none of those either.
    pub(crate) fn is_handed_over(&self, waits_for_calls: bool) -> bool {
        let is_running = self.passes.is_busy || self.lanes.iter().any(|it| it.attempt.is_some());
        let is_swept = self.leftovers.is_empty() && self.unswept.is_empty();
        self.has_ended() || is_swept && self.abandoning == 0 && !(waits_for_calls && is_running)
    }

    pub(crate) fn begin_abandonment(
        &mut self,
        flush: Option<CallId>,
        items: Vec<T>,
    ) -> Abandonment<T> {
        // The failure counts as an item, so that no flush returns before `on_failure` has heard of it.
        flush.inspect(|&flush| self.flushes.unsettled.insert(flush, 1));
        self.abandoning += 1;
        let count = items.len();
        Abandonment {
            items,
            count,
            flush,
        }
    }

    pub(crate) fn handle_abandoned(&mut self, Abandonment { count, flush, .. }: Abandonment<T>) {
        self.abandoning -= 1;
        self.totals.abandoned += count as u64;
        self.warnings.dropped += count as u64 * u64::from(!self.settings.has_on_failure);
        if let Some(flush) = flush {
            self.record_given_up(flush, count);
            self.flushes.unsettled.remove(flush, 1);
            self.warnings.review_dropped(&mut self.timers);
        } else {
            self.totals.held -= count;
        }
        if self.is_stopped() && self.is_handed_over(false) {
            self.flushes.wake_every_caller();
        }
    }
}
