//! Moves what the counters hold into the queue.
//!
//! Zeroing a counter destroys the only copy of its bytes, so it happens inside the queue's closure,
//! which runs only once a place is held. A full queue leaves the bytes in the counter.

use permitq::Producer;

use crate::{Counter, Registry, Split};

/// The bytes that a series gained since it was last collected.
#[derive(Debug)]
pub(crate) struct Delta {
    pub(crate) series: usize,
    pub(crate) collected_at: u64,
    pub(crate) bytes: Split<u64>,
}

/// A copy of the registry's list of counters, so that a pass over them holds no lock.
#[derive(Debug)]
pub(crate) struct Counters {
    registry: Registry,
    known: Vec<Counter>,
}

impl Counters {
    pub(crate) fn new(registry: Registry) -> Self {
        Self {
            registry,
            known: Vec::new(),
        }
    }

    /// Zeroes a series, and returns what it held, if anything. Call it only with a place held.
    pub(crate) fn take(&mut self, series: usize, now: u64) -> Option<Delta> {
        if series >= self.known.len() {
            self.adopt_new_series();
        }
        let bytes = self.known[series].take();
        // An empty delta is not an event, and must not start a sample.
        (!bytes.is_zero()).then_some(Delta {
            series,
            collected_at: now,
            bytes,
        })
    }

    #[cold]
    fn adopt_new_series(&mut self) {
        let new = self
            .registry
            .series_after(self.known.len(), |s| s.counter.clone());
        self.known.extend(new);
    }
}

/// What one call of [`Collector::collect`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pass {
    /// Series whose bytes went into the queue.
    pub moved: usize,
    /// Series that held nothing, and took no place.
    pub idle: usize,
    /// Series that the queue had no room for. They keep their bytes and go first next time.
    pub deferred: usize,
}

/// The producing end of a [`pipeline`](crate::pipeline).
#[derive(Debug)]
pub struct Collector {
    counters: Counters,
    queue: Producer<Delta>,
    /// Where the last pass stopped. Starting from zero would let busy early series fill a short
    /// queue every time.
    next: usize,
}

impl Collector {
    pub(crate) fn new(registry: Registry, queue: Producer<Delta>) -> Self {
        Self {
            counters: Counters::new(registry),
            queue,
            next: 0,
        }
    }

    /// Visits each series once, or as many as the queue has room for. It never waits for room.
    pub fn collect(&mut self) -> Pass {
        let registry = &self.counters.registry;
        let (count, now) = (registry.series_count(), registry.clock().now_millis());
        let in_turn = (self.next..count).chain(0..self.next);
        let batch = self
            .queue
            .try_put_batch(in_turn, |series| self.counters.take(series, now));
        let visited = batch.admitted + batch.declined;
        self.next = (self.next + visited) % count.max(1);
        Pass {
            moved: batch.admitted,
            idle: batch.declined,
            deferred: count - visited,
        }
    }
}
