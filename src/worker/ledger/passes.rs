//! The collectors' passes, and whose turn it is to run each.
//!
//! A flush or a shutdown asks for a pass by raising a number. A pass notes that number as it begins,
//! and so answers every request made before it.
//!
//! A pass begins on its collector's own task, which stores items in the queue. If the queue refuses,
//! being full or closed, the pass **stalls**: it marks the end of the queue and gets in line. When the
//! items before that mark are in batches, a free lane reads one batch straight from the pass, which
//! then stalls again. So its items stay in order, and neither busy producers nor a close can shut it
//! out.

use std::collections::VecDeque;
use std::task::{Poll, Waker};
use std::vec::Vec;

use super::{Ledger, remember};
use crate::worker::outcome::WorkerError;

#[derive(Default)]
pub(super) struct Passes {
    collectors: Vec<CollectorRecord>,
    /// The number of the latest request.
    asked: u64,
    last_is_asked: bool,
    /// Each stalled pass's collector and mark, oldest first.
    stalled: VecDeque<(usize, u64)>,
}

#[derive(Default)]
struct CollectorRecord {
    /// The request that the pass in progress answers, if there is one.
    answering: Option<u64>,
    /// The latest request that a whole pass has answered.
    answered: u64,
    panicked: bool,
    waker: Option<Waker>,
}

impl Passes {
    pub(super) fn new(collectors: usize) -> Self {
        Self {
            collectors: Vec::from_iter((0..collectors).map(|_| CollectorRecord::default())),
            ..Self::default()
        }
    }

    /// Returns the number to wait for. No pass follows the last, or flushes could prolong a shutdown.
    pub(super) fn ask(&mut self) -> u64 {
        self.asked += u64::from(!self.last_is_asked);
        self.asked
    }

    pub(super) fn ask_for_last(&mut self) {
        self.asked += 1;
        self.last_is_asked = true;
    }

    pub(super) fn last_is_asked(&self) -> bool {
        self.last_is_asked
    }

    /// The latest request that every collector has answered.
    pub(super) fn done(&self) -> u64 {
        let answered = self.collectors.iter().map(|collector| collector.answered);
        answered.min().unwrap_or(self.asked)
    }

    pub(super) fn all_done(&self) -> bool {
        self.done() == self.asked
    }

    /// Takes the first collector in line, if the `batched` items include all that were ahead of it.
    pub(super) fn take_turn(&mut self, batched: u64) -> Option<usize> {
        let &(collector, _) = self.stalled.front().filter(|&&(_, mark)| mark <= batched)?;
        self.stalled.pop_front();
        Some(collector)
    }

    pub(super) fn limit_marks(&mut self, most: u64) {
        for (_, mark) in &mut self.stalled {
            *mark = most.min(*mark);
        }
    }

    /// Whether anyone is running a collector's code, and may yet come out with items.
    pub(super) fn any_running(&self) -> bool {
        let in_progress = self.collectors.iter().filter(|c| c.answering.is_some());
        in_progress.count() > self.stalled.len()
    }

    pub(super) fn wake_all(&mut self, due: &mut Vec<Waker>) {
        due.extend(self.collectors.iter_mut().filter_map(|c| c.waker.take()));
    }
}

impl Ledger {
    /// Ready with `true` when `collector` is to begin a pass, and with `false` when it never will.
    pub(in crate::worker) fn poll_begin_pass(
        &mut self,
        collector: usize,
        period_is_over: bool,
        waker: &Waker,
    ) -> Poll<bool> {
        if self.stopped || self.is_drained() {
            return Poll::Ready(false);
        }
        let Passes {
            asked,
            last_is_asked,
            ..
        } = self.passes;
        let record = &mut self.passes.collectors[collector];
        let wanted = record.answered < asked || (period_is_over && !last_is_asked);
        if wanted && record.answering.is_none() {
            record.answering = Some(asked);
            return Poll::Ready(true);
        }
        remember(&mut record.waker, waker);
        Poll::Pending
    }

    /// The pass must wait for its turn, behind the `stored` items now in the queue.
    pub(in crate::worker) fn stall_pass(&mut self, collector: usize, stored: usize) {
        let mark = self.taken + stored as u64;
        self.passes.stalled.push_back((collector, mark));
        self.hurry_mark = self.hurry_mark.max(mark);
        self.alert_idle_lane();
        self.advance();
    }

    /// The pass has come to the end of its source, with `stored` items in the queue.
    pub(in crate::worker) fn end_pass(&mut self, collector: usize, stored: usize) {
        let record = &mut self.passes.collectors[collector];
        let answered = record
            .answering
            .take()
            .expect("a pass ends after it begins");
        record.answered = answered;
        self.due.extend(record.waker.take());
        if std::mem::take(&mut record.panicked) {
            self.flushes.fail_pass(answered);
            if self.passes.last_is_asked && answered == self.passes.asked {
                self.callers.note_last_fault(WorkerError::CollectorPanicked);
            }
        }
        self.mark_flushes(stored);
        if self.is_drained() {
            return self.alert_worker();
        }
        if self.hurry_mark > self.batched {
            self.alert_idle_lane();
        }
        self.advance();
    }

    /// The pass in progress has missed an element, or the rest of its source.
    pub(in crate::worker) fn count_collector_panic(&mut self, collector: usize) {
        self.passes.collectors[collector].panicked = true;
        self.count_panic();
    }

    /// A lane has read `items` straight from a pass.
    pub(in crate::worker) fn record_collected(&mut self, items: usize) {
        self.totals.held += items;
    }
}
