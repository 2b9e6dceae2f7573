//! The machine, joined to its clock and to those who wait for it.
//!
//! Of the idle lanes, one is the **leader**: signals from the queues wake it, and on threads it sleeps
//! only until the next timer. When it takes a command, it wakes another idle lane to lead.
//!
//! The lanes' and the collectors' wakers are the library's own, so they may be cloned and dropped here. A
//! caller's waker is cloned before the lock is taken, and one that is replaced is returned.

use std::boxed::Box;
use std::collections::{BTreeMap, BTreeSet};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::vec::Vec;

use super::inbox::Inbox;
use crate::raw::{Consumer, Shared};
use crate::sleep::wake;
use crate::sync::{Arc, HAS_CLOCK, Instant};
use crate::worker::intake::{self, Intake};
use crate::worker::machine::{
    CallId, Command, Machine, Notice, QueueId, Stretch, TimerCommand, TimerId,
};
use crate::worker::outcome::WorkerReport;

/// Runs the machine's timers, under the worker's lock. One that tells the machine by itself needs only `apply`.
pub(crate) trait Clock: Send {
    fn apply(&mut self, command: TimerCommand);

    fn pop_expired(&mut self) -> Option<TimerId> {
        None
    }

    fn earliest(&self) -> Option<Instant> {
        None
    }
}

pub(crate) struct State<T> {
    pub(crate) machine: Machine<T, Intake<T>>,
    next_queue: QueueId,
    /// The queues of a worker that has ended, each with the items that it had discarded by then.
    former_queues: Vec<(Arc<Shared<T>>, u64)>,
    inbox: std::sync::Arc<Inbox>,
    signals: Vec<QueueId>,
    clock: Box<dyn Clock>,
    started: Option<Instant>,
    /// Set while the leader sleeps: when it will wake by itself, if ever.
    alarm: Option<Option<Instant>>,
    /// Those that have asked for a command.
    lanes: BTreeMap<usize, Waker>,
    idle: BTreeSet<usize>,
    leader: Option<usize>,
    /// Set while the collectors are idle.
    collectors: Option<Waker>,
    pub(super) callers: BTreeMap<CallId, Waker>,
}

impl<T> State<T> {
    pub(super) fn new(machine: Machine<T, Intake<T>>, clock: Box<dyn Clock>) -> Self {
        Self {
            machine,
            next_queue: 0,
            former_queues: Vec::new(),
            inbox: Inbox::new(),
            signals: Vec::new(),
            clock,
            started: HAS_CLOCK.then(Instant::now),
            alarm: None,
            lanes: BTreeMap::new(),
            idle: BTreeSet::new(),
            leader: None,
            collectors: None,
            callers: BTreeMap::new(),
        }
    }

    /// The first is the worker's own. For a key's, `key` is its hash, and `equip` is given the queue's signal.
    pub(crate) fn add_queue(
        &mut self,
        queue: Consumer<T>,
        worker: usize,
        key: u64,
        equip: impl FnOnce(&mut Intake<T>, Waker),
    ) {
        let signal = self.inbox.signal_for(self.next_queue);
        let mut intake = Intake::new(queue, signal.clone(), worker);
        equip(&mut intake, signal);
        self.machine.handle_new_queue(self.next_queue, intake, key);
        self.next_queue += 1;
    }

    /// Returns their queues, to be dropped outside the lock.
    pub(crate) fn retire_keys(&mut self) -> Vec<Intake<T>> {
        self.pass_on_signals(None);
        self.machine.retire_keys()
    }

    pub(crate) fn report(&self) -> WorkerReport {
        let mut report = self.machine.totals;
        let former = self.former_queues.iter().map(|(queue, _)| queue);
        for queue in self.machine.sources().map(Intake::queue).chain(former) {
            let (queued, reserved) = intake::queued_and_reserved(queue);
            report.queued += queued;
            report.reserved += reserved;
        }
        // Read second, so that a reservation being filled is counted twice, sooner than not at all.
        for (queue, before) in &self.former_queues {
            report.lost += intake::discarded(queue) - before;
        }
        report
    }

