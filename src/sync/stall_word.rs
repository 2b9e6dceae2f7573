//! A word that producers read after a store, with no fence in between.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, compiler_fence};

pub(crate) struct StallWord(AtomicU64);

impl StallWord {
    pub(crate) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    pub(crate) fn load(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(crate) fn store(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// If this misses a value, the processor had already begun the caller's store.
    #[inline(always)]
    pub(crate) fn load_after_store(&self) -> u64 {
        // Pairs with the time that `outwait_stores` follows.
        // No model needs this SeqCst: loom has its own form of this type.
        compiler_fence(SeqCst);
        self.load()
    }

    /// Follows a wait of [`STORE_DELAY`](super::tuning::STORE_DELAY) since the value was stored. Any store whose
    /// thread missed it has arrived by now. Time has done that, so only a model has anything to do here.
    pub(crate) fn outwait_stores(&self) {}
}
