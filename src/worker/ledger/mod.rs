//! The account that a worker and its callers keep together, under one lock.
//!
//! Nobody calls anybody. A caller writes down what it wants, and a lane or a collector finds that
//! when it next looks. Whoever must wait leaves a waker, and each change wakes those whom it concerns
//! once the lock is released.
//!
//! Items are numbered in the order that they leave the queue. A **mark** is the number of items
//! taken plus the number stored, both read under this lock, which is also held for every cut. Once
//! that many items are in batches, so is everything that was stored when the mark was made. Items
//! stored later lie beyond it, and cannot move it.
//!
//! `flushes` follows each flush to its end, `passes` the collectors and `lanes` the exporters.
//! `callers` has the answers.

mod callers;
mod flushes;
mod lanes;
mod passes;

use std::mem;
use std::task::{Poll, Waker};
use std::time::Duration;
use std::vec::Vec;

use callers::Callers;
pub(super) use callers::Ticket;
use flushes::Flushes;
use lanes::LaneRecord;
pub(super) use lanes::{Duty, Orders, Verdicts, Visit};
use passes::Passes;

use super::outcome::{WorkerError, WorkerReport};
use super::queue::Cut;

/// The worker must start no more exports.
pub(super) struct Stopped;

#[derive(Default)]
pub(super) struct Ledger {
    /// Its `queued` and `reserved` are the queue's to fill in.
    totals: WorkerReport,
    /// Items removed from the queue.
    taken: u64,
    /// Items of the queue that are, or have been, in a batch. It trails `taken` by the one item that
    /// may be waiting for the next batch.
    batched: u64,
    /// Items before this mark do not wait for a full batch.
    hurry_mark: u64,

    lanes: Vec<LaneRecord>,
    /// Without hooks, a lane that holds no batch has nothing to do for a flush.
    has_hooks: bool,
    passes: Passes,
    flushes: Flushes,
    callers: Callers,

    /// Set while a shutdown is waiting: the longest that the worker may back off.
    longest_backoff: Option<Duration>,
    /// The queue is closed and empty, and every place is back.
    queue_finished: bool,
    shutdown_asked: bool,
    shutdown_timed_out: bool,
    /// The handle has been dropped.
    orphaned: bool,
    stopped: bool,
    hand_over: HandOverStage,
    /// The exporters and callbacks have been dropped.
    ended: bool,

    /// Those who wait for any change: see [`poll_until`](Self::poll_until).
    observers: Vec<Waker>,
    /// To be woken once the lock is released.
    due: Vec<Waker>,
}

#[derive(Default, PartialEq)]
enum HandOverStage {
    #[default]
    NotBegun,
    Begun,
    Done,
}

/// The callers' side.
impl Ledger {
    pub(super) fn new(lanes: usize, collectors: usize, has_hooks: bool) -> Self {
        Self {
            lanes: Vec::from_iter((0..lanes).map(|_| LaneRecord::default())),
            has_hooks,
            passes: Passes::new(collectors),
            ..Self::default()
        }
    }

    /// Asks for a pass of each collector, and then for every item. The queue has `stored` of them.
    pub(super) fn ask_for_flush(&mut self, stored: usize) -> Ticket {
        let ticket = self.callers.enlist(self.given_up());
        self.flushes.begin(ticket, self.passes.ask());
        self.mark_flushes(stored);
        self.alert_worker();
        ticket
    }

    /// Asks for a last pass of each collector, and to hear when the worker has ended.
    pub(super) fn ask_for_shutdown(&mut self, longest_backoff: Duration) -> Ticket {
        let ticket = self.callers.enlist(self.given_up());
        self.begin_shutdown(longest_backoff);
        ticket
    }

    /// The handle has been dropped, so the worker must time its own shutdown. Returns whether that is
    /// worth waiting for: a shutdown that timed out has had its wait.
    pub(super) fn orphan(&mut self, longest_backoff: Duration) -> bool {
        self.orphaned = true;
        let worth_waiting = !self.stopped && !self.shutdown_timed_out;
        if worth_waiting {
            self.begin_shutdown(longest_backoff);
        }
        worth_waiting
    }

    fn begin_shutdown(&mut self, longest_backoff: Duration) {
        self.longest_backoff = Some(longest_backoff);
        if !mem::replace(&mut self.shutdown_asked, true) && !self.is_drained() {
            self.passes.ask_for_last();
        }
        self.alert_worker();
    }

    /// The time of a shutdown has run out. The worker stops, unless it is to `drain`.
    pub(super) fn time_out_shutdown(&mut self, drain: bool) {
        self.shutdown_timed_out = true;
        self.longest_backoff = None;
        if !drain {
            self.stop();
        }
    }

    /// Takes the answer for `ticket`. If there is none yet, `waker` is woken when there is.
    pub(super) fn poll_answer(
        &mut self,
        ticket: Ticket,
        waker: Option<&Waker>,
    ) -> Poll<Result<(), WorkerError>> {
        if self.ended {
            self.callers
                .answer_after_end(ticket, self.given_up(), self.stopped);
        }
        self.callers.poll_answer(ticket, waker)
    }

