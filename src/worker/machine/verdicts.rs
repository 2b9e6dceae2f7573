//! The books that are kept at the end of an attempt.

use std::mem;
use std::vec::Vec;

use super::Machine;
use super::flushes::CallId;
use super::hand_over::Abandonment;
use super::queue::Fate;
use super::retry::{FailureKind, Outcome};

impl<T> Machine<T> {
    /// Ends a lane's attempt. Returns the items to give up, which may be none, if `on_failure` is to hear.
    pub(in crate::worker) fn handle_attempt(
        &mut self,
        lane: usize,
        outcome: Outcome<T>,
    ) -> Option<(Vec<T>, Abandonment)> {
        self.end_call(lane);
        let mut attempt = self.lanes[lane].attempt.take().expect("it was exporting");
        self.timers.cancel(&mut attempt.tick);
        let (sent, failure) = (outcome.sent, outcome.failure);
        let took = outcome.took.max(attempt.ticked);
        // What an exporter has added to a batch is the worker's from here on.
        let added = (sent + outcome.unsent.len()).saturating_sub(attempt.items);
        self.totals.held += added;
        self.flushes.unsettled.insert(attempt.flush, added);
        let lost = attempt.items + added - sent - outcome.unsent.len();
        self.totals.lost += lost as u64;
        self.record_given_up(attempt.flush, lost);

        let (queues, is_stopped) = (self.queues.len(), self.is_stopped());
        let queue = self
            .queues
            .get_mut(&attempt.queue)
            .expect("it has a request");
        if sent > 0 {
            self.lanes[lane].note_export(attempt.flush);
            self.flushes.unsettled.remove(attempt.flush, sent);
            self.totals.held -= sent;
            self.totals.exported += sent as u64;
            self.totals.failing -= mem::take(&mut queue.failing);
        }
        queue.failing += u64::from(failure.is_some());
        self.totals.failing += u64::from(failure.is_some());
        if is_stopped {
            self.hand_over.add(attempt.position(), outcome.unsent);
            return None;
        }

        let timers = &mut self.timers;
        let fate = queue.end(attempt.subject, outcome, &mut self.pacing, timers);
        if sent > 0 {
            self.scheduler.reward(&mut queue.standing, queues, timers);
            self.warnings
                .note_success(queue, self.totals.failing == 0, timers);
        } else {
            self.warnings.note_failure(queue, timers);
            if !matches!(fate, Fate::Kept) && failure != Some(FailureKind::Split) {
                self.scheduler.demote(&mut queue.standing, attempt.line);
            }
        }
        self.scheduler
            .end_request(&mut queue.standing, attempt.line, took);
        self.review(attempt.queue);
        let Fate::GivenUp(items) = fate else {
            return None;
        };
        let abandonment = self.begin_abandonment(Some(attempt.flush), items.len());
        Some((items, abandonment))
    }

    pub(super) fn record_given_up(&mut self, flush: CallId, items: usize) {
        self.totals.held -= items;
        self.flushes.unsettled.remove(flush, items);
        self.flushes.losses.insert(flush, items);
    }
}
