//! What each lane is doing, and what it is to do next.
//!
//! Only the idle lane that last polled the dispatcher is woken by the queue and by the batch's delay.
//! So a lane that stops being idle wakes another that still is, to take over that wait.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::{Ledger, Stopped, Ticket, remember};
use crate::worker::outcome::WorkerError;

/// A call of the owner's, to be made on an exporter.
pub(in crate::worker) type Visit = Arc<dyn Fn(&mut dyn Any) + Send + Sync>;

#[derive(Default)]
pub(super) struct LaneRecord {
    activity: Activity,
    /// The latest barrier that it has passed. Any batch that it holds was cut at that barrier.
    passed: Ticket,
    visits: VecDeque<Visit>,
    waker: Option<Waker>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Activity {
    /// It holds no batch, and is making its exporter, visiting it or running a hook.
    #[default]
    Busy,
    Idle,
    /// It is reading a batch from a collector.
    Collecting,
    /// Its batch is with the exporter.
    Exporting,
    /// Its batch is between attempts.
    Holding,
}

impl LaneRecord {
    fn has_batch(&self) -> bool {
        !matches!(self.activity, Activity::Busy | Activity::Idle)
    }
}

/// What an idle lane is to do.
pub(in crate::worker) enum Duty {
    Visit(Visit),
    /// Run the `flush` hook, and so pass this barrier.
    Flush(Ticket),
    /// Read a batch from this collector's stalled pass, and export it.
    Collect(usize),
    /// Export the batch that has just been cut.
    Export,
    /// There will be no more batches.
    Finish,
}

/// What a lane that is not stopped must know while it waits.
#[derive(Clone, Copy)]
pub(in crate::worker) struct Orders {
    /// Cut a batch without waiting for it to fill.
    pub(in crate::worker) hurry: bool,
    /// The handle is gone, so the worker must time its own shutdown.
    pub(in crate::worker) orphaned: bool,
    /// A shutdown is waiting.
    pub(in crate::worker) shutting_down: bool,
}

/// What became of some items that were held.
#[derive(Clone, Copy, Default)]
pub(in crate::worker) struct Verdicts {
    pub(in crate::worker) exported: usize,
    pub(in crate::worker) abandoned: usize,
    pub(in crate::worker) lost: usize,
}

impl Ledger {
    /// `waker` is woken when the orders change, or the lane has a duty.
    pub(in crate::worker) fn orders(
        &mut self,
        lane: usize,
        waker: &Waker,
    ) -> Result<Orders, Stopped> {
        self.check_running()?;
        remember(&mut self.lanes[lane].waker, waker);
        Ok(Orders {
            hurry: self.hurry_mark > self.batched,
            orphaned: self.orphaned,
            shutting_down: self.longest_backoff.is_some(),
        })
    }

    pub(in crate::worker) fn check_running(&self) -> Result<(), Stopped> {
        if self.stopped { Err(Stopped) } else { Ok(()) }
    }

    /// The duty that `lane`, which holds no batch, must do before it cuts one. With none, it is idle.
    pub(in crate::worker) fn take_duty(&mut self, lane: usize) -> Option<Duty> {
        let barrier = self.flushes.barrier();
        let (duty, activity) = if let Some(visit) = self.lanes[lane].visits.pop_front() {
            (Duty::Visit(visit), Activity::Busy)
        } else if self.is_drained() {
            // This comes before a flush, or overlapping flushes could prolong a shutdown without end.
            (Duty::Finish, Activity::Busy)
        } else if self.has_hooks && self.lanes[lane].passed < barrier {
            (Duty::Flush(barrier), Activity::Busy)
        } else if let Some(collector) = self.passes.take_turn(self.batched) {
            (Duty::Collect(collector), Activity::Collecting)
        } else {
            self.lanes[lane].activity = Activity::Idle;
            return None;
        };
        self.stop_idling(lane, activity);
        Some(duty)
    }

    /// `lane` has cut a batch, and goes straight to its first attempt. It precedes `record_cut`, which
    /// may raise the barrier for a flush that must wait for this batch.
    pub(in crate::worker) fn begin_batch(&mut self, lane: usize) {
        self.stop_idling(lane, Activity::Exporting);
    }

