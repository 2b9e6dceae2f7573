//! How long a run lasts, and how its threads wait.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{hint, iter, thread};

use crate::support::{Backing, Door, Extras, Queue, Subject};

/// How long each test spends on each subject.
const SLICE: Duration = Duration::from_millis(40);
/// A thread that has waited this long is stuck.
const PATIENCE: Duration = Duration::from_secs(60);

/// Every backing, plain and with each option. The doors alternate, since they share their code.
pub fn subjects() -> impl Iterator<Item = Subject> {
    Subject::matching(|subject| {
        let plain = subject.extras == Extras::Plain;
        let door = if plain { Door::Producer } else { Door::Queue };
        subject.door == door && (plain || subject.backing != Backing::Unbounded)
    })
}

/// One plain queue of each backing, for tests that try many capacities.
pub fn deferring_subjects() -> impl Iterator<Item = Subject> {
    Subject::matching(|subject| {
        (subject.extras, subject.door) == (Extras::Plain, Door::Producer)
            && (subject.is_ring() || subject.backing == Backing::Linked)
    })
}

/// Counts from zero for one slice of time, and to `at_least` however long that takes.
pub fn rounds(at_least: usize) -> impl Iterator<Item = usize> {
    let start = Instant::now();
    (0..).take_while(move |&round| round < at_least || start.elapsed() < SLICE)
}

/// `count` consuming handles, or just the one if the backing has a single consumer.
pub fn consumers<T>(queue: Queue<'_, T>, count: usize) -> Vec<Queue<'_, T>> {
    let mut handles = Vec::from_iter(iter::from_fn(|| queue.second_consumer()).take(count - 1));
    handles.push(queue);
    handles
}

/// Calls `attempt` until it succeeds, so that a lost place fails the test instead of hanging it.
#[track_caller]
pub fn until(mut attempt: impl FnMut() -> bool) {
    let start = Instant::now();
    for failures in 0_u64.. {
        if attempt() {
            return;
        }
        // Spin first: two threads race only while both are on a core.
        if failures < 50 {
            hint::spin_loop();
        } else {
            assert!(start.elapsed() < PATIENCE, "no progress");
            thread::yield_now();
        }
    }
}

/// Calls `step`, which says whether it found an item, until the queue is finished.
pub fn consume<T>(queue: &mut Queue<T>, mut step: impl FnMut(&mut Queue<T>) -> bool) {
    while !queue.is_finished() {
        until(|| step(queue) || queue.is_finished());
    }
}

/// A starting line. Unlike `Barrier`, it orders no memory, and no thread starts a wake-up late.
pub struct Start(AtomicUsize);

impl Start {
    pub fn new(threads: usize) -> Self {
        Self(AtomicUsize::new(threads))
    }

    pub fn wait(&self) {
        self.0.fetch_sub(1, Relaxed);
        until(|| self.0.load(Relaxed) == 0);
    }
}
