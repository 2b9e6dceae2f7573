//! The machine, joined to its queues, its timers and those who wait for it.
//!
//! Of the idle lanes, one is the **leader**: signals from the queues wake it, and on threads it sleeps
//! only until the next timer. When it takes a duty, it wakes another idle lane to lead.
//!
//! The lanes' and the runner's wakers are the library's own, so they may be cloned and dropped here. A
//! caller's waker is cloned before the lock is taken, and one that is replaced is returned.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::vec::Vec;

use super::deadlines::Deadlines;
use super::inbox::Inbox;
use super::keys::{Key, Retired};
use crate::raw::Consumer;
use crate::sleep::{Attempt, wake};
use crate::sync::Instant;
use crate::worker::intake::{Intake, QueueView};
use crate::worker::logging::Warning;
use crate::worker::machine::{
    Abandonment, Awaited, CallId, CollectorCommand, Command, Leftover, Machine, Notice, OWN_QUEUE,
    QueueId, Settings, TimerCommand,
};
use crate::worker::outcome::{WorkerError, WorkerReport};
#[cfg(feature = "stats")]
use crate::worker::stats::Exports;

/// A call of the owner's, to be made on an exporter.
pub(in crate::worker) type Visit = Arc<dyn Fn(&mut dyn Any) + Send + Sync>;

/// What a lane is to do outside the lock.
pub(in crate::worker) enum Duty<T> {
    Visit(Visit),
    Drop(Vec<Retired<T>>),
    Flush,
    Export { items: Vec<T>, is_timed: bool },
    Warn(Warning),
    Finish,
}

/// Who runs the machine's timers.
pub(in crate::worker) enum Timekeeping {
    Threads {
        deadlines: Deadlines,
        /// Set while the leader sleeps: when it will wake by itself, if ever.
        alarm: Option<Option<Instant>>,
    },
    Task {
        commands: Vec<TimerCommand>,
        task: Waker,
    },
}

impl Timekeeping {
    pub(in crate::worker) fn on_threads() -> Self {
        Self::Threads {
            deadlines: Deadlines::default(),
            alarm: None,
        }
    }

    pub(in crate::worker) fn by_task(task: Waker) -> Self {
        let commands = Vec::new();
        Self::Task { commands, task }
    }
}

/// One of a worker's threads.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::worker) enum Sleeper {
    Lane(usize),
    Collectors,
}

/// What the caller who stopped a worker waits for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    NoCallRunning,
    HandedOver,
}

impl Goal {
    pub(super) fn is_reached<T>(self, machine: &Machine<T>) -> bool {
        match self {
            Self::NoCallRunning => !machine.has_call_running(),
            Self::HandedOver => machine.is_handed_over(),
        }
    }
}

#[derive(Default)]
struct Lane {
    /// `None` until it first asks for a duty.
    waker: Option<Waker>,
    is_listed_idle: bool,
    visits: VecDeque<Visit>,
}

pub(in crate::worker) struct State<T> {
    pub(in crate::worker) machine: Machine<T>,
    settings: Settings,
    pub(super) intakes: BTreeMap<QueueId, Intake<T>>,
    next_queue: QueueId,
    pub(super) keys: BTreeMap<QueueId, Key>,
    pub(super) retired: Vec<Retired<T>>,
    /// The queues of a worker that has ended, each with the items that it had discarded by then.
    former_queues: Vec<(QueueView<T>, u64)>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) signals: Vec<QueueId>,
    time: Timekeeping,
    lanes: Vec<Lane>,
    idle: Vec<usize>,
    leader: Option<usize>,
    /// Set while the collectors' runner is idle.
    runner: Option<Waker>,
    pub(super) callers: BTreeMap<CallId, Waker>,
    pub(super) awaiting_goals: Vec<(Goal, Waker)>,
    #[cfg(feature = "stats")]
    pub(super) exports: Option<Arc<Exports>>,
}

/// The owner's side.
impl<T> State<T> {
    #[cfg_attr(not(feature = "stats"), allow(unused_variables))]
    pub(super) fn new(
        machine: Machine<T>,
        settings: Settings,
        time: Timekeeping,
        queue: &QueueView<T>,
    ) -> Self {
        Self {
            machine,
            settings,
            intakes: BTreeMap::new(),
            next_queue: OWN_QUEUE,
            keys: BTreeMap::new(),
            retired: Vec::new(),
            former_queues: Vec::new(),
            inbox: Inbox::new(),
            signals: Vec::new(),
            time,
            lanes: Vec::from_iter((0..settings.lanes).map(|_| Lane::default())),
            idle: Vec::new(),
            leader: None,
            runner: None,
            callers: BTreeMap::new(),
            awaiting_goals: Vec::new(),
            #[cfg(feature = "stats")]
            exports: Exports::new(queue).map(Arc::new),
        }
    }

    /// The first is the worker's own.
    pub(super) fn add_queue(&mut self, queue: Consumer<T>, worker: usize, key: u64) -> QueueId {
        let id = self.next_queue;
        self.next_queue += 1;
        let intake = Intake::new(queue, self.inbox.signal_for(id), worker);
        self.machine
            .handle_new_queue(id, intake.view.byte_budget(), key);
        self.intakes.insert(id, intake);
        id
    }

