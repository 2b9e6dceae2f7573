//! Putting off wake-ups, so that no waker runs under a lock.

use core::cell::RefCell;
use core::mem::ManuallyDrop;
use std::task::Waker;
use std::vec::Vec;

use super::waker::wake_contained;
use crate::sync::thread_local;

thread_local! {
    /// `Some` while wake-ups are put off. With no destructor, it can be used until the thread is gone.
    #[allow(clippy::missing_const_for_thread_local)] // Loom's macro has no `const` form.
    static DEFERRED: ManuallyDrop<RefCell<Option<Vec<Waker>>>> = ManuallyDrop::new(RefCell::new(None));
}

/// Runs `work`, and only then calls the wakers that fell due during it.
pub(crate) fn defer_wakes<R>(work: impl FnOnce() -> R) -> R {
    struct WakeAll(Option<Vec<Waker>>);

    impl Drop for WakeAll {
        fn drop(&mut self) {
            let due = DEFERRED.with(|deferred| deferred.replace(self.0.take()));
            for waker in due.into_iter().flatten() {
                wake_contained(waker);
            }
        }
    }

    let _wake_all = WakeAll(DEFERRED.with(|deferred| deferred.replace(Some(Vec::new()))));
    work()
}

/// Keeps `waker` for later, or gives it back if wake-ups are not being put off.
#[inline]
pub(super) fn postpone(waker: Waker) -> Option<Waker> {
    DEFERRED.with(|deferred| match &mut *deferred.borrow_mut() {
        Some(due) => {
            due.push(waker);
            None
        }
        None => Some(waker),
    })
}
