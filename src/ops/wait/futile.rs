//! Waits that could never end, because a batch worker's own code would be waiting for that worker.

use core::cell::Cell;

use crate::raw::Shared;
use crate::sync::const_thread_local;

const_thread_local! {
    static WORKER: Cell<usize> = Cell::new(0);
}

/// Runs `work` on behalf of `worker`, which is any number but zero that no other worker has.
pub(crate) fn as_worker<R>(worker: usize, work: impl FnOnce() -> R) -> R {
    struct Restore(usize);

    impl Drop for Restore {
        fn drop(&mut self) {
            WORKER.with(|current| current.set(self.0));
        }
    }

    let _restore = Restore(WORKER.with(|current| current.replace(worker)));
    work()
}

/// The worker whose code this thread is running, or zero.
pub(crate) fn current_worker() -> usize {
    WORKER.with(Cell::get)
}

/// Whether no consumer can make room while the caller waits.
pub(super) fn is_futile<T>(shared: &Shared<T>) -> bool {
    let worker = shared.worker();
    worker != 0 && worker == current_worker()
}
