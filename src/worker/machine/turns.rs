//! How a worker's queues share its lanes, and when a key's queue is let go.
//!
//! Queues with work take turns, one attempt each. A queue is **failing** from a failed attempt until one
//! succeeds. A worker that has keys also keeps to three rules, so that no key can shut the others out:
//!
//! 1. Failing queues together get every other turn, and at most half of the lanes.
//! 2. A queue gets a second lane only if it is not failing, and half of the lanes are free.
//! 3. A queue with a batch to try again cuts no other. Its items keep their places.

use std::collections::VecDeque;
use std::mem;

use super::batch::OWN_QUEUE;
use super::feed::Stage;
use super::queue::Queue;
use super::timers::QueueId;
use super::{Machine, Notice};

#[derive(Default)]
pub(super) struct Turns {
    pub(super) has_keys: bool,
    /// Queues with work for a lane.
    pub(super) ready: VecDeque<QueueId>,
    /// Those that were failing when they reached the front of `ready`.
    pub(super) failing: VecDeque<QueueId>,
    is_failing_next: bool,
}

impl<T> Machine<T> {
    /// The queue that `lane` is to serve.
    pub(super) fn take_turn(&mut self, lane: usize) -> Option<QueueId> {
        let has_failing_turn = self.has_failing_turn();
        let is_failing_next = mem::take(&mut self.turns.is_failing_next) && has_failing_turn;
        while let Some(id) = (!is_failing_next)
            .then(|| self.turns.ready.pop_front())
            .flatten()
        {
            if self.turns.has_keys && self.queues.get(&id).is_some_and(|it| it.failing > 0) {
                self.turns.failing.push_back(id);
                continue;
            }
            (self.turns.is_failing_next, self.lanes[lane].serves_failing) = (true, false);
            return Some(id);
        }
        self.lanes[lane].serves_failing = true;
        (self.has_failing_turn()).then(|| self.turns.failing.pop_front())?
    }

    pub(super) fn has_failing_turn(&self) -> bool {
        let serving = self
            .lanes
            .iter()
            .filter(|lane| lane.serves_failing && lane.batch.is_some());
        !self.turns.failing.is_empty() && serving.count() < (self.lanes.len() / 2).max(1)
    }

    /// Rule 2. A queue that it holds back is reviewed when its own attempt ends.
    pub(super) fn may_have_lane(&self, queue: &Queue<T>) -> bool {
        let busy = self.lanes.iter().filter(|lane| lane.batch.is_some());
        !self.turns.has_keys
            || queue.batches == queue.waiting.len()
            || queue.failing == 0 && 2 * busy.count() < self.lanes.len()
    }

    /// Rule 3.
    pub(super) fn may_cut(&self, queue: &Queue<T>) -> bool {
        !self.turns.has_keys || queue.waiting.is_empty()
    }

    /// Forgets a key that is finished, and offers to retire one that has nothing to do.
    pub(super) fn review_key(&mut self, id: QueueId) {
        let is_settled = |queue: &&Queue<T>| id != OWN_QUEUE && queue.is_settled();
        let Some(queue) = self.queues.get(&id).filter(is_settled) else {
            return;
        };
        if queue.feed.stage == Stage::Finished {
            self.totals.failing -= queue.failing;
            self.queues.remove(&id);
            self.notices.push_back(Notice::KeyFinished(id));
        } else if queue.feed.stage == Stage::Watched && !queue.is_paused(&self.timers) {
            self.notices.push_back(Notice::KeySettled(id));
        }
    }
}