    /// Lets go of the queues, to be dropped outside the lock. What they discard from here on is lost.
    pub(crate) fn take_remains(&mut self) -> impl Sized + use<T> {
        let former = |it: &Intake<T>| (Arc::clone(it.queue()), intake::discarded(it.queue()));
        self.former_queues = self.machine.sources().map(former).collect();
        self.machine.take_remains()
    }

    /// `buffer` is an empty vector for a new batch. If there is no command, `waker` is woken when there is.
    pub(crate) fn poll_lane(
        &mut self,
        lane: usize,
        waker: &Waker,
        buffer: &mut Vec<T>,
    ) -> Poll<Command<T, Intake<T>>> {
        self.lanes.entry(lane).or_insert_with(|| waker.clone());
        let leads = *self.leader.get_or_insert(lane) == lane;
        if leads {
            self.alarm = None;
            self.pass_on_signals(Some(waker));
        }
        self.expire_timers();
        let Some(command) = self.machine.poll_lane(lane, buffer) else {
            self.idle.insert(lane);
            return Poll::Pending;
        };
        self.idle.remove(&lane);
        if leads {
            self.leader = None;
            self.inbox.forget_reader();
        }
        Poll::Ready(command)
    }

    pub(crate) fn poll_collector(&mut self, waker: &Waker) -> Poll<Option<(usize, Stretch)>> {
        self.expire_timers();
        let next = self.machine.poll_collector();
        self.collectors = next.is_pending().then(|| waker.clone());
        next
    }

    /// Returns the lane whose call has run out of time, if that is what the timer was for.
    pub(crate) fn fire(&mut self, timer: TimerId) -> Option<usize> {
        let since = |started| Instant::now().saturating_duration_since(started);
        let now = || self.started.map_or(Duration::ZERO, since);
        self.machine.handle_timer(timer, now)
    }

    /// When a lane's thread, or the collectors', must wake by itself. Theirs keeps time too, since every lane
    /// may be busy.
    pub(crate) fn set_alarm(&mut self, lane: Option<usize>) -> Option<Instant> {
        let leads = lane.is_some() && lane == self.leader;
        if leads {
            self.alarm = Some(self.clock.earliest());
        }
        self.clock.earliest().filter(|_| leads || lane.is_none())
    }

    fn expire_timers(&mut self) {
        while let Some(timer) = self.clock.pop_expired() {
            self.fire(timer);
        }
    }

    /// The next signal wakes `reader`, if there is one.
    fn pass_on_signals(&mut self, reader: Option<&Waker>) {
        self.inbox.read(&mut self.signals, reader);
        for queue in self.signals.drain(..) {
            self.machine.handle_signal(queue);
        }
    }

    pub(super) fn act_on_notices(&mut self, record_batch: impl Fn(usize, usize)) {
        while let Some(notice) = self.machine.poll_notice() {
            match notice {
                Notice::Timer(command) => self.clock.apply(command),
                Notice::Answered(call) => _ = self.callers.remove(&call).map(wake),
                Notice::AlertLanes => self.lanes.values().for_each(|it| _ = wake(it.clone())),
                Notice::Batched(items, bytes) => record_batch(items, bytes),
            }
        }
        let times = self.clock.earliest().zip(self.alarm);
        let would_oversleep = times.is_some_and(|(due, alarm)| alarm.is_none_or(|it| due < it));
        if self.leader.is_none() || would_oversleep || self.machine.has_lane_work() {
            self.leader = self.leader.or(self.idle.first().copied());
            self.leader.map(|leader| wake(self.lanes[&leader].clone()));
        }
        let has_work = |_: &mut Waker| self.machine.has_collector_work();
        self.collectors.take_if(has_work).map(wake);
    }
}
