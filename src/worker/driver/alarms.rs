//! The machine's timers, on the executor's sleep function.

use std::boxed::Box;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use crate::sync::{HAS_CLOCK, Instant};
use crate::worker::control::{Grid, Inbox};
use crate::worker::machine::{TimerCommand, TimerId};

/// Each sleep has a waker of its own, so only those that have woken are polled.
pub(in crate::worker) struct Alarms<S, F> {
    sleep: S,
    running: BTreeMap<TimerId, Alarm<F>>,
    inbox: Arc<Inbox>,
    woken: BTreeSet<TimerId>,
}

struct Alarm<F> {
    sleep: Pin<Box<F>>,
    waker: Waker,
    /// The period of one that repeats, and its grid if there is a clock to keep it by.
    repeats: Option<(Duration, Option<Grid>)>,
}

impl<S: FnMut(Duration) -> F, F: Future> Alarms<S, F> {
    pub(in crate::worker) fn new(sleep: S) -> Self {
        Self {
            sleep,
            running: BTreeMap::new(),
            inbox: Inbox::new(),
            woken: BTreeSet::new(),
        }
    }

    /// Wakes whichever task last called [`listen`](Self::listen).
    pub(in crate::worker) fn task_waker(&self) -> Waker {
        Arc::clone(&self.inbox).into()
    }

    pub(super) fn listen(&mut self, task: &Waker) {
        self.inbox.read(&mut self.woken, Some(task.clone()));
    }

    /// Whether [`poll_next`](Self::poll_next) has a sleep to poll.
    pub(super) fn has_woken(&self) -> bool {
        !self.woken.is_empty()
    }

    pub(super) fn apply(&mut self, command: TimerCommand) {
        match command {
            TimerCommand::After(id, time) => self.start(id, time, None),
            TimerCommand::Every(id, period) => {
                let grid = HAS_CLOCK.then(|| Grid::starting(Instant::now(), period));
                self.start(id, period, Some((period, grid.flatten())));
            }
            TimerCommand::Cancel(id) => {
                self.running.remove(&id);
                self.woken.remove(&id);
            }
        }
    }

    fn start(&mut self, id: TimerId, time: Duration, repeats: Option<(Duration, Option<Grid>)>) {
        let (sleep, waker) = (Box::pin((self.sleep)(time)), self.inbox.signal_for(id));
        self.running.insert(
            id,
            Alarm {
                sleep,
                waker,
                repeats,
            },
        );
        // Its first poll is what has it call its waker.
        self.woken.insert(id);
    }

    /// Polls the oldest sleep that has woken. Returns its timer, if it has ended.
    pub(super) fn poll_next(&mut self) -> Option<TimerId> {
        let id = self.woken.pop_first()?;
        let Alarm { sleep, waker, .. } = self.running.get_mut(&id)?;
        if sleep
            .as_mut()
            .poll(&mut Context::from_waker(waker))
            .is_pending()
        {
            return None;
        }
        if let Some((period, mut grid)) = self.running.remove(&id)?.repeats {
            let wait = grid
                .as_mut()
                .map_or(period, |grid| grid.advance(Instant::now()));
            self.start(id, wait, Some((period, grid)));
        }
        Some(id)
    }
}

/// The worker's state outlives its task, and must not keep the executor's waker.
impl<S, F> Drop for Alarms<S, F> {
    fn drop(&mut self) {
        self.inbox.forget_reader();
    }
}
