//! Percentiles of one quantity, over one interval.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use crate::sync::fork::Origin;

/// Values above this, about 4.9 hours in nanoseconds, count towards the percentiles as this.
const HIGHEST: u64 = 1 << 44;
const SIGNIFICANT_DIGITS: u8 = 3;

/// The samples of one interval. Percentiles are good to three significant digits, up to 2^44.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Distribution {
    /// How many samples there were: at least one.
    pub count: u64,
    /// The median.
    pub p50: u64,
    /// The 75th percentile.
    pub p75: u64,
    /// The 90th percentile.
    pub p90: u64,
    /// The 95th percentile.
    pub p95: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The largest sample, exactly.
    pub max: u64,
}

/// Collects a [`Distribution`] in a fixed 288 KiB.
pub(crate) struct Histogram {
    samples: Mutex<Samples>,
    origin: Origin,
}

struct Samples {
    buckets: hdrhistogram::Histogram<u64>,
    max: u64,
}

impl Histogram {
    pub(crate) fn new() -> Self {
        let buckets = hdrhistogram::Histogram::new_with_max(HIGHEST, SIGNIFICANT_DIGITS)
            .expect("the range and precision are constants that hdrhistogram accepts");
        Self {
            samples: Mutex::new(Samples { buckets, max: 0 }),
            origin: Origin::here(),
        }
    }

    pub(crate) fn record(&self, value: u64) {
        let Some(mut samples) = self.lock() else {
            return;
        };
        samples.buckets.saturating_record(value.min(HIGHEST));
        samples.max = samples.max.max(value);
    }

    /// Ends the interval.
    pub(crate) fn take(&self) -> Option<Distribution> {
        let Samples { buckets, max } = &mut *self.lock()?;
        if buckets.is_empty() {
            return None;
        }
        let max = core::mem::take(max);
        // A bucket reports its upper edge, which can lie above every sample in it.
        let [p50, p75, p90, p95, p99] = [0.5, 0.75, 0.9, 0.95, 0.99]
            .map(|quantile| buckets.value_at_quantile(quantile).min(max));
        let count = buckets.len();
        buckets.reset();
        Some(Distribution {
            count,
            p50,
            p75,
            p90,
            p95,
            p99,
            max,
        })
    }

    /// `None` in a forked child that finds the lock held, since its holder may not exist there.
    fn lock(&self) -> Option<MutexGuard<'_, Samples>> {
        match self.samples.try_lock() {
            Ok(samples) => Some(samples),
            Err(TryLockError::WouldBlock) if self.origin.is_inherited() => None,
            Err(_) => Some(self.samples.lock().unwrap_or_else(PoisonError::into_inner)),
        }
    }
}
