//! What the collectors do next. One runner runs them all, a stretch of a pass at a time.
//!
//! A pass notes the latest request as it begins, and so answers every flush made before it. It stores its
//! items in the queue. If that refuses, being full or closed, the pass **stalls**: it marks the end of the
//! queue. When the items before that mark are in batches, and there is room for another batch, the stalled
//! passes are read **directly** into that batch, and stall again if it fills. So their items stay in order,
//! and neither busy producers nor a close can shut them out.

use std::collections::VecDeque;
use std::mem;
use std::task::Poll;
use std::time::Duration;
use std::vec::Vec;

use super::Machine;
use super::flushes::CallId;
use super::multiset::Multiset;
use super::source::{Load, Source, Weighed};
use super::timers::{OWN_QUEUE, Owner, Timer, Timers};
use crate::worker::outcome::WorkerError;

/// How a stretch of a pass is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stretch {
    /// Begin the pass, and go on as for `IntoQueue`.
    First,
    /// For as long as the queue has places.
    IntoQueue,
    /// Into [`handle_collected`](Machine::handle_collected), for as long as that asks for more.
    Direct,
}

/// Why a stretch ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Progress {
    /// It was long enough that others should run.
    Paused,
    /// Also if the queue has closed, or the worker has stopped.
    OutOfRoom,
    SourceEnded,
}

pub(super) struct Passes<T> {
    collectors: Vec<Schedule>,
    /// A pass is wanted that began after every call below this.
    asked: CallId,
    pub(super) is_last_asked: bool,
    /// Each collector's `answered`.
    answered: Multiset,
    /// What the runner is to do, in order. A direct stretch stands for every stalled pass.
    agenda: VecDeque<(usize, Stretch)>,
    is_direct_on_agenda: bool,
    /// Whether the runner is in a stretch.
    pub(super) is_busy: bool,
    /// Each stalled pass's collector and mark, oldest first.
    stalled: VecDeque<(usize, u64)>,
    /// The batch that they are being read into, and the first flush that covers it.
    direct: Option<(Load<T>, CallId)>,
    /// The item that did not fit the last such batch. It starts the next.
    carried: Option<Weighed<T>>,
}

#[derive(Default)]
struct Schedule {
    period: Duration,
    timer: Timer,
    /// When the timer should fire, from the worker's start.
    due: Duration,
    is_period_over: bool,
    /// Whether a pass is on the agenda or in progress.
    is_active: bool,
    /// `asked`, as that pass began.
    answering: CallId,
    /// The same, for the last pass to end.
    answered: CallId,
    has_panicked: bool,
}

