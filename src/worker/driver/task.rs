//! A worker as one future.
//!
//! tokio gives each poll of a task a budget. Once an exporter has spent it, every timer and socket that is
//! polled after that is pending, ready or not. So the timers are polled first, and the lanes take turns to
//! follow them. A lane whose time has run out goes first, so that an answer which has come is seen.

use std::boxed::Box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::vec::Vec;

use super::alarms::Alarms;
use crate::worker::callbacks::Callbacks;
use crate::worker::collector::{self, Collector};
use crate::worker::control::Control;
use crate::worker::exporter::AsyncExporter;
use crate::worker::lane::{self, Reach};

/// The most sleeps polled before the lanes are. It is a quarter of tokio's budget.
const SLEEPS_AT_ONCE: usize = 32;

/// Makes one future of the collectors, and a lane for each of `makers`.
pub(in crate::worker) fn task<T, X: AsyncExporter<T>, F: Future>(
    alarms: Alarms<impl FnMut(Duration) -> F, F>,
    callbacks: Arc<Callbacks<T, X::Error>>,
    collectors: Vec<Collector<T>>,
    makers: impl Iterator<Item = impl FnOnce() -> X>,
    reach: Reach<X>,
) -> impl Future<Output = ()> {
    let lane = |(index, make)| {
        let lane = lane::run(
            index,
            alarms.task_waker(),
            reach,
            make,
            Arc::clone(&callbacks),
        );
        Some(Box::pin(lane))
    };
    WorkerTask {
        control: Arc::clone(&callbacks.control),
        lanes: makers.enumerate().map(lane).collect(),
        first_lane: 0,
        runner: (!collectors.is_empty())
            .then(|| Box::pin(collector::run(collectors, alarms.task_waker(), callbacks))),
        alarms,
    }
}

/// A future that has ended is `None`.
struct WorkerTask<T, S, F, C, L> {
    control: Arc<Control<T>>,
    runner: Option<Pin<Box<C>>>,
    lanes: Vec<Option<Pin<Box<L>>>>,
    first_lane: usize,
    alarms: Alarms<S, F>,
}

// Everything that it pins is in a box.
impl<T, S, F, C, L> Unpin for WorkerTask<T, S, F, C, L> {}

impl<T, S: FnMut(Duration) -> F, F: Future, C: Future, L: Future> WorkerTask<T, S, F, C, L> {
    fn step(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.alarms.listen(cx.waker());
        self.start_timers();
        let overdue = self.fire_timers();
        let first = overdue.unwrap_or(self.first_lane);
        self.first_lane = (self.first_lane + usize::from(overdue.is_none())) % self.lanes.len();

        poll_unless_ended(&mut self.runner, cx);
        let (behind, ahead) = self.lanes.split_at_mut(first);
        for lane in ahead.iter_mut().chain(behind) {
            poll_unless_ended(lane, cx);
        }
        if self.runner.is_none() && self.lanes.iter().all(Option::is_none) {
            return Poll::Ready(());
        }
        self.start_timers();
        if self.alarms.has_woken() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn start_timers(&mut self) {
        for command in self.control.update(|state| state.take_timer_commands()) {
            self.alarms.apply(command);
        }
    }

    /// Stops at the first lane whose call has run out of time, and returns it.
    fn fire_timers(&mut self) -> Option<usize> {
        let mut fired = (0..SLEEPS_AT_ONCE).filter_map(|_| self.alarms.poll_next());
        fired.find_map(|timer| {
            self.control
                .update(|state| state.machine.handle_timer(timer))
        })
    }
}

fn poll_unless_ended<F: Future>(future: &mut Option<Pin<Box<F>>>, cx: &mut Context<'_>) {
    future.take_if(|future| future.as_mut().poll(cx).is_ready());
}

impl<T, S: FnMut(Duration) -> F, F: Future, C: Future, L: Future> Future
    for WorkerTask<T, S, F, C, L>
{
    type Output = ();

    /// Only the timer's panic gets this far. It stops the worker, and goes on to the executor.
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        catch_unwind(AssertUnwindSafe(|| self.step(cx))).unwrap_or_else(|panic| {
            self.control.count_panic();
            self.control.stop();
            resume_unwind(panic)
        })
    }
}

/// This comes before the lanes are dropped, so an exporter that puts as it goes is refused.
impl<T, S, F, C, L> Drop for WorkerTask<T, S, F, C, L> {
    fn drop(&mut self) {
        self.control.stop();
    }
}