    /// Precedes any other attempt. If it returns a visit, the lane makes that and asks again.
    pub(in crate::worker) fn begin_attempt(
        &mut self,
        lane: usize,
        is_retry: bool,
    ) -> Result<Option<Visit>, Stopped> {
        self.check_running()?;
        let record = &mut self.lanes[lane];
        let visit = record.visits.pop_front();
        if visit.is_none() {
            record.activity = Activity::Exporting;
            self.totals.retries += u64::from(is_retry);
        }
        Ok(visit)
    }

    /// `lane` holds a batch that is not with the exporter. `verdicts` are for items no longer in it.
    pub(in crate::worker) fn hold_batch(&mut self, lane: usize, verdicts: Verdicts) {
        self.record_batch(lane, verdicts, Activity::Holding);
    }

    /// `verdicts` are for the last items of the batch of `lane`.
    pub(in crate::worker) fn settle_batch(&mut self, lane: usize, verdicts: Verdicts) {
        self.record_batch(lane, verdicts, Activity::Busy);
    }

    /// `lane` has run the `flush` hook that it was asked for at `barrier`.
    pub(in crate::worker) fn pass_barrier(
        &mut self,
        lane: usize,
        barrier: Ticket,
        hook_failed: bool,
    ) {
        let before = mem::replace(&mut self.lanes[lane].passed, barrier);
        if hook_failed {
            self.flushes.fail_hook(before..barrier);
        }
        self.advance();
    }

    /// `lane` has run its last `flush` hook, which does for every later flush too.
    pub(in crate::worker) fn pass_every_barrier(&mut self, lane: usize, hook_failed: bool) {
        self.pass_barrier(lane, Ticket::MAX, hook_failed);
    }

    /// One of a lane's last two hooks has failed, and so has the shutdown.
    pub(in crate::worker) fn fail_last_hook(&mut self) {
        self.callers.note_last_fault(WorkerError::HookFailed);
    }

    /// Asks each lane to make `visit` before its next attempt.
    pub(in crate::worker) fn ask_for_visit(&mut self, visit: &Visit) -> Result<(), Stopped> {
        if self.stopped || self.is_drained() {
            return Err(Stopped);
        }
        for record in &mut self.lanes {
            record.visits.push_back(Arc::clone(visit));
        }
        self.alert_lanes();
        Ok(())
    }

    /// The visits that a stopped lane will not make, to be dropped outside the lock.
    pub(in crate::worker) fn take_visits(&mut self, lane: usize) -> VecDeque<Visit> {
        mem::take(&mut self.lanes[lane].visits)
    }

    pub(in crate::worker) fn has_batch_between_attempts(&self) -> bool {
        self.lanes
            .iter()
            .any(|lane| lane.activity == Activity::Holding)
    }

    /// Whether a lane or a collector has items that are neither in the queue nor with an exporter.
    pub(in crate::worker) fn has_items_in_hand(&self) -> bool {
        let in_hand = |lane: &LaneRecord| lane.has_batch() && lane.activity != Activity::Exporting;
        self.lanes.iter().any(in_hand) || self.passes.any_running()
    }

    pub(super) fn barrier_passed_by_every_lane(&self) -> Ticket {
        let concerned = self
            .lanes
            .iter()
            .filter(|lane| self.has_hooks || lane.has_batch());
        let passed = concerned.map(|lane| lane.passed);
        passed.fold(self.flushes.barrier(), Ticket::min)
    }

    pub(super) fn alert_lanes(&mut self) {
        let wakers = self.lanes.iter_mut().filter_map(|lane| lane.waker.take());
        self.due.extend(wakers);
    }

    /// If no idle lane has a waker, each has been woken already.
    pub(super) fn alert_idle_lane(&mut self) {
        let mut idle = self
            .lanes
            .iter_mut()
            .filter(|lane| lane.activity == Activity::Idle);
        self.due.extend(idle.find_map(|lane| lane.waker.take()));
    }

    fn stop_idling(&mut self, lane: usize, activity: Activity) {
        let record = &mut self.lanes[lane];
        record.activity = activity;
        // It is running, so it needs no wake-up until it leaves a waker again.
        record.waker = None;
        if record.has_batch() {
            record.passed = self.flushes.barrier();
        }
        self.alert_idle_lane();
    }

    fn record_batch(&mut self, lane: usize, verdicts: Verdicts, activity: Activity) {
        self.record_verdicts(verdicts);
        let record = &mut self.lanes[lane];
        record.activity = activity;
        let given_up = (verdicts.abandoned + verdicts.lost) as u64;
        self.flushes.record_given_up(record.passed, given_up);
        self.advance();
    }
}
