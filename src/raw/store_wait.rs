//! Waiting for a store in flight.

#[cfg(feature = "std")]
use std::time::{Duration, Instant};

use super::Engine;
use crate::meter::Meter;
use crate::sync::Backoff;

/// How long a forked child waits for a store, whose thread it may not have inherited.
#[cfg(feature = "std")]
const LIMIT_AFTER_FORK: Duration = Duration::from_secs(1);

pub(super) struct StoreWait {
    backoff: Backoff,
    #[cfg(feature = "std")]
    since: Option<Instant>,
}

impl StoreWait {
    pub(super) fn new() -> Self {
        Self {
            backoff: Backoff::new(),
            #[cfg(feature = "std")]
            since: None,
        }
    }

    /// Lets the storing thread run. Returns whether it is worth looking again.
    #[cfg_attr(not(feature = "std"), allow(unused_variables))]
    pub(super) fn wait<T, M: Meter<T>>(&mut self, engine: &Engine<T, M>) -> bool {
        self.backoff.snooze();
        #[cfg(feature = "std")]
        if engine.origin.is_inherited() {
            return self.since.get_or_insert_with(Instant::now).elapsed() < LIMIT_AFTER_FORK;
        }
        true
    }
}
