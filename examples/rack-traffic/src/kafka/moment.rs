//! Tells a statistics report that was made after some moment from one that waited in a queue.

use std::time::{SystemTime, UNIX_EPOCH};

use rdkafka::Statistics;

/// A time on the two clocks that librdkafka stamps its reports with.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moment {
    wall_seconds: i64,
    monotonic_micros: i64,
}

impl Moment {
    pub(super) fn now() -> Self {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH);
        Self {
            wall_seconds: wall.unwrap_or_default().as_secs() as i64,
            monotonic_micros: monotonic_micros().unwrap_or_default(),
        }
    }

    pub(super) fn of(report: &Statistics) -> Self {
        Self {
            wall_seconds: report.time,
            monotonic_micros: report.ts,
        }
    }

    pub(super) fn is_after(self, other: Self) -> bool {
        match monotonic_micros() {
            Some(_) => self.monotonic_micros > other.monotonic_micros,
            None => self.wall_seconds > other.wall_seconds,
        }
    }
}

#[cfg(target_os = "linux")]
fn monotonic_micros() -> Option<i64> {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Some(now.tv_sec * 1_000_000 + now.tv_nsec / 1000)
}

/// librdkafka's fine clock differs from one system to the next.
#[cfg(not(target_os = "linux"))]
fn monotonic_micros() -> Option<i64> {
    None
}
