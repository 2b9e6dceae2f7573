//! Noticing a consumer that is hard on a producer's heels.
//!
//! Such a consumer reads each slot just as it is being written, so the slot's cache line crosses between
//! the cores for every item. It shows as one short dry spell after another: the consumer finds nothing a
//! few times, takes an item, and finds nothing again. One that waits for rare items has long spells.
//!
//! Pausing such a consumer about doubles a stream of 256-byte items, and adds half to one of `try_put`.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32};

/// A consumer that looks this often for one item is waiting for it, and not chasing its producer.
const LONG_SPELL: u8 = 8;

/// The latest dry spell. It only steers speed, so consumers may lose each other's updates.
pub(super) struct Chase {
    /// Where it is: any number that changes as items are taken.
    position: AtomicU32,
    /// Looks at that position after the first. It stops at `LONG_SPELL`, so idle consumers only read.
    looks: AtomicU8,
}

impl Chase {
    pub(super) fn new() -> Self {
        Self {
            position: AtomicU32::new(0),
            looks: AtomicU8::new(LONG_SPELL),
        }
    }

    /// Notes a look that found nothing at `position`. Returns whether it begins a spell after a short one.
    #[inline]
    pub(super) fn note_dry(&self, position: u32) -> bool {
        let looks = self.looks.load(Relaxed);
        if self.position.load(Relaxed) != position {
            self.position.store(position, Relaxed);
            self.looks.store(0, Relaxed);
            return looks != LONG_SPELL;
        }
        if looks != LONG_SPELL {
            self.looks.store(looks + 1, Relaxed);
        }
        false
    }
}
