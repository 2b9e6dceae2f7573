//! What the collectors do next. One runner runs them all, a stretch of a pass at a time.
//!
//! A pass notes the latest request as it begins, and so answers every flush made before it. It stores its
//! items in the queue. If that refuses, being full or closed, the pass **stalls**: it marks the end of the
//! queue. When the items before that mark are in batches, and there is room for another batch, the
//! stalled passes get a **turn**: they are read straight into that batch, and stall again if it fills.
//! So their items stay in order, and neither busy producers nor a close can shut them out.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;
use std::vec::Vec;

use super::Machine;
use super::batch::{BatchLimit, Load, OWN_QUEUE, Weighed};
use super::flushes::CallId;
use super::multiset::Multiset;
use super::timers::{Owner, Timer, Timers};
use crate::worker::outcome::WorkerError;

/// The first three name a collector, and are reported on by
/// [`handle_progress`](Machine::handle_progress).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::worker) enum CollectorCommand {
    /// Begin a pass, and go on as for `Store`.
    Begin(usize),
    /// Read into the queue, for as long as it has places.
    Store(usize),
    /// Read into [`handle_collected`](Machine::handle_collected), for as long as that asks for more.
    Read(usize),
    Wait,
    Finish,
}

/// Why a stretch of a pass ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::worker) enum Progress {
    /// It was long enough that others should run.
    Paused,
    /// Also if the queue has closed, or the worker has stopped.
    OutOfRoom,
    SourceEnded,
}

pub(super) struct Passes<T> {
    collectors: Vec<Collector>,
    /// A pass is wanted that began after every call below this.
    asked: CallId,
    is_last_asked: bool,
    /// Each collector's `answered`.
    answered: Multiset,
    /// What the runner is to do, in order. `None` is the stalled passes' turn.
    agenda: VecDeque<Option<CollectorCommand>>,
    is_turn_on_agenda: bool,
    /// Whether the runner has a command in hand.
    pub(super) is_busy: bool,
    /// Each stalled pass's collector and mark, oldest first.
    stalled: VecDeque<(usize, u64)>,
    turn: Option<Turn<T>>,
    /// The item that did not fit the last turn's batch. It starts the next.
    carried: Option<Weighed<T>>,
}

#[derive(Default)]
struct Collector {
    period: Timer,
    is_period_over: bool,
    /// Whether a pass is on the agenda or in progress.
    is_active: bool,
    /// `asked`, as that pass began.
    answering: CallId,
    /// The same, for the last pass to end.
    answered: CallId,
    has_panicked: bool,
}

/// The batch that stalled passes are being read into.
struct Turn<T> {
    load: Load<T>,
    limit: BatchLimit,
    flush: CallId,
}

impl<T> Passes<T> {
    pub(super) fn new(periods: &[Duration], timers: &mut Timers) -> Self {
        let start = |(index, &period)| Collector {
            period: timers.start(Owner::Collector(index), period),
            ..Collector::default()
        };
        let mut answered = Multiset::default();
        answered.insert(0, periods.len());
        Self {
            collectors: periods.iter().enumerate().map(start).collect(),
            asked: 0,
            is_last_asked: false,
            answered,
            agenda: VecDeque::new(),
            is_turn_on_agenda: false,
            is_busy: false,
            stalled: VecDeque::new(),
            turn: None,
            carried: None,
        }
    }

    /// Asks for a pass on behalf of the calls below `end`. No pass follows the last, or flushes could
    /// prolong a shutdown.
    pub(super) fn ask(&mut self, end: CallId) {
        if !self.is_last_asked {
            self.asked = end;
            (0..self.collectors.len()).for_each(|index| self.schedule(index));
        }
    }

    pub(super) fn end_period(&mut self, index: usize) {
        self.collectors[index].is_period_over = true;
        self.schedule(index);
    }

    fn schedule(&mut self, index: usize) {
        let collector = &mut self.collectors[index];
        let is_wanted =
            collector.answered < self.asked || collector.is_period_over && !self.is_last_asked;
        if is_wanted && !mem::replace(&mut collector.is_active, true) {
            self.agenda.push_back(Some(CollectorCommand::Begin(index)));
        }
    }

    pub(super) fn is_last_asked(&self) -> bool {
        self.is_last_asked
    }

    pub(super) fn are_done(&self) -> bool {
        self.answered
            .least()
            .is_none_or(|least| least >= self.asked)
    }

    /// Flushes below this have had their passes. `next` is the number of the next call.
    pub(super) fn markable(&self, next: CallId) -> CallId {
        let behind = self.answered.least().filter(|&least| least < self.asked);
        behind.unwrap_or(next)
    }

    /// The items that have been read for a batch, and are in none yet.
    pub(super) fn take_collected(&mut self) -> impl Iterator<Item = Vec<T>> + use<T> {
        let carried = self.carried.take().map(|(item, _)| Vec::from([item]));
        let turn = self.turn.take().map(|turn| turn.load.items);
        turn.into_iter().chain(carried)
    }
}

impl<T> Machine<T> {
    pub(super) fn ask_for_last_pass(&mut self) {
        // It takes a call's number, so that it is later than any pass in progress.
        self.flushes.next += 1;
        self.passes.is_last_asked = false;
        self.passes.ask(self.flushes.next);
        self.passes.is_last_asked = true;
        for collector in &mut self.passes.collectors {
            self.timers.cancel(&mut collector.period);
        }
    }

    /// The stalled pass whose mark the queue has reached, if there is one.
    fn first_stalled(&self) -> Option<usize> {
        let &(collector, mark) = self.passes.stalled.front()?;
        (mark <= self.queues[&OWN_QUEUE].feed.batched).then_some(collector)
    }

