//! Putting a thread to sleep, and waking it.

use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use crate::sync::Ordering::{Acquire, Release};
use crate::sync::{AtomicBool, Instant, thread};

/// A waker that unparks a thread.
pub(crate) struct Parker {
    thread: thread::Thread,
    woken: AtomicBool,
}

impl Parker {
    pub(crate) fn current() -> Arc<Self> {
        Arc::new(Self {
            thread: thread::current(),
            woken: AtomicBool::new(false),
        })
    }

    /// Sleeps until there is a wake-up, or until `deadline`.
    pub(crate) fn sleep(&self, deadline: Option<Instant>) {
        if self.take_wake_up() {
            // The caller may be waiting for a store in flight, whose thread needs the processor.
            return thread::yield_now();
        }
        while !self.take_wake_up() {
            match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Duration::ZERO) => break,
                Some(left) => thread::park_timeout(left),
            }
        }
    }

    fn take_wake_up(&self) -> bool {
        // Acquire pairs with `wake_by_ref`: the next step sees what the waker did.
        // No model needs this Acquire: before they sleep again, today's steps take a lock or write
        // the counter, as the waker did. But any step may expect this of a `Waker`.
        self.woken.swap(false, Acquire)
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // Release pairs with `take_wake_up`.
        // No model needs this Release: for the reason given there.
        if !self.woken.swap(true, Release) {
            self.thread.unpark();
        }
    }
}
