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

/// The process id above its [`Origin`], or zero until forks are watched.
static PROCESS: AtomicU64 = AtomicU64::new(0);
/// Forks under way.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that something was made in. It starts as the process id, and each fork adds one: a
/// descendant may be given the id of an ancestor that has gone.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Origin(u32);

impl Origin {
    #[inline]
    pub(crate) fn here() -> Self {
        // Only Unix forks, and some other targets have no process ids.
        if cfg!(not(unix)) {
            return Self(0);
        }
        // Acquire pairs with `after_fork_in_child`: with no fork under way, `PROCESS` is fresh.
        // No model needs this Acquire: none forks.
        match (FORKS.load(Acquire), remembered()) {
            (0, (1.., origin)) => Self(origin),
            (_, (0, _)) => Self(std::process::id()),
            (_, (process, origin)) => Self(origin + u32::from(process != std::process::id())),
        }
    }

    pub(crate) fn id(self) -> u32 {
        self.0
    }

    /// Whether this process is a forked child of that one.
    #[inline]
    pub(crate) fn is_inherited(self) -> bool {
        self != Self::here()
    }
}

#[inline(always)]
pub(crate) fn is_watched() -> bool {
    PROCESS.load(Relaxed) != 0
}

/// The process id and the origin.
#[inline]
fn remembered() -> (u32, u32) {
    let both = PROCESS.load(Relaxed);
    ((both >> 32) as u32, both as u32)
}

fn remember(origin: u32) {
    PROCESS.store(
        u64::from(std::process::id()) << 32 | u64::from(origin),
        Relaxed,
    );
}

pub(crate) fn remember_process() {
    remember(std::process::id());
}

pub(crate) extern "C" fn before_fork() {
    // A process that a raw `clone` made still has its parent's id here.
    if FORKS.load(Relaxed) == 0 && is_watched() {
        remember(remembered().1);
    }
    FORKS.fetch_add(1, Relaxed);
}

pub(crate) extern "C" fn after_fork_in_parent() {
    FORKS.fetch_sub(1, Relaxed);
}

pub(crate) fn after_fork_in_child() {
    match remembered() {
        (0, _) => remember_process(),
        // The handlers were registered twice, and this is the second call.
        (process, _) if process == std::process::id() && FORKS.load(Relaxed) == 0 => {}
        (_, origin) => remember(origin + 1),
    }
    // Any other thread that was forking has stayed in the parent. Release pairs with `Origin::here`.
    // No model needs this Release: none forks.
    FORKS.store(0, Release);
}