impl<T> Passes<T> {
    pub(super) fn new(periods: &[Duration], timers: &mut Timers) -> Self {
        let start = |(index, &period)| Schedule {
            period,
            timer: timers.start(Owner::Collector(index), period),
            due: period,
            ..Schedule::default()
        };
        let mut answered = Multiset::default();
        answered.insert(0, periods.len());
        Self {
            collectors: periods.iter().enumerate().map(start).collect(),
            asked: 0,
            is_last_asked: false,
            answered,
            agenda: VecDeque::new(),
            is_direct_on_agenda: false,
            is_busy: false,
            stalled: VecDeque::new(),
            direct: None,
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

    pub(super) fn ask_for_last(&mut self, end: CallId, timers: &mut Timers) {
        self.is_last_asked = false;
        self.ask(end);
        self.is_last_asked = true;
        for collector in &mut self.collectors {
            timers.cancel(&mut collector.timer);
        }
    }

    /// Periods keep to a grid, and skip the times that they miss. A timer that seems early runs on another
    /// clock than `now`, such as one that a test has paused.
    pub(super) fn end_period(&mut self, index: usize, now: Duration, timers: &mut Timers) {
        let collector = &mut self.collectors[index];
        let late = now.saturating_sub(collector.due).as_nanos() % collector.period.as_nanos();
        let wait = collector.period - Duration::from_nanos(late as u64);
        collector.timer = timers.start(Owner::Collector(index), wait);
        (collector.due, collector.is_period_over) = (now + wait, true);
        self.schedule(index);
    }

    fn schedule(&mut self, index: usize) {
        let collector = &mut self.collectors[index];
        let is_wanted =
            collector.answered < self.asked || collector.is_period_over && !self.is_last_asked;
        if is_wanted && !mem::replace(&mut collector.is_active, true) {
            self.agenda.push_back((index, Stretch::First));
        }
    }

    /// The first call that is still owed a pass.
    pub(super) fn first_unanswered(&self) -> Option<CallId> {
        self.answered.least().filter(|&least| least < self.asked)
    }

    /// The items that have been read for a batch, and are in none yet.
    pub(super) fn take_collected(&mut self) -> impl Iterator<Item = Vec<T>> + use<T> {
        let carried = self.carried.take().map(|(item, _)| Vec::from([item]));
        let direct = self.direct.take().map(|(load, _)| load.items);
        direct.into_iter().chain(carried)
    }
}

impl<T, S: Source<Item = T>> Machine<T, S> {
    /// A collector, and how to read it. `None` once the worker is drained or stopped.
    pub(crate) fn poll_collector(&mut self) -> Poll<Option<(usize, Stretch)>> {
        if self.is_over() {
            return Poll::Ready(None);
        }
        let next = self.next_stretch();
        if let Some((index, Stretch::First)) = next {
            let collector = &mut self.passes.collectors[index];
            (collector.answering, collector.is_period_over) = (self.passes.asked, false);
        }
        self.passes.is_busy = next.is_some();
        self.update_queue(OWN_QUEUE);
        next.map_or(Poll::Pending, |next| Poll::Ready(Some(next)))
    }

    /// Takes an item that was read directly. Returns whether there is room for another.
    pub(crate) fn handle_collected(&mut self, item: Weighed<T>) -> bool {
        self.totals.held += 1;
        if self.is_stopped() {
            self.leave_over_last(Vec::from([item.0]));
            return false;
        }
        self.add_directly(item);
        self.has_direct_room()
    }

    /// `has_panicked` says that the stretch missed an element, or the rest of its source.
    pub(crate) fn handle_stretch(&mut self, index: usize, progress: Progress, has_panicked: bool) {
        self.passes.is_busy = false;
        if self.is_stopped() {
            // It may have filled a place after the queue was swept.
            return self.sweep_again();
        }
        let passes = &mut self.passes;
        passes.collectors[index].has_panicked |= has_panicked;
        if passes.direct.is_some() && progress != Progress::Paused {
            passes.stalled.pop_front();
        }
        match progress {
            Progress::Paused if passes.direct.is_some() => {}
            Progress::Paused => passes.agenda.push_back((index, Stretch::IntoQueue)),
            Progress::OutOfRoom => {
                let own = self
                    .queues
                    .get_mut(&OWN_QUEUE)
                    .expect("it is never removed");
                passes
                    .stalled
                    .push_back((index, own.feed.mark(own.source.stored())));
            }
            Progress::SourceEnded => self.end_pass(index),
        }
        self.update_queue(OWN_QUEUE);
    }

    /// Whether an idle runner should ask for a stretch.
    pub(crate) fn has_collector_work(&self) -> bool {
        self.is_over() || !self.passes.agenda.is_empty() || self.may_read_directly()
    }

    pub(super) fn ask_for_last_pass(&mut self) {
        // It takes a call's number, so that it is later than any pass in progress.
        self.flushes.next += 1;
        self.passes
            .ask_for_last(self.flushes.next, &mut self.timers);
    }

    /// Whether the next batch must be left to the stalled passes. Not while the runner is busy with
    /// another collector, which may be stuck.
    pub(super) fn is_a_pass_next(&self) -> bool {
        !self.passes.is_busy && self.first_stalled().is_some()
    }

    /// The stalled pass whose mark the queue has reached, if there is one.
    fn first_stalled(&self) -> Option<usize> {
        let &(collector, mark) = self.passes.stalled.front()?;
        (mark <= self.queues[&OWN_QUEUE].feed.batched).then_some(collector)
    }

    fn may_read_directly(&self) -> bool {
        self.first_stalled().is_some() && self.queues[&OWN_QUEUE].has_room_for_job(&self.timers)
    }

    fn next_stretch(&mut self) -> Option<(usize, Stretch)> {
        loop {
            if let Some(index) = self.first_stalled().filter(|_| self.has_direct_room()) {
                return Some((index, Stretch::Direct));
            } else if let Some((load, flush)) = self.set_direct(None) {
                self.add_job(OWN_QUEUE, flush, load);
            }
            if self.may_read_directly() && !mem::replace(&mut self.passes.is_direct_on_agenda, true)
            {
                self.passes.agenda.push_back((0, Stretch::Direct));
            }
            let next = self.passes.agenda.pop_front()?;
            if next.1 != Stretch::Direct {
                return Some(next);
            }
            self.passes.is_direct_on_agenda = false;
            if self.may_read_directly() {
                self.set_direct(Some((Load::new(Vec::new()), self.flushes.marked)));
                if let Some(item) = self.passes.carried.take() {
                    self.add_directly(item);
                }
            }
        }
    }

    /// Returns the batch that this one replaces.
    fn set_direct(&mut self, batch: Option<(Load<T>, CallId)>) -> Option<(Load<T>, CallId)> {
        self.queues.get_mut(&OWN_QUEUE)?.is_collecting = batch.is_some();
        mem::replace(&mut self.passes.direct, batch)
    }

    fn has_direct_room(&self) -> bool {
        let has_room = |(load, _): &(Load<T>, _)| !load.is_full(self.settings.batch_limit);
        self.passes.carried.is_none() && self.passes.direct.as_ref().is_some_and(has_room)
    }

    fn add_directly(&mut self, item: Weighed<T>) {
        let (load, flush) = self.passes.direct.as_mut().expect("a batch has been begun");
        self.passes.carried = load.add(item, self.settings.batch_limit);
        let is_added = self.passes.carried.is_none();
        self.flushes.unsettled.insert(*flush, is_added.into());
    }

    fn end_pass(&mut self, index: usize) {
        let passes = &mut self.passes;
        let collector = &mut passes.collectors[index];
        let (start, end) = (collector.answered, collector.answering);
        (collector.answered, collector.is_active) = (end, false);
        passes.answered.remove(start, 1);
        passes.answered.insert(end, 1);
        if mem::take(&mut collector.has_panicked) {
            let is_last = passes.is_last_asked && end == passes.asked;
            let calls = start..if is_last { CallId::MAX } else { end };
            self.flushes.fail(calls, WorkerError::CollectorPanicked);
        }
        passes.schedule(index);
    }
}
