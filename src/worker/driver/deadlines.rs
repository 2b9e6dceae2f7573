//! The timers of a worker on threads, on the system's clock.

use std::collections::{BTreeMap, BTreeSet};

use crate::sync::Instant;
use crate::worker::control::Clock;
use crate::worker::machine::{TimerCommand, TimerId};

#[derive(Default)]
pub(crate) struct Deadlines {
    by_time: BTreeSet<(Instant, TimerId)>,
    by_id: BTreeMap<TimerId, Instant>,
}

impl Clock for Deadlines {
    fn apply(&mut self, command: TimerCommand) {
        match command {
            TimerCommand::Start(id, time) => {
                // A time too long for the clock never ends.
                let due = Instant::now().checked_add(time);
                self.by_time.extend(due.map(|due| (due, id)));
                self.by_id.extend(due.map(|due| (id, due)));
            }
            TimerCommand::Cancel(id) => {
                self.by_id
                    .remove(&id)
                    .map(|due| self.by_time.remove(&(due, id)));
            }
        }
    }

    fn pop_expired(&mut self) -> Option<TimerId> {
        let &(_, id) = self.by_time.first().filter(|it| it.0 <= Instant::now())?;
        self.apply(TimerCommand::Cancel(id));
        Some(id)
    }

    fn earliest(&self) -> Option<Instant> {
        self.by_time.first().map(|&(due, _)| due)
    }
}
