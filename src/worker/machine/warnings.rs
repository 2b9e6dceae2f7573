//! When trouble is worth a line in the log.
//!
//! Only an attempt or the worker's end causes a warning, never a timer. Otherwise a logger that writes into
//! the same worker could keep itself going.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use super::queue::Queue;
use super::timers::{Owner, QueueId, Timer, Timers};
use crate::worker::logging::{self, Warning};

/// How long a queue fails before the first warning.
const GRACE: Duration = Duration::from_secs(5);
/// The least time between two warnings of one kind.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Warnings {
    pub(super) pending: VecDeque<Warning>,
    /// The queue that the last warning was about, until it recovers.
    failing: Option<QueueId>,
    failing_quiet: Timer,
    /// Items that were dropped for want of an `on_failure`, and have not been warned of.
    pub(super) dropped: u64,
    dropped_quiet: Timer,
}

impl Warnings {
    pub(super) fn note_failure<T, S>(&mut self, queue: &mut Queue<T, S>, timers: &mut Timers) {
        if !logging::is_enabled() {
            return;
        }
        let start = || timers.start(Owner::Nobody, GRACE);
        let grace = queue.until_warning.get_or_insert_with(start);
        if timers.has_fired(grace) && timers.has_fired(&self.failing_quiet) {
            self.pending.push_back(Warning::Failing(queue.failing));
            self.failing = Some(queue.id);
            self.failing_quiet = timers.start(Owner::Nobody, QUIET);
        }
    }

    /// `are_all_well` says that no other queue is failing.
    pub(super) fn note_success<T, S>(
        &mut self,
        queue: &mut Queue<T, S>,
        are_all_well: bool,
        timers: &mut Timers,
    ) {
        timers.reset(&mut queue.until_warning);
        let recovered = self.failing.take_if(|id| *id == queue.id || are_all_well);
        self.pending.extend(recovered.map(|_| Warning::Recovered));
        self.review_dropped(timers);
    }

    pub(super) fn review_dropped(&mut self, timers: &mut Timers) {
        if self.dropped > 0 && timers.has_fired(&self.dropped_quiet) && logging::is_enabled() {
            self.pending
                .push_back(Warning::Dropped(mem::take(&mut self.dropped)));
            self.dropped_quiet = timers.start(Owner::Nobody, QUIET);
        }
    }

    /// `is_ending` says that there will be no later chance.
    pub(super) fn pop(&mut self, is_ending: bool) -> Option<Warning> {
        let is_last = is_ending && self.dropped > 0 && logging::is_enabled();
        let last = || is_last.then(|| Warning::Dropped(mem::take(&mut self.dropped)));
        self.pending.pop_front().or_else(last)
    }
}
