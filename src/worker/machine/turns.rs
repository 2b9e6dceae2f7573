//! How a worker's queues share its lanes, and when a key's queue is let go.
//!
//! Queues with work take turns, one attempt each. A queue is **failing** from a failed attempt until one
//! succeeds, unless that attempt sent some items or was only split. A worker that has keys also keeps to three rules, so that no key can shut the others out:
//!
//! 1. Failing queues together get every other turn, and at most half of the lanes.
//! 2. A queue gets a second lane only if it is not failing, and half of the lanes are free.
//! 3. A queue with a batch to try again cuts no other. Its items keep their places.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use super::batch::OWN_QUEUE;
use super::feed::Stage;
use super::queue::Queue;
use super::timers::{Owner, QueueId};
use super::{Machine, Notice};

#[derive(Default)]
pub(super) struct Turns {
    pub(super) has_keys: bool,
    /// Queues with work for a lane.
    pub(super) ready: VecDeque<QueueId>,
    /// Those that were failing when they reached the front of `ready`.
    pub(super) failing: VecDeque<QueueId>,
    is_failing_next: bool,
    /// Keys that are kept only to remember that they are failing.
    remembered: BTreeSet<QueueId>,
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
            if self.turns.has_keys && self.queues.get(&id).is_some_and(|it| it.is_failing) {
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
            || !queue.is_failing && 2 * busy.count() < self.lanes.len()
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
            self.turns.remembered.remove(&id);
            self.notices.push_back(Notice::KeyFinished(id));
        } else if queue.feed.stage == Stage::Watched && !queue.is_paused(&self.timers) {
            match queue.is_failing && !self.timers.has_fired(&queue.memory) {
                true => _ = self.turns.remembered.insert(id),
                false => self.notices.push_back(Notice::KeySettled(id)),
            }
        }
    }

    /// Follows a failure. A key whose batches are given up is soon empty, and if it were retired at once its
    /// next item would get a healthy key's turn.
    pub(super) fn note_failure(&mut self, id: QueueId, is_failing: bool) {
        let queue = self.queues.get_mut(&id).expect("it has a batch");
        queue.is_failing = is_failing;
        if is_failing && id != OWN_QUEUE {
            self.timers.cancel(&mut queue.memory);
            queue.memory =
                (self.timers).start(Owner::Queue(id), self.settings.retry.longest_backoff);
        }
    }

    /// Lets one such key be retired now, since its room is needed. Returns whether there was one.
    pub(in crate::worker) fn forget_a_failing_key(&mut self) -> bool {
        let Some(id) = self.turns.remembered.pop_first() else {
            return false;
        };
        let queue = self
            .queues
            .get_mut(&id)
            .expect("a finished key is not remembered");
        self.timers.cancel(&mut queue.memory);
        self.review(id);
        true
    }
}