    pub(in crate::worker) fn close_queues(&mut self) {
        self.intakes.values().for_each(|intake| intake.view.close());
    }

    pub(super) fn notify_broken_waker(&mut self) {
        (self.intakes.values()).for_each(|intake| intake.view.notify_broken_waker());
    }

    pub(in crate::worker) fn report(&self) -> WorkerReport {
        let mut report = self.machine.totals();
        let former = self.former_queues.iter().map(|(queue, _)| queue);
        for queue in self
            .intakes
            .values()
            .map(|intake| &intake.view)
            .chain(former)
        {
            let (queued, reserved) = queue.queued_and_reserved();
            report.queued += queued;
            report.reserved += reserved;
        }
        // Read second, so that a reservation being filled is counted twice, sooner than not at all.
        let late = |(queue, before): &(QueueView<T>, u64)| queue.discarded() - before;
        report.lost += self.former_queues.iter().map(late).sum::<u64>();
        report
    }

    /// Asks each lane to make `visit` before its next attempt.
    pub(in crate::worker) fn ask_for_visit(&mut self, visit: &Visit) -> Result<(), WorkerError> {
        if self.machine.is_stopped() || self.machine.is_drained() {
            return Err(WorkerError::Stopped);
        }
        for lane in &mut self.lanes {
            lane.visits.push_back(Arc::clone(visit));
        }
        self.alert_lanes();
        Ok(())
    }

    pub(in crate::worker) fn sweep_again(&mut self) {
        self.machine.sweep_again();
        self.alert_lanes();
    }
}

/// The worker's side.
impl<T> State<T> {
    /// `buffer` is an empty vector for a new batch. If there is no duty, `waker` is woken when there is.
    pub(in crate::worker) fn poll_duty(
        &mut self,
        lane: usize,
        waker: &Waker,
        buffer: &mut Vec<T>,
    ) -> Poll<Duty<T>> {
        self.lanes[lane].waker.get_or_insert_with(|| waker.clone());
        let leads = *self.leader.get_or_insert(lane) == lane;
        if leads {
            self.inbox.read(&mut self.signals, Some(waker.clone()));
            if let Timekeeping::Threads { alarm, .. } = &mut self.time {
                *alarm = None;
            }
        }
        self.pass_on_signals();
        self.expire_timers();

        let duty = self.next_duty(lane, buffer);
        if duty.is_pending() && !mem::replace(&mut self.lanes[lane].is_listed_idle, true) {
            self.idle.push(lane);
        }
        if duty.is_ready() && leads {
            self.leader = None;
            self.inbox.forget_reader();
        }
        if duty.is_ready() && mem::take(&mut self.lanes[lane].is_listed_idle) {
            self.idle.retain(|&other| other != lane);
        }
        duty
    }

    pub(super) fn pass_on_signals(&mut self) {
        for queue in self.signals.drain(..) {
            self.machine.handle_signal(queue);
        }
    }

    pub(super) fn look(&mut self, queue: QueueId, awaited: Awaited) {
        let limit = self.settings.batch_limit;
        let sight = self.intake(queue).look(awaited, limit);
        self.machine.handle_sight(queue, sight);
    }

    fn next_duty(&mut self, lane: usize, buffer: &mut Vec<T>) -> Poll<Duty<T>> {
        if !self.retired.is_empty() {
            return Poll::Ready(Duty::Drop(mem::take(&mut self.retired)));
        }
        if !self.machine.is_stopped() {
            if let Some(visit) = self.lanes[lane].visits.pop_front() {
                return Poll::Ready(Duty::Visit(visit));
            }
        }
        loop {
            match self.machine.poll_lane(lane) {
                Command::Look(queue, awaited) => self.look(queue, awaited),
                Command::Cut(queue, limit) => {
                    let (load, cut) = self.intake(queue).cut(mem::take(buffer), limit);
                    self.machine.handle_cut(queue, load, cut);
                }
                Command::Export { items, is_timed } => {
                    return Poll::Ready(Duty::Export { items, is_timed });
                }
                Command::Warn(warning) => return Poll::Ready(Duty::Warn(warning)),
                Command::Flush => return Poll::Ready(Duty::Flush),
                Command::Finish => return Poll::Ready(Duty::Finish),
                Command::Wait => return Poll::Pending,
            }
        }
    }

    /// The visits that a stopped lane will not make, to be dropped outside the lock.
    pub(in crate::worker) fn take_visits(&mut self, lane: usize) -> VecDeque<Visit> {
        mem::take(&mut self.lanes[lane].visits)
    }

    pub(in crate::worker) fn poll_collector(&mut self, waker: &Waker) -> Poll<CollectorCommand> {
        self.expire_timers();
        let command = self.machine.poll_collector();
        self.runner = (command == CollectorCommand::Wait).then(|| waker.clone());
        match command {
            CollectorCommand::Wait => Poll::Pending,
            command => Poll::Ready(command),
        }
    }

