//! The primitives of a loom build.
//!
//! Each submodule says why loom's own would not do. `Arc` is the real one: loom's would add
//! schedules, and orderings that could hide a missing one.

mod atomic;
mod mutex;
mod parker;
mod stall_word;
pub(crate) mod thread;
mod time;

pub(crate) use alloc::sync::Arc;

pub(crate) use atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::sync::atomic::fence;
pub(crate) use mutex::{Mutex, MutexGuard};
pub(crate) use parker::{Parker, Unparker};
pub(crate) use stall_word::StallWord;
pub(crate) use time::Instant;

macro_rules! const_thread_local {
    ($(#[$doc:meta])* static $name:ident: $kind:ty = $value:expr;) => {
        loom::thread_local!($(#[$doc])* static $name: $kind = $value);
    };
}

pub(crate) use const_thread_local;

/// Small enough for a model to reach each limit.
pub(crate) mod tuning {
    /// Three items cross from one group into the next.
    pub(crate) const GROUP: usize = 2;

    /// So do they from one block into the next.
    pub(crate) const BLOCK_SLOTS: (usize, usize) = (2, 2);
    pub(crate) const BLOCK_BYTES: usize = 0;

    /// The fourth take from a queue opens the tally, so a model chooses whether to have one by how many
    /// takes come before its race.
    pub(crate) const TALLY_FIRST_REST: u8 = 3;
    pub(crate) const TALLY_LIMIT: u8 = 2;
    pub(crate) const TALLY_WORTHWHILE: u8 = 1;
    pub(crate) const TALLY_REST: u8 = 0;

    pub(crate) const MOST_PASSES: usize = 2;
    /// A blocking call goes straight to sleep, since that is where a wake-up can be lost.
    pub(crate) const SPINS: u32 = 0;
    pub(crate) const YIELDS: u32 = 0;
    pub(crate) const LONGEST_THREAD_START: core::time::Duration = core::time::Duration::ZERO;
    pub(crate) const STORE_DELAY: core::time::Duration = core::time::Duration::ZERO;
}

/// A pause orders nothing.
pub(crate) fn pause(_rounds: u32) {}

pub(crate) struct Backoff;

impl Backoff {
    pub(crate) fn new() -> Self {
        Self
    }

    /// Waits for another thread, which loom must be told to run.
    pub(crate) fn snooze(&self) {
        thread::yield_now();
    }
}
