//! The calls to flush and shutdown, and what each is told.
//!
//! Calls are numbered in order. A flush goes through three stages, and none overtakes an earlier one.
//!
//! 1. It waits for a pass of every collector. Then it marks the end of each queue.
//! 2. It waits until no item is unsettled that it, or an earlier flush, is the first to cover. An item
//!    that lies beyond every mark belongs to the next flush to be marked.
//! 3. It waits until each exporter has run its `flush` hook, after the last of those items that it sent.
//!
//! So a flush is only a number, and one whose caller has left takes no memory.
//!
//! A loss is reported until one caller has read of it. Callers that were already waiting then still hear
//! of it too.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::multiset::Multiset;
use crate::worker::outcome::WorkerError;

/// Numbers the calls, in the order that they were made.
pub(crate) type CallId = u64;

pub(crate) type Answer = Result<(), WorkerError>;

#[derive(Default)]
pub(super) struct Flushes {
    /// The number of the next call.
    pub(super) next: CallId,
    /// No call from this one on is a flush.
    asked: CallId,
    /// Flushes below this have their marks.
    pub(super) marked: CallId,
    /// Flushes below this have ended.
    pub(super) ended: CallId,
    /// The flush of each mark that its queue has yet to reach.
    pub(super) unbatched: Multiset,
    /// The flush of each item in a batch, and of each failure that `on_failure` may yet hear of.
    pub(super) unsettled: Multiset,
    /// The flush of each item given up, until that flush ends.
    pub(super) losses: Multiset,
    /// Items given up that the flushes which have ended covered.
    covered_losses: u64,
    /// How many of the items given up a caller has been told about.
    reported: u64,
    /// What first went wrong in the last pass or the last hooks, for the shutdown to report.
    last_fault: Option<WorkerError>,
    last_fault_reported: bool,
    callers: BTreeMap<CallId, Caller>,
    /// Callers to wake.
    pub(super) answered: VecDeque<CallId>,
}

struct Caller {
    /// A shutdown is answered only when the worker has ended.
    is_shutdown: bool,
    reported_at_call: u64,
    given_up_at_call: u64,
    last_fault_reported_at_call: bool,
    fault: Option<WorkerError>,
    answer: Option<Answer>,
}

impl Caller {
    /// Fixes the answer, so that it does not depend on when the caller wakes. `given_up` is the total
    /// over every batch that the call covers.
    fn answer(&mut self, given_up: u64, fault: Option<WorkerError>) {
        let unreported = |total: u64| total.saturating_sub(self.reported_at_call);
        let answer = match (fault, unreported(given_up)) {
            (Some(fault), _) => Err(fault),
            (None, 0) => Ok(()),
            (None, items) => Err(WorkerError::Abandoned {
                items,
                earlier: unreported(self.given_up_at_call),
            }),
        };
        self.answer.get_or_insert(answer);
    }
}

impl Flushes {
    /// `given_up` is the worker's total so far.
    pub(super) fn enlist(&mut self, is_shutdown: bool, given_up: u64) -> CallId {
        let caller = Caller {
            is_shutdown,
            reported_at_call: self.reported,
            given_up_at_call: given_up,
            last_fault_reported_at_call: self.last_fault_reported,
            fault: None,
            answer: None,
        };
        self.callers.insert(self.next, caller);
        self.next += 1;
        if !is_shutdown {
            self.asked = self.next;
        }
        self.next - 1
    }

    /// A flush goes on without its caller. Returns whether this was the last to wait for a shutdown.
    pub(super) fn leave(&mut self, call: CallId) -> bool {
        let caller = self.callers.remove(&call);
        caller.is_some_and(|it| it.is_shutdown)
            && !self.callers.values().any(|caller| caller.is_shutdown)
    }

    /// Flushes below this have every item in a batch.
    pub(super) fn batched(&self) -> CallId {
        self.asked
            .min(self.unbatched.least().unwrap_or(self.marked))
    }

    /// Flushes below this have every item settled.
    pub(super) fn settled(&self) -> CallId {
        self.batched()
            .min(self.unsettled.least().unwrap_or(CallId::MAX))
    }

    /// Fails the flushes in `calls`, when their time comes. If they have no end, it fails the shutdown too.
    pub(super) fn fail(&mut self, calls: Range<CallId>, fault: WorkerError) {
        if calls.end == CallId::MAX {
            self.last_fault.get_or_insert(fault);
        }
        if !calls.is_empty() {
            for (_, caller) in self.callers.range_mut(calls) {
                caller.fault = Some(fault);
            }
        }
    }

    /// Ends the flushes below `end`. A `fault` overrides their own.
    pub(super) fn end_below(&mut self, end: CallId, fault: Option<WorkerError>) {
        let end = end.max(self.ended);
        for (&call, caller) in self.callers.range_mut(self.ended..end) {
            self.covered_losses += self.losses.remove_below(call + 1) as u64;
            if !caller.is_shutdown {
                caller.answer(self.covered_losses, fault.or(caller.fault));
                self.answered.push_back(call);
            }
        }
        self.covered_losses += self.losses.remove_below(end) as u64;
        self.ended = end;
    }

    pub(super) fn wake_every_caller(&mut self) {
        self.answered.extend(self.callers.keys());
    }

    /// Answers a caller who finds the worker gone, with `given_up` items in all.
    pub(super) fn answer_after_end(&mut self, call: CallId, given_up: u64, was_stopped: bool) {
        let unanswered = self.callers.get_mut(&call).filter(|c| c.answer.is_none());
        if let Some(caller) = unanswered {
            let unheard = self
                .last_fault
                .filter(|_| !caller.last_fault_reported_at_call);
            let stopped = was_stopped.then_some(WorkerError::Stopped);
            self.last_fault_reported = true;
            caller.answer(given_up, stopped.or(unheard));
        }
    }

    /// The caller hears its answer, if it has one.
    pub(super) fn read_answer(&mut self, call: CallId) -> Option<Answer> {
        let caller = self.callers.get(&call)?;
        if let Some(Err(WorkerError::Abandoned { items, .. })) = caller.answer {
            self.reported = self.reported.max(caller.reported_at_call + items);
        }
        caller.answer
    }
}
