//! The books that are kept at the end of an attempt.

use std::mem;
use std::vec::Vec;

use super::Machine;
use super::flushes::CallId;
use super::hand_over::Abandonment;
use super::retry::{FailureKind, Outcome};
use super::settling::Fate;
use super::source::Source;

impl<T, S: Source<Item = T>> Machine<T, S> {
    /// Ends a lane's attempt. Returns what `on_failure` is to get: the rejected items, and those that the failure
    /// has cost, which are none if they were lost.
    pub(crate) fn handle_attempt(
        &mut self,
        lane: usize,
        mut outcome: Outcome<T>,
    ) -> (Option<Abandonment<T>>, Option<Abandonment<T>>) {
        self.timers.cancel(&mut self.lanes[lane].timeout);
        let mut attempt = self.lanes[lane].attempt.take().expect("it was exporting");
        self.timers.cancel(&mut attempt.tick);
        let (sent, lost, failure) = (outcome.sent, outcome.lost, outcome.failure);
        let (took, flush) = (outcome.took.max(attempt.ticked), Some(attempt.flush));
        let rejected = Some(mem::take(&mut outcome.rejected)).filter(|it| !it.is_empty());
        let marked = sent + rejected.as_ref().map_or(0, |it| it.len());
        let rejected = rejected.map(|items| self.begin_abandonment(flush, items));
        self.totals.lost += lost as u64;
        self.record_given_up(attempt.flush, lost);

        let (queues, is_stopped) = (self.queues.len(), self.is_stopped());
        let id = attempt.queue;
        let queue = self.queues.get_mut(&id).expect("it has a request");
        if sent > 0 {
            let flushed = &mut self.lanes[lane].flushed;
            *flushed = attempt.flush.min(*flushed);
            self.flushes.unsettled.remove(attempt.flush, sent);
            self.totals.held -= sent;
            self.totals.exported += sent as u64;
            self.totals.failing -= mem::take(&mut queue.failing);
        }
        queue.failing += u64::from(failure.is_some());
        self.totals.failing += u64::from(failure.is_some());
        if is_stopped {
            self.leave_over(attempt.position(), outcome.unsent);
            let loss = (lost > 0).then(|| self.begin_abandonment(flush, Vec::new()));
            return (rejected, loss);
        }

        let timers = &mut self.timers;
        let fate = queue.end(attempt.subject, outcome, marked, &mut self.pacing, timers);
        if sent > 0 {
            self.scheduler.reward(&mut queue.standing, queues, timers);
            self.warnings
                .note_success(queue, self.totals.failing == 0, timers);
        } else if failure.is_some() {
            self.warnings.note_failure(queue, timers);
            if !matches!(fate, Fate::Kept) && marked == 0 && failure != Some(FailureKind::Split) {
                self.scheduler.demote(&mut queue.standing, attempt.line);
            }
        }
        self.scheduler
            .end_request(&mut queue.standing, attempt.line, took);
        self.update_queue(id);
        match fate {
            Fate::GivenUp(items) if items.len() + lost > 0 => {
                (rejected, Some(self.begin_abandonment(flush, items)))
            }
            _ => (rejected, None),
        }
    }

    pub(super) fn record_given_up(&mut self, flush: CallId, items: usize) {
        self.totals.held -= items;
        self.flushes.unsettled.remove(flush, items);
        self.flushes.losses.insert(flush, items);
    }
}
