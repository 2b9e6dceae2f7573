//! Telling a queue's own process from a child forked from it.
//!
//! A child has only the thread that forked. What the others were in the middle of never ends.
//!
//! Asking for the process id is a system call, so it is remembered, and the C library's fork handlers
//! keep it fresh. While a fork is under way the system is asked after all, because another library's
//! handler may use a queue in the child before ours has run.

#![cfg_attr(not(unix), allow(dead_code))]

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// The process id, or zero until forks are watched.
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// Forks under way.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that something was made in.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Origin(u32);

impl Origin {
    #[inline]
    pub(crate) fn here() -> Self {
        // Only Unix forks, and some other targets have no process ids.
        if cfg!(not(unix)) {
            return Self(0);
        }
        match (PROCESS.load(Relaxed), FORKS.load(Relaxed)) {
            (process @ 1.., 0) => Self(process),
            _ => Self(std::process::id()),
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

pub(crate) fn is_watched() -> bool {
    PROCESS.load(Relaxed) != 0
}

pub(crate) fn remember_process() {
    PROCESS.store(std::process::id(), Relaxed);
}

pub(crate) extern "C" fn before_fork() {
    FORKS.fetch_add(1, Relaxed);
}

pub(crate) extern "C" fn after_fork_in_parent() {
    FORKS.fetch_sub(1, Relaxed);
}

pub(crate) fn after_fork_in_child() {
    remember_process();
    // Any other thread that was forking has stayed in the parent.
    FORKS.store(0, Relaxed);
}