    /// A caller waits no longer. Returns its waker, to be dropped outside the lock.
    pub(super) fn leave(&mut self, ticket: Ticket) -> Option<Waker> {
        self.flushes.lose_caller(ticket);
        self.callers.leave(ticket)
    }

    pub(super) fn report(&self, (queued, reserved): (usize, usize)) -> WorkerReport {
        WorkerReport {
            queued,
            reserved,
            ..self.totals
        }
    }

    /// Items that will never be exported.
    pub(super) fn given_up(&self) -> u64 {
        self.totals.abandoned + self.totals.lost
    }
}

/// The worker's side.
impl Ledger {
    pub(super) fn record_cut(&mut self, cut: Cut) {
        self.totals.held += cut.taken;
        self.taken += cut.taken as u64;
        self.batched = self.taken - u64::from(cut.carrying);
        if cut.left == 0 {
            self.limit_marks();
        }
        self.advance();
    }

    /// How many of the queue's items have been put in batches.
    pub(super) fn batched(&self) -> u64 {
        self.batched
    }

    pub(super) fn record_verdicts(&mut self, verdicts: Verdicts) {
        self.totals.held -= verdicts.exported + verdicts.abandoned + verdicts.lost;
        self.totals.exported += verdicts.exported as u64;
        self.totals.abandoned += verdicts.abandoned as u64;
        self.totals.lost += verdicts.lost as u64;
    }

    /// `None` unless a shutdown is waiting.
    pub(super) fn longest_backoff(&self) -> Option<Duration> {
        self.longest_backoff
    }

    pub(super) fn count_panic(&mut self) {
        self.totals.panics += 1;
    }

    /// No item can ever arrive again, however the queue came to be closed.
    pub(super) fn finish_queue(&mut self) {
        self.queue_finished = true;
        self.limit_marks();
        if !self.passes.last_is_asked() {
            self.passes.ask_for_last();
        }
        self.alert_worker();
    }

    /// Whether there will be no more batches.
    pub(super) fn is_drained(&self) -> bool {
        self.queue_finished && self.passes.all_done()
    }

    pub(super) fn stop(&mut self) {
        self.stopped = true;
        self.alert_worker();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// Whether the caller is the one to start the hand-over of a stopped worker.
    pub(super) fn begin_hand_over(&mut self) -> bool {
        let first = self.stopped && self.hand_over == HandOverStage::NotBegun;
        if first {
            self.hand_over = HandOverStage::Begun;
        }
        first
    }

    pub(super) fn finish_hand_over(&mut self) {
        self.hand_over = HandOverStage::Done;
        self.advance();
    }

    /// Whether `on_failure` has had every item that is not inside a running export.
    pub(super) fn is_handed_over(&self) -> bool {
        // An export that fails after the hand-over puts its batch back in hand.
        (self.hand_over == HandOverStage::Done && !self.has_items_in_hand()) || self.ended
    }

    /// The worker is gone, and its exporters with it.
    pub(super) fn end(&mut self) {
        self.ended = true;
        self.callers.wake_all(&mut self.due);
        self.alert_worker();
    }
}

impl Ledger {
    /// Ready once `condition` holds. Until then `waker` is woken by each step that the worker takes.
    pub(super) fn poll_until(
        &mut self,
        condition: impl FnOnce(&Self) -> bool,
        waker: Option<&Waker>,
    ) -> Poll<()> {
        if condition(self) {
            return Poll::Ready(());
        }
        self.observers.extend(waker.cloned());
        Poll::Pending
    }

    pub(super) fn take_due(&mut self) -> Vec<Waker> {
        mem::take(&mut self.due)
    }

    /// Marks the end of the queue, which has `stored` items, for the flushes whose passes are done.
    fn mark_flushes(&mut self, stored: usize) {
        let mark = self.taken + stored as u64;
        if self.flushes.mark(self.passes.done(), mark) {
            self.hurry_mark = self.hurry_mark.max(mark);
        }
    }

    /// Follows finding nothing left in the queue. A mark that is further on counted items that were
    /// evicted, or went to another consumer.
    fn limit_marks(&mut self) {
        self.hurry_mark = self.hurry_mark.min(self.taken);
        self.flushes.limit_marks(self.taken);
        self.passes.limit_marks(self.taken);
    }

    /// Has every lane and collector look at the ledger again.
    fn alert_worker(&mut self) {
        self.alert_lanes();
        self.passes.wake_all(&mut self.due);
        self.advance();
    }

    /// Moves each flush on as far as it can go. An answer is fixed as it falls due, so that it does not
    /// depend on when its caller wakes.
    fn advance(&mut self) {
        if self.flushes.raise_barrier(self.batched) && self.has_hooks {
            self.alert_lanes();
        }
        let passed = match self.stopped {
            true => Ticket::MAX,
            false => self.barrier_passed_by_every_lane(),
        };
        while let Some((ticket, fault)) = self.flushes.pop_before(passed) {
            let fault = self.stopped.then_some(WorkerError::Stopped).or(fault);
            let waker = self.callers.answer(ticket, self.flushes.given_up(), fault);
            self.due.extend(waker);
        }
        self.due.append(&mut self.observers);
    }
}

fn remember(slot: &mut Option<Waker>, waker: &Waker) {
    slot.get_or_insert_with(|| waker.clone()).clone_from(waker);
}
