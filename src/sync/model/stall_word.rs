//! Loom has no time, and a real fence in every store would hide other mistakes. This gives the guarantee
//! that time does and no more: after the wait, the consumer sees the store, or the producer saw the word.

use super::AtomicU64;
use crate::sync::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub(crate) struct StallWord(AtomicU64);

impl StallWord {
    pub(crate) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub(crate) fn load(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// A plain store would cut off a producer's `Release`.
    pub(crate) fn store(&self, value: u64) {
        self.0.swap(value, Relaxed);
    }

    /// Only a producer that finds a value acquires, and then sees whatever stores the consumer had seen land.
    pub(crate) fn load_after_store(&self) -> u64 {
        match self.0.fetch_add(0, Release) {
            0 => 0,
            _ => self.0.load(Acquire),
        }
    }

    pub(crate) fn outwait_stores(&self) {
        self.0.fetch_add(0, AcqRel);
    }
}
