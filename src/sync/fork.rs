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
/// Its [`Origin`], or zero until then.
static ORIGIN: AtomicU32 = AtomicU32::new(0);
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
        match (ORIGIN.load(Relaxed), FORKS.load(Relaxed)) {
            (origin @ 1.., 0) => Self(origin),
            (origin, _) => Self::ask_the_system(origin),
        }
    }

    #[cold]
    fn ask_the_system(remembered: u32) -> Self {
        let process = std::process::id();
        Self(match (remembered, PROCESS.load(Relaxed)) {
            (0, _) | (_, 0) => process,
            (origin, known) => origin + u32::from(known != process),
        })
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
    ORIGIN.store(std::process::id(), Relaxed);
    PROCESS.store(std::process::id(), Relaxed);
}

pub(crate) extern "C" fn before_fork() {
    FORKS.fetch_add(1, Relaxed);
}

pub(crate) extern "C" fn after_fork_in_parent() {
    FORKS.fetch_sub(1, Relaxed);
}

pub(crate) fn after_fork_in_child() {
    // Any other thread that was forking has stayed in the parent. If the handlers were registered twice,
    // the second call finds nothing to do.
    let is_first_call = FORKS.swap(0, Relaxed) > 0;
    if !is_watched() {
        remember_process();
    } else if PROCESS.swap(std::process::id(), Relaxed) != std::process::id() || is_first_call {
        ORIGIN.fetch_add(1, Relaxed);
    }
}
