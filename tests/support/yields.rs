//! Seeded yields.

use std::thread;

use fastrand::Rng;

/// Gives up the processor one time in `odds`, so that threads interleave even on one core.
pub fn maybe_yield(rng: &mut Rng, odds: usize) {
    if rng.usize(..odds) == 0 {
        thread::yield_now();
    }
}
