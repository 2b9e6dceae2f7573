//! The primitives of a normal build.

pub(crate) use alloc::sync::Arc;
pub(crate) use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
#[cfg(feature = "std")]
pub(crate) use std::{
    sync::atomic::fence,
    sync::{Mutex, MutexGuard},
    thread,
    time::Instant,
};

pub(crate) use crossbeam_utils::Backoff;
#[cfg(feature = "std")]
pub(crate) use crossbeam_utils::sync::{Parker, Unparker};

#[cfg(feature = "std")]
pub(crate) use super::stall_word::StallWord;

/// A thread-local with a constant first value, which loom's macro cannot be told.
#[cfg(feature = "std")]
macro_rules! const_thread_local {
    ($(#[$doc:meta])* static $name:ident: $kind:ty = $value:expr;) => {
        std::thread_local!($(#[$doc])* static $name: $kind = const { $value });
    };
}

#[cfg(feature = "std")]
pub(crate) use const_thread_local;

/// The numbers that trade speed against something else.
pub(crate) mod tuning {
    /// The most places that one batch or drain holds at a time.
    pub(crate) const GROUP: usize = 32;

    /// The most bytes in a block of the linked queue, unless it would have too few slots. A block is no longer
    /// than the queue's capacity needs.
    pub(crate) const BLOCK_BYTES: usize = 2304;
    /// The fewest and the most slots in one. Both are powers of two.
    pub(crate) const BLOCK_SLOTS: (usize, usize) = (8, 256);

    /// The most places that takes defer before one of them credits the lot.
    pub(crate) const TALLY_LIMIT: u8 = 255;
    /// A tally that is credited with fewer places than this did not pay for its reopening.
    pub(crate) const TALLY_WORTHWHILE: u8 = 16;
    /// After such a tally, this many takes give their places straight back before the next try.
    pub(crate) const TALLY_REST: u8 = 63;
    /// The same, on a new queue.
    pub(crate) const TALLY_FIRST_REST: u8 = 0;

    /// How often room comes back before the first producer in line is granted its share.
    #[cfg(feature = "std")]
    pub(crate) const MOST_PASSES: usize = 4;
    /// Before it sleeps, a thread looks again this often after a pause, which doubles each time,
    #[cfg(feature = "std")]
    pub(crate) const SPINS: u32 = 7;
    /// and this often after a yield.
    #[cfg(feature = "std")]
    pub(crate) const YIELDS: u32 = 4;
    /// How long a worker's start waits for its threads. Inside a fork handler or a loader's lock, they cannot start.
    #[cfg(feature = "worker")]
    pub(crate) const LONGEST_THREAD_START: core::time::Duration =
        core::time::Duration::from_millis(250);
    /// How long a store that a processor has begun may take to reach the others. It takes microseconds.
    #[cfg(feature = "std")]
    pub(crate) const STORE_DELAY: core::time::Duration = core::time::Duration::from_millis(1);
}

/// Spins for `rounds` pause instructions, to keep off a cache line that another core is using.
#[inline]
pub(crate) fn pause(rounds: u32) {
    for _ in 0..rounds {
        core::hint::spin_loop();
    }
}

/// `core`'s cell, with the closure interface that lets loom watch each access.
pub(crate) struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}
