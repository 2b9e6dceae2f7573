//! The processor's settings, and the environment variables that set them.

use std::env;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use opentelemetry_sdk::logs::{
    OTEL_BLRP_MAX_EXPORT_BATCH_SIZE, OTEL_BLRP_MAX_EXPORT_BATCH_SIZE_DEFAULT,
    OTEL_BLRP_MAX_QUEUE_SIZE, OTEL_BLRP_MAX_QUEUE_SIZE_DEFAULT, OTEL_BLRP_SCHEDULE_DELAY,
    OTEL_BLRP_SCHEDULE_DELAY_DEFAULT,
};

/// The settings of the stock processor, with its names and defaults.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// Records beyond this many are refused.
    pub max_queue_size: usize,
    /// The most records in one export.
    pub max_export_batch_size: usize,
    /// The longest that a record waits for its batch to fill.
    pub scheduled_delay: Duration,
}

impl Default for Config {
    /// Reads the `OTEL_BLRP_*` variables. As in the stock processor, one that is unset or invalid
    /// leaves its default.
    fn default() -> Self {
        let size = |name, default| variable(name).map_or(default, NonZeroUsize::get);
        Self {
            max_queue_size: size(OTEL_BLRP_MAX_QUEUE_SIZE, OTEL_BLRP_MAX_QUEUE_SIZE_DEFAULT),
            max_export_batch_size: size(
                OTEL_BLRP_MAX_EXPORT_BATCH_SIZE,
                OTEL_BLRP_MAX_EXPORT_BATCH_SIZE_DEFAULT,
            ),
            scheduled_delay: variable(OTEL_BLRP_SCHEDULE_DELAY)
                .map_or(OTEL_BLRP_SCHEDULE_DELAY_DEFAULT, Duration::from_millis),
        }
    }
}

fn variable<T: FromStr>(name: &str) -> Option<T> {
    env::var(name).ok()?.trim().parse().ok()
}
