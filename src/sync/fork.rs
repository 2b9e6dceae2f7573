//! Telling a queue's own process from a child forked from it.
//!
//! A child has only the thread that forked. What the others were in the middle of never ends.
//!
//! Asking for the process id is a system call, so it is remembered, and the C library's fork handlers
//! keep it fresh. While a fork is under way the system is asked after all, because another library's
//! handler may use a queue in the child before ours has run.

#![cfg_attr(not(unix), allow(dead_code))]

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// The [`Origin`], below the number of forks under way and [`UNWATCHED`]. So it usually equals the origin.
static STATE: AtomicU64 = AtomicU64::new(UNWATCHED);
/// The id of the process that has that origin.
static PROCESS: AtomicU32 = AtomicU32::new(0);

const FORK: u64 = 1 << 32;
const UNWATCHED: u64 = 1 << 62;

/// The process that something was made in. It starts as the process id, and each fork adds one: a
/// descendant may be given the id of an ancestor that has gone.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Origin(u32);

impl Origin {
    /// That of no process.
    pub(crate) const NOWHERE: Self = Self(0);

    #[inline]
    pub(crate) fn here() -> Self {
        // Only Unix forks, and some other targets have no process ids.
        if cfg!(not(unix)) {
            return Self(1);
        }
        // Acquire pairs with `remember_process`, `before_fork` and `after_fork_in_child`, for `PROCESS`.
        // No model needs this Acquire: none forks.
        match STATE.load(Acquire) {
            state @ ..FORK => Self(state as u32),
            UNWATCHED.. => Self(std::process::id()),
            state => Self(state as u32 + u32::from(PROCESS.load(Relaxed) != std::process::id())),
        }
    }

    pub(crate) fn id(self) -> u32 {
        self.0
    }

    /// Whether this process is a forked child of that one.
    #[inline(always)]
    pub(crate) fn is_inherited(self) -> bool {
        #[cold]
        fn is_elsewhere(origin: Origin) -> bool {
            origin != Origin::here()
        }

        STATE.load(Relaxed) != u64::from(self.0) && is_elsewhere(self)
    }
}

#[inline(always)]
pub(crate) fn is_watched() -> bool {
    STATE.load(Relaxed) < UNWATCHED
}

/// Follows registering the handlers.
pub(crate) fn remember_process() {
    let process = std::process::id();
    PROCESS.store(process, Relaxed);
    let watch = |state| (state >= UNWATCHED).then(|| state - UNWATCHED + u64::from(process));
    // Release pairs with `Origin::here`.
    // No model needs this Release: none forks.
    let _ = STATE.fetch_update(Release, Relaxed, watch);
}

pub(crate) extern "C" fn before_fork() {
    // A process that a raw `clone` made still has its parent's id here.
    if STATE.load(Relaxed) < FORK {
        PROCESS.store(std::process::id(), Relaxed);
    }
    // Release pairs with `Origin::here`.
    // No model needs this Release: none forks.
    STATE.fetch_add(FORK, Release);
}

pub(crate) extern "C" fn after_fork_in_parent() {
    STATE.fetch_sub(FORK, Relaxed);
}

pub(crate) fn after_fork_in_child() {
    let origin = match STATE.load(Relaxed) {
        // The handlers were registered twice, and this is the second call.
        ..FORK => return,
        UNWATCHED.. => std::process::id(),
        state => state as u32 + 1,
    };
    PROCESS.store(std::process::id(), Relaxed);
    // Any other thread that was forking has stayed in the parent. Release pairs with `Origin::here`.
    // No model needs this Release: none forks.
    STATE.store(origin.into(), Release);
}
