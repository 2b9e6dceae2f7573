//! A worker as one future, whose timers are the executor's sleeps.
//!
//! tokio gives each poll of a task a budget. Once an exporter has spent it, every timer and socket that is
//! polled after that is pending, ready or not. So the timers are polled first, and the lanes take turns to
//! follow them. A lane whose time has run out goes first, so that an answer which has come is seen.

use std::boxed::Box;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::vec::Vec;

use crate::sleep::wake;
use crate::worker::collector::{self, Parts};
use crate::worker::control::{Clock, Control, Inbox};
use crate::worker::exporter::AsyncExporter;
use crate::worker::lane::{self, ApplyVisit};
use crate::worker::machine::{TimerCommand, TimerId};

/// The most sleeps polled before the lanes are. It is a quarter of tokio's budget.
const SLEEPS_AT_ONCE: usize = 32;

/// Passes the timers to the task, since a sleep is the user's code, and must start outside the lock.
struct TaskClock(Sender<TimerCommand>, Waker);

impl Clock for TaskClock {
    fn apply(&mut self, command: TimerCommand) {
        let _ = self.0.send(command);
        wake(self.1.clone());
    }
}

/// The task's end of its clock.
pub(crate) struct TaskInput {
    commands: Receiver<TimerCommand>,
    /// Each sleep signals with a waker of its own, so only those that have woken are polled.
    inbox: Arc<Inbox>,
}

pub(crate) fn task_clock() -> (Box<dyn Clock>, TaskInput) {
    let ((sender, commands), inbox) = (channel(), Inbox::new());
    let clock = TaskClock(sender, Arc::clone(&inbox).into());
    (Box::new(clock), TaskInput { commands, inbox })
}

/// Makes one future of the collectors, and a lane for each of `makers`.
pub(crate) fn task<T, X: AsyncExporter<T>, F: Future>(
    input: TaskInput,
    sleep: impl FnMut(Duration) -> F,
    (callbacks, collectors): Parts<T, X::Error>,
    makers: impl Iterator<Item = impl FnOnce() -> X>,
    apply_visit: ApplyVisit<X>,
) -> impl Future<Output = ()> {
    let waker = Waker::from(Arc::clone(&input.inbox));
    let lane = |(index, make)| {
        let lane = lane::run(index, waker.clone(), apply_visit, make, callbacks.clone());
        Some(Box::pin(lane))
    };
    WorkerTask {
        control: Arc::clone(&callbacks.control),
        lanes: makers.enumerate().map(lane).collect(),
        first_lane: 0,
        collectors: (!collectors.is_empty())
            .then(|| Box::pin(collector::run(collectors, waker, callbacks))),
        input,
        sleep,
        sleeps: BTreeMap::new(),
        woken: BTreeSet::new(),
    }
}

/// A future that has ended is `None`.
struct WorkerTask<T, S, F, C, L> {
    control: Arc<Control<T>>,
    collectors: Option<Pin<Box<C>>>,
    lanes: Vec<Option<Pin<Box<L>>>>,
    first_lane: usize,
    input: TaskInput,
    sleep: S,
    sleeps: BTreeMap<TimerId, (Pin<Box<F>>, Waker)>,
    woken: BTreeSet<TimerId>,
}

// Everything that it pins is in a box.
impl<T, S, F, C, L> Unpin for WorkerTask<T, S, F, C, L> {}

impl<T, S: FnMut(Duration) -> F, F: Future, C: Future, L: Future> WorkerTask<T, S, F, C, L> {
    fn step(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.input.inbox.read(&mut self.woken, Some(cx.waker()));
        self.start_timers();
        let overdue = (0..SLEEPS_AT_ONCE).find_map(|_| self.poll_sleep());
        let first = overdue.unwrap_or(self.first_lane);
        self.first_lane = (self.first_lane + usize::from(overdue.is_none())) % self.lanes.len();

        self.collectors
            .take_if(|it| it.as_mut().poll(cx).is_ready());
        let (behind, ahead) = self.lanes.split_at_mut(first);
        for lane in ahead.iter_mut().chain(behind) {
            lane.take_if(|it| it.as_mut().poll(cx).is_ready());
        }
        if self.collectors.is_none() && self.lanes.iter().all(Option::is_none) {
            return Poll::Ready(());
        }
        self.start_timers();
        if !self.woken.is_empty() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn start_timers(&mut self) {
        for command in self.input.commands.try_iter() {
            match command {
                TimerCommand::Start(id, time) => {
                    let (sleep, signal) = (
                        Box::pin((self.sleep)(time)),
                        self.input.inbox.signal_for(id),
                    );
                    self.sleeps.insert(id, (sleep, signal));
                    // Its first poll is what has it call its waker.
                    self.woken.insert(id);
                }
                TimerCommand::Cancel(id) => drop((self.sleeps.remove(&id), self.woken.remove(&id))),
            }
        }
    }

    /// Polls the oldest sleep that has woken. Returns the lane whose call has run out of time, if any has.
    fn poll_sleep(&mut self) -> Option<usize> {
        let id = self.woken.pop_first()?;
        let (sleep, signal) = self.sleeps.get_mut(&id)?;
        if sleep
            .as_mut()
            .poll(&mut Context::from_waker(signal))
            .is_pending()
        {
            return None;
        }
        self.sleeps.remove(&id);
        self.control.update(|state| state.fire(id))
    }
}

impl<T, S: FnMut(Duration) -> F, F: Future, C: Future, L: Future> Future
    for WorkerTask<T, S, F, C, L>
{
    type Output = ();

    /// Only the timer's panic gets this far. It stops the worker, and goes on to the executor.
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        catch_unwind(AssertUnwindSafe(|| self.step(cx))).unwrap_or_else(|panic| {
            self.control.tell(|machine| machine.totals.panics += 1);
            self.control.stop();
            resume_unwind(panic)
        })
    }
}

impl<T, S, F, C, L> Drop for WorkerTask<T, S, F, C, L> {
    fn drop(&mut self) {
        // The worker's state outlives its task, and must not keep the executor's waker.
        self.input.inbox.forget_reader();
        // This comes before the lanes are dropped, so an exporter that puts as it goes is refused.
        self.control.stop();
    }
}
