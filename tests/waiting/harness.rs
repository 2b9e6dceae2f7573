//! Runs a test on each backing under a watchdog, and polls futures by hand.

// Several suites share this file, and each uses a part.
#![allow(dead_code, unused_imports)]

#[path = "../support/panics.rs"]
mod panics;

use std::fmt::Debug;
use std::panic;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use permitq::{LinkedQueue, MpmcQueue, MpscQueue, Options, Refused, Rejected, WorkQueue};

pub use panics::unwinds;

/// Every test's queue holds numbers. Under a byte budget, an item weighs its own value.
pub type Item = usize;

/// A drop-oldest call's result, and what it evicted.
pub type Eviction = (Result<(), Refused>, Vec<Item>);

pub trait Queue: WorkQueue<Item> + Debug + Send + Sync + Sized + 'static {
    const MULTI_CONSUMER: bool = false;

    fn with(capacity: usize, options: Options<Item>) -> Self;

    fn empty(capacity: usize) -> Self {
        Self::with(capacity, Options::new())
    }

    /// A queue that holds `0..capacity`.
    fn full(capacity: usize) -> Self {
        let queue = Self::empty(capacity);
        assert_eq!(queue.try_push_batch(0..capacity).admitted, capacity);
        queue
    }

    fn budgeted(capacity: usize, bytes: usize) -> Self {
        Self::with(capacity, Options::new().byte_budget(bytes, |&item| item))
    }

    fn drained(&mut self) -> Vec<Item> {
        let mut items = Vec::new();
        self.drain_into(&mut items, usize::MAX);
        items
    }

    fn another_consumer(&self) -> Self {
        unreachable!("needs a multi-consumer queue")
    }

    fn put_evicting_to(
        &self,
        _: impl FnOnce() -> Item,
        _: impl FnMut(Item),
    ) -> Result<(), Refused> {
        unreachable!("needs a multi-consumer queue")
    }

    fn push_evicting_to(&self, _: Item, _: impl FnMut(Item)) -> Result<(), Rejected<Item>> {
        unreachable!("needs a multi-consumer queue")
    }

    fn put_evicting(&self, build: impl FnOnce() -> Item) -> Eviction {
        let mut evicted = Vec::new();
        (
            self.put_evicting_to(build, |old| evicted.push(old)),
            evicted,
        )
    }

    fn push_evicting(&self, item: Item) -> Eviction {
        let mut evicted = Vec::new();
        let pushed = self.push_evicting_to(item, |old| evicted.push(old));
        let reason = |rejected: Rejected<Item>| {
            let reason = rejected.reason();
            assert_eq!(rejected.into_inner(), item);
            reason
        };
        (pushed.map_err(reason), evicted)
    }
}

impl Queue for MpscQueue<Item> {
    fn with(capacity: usize, options: Options<Item>) -> Self {
        Self::with_options(capacity, options).unwrap()
    }
}

macro_rules! multi_consumer {
    ($($queue:ident),*) => {$(
        impl Queue for $queue<Item> {
            const MULTI_CONSUMER: bool = true;

            fn with(capacity: usize, options: Options<Item>) -> Self {
                Self::with_options(capacity, options).unwrap()
            }

            fn another_consumer(&self) -> Self {
                self.clone()
            }

            fn put_evicting_to(
                &self,
                build: impl FnOnce() -> Item,
                evicted: impl FnMut(Item),
            ) -> Result<(), Refused> {
                self.try_put_evicting(build, evicted)
            }

            fn push_evicting_to(
                &self,
                item: Item,
                evicted: impl FnMut(Item),
            ) -> Result<(), Rejected<Item>> {
                self.try_push_evicting(item, evicted)
            }
        }
    )*};
}

multi_consumer!(MpmcQueue, LinkedQueue);

/// Makes tests of functions that are generic over [`Queue`].
macro_rules! tests {
    ($(every_backing: $($all:ident),+;)? $(multi_consumer: $($multi:ident),+;)?) => {
        tests!(@mod mpsc, MpscQueue, $($($all)+)?);
        tests!(@mod mpmc, MpmcQueue, $($($all)+)? $($($multi)+)?);
        tests!(@mod linked, LinkedQueue, $($($all)+)? $($($multi)+)?);
    };
    (@mod $module:ident, $queue:ident, $($test:ident)*) => {
        mod $module {$(
            #[test]
            fn $test() {
                crate::harness::watchdog(super::$test::<permitq::$queue<crate::harness::Item>>);
            }
        )*}
    };
}

/// Fails a test that hangs. No test waits this long for a timeout, so a lost wake-up cannot pass as
/// a late one.
pub fn watchdog(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        test();
    });
    let outcome = ended.recv_timeout(Duration::from_secs(60));
    assert_ne!(outcome, Err(RecvTimeoutError::Timeout), "the test hung");
    if let Err(payload) = thread.join() {
        panic::resume_unwind(payload);
    }
}

/// A deliberate panic, in place of a closure that returns anything.
pub fn boom<R>() -> R {
    panics::panic_now()
}

/// A builder for a call that must be refused.
pub fn never_built() -> Item {
    panic!("the closure ran without a place")
}

/// A waker that runs `on_wake`.
pub fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct OnWake<F>(F);

    impl<F: Fn()> Wake for OnWake<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }

    Waker::from(Arc::new(OnWake(on_wake)))
}

pub fn poll_with<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

/// A pending future, and the number of times that it has been woken since it was last polled.
pub struct Task<F> {
    future: F,
    wake_ups: Arc<AtomicUsize>,
}

impl<F: Future + Unpin> Task<F> {
    pub fn new(future: F) -> Self {
        Self {
            future,
            wake_ups: Arc::default(),
        }
    }

    /// Polls `future`, which must go to sleep.
    #[track_caller]
    pub fn asleep(future: F) -> Self {
        let mut task = Self::new(future);
        task.sleeps_again();
        task
    }

    /// The same, for one that may first wake itself for a while.
    pub fn asleep_after_yielding(future: F) -> Self {
        let mut task = Self::new(future);
        while task.poll().is_pending() && task.wake_ups() > 0 {}
        task.sleeps_again();
        task
    }

    pub fn wake_ups(&self) -> usize {
        self.wake_ups.load(SeqCst)
    }

    /// Polls with a new waker, and stops counting the old one's wake-ups.
    pub fn poll(&mut self) -> Poll<F::Output> {
        self.wake_ups = Arc::default();
        let wake_ups = Arc::clone(&self.wake_ups);
        let counting = waker(move || _ = wake_ups.fetch_add(1, SeqCst));
        poll_with(&mut self.future, &counting)
    }

    #[track_caller]
    pub fn sleeps_again(&mut self) {
        assert!(self.poll().is_pending(), "the future is ready");
        assert_eq!(self.wake_ups(), 0, "the future spins instead of sleeping");
    }

    /// The output of a future that was woken exactly once. One that is ready but was never woken
    /// would have hung under an executor.
    #[track_caller]
    pub fn woken(mut self) -> F::Output {
        assert_eq!(self.wake_ups(), 1, "wake-ups");
        match self.poll() {
            Poll::Ready(output) => output,
            Poll::Pending => panic!("the future was woken, but is not ready"),
        }
    }
}

pub fn wake_ups<F: Future + Unpin>(tasks: &[Task<F>]) -> Vec<usize> {
    tasks.iter().map(Task::wake_ups).collect()
}
