//! A value that each process builds for itself.

use core::cell::Cell;
use core::marker::PhantomData;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::{fmt, ptr};
use std::boxed::Box;
use std::sync::OnceLock;

use crate::sync::fork::Origin;

/// A `static` that is built on first use in each process, so that a forked child gets a worker of its own.
///
/// A child leaks its copy of the parent's value, and never touches it. So keep everything that the worker
/// reads inside the value: [Fork](crate::guide::fork) has the recipe. No value is ever dropped.
///
/// ```
/// use permitq::{BatchWorker, MpscQueue, PerProcess};
/// use std::time::Duration;
///
/// static WORKER: PerProcess<BatchWorker<u64>> = PerProcess::new(|| {
///     BatchWorker::builder(MpscQueue::new(2048)).spawn(|_| Ok::<_, ()>(())).unwrap()
/// });
///
/// WORKER.get().producer().try_put(|| 7).unwrap();
/// assert_eq!(WORKER.get().shutdown(Duration::from_secs(5)).unwrap().exported, 1);
/// ```
pub struct PerProcess<T> {
    /// Null, or a cell that has been leaked.
    latest: AtomicPtr<ProcessCell<T>>,
    build: fn() -> T,
    /// It is `Send` and `Sync` only if its cells are.
    cells: PhantomData<ProcessCell<T>>,
}

/// Only its own process uses `value`, so no child waits for a build that a fork cut short.
struct ProcessCell<T> {
    origin: Origin,
    /// A fork that is under way as the handlers are registered runs none of them, so only this shows it.
    process: u32,
    value: OnceLock<T>,
}

std::thread_local! {
    /// The process id when this thread last asked. A thread that was in such a fork has yet to ask.
    static SEEN_PROCESS: Cell<u32> = const { Cell::new(0) };
}

impl<T> PerProcess<T> {
    /// Builds nothing yet. [The type](Self) has an example.
    pub const fn new(build: fn() -> T) -> Self {
        Self {
            latest: AtomicPtr::new(ptr::null_mut()),
            build,
            cells: PhantomData,
        }
    }

    /// This process's value. The first call builds it, while other threads wait. After a thread's
    /// first, it makes no system call. Call it for each use: a reference kept across a fork is to the parent's value.
    ///
    /// `build` must not call this, or fork. If it panics, the next call tries again.
    ///
    /// ```
    /// static PROCESS: permitq::PerProcess<u32> = permitq::PerProcess::new(std::process::id);
    /// assert_eq!(*PROCESS.get(), std::process::id());
    /// ```
    #[inline]
    pub fn get(&self) -> &T {
        let cell = self.own_cell().unwrap_or_else(|_| self.add_cell());
        cell.value.get_or_init(self.build)
    }

    /// This process's cell, or else what is there instead.
    #[inline]
    fn own_cell(&self) -> Result<&ProcessCell<T>, *mut ProcessCell<T>> {
        // Acquire pairs with `add_cell`.
        // No model needs this Acquire: a `const fn` cannot make loom's atomics.
        let latest = self.latest.load(Acquire);
        // SAFETY: a cell that has been published is never freed, or borrowed mutably.
        let cell = unsafe { latest.as_ref() };
        cell.filter(|cell| !cell.origin.is_inherited() && cell.process == SEEN_PROCESS.get())
            .ok_or(latest)
    }

    #[cold]
    fn add_cell(&self) -> &ProcessCell<T> {
        super::os::watch_forks();
        // Only Unix forks, and some other targets have no process ids.
        let process = if cfg!(unix) { std::process::id() } else { 0 };
        SEEN_PROCESS.set(process);
        loop {
            let inherited = match self.own_cell() {
                Ok(cell) => return cell,
                Err(inherited) => inherited,
            };
            let (origin, value) = (Origin::here(), OnceLock::new());
            let new = Box::into_raw(Box::new(ProcessCell {
                origin,
                process,
                value,
            }));
            // Release pairs with `own_cell`, which then sees the cell made.
            // No model needs this Release: as there.
            if (self
                .latest
                .compare_exchange(inherited, new, Release, Relaxed))
            .is_err()
            {
                // SAFETY: it came from a box, and was not published.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}

impl<T> fmt::Debug for PerProcess<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerProcess").finish_non_exhaustive()
    }
}
