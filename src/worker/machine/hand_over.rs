//! Giving items up, and the **hand-over**: passing all that a stopped worker has left to `on_failure`.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::vec::Vec;

use super::batch::{Batch, BatchId, Cut, Load};
use super::flushes::CallId;
use super::timers::QueueId;
use super::turns::Turns;
use super::{Machine, Notice, Phase};

/// Items that are with `on_failure`. It goes back through
/// [`handle_abandoned`](Machine::handle_abandoned).
#[must_use]
pub(in crate::worker) struct Abandonment {
    /// The first flush that waits for them. `None` after a stop, which has ended every flush.
    flush: Option<CallId>,
    items: usize,
}

/// The next step of a hand-over.
pub(in crate::worker) enum Leftover<T> {
    Batch(Vec<T>, Abandonment),
    /// Move items out of a queue: [`handle_leftover_cut`](Machine::handle_leftover_cut).
    Cut(QueueId),
}

pub(super) struct HandOver<T> {
    /// Oldest first, which within a batch is the order that its parts came here.
    batches: BTreeMap<BatchId, VecDeque<Vec<T>>>,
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
    fn add(&mut self, id: BatchId, items: Vec<T>) {
        if !items.is_empty() {
            self.batches.entry(id).or_default().push_back(items);
        }
    }

    fn add_batch(&mut self, batch: &mut Batch<T>) {
        self.add(batch.id, mem::take(&mut batch.items));
        while let Some(half) = batch.halves.pop() {
            self.add(batch.id, half);
        }
    }

    fn pop(&mut self) -> Option<Vec<T>> {
        let mut oldest = self.batches.first_entry()?;
        let items = oldest.get_mut().pop_front();
        if oldest.get().is_empty() {
            oldest.remove();
        }
        items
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
            for mut batch in queue.waiting.drain(..) {
                self.hand_over.add_batch(&mut batch);
            }
            for (id, items) in queue
                .isolation
                .take()
                .into_iter()
                .flat_map(|it| it.into_batches())
            {
                self.hand_over.add(id, items);
            }
        }
        (0..self.lanes.len()).for_each(|lane| self.surrender_batch(lane));
        for items in self.passes.take_collected() {
            self.surrender(items);
        }
        self.unseen.clear();
        self.turns = Turns::default();
        self.timers.cancel_all();
        self.sweep_again();
        self.notices.push_back(Notice::AlertLanes);
    }

    /// Leaves what a lane has for the hand-over, apart from the items inside a running export.
    pub(super) fn surrender_batch(&mut self, lane: usize) {
        let record = &mut self.lanes[lane];
        if let Some(batch) = &mut record.batch {
            self.hand_over.add_batch(batch);
        }
        if record.exporting == 0 {
            record.batch = None;
        }
    }

    /// Leaves items that are in no batch for the hand-over.
    pub(super) fn surrender(&mut self, items: Vec<T>) {
        self.next_batch += 1;
        self.hand_over.add(self.next_batch, items);
    }

    /// Has the hand-over look at every queue once more, for reservations that have been filled.
    pub(in crate::worker) fn sweep_again(&mut self) {
        if self.phase == Phase::Stopped {
            self.hand_over.unswept = self.queues.keys().copied().collect();
        }
    }

    pub(in crate::worker) fn poll_hand_over(&mut self) -> Option<Leftover<T>> {
        let Some(items) = self.hand_over.pop() else {
            return self.hand_over.unswept.front().copied().map(Leftover::Cut);
        };
        let abandonment = self.begin_abandonment(None, items.len());
        Some(Leftover::Batch(items, abandonment))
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
        self.passes.is_busy || self.lanes.iter().any(|lane| lane.batch.is_some())
    }

    /// Whether `on_failure` has had every item that is not inside a running export.
    pub(in crate::worker) fn is_handed_over(&self) -> bool {
        let left = &self.hand_over;
        self.has_ended()
            || left.batches.is_empty() && left.unswept.is_empty() && left.in_progress == 0
    }

    pub(super) fn begin_abandonment(&mut self, flush: Option<CallId>, items: usize) -> Abandonment {
        self.hand_over.in_progress += 1;
        Abandonment { flush, items }
    }

    pub(in crate::worker) fn handle_abandoned(&mut self, abandonment: Abandonment) {
        let Abandonment { flush, items } = abandonment;
        self.hand_over.in_progress -= 1;
        self.totals.abandoned += items as u64;
        match flush {
            Some(flush) => {
                self.record_given_up(flush, items);
                self.flushes.unsettled.remove(flush, 1);
            }
            None => self.totals.held -= items,
        }
    }
}