    /// The next batch of the hand-over, if there is one. It waits behind a store in flight.
    pub(in crate::worker) fn poll_leftover(
        &mut self,
        waker: Option<&Waker>,
    ) -> Attempt<Option<Abandonment<T>>> {
        let limit = self.settings.batch_limit;
        loop {
            let queue = match self.machine.poll_hand_over() {
                Some(Leftover::Cut(queue)) => queue,
                Some(Leftover::Batch(items)) => {
                    return Attempt::Ready(Some(items));
                }
                None => return Attempt::Ready(None),
            };
            let intake = self.intake(queue);
            let (load, cut) = intake.cut(Vec::new(), limit);
            if load.items.is_empty() && cut.left > 0 && !intake.has_store_landed(waker) {
                return Attempt::Stalled;
            }
            self.machine.handle_leftover_cut(load, cut);
        }
    }

    /// Lets go of the queues, to be dropped outside the lock. What they discard from here on is lost.
    pub(in crate::worker) fn take_intakes(&mut self) -> impl Sized + use<T> {
        let former = |intake: &Intake<T>| (intake.view.clone(), intake.view.discarded());
        self.former_queues.extend(self.intakes.values().map(former));
        let keys = (mem::take(&mut self.keys), mem::take(&mut self.retired));
        (mem::take(&mut self.intakes), keys)
    }

    pub(super) fn intake(&mut self, queue: QueueId) -> &mut Intake<T> {
        (self.intakes.get_mut(&queue)).expect("the machine names only its own queues")
    }
}

/// Time, and waking.
impl<T> State<T> {
    fn expire_timers(&mut self) {
        if let Timekeeping::Threads { deadlines, .. } = &mut self.time {
            deadlines.expire(|timer| _ = self.machine.handle_timer(timer));
        }
    }

    /// When a thread that is about to sleep must wake by itself. The collectors' thread keeps time too,
    /// since every lane may be busy.
    pub(in crate::worker) fn set_alarm(&mut self, sleeper: Sleeper) -> Option<Instant> {
        let Timekeeping::Threads { deadlines, alarm } = &mut self.time else {
            return None;
        };
        if Some(sleeper) == self.leader.map(Sleeper::Lane) {
            *alarm = Some(deadlines.earliest());
        } else if sleeper != Sleeper::Collectors {
            return None;
        }
        deadlines.earliest()
    }

    pub(in crate::worker) fn take_timer_commands(&mut self) -> Vec<TimerCommand> {
        match &mut self.time {
            Timekeeping::Task { commands, .. } => mem::take(commands),
            Timekeeping::Threads { .. } => Vec::new(),
        }
    }

    pub(super) fn act_on_notices(&mut self) {
        let mut needs_leader = false;
        while let Some(notice) = self.machine.poll_notice() {
            match notice {
                Notice::Timer(command) => needs_leader |= self.run_timer(command),
                Notice::Answered(call) => _ = self.callers.remove(&call).map(wake),
                Notice::AlertLanes => self.alert_lanes(),
                Notice::KeySettled(queue) => self.try_retire(queue),
                Notice::KeyFinished(queue) => {
                    self.remove_key(queue);
                    needs_leader = true;
                }
                Notice::CloseQueues => self.close_queues(),
                Notice::CountQueues => {
                    let stored = |(&id, intake): (_, &Intake<T>)| (id, intake.view.stored());
                    self.machine.handle_marks(self.intakes.iter().map(stored));
                }
                #[cfg(feature = "stats")]
                Notice::Batched { items, bytes } => {
                    if let Some(exports) = &self.exports {
                        exports.record_batch(items, bytes);
                    }
                }
            }
        }
        if self.leader.is_none() {
            self.leader = self.idle.last().copied();
            needs_leader = true;
        }
        if let Some(leader) = self
            .leader
            .filter(|_| needs_leader || self.machine.has_work())
        {
            self.lanes[leader].waker.clone().map(wake);
        }
        if self.runner.is_some() && self.machine.has_collector_work() {
            self.runner.take().map(wake);
        }
        for (goal, waker) in mem::take(&mut self.awaiting_goals) {
            match goal.is_reached(&self.machine) {
                true => _ = wake(waker),
                false => self.awaiting_goals.push((goal, waker)),
            }
        }
    }

    /// Returns whether the leader would sleep through the timer.
    fn run_timer(&mut self, command: TimerCommand) -> bool {
        match &mut self.time {
            Timekeeping::Threads { deadlines, alarm } => {
                deadlines.apply(command);
                let times = deadlines.earliest().zip(*alarm);
                times.is_some_and(|(due, alarm)| alarm.is_none_or(|alarm| due < alarm))
            }
            Timekeeping::Task { commands, task } => {
                commands.push(command);
                wake(task.clone());
                false
            }
        }
    }

    fn alert_lanes(&mut self) {
        for waker in self.lanes.iter().filter_map(|lane| lane.waker.clone()) {
            wake(waker);
        }
    }
}
