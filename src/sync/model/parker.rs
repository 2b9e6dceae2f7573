//! crossbeam's `Parker`, with a time-out that a model can explore.
//!
//! Loom's `unpark` also ends a wait for a lock or a join, and its token can be lost there. This one
//! keeps the token itself, and calls loom's only for a thread that is parked.

use core::time::Duration;

use loom::sync::atomic::AtomicU8;

use super::{Arc, time};
use crate::sync::Ordering::{Acquire, Relaxed, Release};

const EMPTY: u8 = 0;
const PARKED: u8 = 1;
const NOTIFIED: u8 = 2;

#[derive(Clone)]
pub(crate) struct Unparker {
    thread: loom::thread::Thread,
    state: Arc<AtomicU8>,
}

impl Unparker {
    pub(crate) fn unpark(&self) {
        if self.state.swap(NOTIFIED, Release) == PARKED {
            self.thread.unpark();
        }
    }
}

pub(crate) struct Parker(Unparker);

impl Parker {
    pub(crate) fn new() -> Self {
        Self(Unparker {
            thread: loom::thread::current(),
            state: Arc::new(AtomicU8::new(EMPTY)),
        })
    }

    pub(crate) fn unparker(&self) -> &Unparker {
        &self.0
    }

    pub(crate) fn park(&self) {
        match (self.0.state).compare_exchange(EMPTY, PARKED, Relaxed, Relaxed) {
            Ok(_) => loom::thread::park(),
            // A thread that wakes itself is waiting for another, which loom must be told to run.
            Err(_) => loom::thread::yield_now(),
        }
        self.0.state.swap(EMPTY, Acquire);
    }

    /// Never blocks: either the wake-up came first, or the whole time passes. Loom tries this step at
    /// every point among the other threads' steps, so the time-out can fire at any of them.
    pub(crate) fn park_timeout(&self, timeout: Duration) {
        match self.0.state.swap(EMPTY, Acquire) {
            NOTIFIED => loom::thread::yield_now(),
            _ => time::pass(timeout),
        }
    }
}
