//! What a worker and its handle share: the machine behind its one lock, and the calls that wait on it.

mod inbox;
mod request;
mod state;

use std::boxed::Box;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::{mem, ptr};

pub(super) use self::inbox::Inbox;
pub(super) use self::request::Request;
pub(super) use self::state::Clock;
use self::state::State;
use super::intake::Intake;
use super::machine::{Machine, Settings};
#[cfg(feature = "stats")]
use super::stats::Exports;
use crate::meter::either;
use crate::ops::wait::{as_worker, current_worker};
use crate::raw::{Consumer, Shared};
use crate::sleep::defer_wakes;
use crate::sync::{self, Mutex, lock};
use crate::wake::producers;

pub(crate) struct Control<T> {
    /// The worker's own queue.
    pub(super) queue: sync::Arc<Shared<T>>,
    /// Producers never take this lock, and none of the user's code runs under it.
    state: Mutex<State<T>>,
    /// A copy of the machine's that needs no lock, since a collector looks before each element.
    stopped: AtomicBool,
    pub(super) settings: Settings,
    #[cfg(feature = "stats")]
    pub(super) exports: Option<Exports>,
}

impl<T> Control<T> {
    pub(super) fn new(
        queue: Consumer<T>,
        machine: Machine<T, Intake<T>>,
        clock: Box<dyn Clock>,
    ) -> Arc<Self> {
        let control = Arc::new(Self {
            #[cfg(feature = "stats")]
            exports: Exports::new(queue.shared()),
            queue: sync::Arc::clone(queue.shared()),
            settings: machine.settings,
            state: Mutex::new(State::new(machine, clock)),
            stopped: AtomicBool::new(false),
        });
        control.update(|state| state.add_queue(queue, control.identity(), 0, |_, _| {}));
        control
    }

    /// Tells this worker from every other that is alive.
    pub(super) fn identity(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// Runs `change` under the lock, and does what the machine then asks. Wakers are called after the
    /// lock is released, those of the queues' producers included.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let (mut change, mut result) = (Some(change), None);
        self.update_with(&mut |state| result = change.take().map(|change| change(state)));
        result.expect("it has run")
    }

    /// Not generic in the closure, so that it is compiled once, and not for each call of each exporter.
    fn update_with(&self, change: &mut dyn FnMut(&mut State<T>)) {
        let ((), mut all_ran) = defer_wakes(|| {
            let mut state = lock(&self.state);
            change(&mut state);
            state.act_on_notices(|items, bytes| self.record_batch(items, bytes));
            self.stopped.store(state.machine.is_stopped(), Relaxed);
        });
        while !all_ran {
            // A producer's waker has panicked, so its turn passes on.
            let notify = |it: &Intake<T>| either!(it.queue().engine(), it => producers::notify_broken_waker(it));
            all_ran = defer_wakes(|| lock(&self.state).machine.sources().for_each(notify)).1;
        }
    }

    /// The same, for an event that concerns only the machine.
    pub(super) fn tell<R>(&self, event: impl FnOnce(&mut Machine<T, Intake<T>>) -> R) -> R {
        self.update(|state| event(&mut state.machine))
    }

    #[cfg_attr(not(feature = "stats"), allow(unused_variables))]
    fn record_batch(&self, items: usize, bytes: usize) {
        #[cfg(feature = "stats")]
        self.exports
            .as_ref()
            .inspect(|it| it.record_batch(items, bytes));
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Stops a worker that cannot go on.
    pub(super) fn stop(&self) {
        self.tell(|machine| machine.handle_stop());
    }

    /// Runs the user's code on the worker. A panic in it is caught and counted.
    pub(super) fn catch<R>(&self, call: impl FnOnce() -> R) -> std::thread::Result<R> {
        let (mut call, mut result) = (Some(call), None);
        self.catch_with(&mut || result = call.take().map(|call| call()))?;
        Ok(result.expect("it has run"))
    }

    /// As for [`update_with`](Self::update_with).
    fn catch_with(&self, call: &mut dyn FnMut()) -> std::thread::Result<()> {
        let result = catch_unwind(AssertUnwindSafe(|| as_worker(self.identity(), call)));
        result.inspect_err(|_| self.tell(|machine| machine.totals.panics += 1))
    }

    /// Like [`catch`](Self::catch), for a panic whose payload nobody wants.
    pub(super) fn contain<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        // Dropping the payload runs the user's code again.
        let discard = |panic| mem::forget(self.catch(|| drop(panic)));
        self.catch(call).map_err(discard).ok()
    }

    /// Drops something of the user's. Returns whether that did not panic.
    pub(super) fn discard(&self, value: impl Sized) -> bool {
        self.contain(|| drop(value)).is_some()
    }

    /// Whether the caller is inside [`catch`](Self::catch).
    pub(super) fn is_running_own_code(&self) -> bool {
        current_worker() == self.identity()
    }

    /// An exporter or a source that is always ready must not starve the executor's other tasks.
    pub(super) async fn let_others_run(&self) {
        let mut must_yield = !self.settings.is_on_threads;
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
