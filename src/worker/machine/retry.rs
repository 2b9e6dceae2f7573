//! The retry settings, and the pauses that follow from them.

use std::time::Duration;
use std::vec::Vec;

use super::timers::FOR_EVER;

/// The longest that a server may make a queue wait.
const LONGEST_SERVER_PAUSE: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy, Debug)]
pub(crate) struct RetrySettings {
    /// `None` for the default rule, which gives no batch up.
    pub(crate) limits: Option<RetryLimits>,
    /// How long the default rule retries a batch whole.
    pub(crate) patience: Duration,
    pub(crate) first_backoff: Duration,
    pub(crate) longest_backoff: Duration,
}

/// How often, and for how long, a batch may be tried again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryLimits {
    /// `u32::MAX` is no limit.
    pub(crate) retries: u32,
    pub(crate) time: Duration,
}

/// How an attempt ended, and what became of each of its items.
pub(crate) struct Outcome<T> {
    pub(crate) sent: usize,
    pub(crate) lost: usize,
    pub(crate) rejected: Vec<T>,
    pub(crate) unsent: Vec<T>,
    /// `None` if it succeeded.
    pub(crate) failure: Option<FailureKind>,
    pub(crate) server_pause: Option<Duration>,
    /// Zero unless the machine asked for the attempt to be timed.
    pub(crate) took: Duration,
}

/// A failure, as the user's `split_if` and `retry_if` read it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FailureKind {
    Transient,
    /// The batch is too large, or has a bad item.
    Split,
    Permanent,
    Panic,
}

/// Chooses pauses. Each is jittered, so that workers that failed together drift apart.
pub(super) struct Pacing {
    pub(super) settings: RetrySettings,
    /// Set while a shutdown is waiting: the longest that the worker may back off.
    pub(super) shutdown_backoff: Option<Duration>,
    /// The state of a SplitMix64 generator.
    random: u64,
}

impl Pacing {
    pub(super) fn new(settings: RetrySettings, seed: u64) -> Self {
        Self {
            settings,
            shutdown_backoff: None,
            random: seed,
        }
    }

    pub(super) fn is_shutting_down(&self) -> bool {
        self.shutdown_backoff.is_some()
    }

    /// A shutdown cuts the patience short. That doubles with each of the `false_alarms`, or a rate limit
    /// would keep the search going.
    pub(super) fn patience(&self, false_alarms: u32) -> Duration {
        let patience = self.settings.patience;
        let short = self.shutdown_backoff.filter(|_| patience < FOR_EVER);
        short.map_or(patience, |short| doubled(short, false_alarms, patience))
    }

    /// The pause that follows `earlier` pauses in a row.
    pub(super) fn backoff(&mut self, earlier: u32) -> Duration {
        let settings = self.settings;
        let step = doubled(settings.first_backoff, earlier, settings.longest_backoff);
        (step - self.up_to(step / 2)).min(self.shutdown_backoff.unwrap_or(Duration::MAX))
    }

    pub(super) fn server_pause(&mut self, requested: Duration) -> Duration {
        let least = requested.max(self.settings.first_backoff);
        let pause = least.saturating_add(self.up_to(least / 5));
        pause.min(LONGEST_SERVER_PAUSE)
    }

    pub(super) fn up_to(&mut self, most: Duration) -> Duration {
        most.mul_f64(f64::from(self.random() as u16) / 65_536.0)
    }

    /// True one time in `times`.
    pub(super) fn one_in(&mut self, times: u64) -> bool {
        self.random() % times == 0
    }

    fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}

fn doubled(time: Duration, times: u32, longest: Duration) -> Duration {
    // That many doublings take a nanosecond past any duration.
    let doublings = 0..times.min(96);
    doublings
        .fold(time, |time, _| time.saturating_mul(2))
        .min(longest)
}
