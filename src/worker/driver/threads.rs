//! A worker on threads: one for each lane, one for the collectors, and a helper after a stop.

use std::cell::Cell;
use std::io;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::string::String;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Waker};

use crate::sleep::ThreadWaker;
use crate::sync::tuning::LONGEST_THREAD_START;
use crate::sync::{Instant, Parker, const_thread_local, thread};
use crate::worker::collector::{self, Parts};
use crate::worker::control::{Control, Request};
use crate::worker::exporter::AsyncExporter;
use crate::worker::lane::{self, ApplyVisit};

const_thread_local! {
    /// The identity of the worker that this thread belongs to, or zero.
    static OWNER: Cell<usize> = Cell::new(0);
}

pub(crate) struct Threads {
    name: String,
    owner: usize,
    /// Hands over for a worker whose own threads may all be stuck. If told to, it first times the shutdown.
    help: AssertUnwindSafe<Arc<dyn Fn(bool) + Send + Sync>>,
}

impl Threads {
    /// Starts a lane for each of `makers`, and the collectors.
    pub(crate) fn start<T: Send + 'static, X: AsyncExporter<T, Error: 'static> + 'static>(
        name: String,
        (callbacks, collectors): Parts<T, X::Error>,
        makers: impl Iterator<Item = impl FnOnce() -> X + Send + 'static>,
        apply_visit: ApplyVisit<X>,
    ) -> io::Result<Self> {
        // Weak, since the worker ends when the callbacks are dropped.
        let (control, weak) = (Arc::clone(&callbacks.control), Arc::downgrade(&callbacks));
        let help = move |must_time: bool| {
            let timeout = control.settings.drop_timeout;
            let _ = must_time.then(|| Request::new(&control, Some(timeout)).block(timeout));
            weak.upgrade().inspect(|callbacks| callbacks.hand_over());
        };
        let threads = Self {
            name,
            owner: callbacks.control.identity(),
            help: AssertUnwindSafe(Arc::new(help)),
        };
        let (starting, all_started) = channel::<()>();
        let share = || {
            (
                callbacks.control.clone(),
                callbacks.clone(),
                starting.clone(),
            )
        };
        let stop = |_: &io::Error| callbacks.control.stop();
        for (index, make) in makers.enumerate() {
            let (control, callbacks, starting) = share();
            let lane = move |waker| lane::run(index, waker, apply_visit, make, callbacks);
            let work = move || run(&control, Some(index), starting, lane);
            threads.spawn(work).inspect_err(stop)?;
        }
        if !collectors.is_empty() {
            let (control, callbacks, starting) = share();
            let runner = move |waker| collector::run(collectors, waker, callbacks);
            let work = move || run(&control, None, starting, runner);
            threads.spawn(work).inspect_err(stop)?;
        }
        // A thread that is starting holds a lock in `std`, which a child forked now would need for its own.
        drop(starting);
        let _ = all_started.recv_timeout(LONGEST_THREAD_START);
        Ok(threads)
    }

    /// Whether the calling thread is one of these.
    pub(crate) fn include_current(&self) -> bool {
        OWNER.with(Cell::get) == self.owner
    }

    /// The hand-over of a stopped worker gets a thread of its own, since every lane may be stuck, and the
    /// caller must not be stuck in `on_failure`.
    pub(crate) fn start_hand_over(&self) {
        let help = Arc::clone(&self.help);
        if self.spawn(move || help(false)).is_err() {
            self.help.0(false);
        }
    }

    /// Does what a drop would, for one on a thread that cannot wait. If no thread can be started, the
    /// worker's own keep the time whenever one is idle.
    pub(crate) fn finish_shutdown_unwaited(&self) {
        let help = Arc::clone(&self.help);
        let _ = self.spawn(move || help(true));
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

/// Runs the future that `start` makes on the calling thread, which is a `lane`'s or the collectors'.
fn run<T, F: Future>(
    control: &Control<T>,
    lane: Option<usize>,
    starting: Sender<()>,
    start: impl FnOnce(Waker) -> F,
) {
    drop(starting);
    let parker = Parker::new();
    let waker = ThreadWaker::of(&parker);
    let mut future = pin!(start(waker.clone()));
    let mut context = Context::from_waker(&waker);
    while future.as_mut().poll(&mut context).is_pending() {
        match control.update(|state| state.set_alarm(lane)) {
            Some(alarm) => parker.park_timeout(alarm.saturating_duration_since(Instant::now())),
            None => parker.park(),
        }
    }
}
