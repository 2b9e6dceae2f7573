//! A worker's own threads: an executor and a timer for one future each.

use std::cell::Cell;
use std::io;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::ptr;
use std::string::String;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::control::Control;
use super::crew::HandOver;
use crate::sleep::Parker;
use crate::sync::Instant;

std::thread_local! {
    /// The earliest deadline that this thread's future is waiting for.
    static ALARM: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The address of the `Control` of the worker that this thread belongs to, or zero.
    static OWNER: Cell<usize> = const { Cell::new(0) };
}

/// Starts the threads of one worker.
pub(super) struct Threads {
    name: String,
    owner: usize,
    /// Weak, since the worker ends when the crew is dropped.
    crew: AssertUnwindSafe<Weak<dyn HandOver + Send + Sync>>,
}

impl Threads {
    pub(super) fn new<T>(
        name: String,
        control: &Control<T>,
        crew: &Arc<impl HandOver + Send + Sync + 'static>,
    ) -> Self {
        let crew = Arc::downgrade(crew);
        Self {
            name,
            owner: ptr::from_ref(control).addr(),
            crew: AssertUnwindSafe(crew),
        }
    }

    /// Whether the calling thread is one of these.
    pub(super) fn include_current(&self) -> bool {
        OWNER.get() == self.owner
    }

    /// Runs `work` on a new thread. It is detached: a join has no timeout, and a forked child must not
    /// touch it.
    pub(super) fn spawn(&self, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let (builder, owner) = (
            std::thread::Builder::new().name(self.name.clone()),
            self.owner,
        );
        let work = move || {
            OWNER.set(owner);
            work();
            // The address may be reused while this thread's other locals are being destroyed.
            OWNER.set(0);
        };
        builder.spawn(work).map(drop)
    }

    /// Starts the hand-over of a stopped worker. It gets a thread of its own, since every lane may be
    /// stuck in an export, and the caller must not be stuck in `on_failure`.
    pub(super) fn start_hand_over(&self) {
        let crew = Weak::clone(&self.crew);
        let hand_over = move || {
            if let Some(crew) = crew.upgrade() {
                crew.hand_over();
            }
        };
        if self.spawn(hand_over.clone()).is_err() {
            hand_over();
        }
    }
}

/// Runs `task` on the calling thread, with [`sleep`] as its timer.
pub(super) fn run(task: impl Future<Output = ()>) {
    let mut task = pin!(task);
    let parker = Parker::current();
    let waker = Waker::from(Arc::clone(&parker));
    let mut cx = Context::from_waker(&waker);
    while task.as_mut().poll(&mut cx).is_pending() {
        parker.sleep(ALARM.take());
    }
}

pub(super) fn sleep(time: Duration) -> Sleep {
    Sleep(Instant::now().checked_add(time))
}

/// It sets the alarm of whichever thread polls it. A time too long for the clock never ends.
pub(super) struct Sleep(Option<Instant>);

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if self.0.is_some_and(|deadline| deadline <= Instant::now()) {
            return Poll::Ready(());
        }
        ALARM.set(ALARM.get().into_iter().chain(self.0).min());
        Poll::Pending
    }
}