    /// Whether the next batch must be left to the stalled passes. Not while the runner is busy with
    /// another collector, which may be stuck.
    pub(super) fn is_a_pass_next(&self) -> bool {
        !self.passes.is_busy && self.first_stalled().is_some()
    }

    fn room_for_turn(&self) -> Option<BatchLimit> {
        let has_room = self.queues[&OWN_QUEUE].has_room_for_job(&self.timers);
        self.first_stalled()
            .filter(|_| has_room)
            .map(|_| self.settings.batch_limit)
    }

    /// Whether an idle runner should ask for a command.
    pub(in crate::worker) fn has_collector_work(&self) -> bool {
        let is_over = self.is_stopped() || self.is_drained();
        is_over || !self.passes.agenda.is_empty() || self.room_for_turn().is_some()
    }

    pub(in crate::worker) fn poll_collector(&mut self) -> CollectorCommand {
        if self.is_stopped() || self.is_drained() {
            return CollectorCommand::Finish;
        }
        let command = self.next_on_agenda();
        if let CollectorCommand::Begin(index) = command {
            let collector = &mut self.passes.collectors[index];
            (collector.answering, collector.is_period_over) = (self.passes.asked, false);
        }
        self.passes.is_busy = command != CollectorCommand::Wait;
        self.review(OWN_QUEUE);
        command
    }

    fn next_on_agenda(&mut self) -> CollectorCommand {
        if self.room_for_turn().is_some() && !mem::replace(&mut self.passes.is_turn_on_agenda, true)
        {
            self.passes.agenda.push_back(None);
        }
        loop {
            if let Some(turn) = &self.passes.turn {
                let has_room = self.passes.carried.is_none() && !turn.load.is_full(turn.limit);
                match self.first_stalled().filter(|_| has_room) {
                    Some(collector) => return CollectorCommand::Read(collector),
                    None => self.end_turn(),
                }
                return self.next_on_agenda();
            }
            match self.passes.agenda.pop_front() {
                Some(Some(command)) => return command,
                Some(None) => self.begin_turn(),
                None => return CollectorCommand::Wait,
            }
        }
    }

    fn begin_turn(&mut self) {
        self.passes.is_turn_on_agenda = false;
        let Some(limit) = self.room_for_turn() else {
            return;
        };
        self.own_queue().is_collecting = true;
        let (mut load, flush) = (Load::new(Vec::new()), self.flushes.marked);
        self.passes.carried = self
            .passes
            .carried
            .take()
            .and_then(|item| load.add(item, limit));
        self.flushes.unsettled.insert(flush, load.items.len());
        self.passes.turn = Some(Turn { load, limit, flush });
    }

    fn end_turn(&mut self) {
        let Turn { load, flush, .. } = self.passes.turn.take().expect("a turn has begun");
        self.own_queue().is_collecting = false;
        self.add_job(OWN_QUEUE, flush, load);
    }

    /// Takes an item that was read in a turn. Returns whether there is room for another.
    pub(in crate::worker) fn handle_collected(&mut self, item: Weighed<T>) -> bool {
        self.totals.held += 1;
        let Some(turn) = &mut self.passes.turn else {
            self.surrender(Vec::from([item.0]));
            return false;
        };
        self.passes.carried = turn.load.add(item, turn.limit);
        let is_added = self.passes.carried.is_none();
        (self.flushes.unsettled).insert(turn.flush, usize::from(is_added));
        is_added && !turn.load.is_full(turn.limit)
    }

    /// The pass in progress has missed an element, or the rest of its source.
    pub(in crate::worker) fn handle_collector_panic(&mut self, index: usize) {
        self.passes.collectors[index].has_panicked = true;
        self.handle_panic();
    }

    /// Reports on a command for the collector `index`. The queue now has `stored` items.
    pub(in crate::worker) fn handle_progress(
        &mut self,
        index: usize,
        progress: Progress,
        stored: usize,
    ) {
        self.passes.is_busy = false;
        if self.is_stopped() {
            // It may have filled a place after the queue was swept.
            return self.sweep_again();
        }
        let is_turn = self.passes.turn.is_some();
        if is_turn && progress != Progress::Paused {
            self.passes.stalled.pop_front();
        }
        match progress {
            Progress::Paused if is_turn => {}
            Progress::Paused => {
                (self.passes.agenda).push_back(Some(CollectorCommand::Store(index)))
            }
            Progress::OutOfRoom => {
                let mark = self.own_queue().feed.mark(stored);
                self.passes.stalled.push_back((index, mark));
            }
            Progress::SourceEnded => self.end_pass(index),
        }
        self.review(OWN_QUEUE);
    }

    fn end_pass(&mut self, index: usize) {
        let passes = &mut self.passes;
        let collector = &mut passes.collectors[index];
        let mut calls =
            mem::replace(&mut collector.answered, collector.answering)..collector.answering;
        passes.answered.remove(calls.start, 1);
        passes.answered.insert(calls.end, 1);
        if mem::take(&mut collector.has_panicked) {
            if passes.is_last_asked && calls.end == passes.asked {
                self.flushes.fail_last(WorkerError::CollectorPanicked);
                calls.end = CallId::MAX;
            }
            self.flushes.fail(calls, WorkerError::CollectorPanicked);
        }
        collector.is_active = false;
        passes.schedule(index);
    }

    fn own_queue(&mut self) -> &mut super::Queue<T> {
        (self.queues.get_mut(&OWN_QUEUE)).expect("it is never removed")
    }
}
