//! Waits for a place that could never end, and so are refused instead.

use core::cell::Cell;
use core::ptr;

use crate::raw::Shared;
use crate::sync::thread_local;

thread_local! {
    /// The address of the queue whose consumer this thread is running, or zero.
    #[allow(clippy::missing_const_for_thread_local)] // Loom's macro has no `const` form.
    static CONSUMING: Cell<usize> = Cell::new(0);
}

/// Runs `work` on behalf of the queue's consumer. A waiting put from inside it would wait for the
/// very code that it holds up.
pub(crate) fn as_consumer<T, R>(shared: &Shared<T>, work: impl FnOnce() -> R) -> R {
    struct Restore(usize);

    impl Drop for Restore {
        fn drop(&mut self) {
            CONSUMING.with(|queue| queue.set(self.0));
        }
    }

    let _restore = Restore(CONSUMING.with(|queue| queue.replace(ptr::from_ref(shared).addr())));
    work()
}

/// Whether no consumer can make room while the caller waits.
pub(super) fn is_futile<T>(shared: &Shared<T>) -> bool {
    CONSUMING.with(Cell::get) == ptr::from_ref(shared).addr() || shared.has_lost_its_consumer()
}
