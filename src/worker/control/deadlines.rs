//! The machine's timers, on the system's clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::sync::Instant;
use crate::worker::machine::{TimerCommand, TimerId};

/// The times of a periodic timer, which lateness does not move.
#[derive(Clone, Copy)]
pub(in crate::worker) struct Grid {
    period: Duration,
    due: Instant,
}

impl Grid {
    pub(in crate::worker) fn starting(now: Instant, period: Duration) -> Option<Self> {
        let due = now.checked_add(period)?;
        Some(Self { period, due })
    }

    /// Follows a tick, and returns the time until the next. Ticks that were missed are skipped. A tick
    /// that seems early came from a timer on another clock, such as one that a test has paused.
    pub(in crate::worker) fn advance(&mut self, now: Instant) -> Duration {
        let late = now.saturating_duration_since(self.due).as_nanos() % self.period.as_nanos();
        let wait = self.period - Duration::from_nanos(late as u64);
        self.due = now.checked_add(wait).unwrap_or(now);
        wait
    }
}

#[derive(Default)]
pub(in crate::worker) struct Deadlines {
    by_time: BTreeSet<(Instant, TimerId)>,
    /// Each timer, and whether it repeats.
    by_id: BTreeMap<TimerId, (Grid, bool)>,
}

impl Deadlines {
    pub(super) fn apply(&mut self, command: TimerCommand) {
        match command {
            TimerCommand::After(id, time) | TimerCommand::Every(id, time) => {
                // A time too long for the clock never ends.
                if let Some(grid) = Grid::starting(Instant::now(), time) {
                    self.insert(id, grid, matches!(command, TimerCommand::Every(..)));
                }
            }
            TimerCommand::Cancel(id) => drop(self.remove(id)),
        }
    }

    pub(super) fn earliest(&self) -> Option<Instant> {
        self.by_time.first().map(|&(due, _)| due)
    }

    /// Calls `fire` for each timer whose time has come.
    pub(super) fn expire(&mut self, mut fire: impl FnMut(TimerId)) {
        let Some(now) = self.earliest().map(|_| Instant::now()) else {
            return;
        };
        while let Some(&(_, id)) = self.by_time.first().filter(|first| first.0 <= now) {
            if let Some((mut grid, true)) = self.remove(id) {
                grid.advance(now);
                self.insert(id, grid, true);
            }
            fire(id);
        }
    }

    fn insert(&mut self, id: TimerId, grid: Grid, repeats: bool) {
        self.by_time.insert((grid.due, id));
        self.by_id.insert(id, (grid, repeats));
    }

    fn remove(&mut self, id: TimerId) -> Option<(Grid, bool)> {
        let timer = self.by_id.remove(&id)?;
        self.by_time.remove(&(timer.0.due, id));
        Some(timer)
    }
}

#[cfg(all(test, not(permitq_loom)))]
mod tests {
    use super::*;

    #[test]
    fn lateness_does_not_add_up_and_missed_ticks_are_skipped() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let mut grid = Grid::starting(start, ms(50)).unwrap();
        for (now, wait) in [(53, 47), (109, 41), (275, 25), (300, 50)] {
            assert_eq!(grid.advance(start + ms(now)), ms(wait));
        }
    }
}
