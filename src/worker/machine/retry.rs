//! Whether a failed batch is tried again, and after how long.

use std::time::Duration;

use super::timers::FOR_EVER;

/// The longest that a server may make a queue wait.
const LONGEST_SERVER_PAUSE: Duration = Duration::from_secs(60 * 60);

/// How long, and how often, a batch may be tried.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) struct RetryLimits {
    /// `u32::MAX` is no limit.
    pub(in crate::worker) retries: u32,
    /// Whether a batch that has used those up goes to the default rule, instead of being given up.
    pub(in crate::worker) isolates: bool,
    pub(in crate::worker) time: Duration,
    pub(in crate::worker) first_backoff: Duration,
    pub(in crate::worker) longest_backoff: Duration,
}

impl RetryLimits {
    pub(in crate::worker) fn has_time_limit(&self) -> bool {
        self.time < FOR_EVER
    }
}

/// The user's reading of a failure.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) struct Advice {
    pub(in crate::worker) remedy: Remedy,
    pub(in crate::worker) server_pause: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::worker) enum Remedy {
    Retry,
    Split,
    GiveUp,
}

/// Chooses pauses. Each is jittered, so that workers that failed together drift apart.
pub(super) struct Pacing {
    pub(super) limits: RetryLimits,
    /// Set while a shutdown is waiting: the longest that the worker may back off.
    pub(super) shutdown_backoff: Option<Duration>,
    /// The state of a SplitMix64 generator.
    random: u64,
}

impl Pacing {
    pub(super) fn new(limits: RetryLimits, seed: u64) -> Self {
        Self {
            limits,
            shutdown_backoff: None,
            random: seed,
        }
    }

    /// The pause that follows `earlier` pauses in a row.
    pub(super) fn backoff(&mut self, earlier: u32) -> Duration {
        let longest = self.limits.longest_backoff;
        let double = |step: Duration, _| step.saturating_mul(2).min(longest);
        // That many doublings take a nanosecond past any duration.
        let step = (0..earlier.min(96)).fold(self.limits.first_backoff, double);
        (step - self.up_to(step / 2)).min(self.shutdown_backoff.unwrap_or(Duration::MAX))
    }

    pub(super) fn server_pause(&mut self, requested: Duration) -> Duration {
        let least = requested.max(self.limits.first_backoff);
        (least.saturating_add(self.up_to(least / 5))).min(LONGEST_SERVER_PAUSE)
    }

    fn up_to(&mut self, most: Duration) -> Duration {
        const STEPS: u32 = 1 << 16;
        most.mul_f64(self.below(STEPS as usize) as f64 / f64::from(STEPS))
    }

    /// A random number below `end`, which is not zero.
    pub(super) fn below(&mut self, end: usize) -> usize {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % end as u64) as usize
    }
}
