//! Opt-in statistics: exact counts, and distributions per interval.

mod counts;
mod distribution;
mod recorder;
mod shards;

use std::time::Duration;

pub use counts::Counts;
pub use distribution::Distribution;
pub(crate) use distribution::Histogram;
pub(crate) use recorder::{Recorder, Sample};

/// Which statistics to keep, for [`Options::stats`](crate::Options::stats).
///
/// Up to 64 threads at a time count in memory of their own; any more share 16 sets of counters. That
/// relaxes the promise that a refusal only reads, and a thread's first count registers a
/// thread-local destructor, which may allocate. A timed item reads the clock and takes a short lock,
/// so timing relaxes the promise that `MpscQueue` never waits for another thread.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct StatsLevel {
    one_in: Option<u32>,
}

impl StatsLevel {
    /// Counts only.
    ///
    /// ```
    /// # use permitq::{MpscQueue, Options, StatsLevel, WorkQueue};
    /// let queue = MpscQueue::with_options(8, Options::new().stats(StatsLevel::counts())).unwrap();
    /// queue.try_push(1).unwrap();
    /// assert_eq!(queue.read_stats().unwrap().enqueue_nanos, None);
    /// ```
    pub const fn counts() -> Self {
        Self { one_in: None }
    }

    /// Counts, and distributions over one in `one_in` of each thread's items, starting with its first.
    /// A queue refuses zero as [`ZeroSampling`](crate::CapacityError::ZeroSampling).
    ///
    /// ```
    /// # use permitq::{MpscQueue, Options, StatsLevel, WorkQueue};
    /// let queue = MpscQueue::with_options(100, Options::new().stats(StatsLevel::timed(10))).unwrap();
    /// assert_eq!(queue.try_push_batch(0..100).admitted, 100);
    /// assert_eq!(queue.read_stats().unwrap().enqueue_nanos.unwrap().count, 10);
    /// ```
    pub const fn timed(one_in: u32) -> Self {
        Self {
            one_in: Some(one_in),
        }
    }
}

/// One reading of a queue's statistics, from [`read_stats`](crate::WorkQueue::read_stats).
///
/// The counts are totals. The distributions cover the timed items since the last reading, and are
/// `None` if there were none.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// Totals since the queue was made.
    pub counts: Counts,
    /// The time since the last reading, which the distributions cover. Zero on bare WebAssembly.
    pub interval: Duration,
    /// From a place being granted to its item being built.
    pub enqueue_nanos: Option<Distribution>,
    /// From an item being stored to a consumer removing it.
    pub queue_nanos: Option<Distribution>,
    /// In the closure of a `process*` call.
    pub process_nanos: Option<Distribution>,
    /// Items stored as each one is admitted, itself included.
    pub pending_items: Option<Distribution>,
    /// Bytes in use at the same moments. Needs a byte budget, which may be `usize::MAX`.
    pub pending_bytes: Option<Distribution>,
}
