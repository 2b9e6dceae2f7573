//! One queue's statistics, as its meter feeds them.

use std::boxed::Box;
use std::num::NonZeroU64;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::counts::Counters;
use super::distribution::Histogram;
use super::{Stats, StatsLevel};
use crate::error::CapacityError;
use crate::meter::event::Event;
use crate::sync::HAS_CLOCK;

/// A moment in a timed item's life: nanoseconds since the queue was made, plus one.
#[derive(Clone, Copy)]
pub(crate) struct Sample(NonZeroU64);

pub(crate) struct Recorder {
    counters: Counters,
    timing: Option<Box<Timing>>,
    /// `None` where there is no clock, unless items are to be timed.
    epoch: Option<Instant>,
    last_reading: AtomicU64,
}

struct Timing {
    one_in: NonZeroU64,
    enqueue: Histogram,
    queue: Histogram,
    process: Histogram,
    pending_items: Histogram,
    pending_bytes: Histogram,
}

impl Recorder {
    pub(crate) fn new(level: StatsLevel) -> Result<Self, CapacityError> {
        let nonzero =
            |one_in: u32| NonZeroU64::new(one_in.into()).ok_or(CapacityError::ZeroSampling);
        Ok(Self {
            counters: Counters::new(),
            timing: level.one_in.map(nonzero).transpose()?.map(|one_in| {
                Box::new(Timing {
                    one_in,
                    enqueue: Histogram::new(),
                    queue: Histogram::new(),
                    process: Histogram::new(),
                    pending_items: Histogram::new(),
                    pending_bytes: Histogram::new(),
                })
            }),
            epoch: (HAS_CLOCK || level.one_in.is_some()).then(Instant::now),
            last_reading: AtomicU64::new(1),
        })
    }

    #[inline(always)]
    pub(crate) fn count(&self, event: Event) {
        self.counters.add(event, 1);
    }

    #[inline]
    pub(crate) fn count_many(&self, event: Event, times: u64) {
        self.counters.add(event, times);
    }

    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        self.timing.is_some()
    }

    /// The time, if the next item is one to be timed.
    #[inline(always)]
    pub(crate) fn sample(&self) -> Option<Sample> {
        let timing = self.timing.as_ref()?;
        (self.counters.tick() % timing.one_in == 0).then(|| self.now())
    }

    pub(crate) fn now(&self) -> Sample {
        let nanos = self
            .epoch
            .map_or(0, |epoch| epoch.elapsed().as_nanos() as u64);
        Sample(NonZeroU64::MIN.saturating_add(nanos))
    }

    fn since(&self, earlier: Sample) -> u64 {
        self.now().0.get().saturating_sub(earlier.0.get())
    }

    pub(crate) fn enqueued(&self, granted: Sample, items: usize, bytes: Option<usize>) {
        if let Some(timing) = &self.timing {
            timing.enqueue.record(self.since(granted));
            timing.pending_items.record(items as u64);
            if let Some(bytes) = bytes {
                timing.pending_bytes.record(bytes as u64);
            }
        }
    }

    pub(crate) fn dequeued(&self, stored: Sample) {
        if let Some(timing) = &self.timing {
            timing.queue.record(self.since(stored));
        }
    }

    pub(crate) fn processed(&self, started: Sample) {
        if let Some(timing) = &self.timing {
            timing.process.record(self.since(started));
        }
    }

    /// Ends the interval.
    pub(crate) fn read(&self) -> Stats {
        let now = self.now().0.get();
        let take = |pick: fn(&Timing) -> &Histogram| pick(self.timing.as_ref()?).take();
        Stats {
            counts: self.counters.read(),
            interval: Duration::from_nanos(
                now.saturating_sub(self.last_reading.swap(now, Relaxed)),
            ),
            enqueue_nanos: take(|timing| &timing.enqueue),
            queue_nanos: take(|timing| &timing.queue),
            process_nanos: take(|timing| &timing.process),
            pending_items: take(|timing| &timing.pending_items),
            pending_bytes: take(|timing| &timing.pending_bytes),
        }
    }
}
