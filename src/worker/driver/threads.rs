//! A worker on threads: one for each lane, one for the collectors, and a helper after a stop.

use std::cell::Cell;
use std::io;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::string::String;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};
use std::task::{Context, Waker};
use std::vec::Vec;

use crate::sleep::ThreadWaker;
use crate::sync::tuning::LONGEST_THREAD_START;
use crate::sync::{Instant, Parker, const_thread_local, thread};
use crate::worker::callbacks::Callbacks;
use crate::worker::collector::{self, Collector};
use crate::worker::control::{Control, Sleeper};
use crate::worker::exporter::AsyncExporter;
use crate::worker::lane::{self, Reach};

const_thread_local! {
    /// The identity of the worker that this thread belongs to, or zero.
    static OWNER: Cell<usize> = Cell::new(0);
}

/// What a helper thread can do for a worker whose own threads may all be stuck.
trait Help: Send + Sync {
    fn hand_over(&self);

    /// Times out the shutdown of a worker whose handle is gone.
    fn finish_shutdown(&self);
}

struct Helper<T, E> {
    control: Arc<Control<T>>,
    /// Weak, since the worker ends when they are dropped.
    callbacks: Weak<Callbacks<T, E>>,
}

impl<T: Send, E> Help for Helper<T, E> {
    fn hand_over(&self) {
        if let Some(callbacks) = self.callbacks.upgrade() {
            callbacks.hand_over();
        }
    }

    fn finish_shutdown(&self) {
        let timeout = self.control.settings.drop_timeout;
        let _ = self.control.shutdown(timeout).block(timeout);
        self.hand_over();
    }
}

pub(in crate::worker) struct Threads {
    name: String,
    owner: usize,
    helper: AssertUnwindSafe<Arc<dyn Help>>,
}

impl Threads {
    /// Starts a lane for each of `makers`, and the collectors.
    pub(in crate::worker) fn start<
        T: Send + 'static,
        X: AsyncExporter<T, Error: 'static> + 'static,
    >(
        name: String,
        callbacks: Arc<Callbacks<T, X::Error>>,
        collectors: Vec<Collector<T>>,
        makers: impl Iterator<Item = impl FnOnce() -> X + Send + 'static>,
        reach: Reach<X>,
    ) -> io::Result<Self> {
        let control = &callbacks.control;
        let threads = Self {
            name,
            owner: control.identity(),
            helper: AssertUnwindSafe(Arc::new(Helper {
                control: Arc::clone(control),
                callbacks: Arc::downgrade(&callbacks),
            })),
        };
        let (starting, all_started) = channel::<()>();
        let spawn_all = || -> io::Result<()> {
            for (index, make) in makers.enumerate() {
                let (control, callbacks) = (Arc::clone(control), Arc::clone(&callbacks));
                let lane = move |waker| lane::run(index, waker, reach, make, callbacks);
                let starting = starting.clone();
                threads.spawn(move || run(&control, Sleeper::Lane(index), starting, lane))?;
            }
            if !collectors.is_empty() {
                let (control, callbacks) = (Arc::clone(control), Arc::clone(&callbacks));
                let runner = move |waker| collector::run(collectors, waker, callbacks);
                let starting = starting.clone();
                threads.spawn(move || run(&control, Sleeper::Collectors, starting, runner))?;
            }
            Ok(())
        };
        spawn_all().inspect_err(|_| control.stop())?;
        // A thread that is starting holds a lock in `std`, which a child forked now would need for its own.
        drop(starting);
        let _ = all_started.recv_timeout(LONGEST_THREAD_START);
        Ok(threads)
    }

    /// Whether the calling thread is one of these.
    pub(in crate::worker) fn include_current(&self) -> bool {
        OWNER.with(Cell::get) == self.owner
    }

    /// The hand-over of a stopped worker gets a thread of its own, since every lane may be stuck, and the
    /// caller must not be stuck in `on_failure`.
    pub(in crate::worker) fn start_hand_over(&self) {
        let helper = Arc::clone(&self.helper);
        if self.spawn(move || helper.hand_over()).is_err() {
            self.helper.hand_over();
        }
    }

    /// Does what a drop would, for one on a thread that cannot wait. If no thread can be started, the
    /// worker's own keep the time whenever one is idle.
    pub(in crate::worker) fn finish_shutdown_unwaited(&self) {
        let helper = Arc::clone(&self.helper);
        let _ = self.spawn(move || helper.finish_shutdown());
    }

    /// The thread is detached: a join has no timeout, and a forked child must not touch it.
    fn spawn(&self, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let (builder, owner) = (thread::Builder::new().name(self.name.clone()), self.owner);
        let work = move || {
            OWNER.with(|cell| cell.set(owner));
            work();
            // The identity may be reused while this thread's other locals are being destroyed.
            OWNER.with(|cell| cell.set(0));
        };
        builder.spawn(work).map(drop)
    }
}

/// Runs the future that `start` makes on the calling thread.
fn run<T, F: Future>(
    control: &Control<T>,
    sleeper: Sleeper,
    starting: Sender<()>,
    start: impl FnOnce(Waker) -> F,
) {
    drop(starting);
    let parker = Parker::new();
    let waker = ThreadWaker::of(&parker);
    let mut future = pin!(start(waker.clone()));
    while future
        .as_mut()
        .poll(&mut Context::from_waker(&waker))
        .is_pending()
    {
        match control.update(|state| state.set_alarm(sleeper)) {
            Some(alarm) => parker.park_timeout(alarm.saturating_duration_since(Instant::now())),
            None => parker.park(),
        }
    }
}
