//! Wall time as nanoseconds since 1970, and the buckets it falls in.

use std::time::{SystemTime, UNIX_EPOCH};

#[inline]
pub(crate) fn unix_nanos(time: SystemTime) -> Option<u64> {
    let since = time.duration_since(UNIX_EPOCH).ok()?;
    since.as_nanos().try_into().ok()
}

/// A bucket's place in time, in nanoseconds.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) struct Interval {
    pub(crate) start: u64,
    pub(crate) duration: u64,
}

impl Interval {
    #[inline]
    pub(crate) fn around(time: u64, duration: u64) -> Self {
        let start = time - time % duration;
        Self { start, duration }
    }

    /// Whether to send the bucket. One that lies ahead is due too: the clock has stepped back, and
    /// waiting for it to come round would strand the bucket. With no time, every bucket is due.
    pub(crate) fn is_due(self, now: Option<u64>) -> bool {
        let age = now.and_then(|now| now.checked_sub(self.start));
        age.is_none_or(|age| age >= self.duration)
    }
}
