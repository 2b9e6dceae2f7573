//! The machine's timers. It has no clock, so a driver runs them and says when each has fired.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;

/// A wait this long never ends. Much longer ones overflow a timer that adds to an `Instant`.
pub(crate) const FOR_EVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

pub(crate) type TimerId = u64;

/// Numbers a worker's queues. None is used twice.
pub(crate) type QueueId = u64;

/// The queue that the worker was built on, and that its collectors feed.
pub(crate) const OWN_QUEUE: QueueId = 0;

/// Timers differ on zero and on very long times, so a driver is given neither.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TimerCommand {
    Start(TimerId, Duration),
    Cancel(TimerId),
}

/// Who must hear when a timer fires.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    Queue(QueueId),
    Collector(usize),
    Lane(usize),
    Worker,
    /// It is only asked whether it has fired.
    Nobody,
}

/// A timer that was started. The default has fired already.
#[derive(Default)]
pub(super) struct Timer(TimerId);

#[derive(Default)]
pub(super) struct Timers {
    running: BTreeMap<TimerId, Owner>,
    latest: TimerId,
    pub(super) commands: VecDeque<TimerCommand>,
}

impl Timers {
    /// The id of every timer that never fires.
    const NEVER: TimerId = TimerId::MAX;

    pub(super) fn start(&mut self, owner: Owner, time: Duration) -> Timer {
        if time.is_zero() {
            return Timer::default();
        } else if time >= FOR_EVER {
            return Timer(Self::NEVER);
        }
        self.latest += 1;
        self.running.insert(self.latest, owner);
        self.commands
            .push_back(TimerCommand::Start(self.latest, time));
        Timer(self.latest)
    }

    /// Leaves `timer` as if it had fired.
    pub(super) fn cancel(&mut self, timer: &mut Timer) {
        let Timer(id) = mem::take(timer);
        if self.running.remove(&id).is_some() {
            self.commands.push_back(TimerCommand::Cancel(id));
        }
    }

    pub(super) fn restart(&mut self, timer: &mut Timer, owner: Owner, time: Duration) {
        self.cancel(timer);
        *timer = self.start(owner, time);
    }

    /// Leaves `timer` as if it had never been started.
    pub(super) fn reset(&mut self, timer: &mut Option<Timer>) {
        self.cancel(&mut timer.take().unwrap_or_default());
    }

    pub(super) fn cancel_all(&mut self) {
        let running = mem::take(&mut self.running).into_keys();
        self.commands.extend(running.map(TimerCommand::Cancel));
    }

    pub(super) fn has_fired(&self, timer: &Timer) -> bool {
        timer.0 != Self::NEVER && !self.running.contains_key(&timer.0)
    }

    /// `None` if the timer has been cancelled.
    pub(super) fn fire(&mut self, id: TimerId) -> Option<Owner> {
        self.running.remove(&id)
    }
}
