//! What a worker and its handle share: the machine behind its one lock, and the calls that wait on it.

mod deadlines;
mod inbox;
mod keys;
mod request;
mod state;

use std::future::poll_fn;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

pub(super) use self::deadlines::Grid;
pub(super) use self::inbox::Inbox;
pub(super) use self::keys::{Key, Quota};
pub(super) use self::request::Request;
pub(super) use self::state::{Duty, Sleeper, State, Timekeeping, Visit};
use super::intake::QueueView;
use super::machine::{Machine, Settings};
#[cfg(feature = "stats")]
use super::stats::Exports;
use crate::ops::wait::{as_worker, current_worker};
use crate::raw::Consumer;
use crate::sleep::defer_wakes;
use crate::sync::{Mutex, lock};

pub(super) struct Control<T> {
    /// The worker's own queue.
    pub(super) queue: QueueView<T>,
    /// Producers never take this lock, and none of the user's code runs under it.
    state: Mutex<State<T>>,
    /// A copy of the machine's that needs no lock, since a collector looks before each element.
    stopped: AtomicBool,
    pub(super) settings: Settings,
    /// Whether other tasks wait while the worker runs.
    shares_executor: bool,
    #[cfg(feature = "stats")]
    pub(super) exports: Option<Arc<Exports>>,
}

impl<T> Control<T> {
    pub(super) fn new(
        queue: Consumer<T>,
        machine: Machine<T>,
        settings: Settings,
        time: Timekeeping,
    ) -> Arc<Self> {
        let view = QueueView::of(&queue);
        let shares_executor = matches!(time, Timekeeping::Task { .. });
        let state = State::new(machine, settings, time, &view);
        let control = Arc::new(Self {
            #[cfg(feature = "stats")]
            exports: state.exports.clone(),
            queue: view,
            state: Mutex::new(state),
            stopped: AtomicBool::new(false),
            settings,
            shares_executor,
        });
        control.update(|state| state.add_queue(queue, control.identity(), 0));
        control
    }

    /// Tells this worker from every other that is alive.
    pub(super) fn identity(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// Runs `change` under the lock, and does what the machine then asks. Wakers are called after the
    /// lock is released, those of the queues' producers included.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let (result, mut all_ran) = defer_wakes(|| {
            let mut state = lock(&self.state);
            let result = change(&mut state);
            state.act_on_notices();
            self.stopped.store(state.machine.is_stopped(), Relaxed);
            result
        });
        while !all_ran {
            all_ran = defer_wakes(|| lock(&self.state).notify_broken_waker()).1;
        }
        result
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Stops a worker that cannot go on.
    pub(super) fn stop(&self) {
        self.update(|state| {
            state.close_queues();
            state.machine.handle_stop();
        });
    }

    /// Starts the shutdown of a worker whose handle is gone. Returns whether it is worth waiting for.
    pub(super) fn orphan(&self) -> bool {
        self.update(|state| {
            state.close_queues();
            state.machine.handle_orphaning()
        })
    }

    /// Runs the user's code on the worker, and catches a panic in it.
    pub(super) fn catch<R>(&self, call: impl FnOnce() -> R) -> std::thread::Result<R> {
        catch_unwind(AssertUnwindSafe(|| as_worker(self.identity(), call)))
    }

    /// Like [`catch`](Self::catch), for a panic that is only counted.
    pub(super) fn contain<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        let panic = match self.catch(call) {
            Ok(result) => return Some(result),
            Err(panic) => panic,
        };
        self.count_panic();
        // Dropping the payload runs the user's code again.
        mem::forget(self.catch(|| drop(panic)));
        None
    }

    pub(super) fn count_panic(&self) {
        self.update(|state| state.machine.handle_panic());
    }

    /// Whether the caller is inside [`catch`](Self::catch).
    pub(super) fn is_running_own_code(&self) -> bool {
        current_worker() == self.identity()
    }

    /// An exporter or a source that is always ready must not starve the executor's other tasks.
    pub(super) async fn let_others_run(&self) {
        let mut must_yield = self.shares_executor;
        poll_fn(|cx| {
            if !mem::take(&mut must_yield) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}
