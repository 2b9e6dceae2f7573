//! Parking, with a time-out.
//!
//! Loom's `unpark` also ends a wait for a lock or a join, and its token can be lost there. This one
//! keeps the token itself, as `std` does, and calls loom's only for a thread that is parked.

use core::time::Duration;

use loom::sync::atomic::AtomicU8;
pub(crate) use loom::thread::yield_now;

use super::{Arc, time};
use crate::sync::Ordering::{Acquire, Relaxed, Release};

const EMPTY: u8 = 0;
const PARKED: u8 = 1;
const NOTIFIED: u8 = 2;

#[derive(Clone)]
pub(crate) struct Thread {
    thread: loom::thread::Thread,
    state: Arc<AtomicU8>,
}

impl Thread {
    pub(crate) fn unpark(&self) {
        if self.state.swap(NOTIFIED, Release) == PARKED {
            self.thread.unpark();
        }
    }
}

loom::thread_local! {
    static CURRENT: Thread = Thread {
        thread: loom::thread::current(),
        state: Arc::new(AtomicU8::new(EMPTY)),
    };
}

/// A thread of the model's, which has no name.
pub(crate) struct Builder;

impl Builder {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn name(self, _: std::string::String) -> Self {
        self
    }

    pub(crate) fn spawn(self, work: impl FnOnce() + Send + 'static) -> std::io::Result<impl Sized> {
        // The default stack is too small for an unoptimized worker.
        (loom::thread::Builder::new().stack_size(1 << 16)).spawn(work)
    }
}

pub(crate) fn current() -> Thread {
    CURRENT.with(Thread::clone)
}

pub(crate) fn park() {
    let state = current().state;
    let without_token = state.compare_exchange(EMPTY, PARKED, Relaxed, Relaxed);
    if without_token.is_ok() {
        loom::thread::park();
    }
    state.swap(EMPTY, Acquire);
}

/// Never blocks: either the wake-up came first, or the whole time passes. Loom tries this step at
/// every point among the other threads' steps, so the time-out can fire at any of them.
pub(crate) fn park_timeout(timeout: Duration) {
    if current().state.swap(EMPTY, Acquire) != NOTIFIED {
        time::pass(timeout);
    }
}
