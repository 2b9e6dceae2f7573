//! Calling and dropping wakers, which are a caller's code.
//!
//! **Wakers never nest.** One that falls due while this thread is inside another is called when that one
//! returns. A waker may poll or drop its task on the spot, which wakes the next sleeper, and so on. That
//! chain is a loop here, so it takes no stack.
//!
//! A waker's panic is contained: it must not fail another's call, nor strand the other sleepers.

use core::cell::{Cell, RefCell};
use core::mem::{self, ManuallyDrop};
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::task::Waker;

use crate::sync::const_thread_local;

struct Deferred {
    is_deferring: Cell<bool>,
    has_wakers: Cell<bool>,
    /// It holds memory only while `is_deferring`. With no destructor, it works until the thread is gone.
    wakers: ManuallyDrop<RefCell<VecDeque<Waker>>>,
}

const_thread_local! {
    static DEFERRED: Deferred = Deferred {
        is_deferring: Cell::new(false),
        has_wakers: Cell::new(false),
        wakers: ManuallyDrop::new(RefCell::new(VecDeque::new())),
    };
}

/// Returns `false` if the waker was called and panicked.
#[inline(always)]
pub(crate) fn wake(waker: Waker) -> bool {
    if DEFERRED.with(|deferred| deferred.is_deferring.get()) {
        defer(waker);
        return true;
    }
    defer_wakes(|| contain(|| waker.wake())).0
}

#[cold]
fn defer(waker: Waker) {
    DEFERRED.with(|deferred| {
        deferred.has_wakers.set(true);
        deferred.wakers.borrow_mut().push_back(waker);
    });
}

/// Runs `work`, and only then calls the wakers that fell due during it. Also returns `false` if one of
/// those panicked.
#[inline(always)]
pub(crate) fn defer_wakes<R>(work: impl FnOnce() -> R) -> (R, bool) {
    struct Outermost<'a>(&'a mut bool);

    impl Drop for Outermost<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            if DEFERRED.with(|deferred| deferred.has_wakers.get()) {
                *self.0 = wake_deferred();
            }
            DEFERRED.with(|deferred| deferred.is_deferring.set(false));
        }
    }

    let mut all_ran = true;
    let was_deferring = DEFERRED.with(|deferred| deferred.is_deferring.replace(true));
    let outermost = (!was_deferring).then(|| Outermost(&mut all_ran));
    let result = work();
    drop(outermost);
    (result, all_ran)
}

/// Calls the wakers that have been put off, as a thread also does before it sleeps. Returns whether none
/// panicked.
#[cold]
pub(super) fn wake_deferred() -> bool {
    let mut all_ran = true;
    while let Some(waker) = DEFERRED.with(|deferred| deferred.wakers.borrow_mut().pop_front()) {
        all_ran &= contain(|| waker.wake());
    }
    DEFERRED.with(|deferred| (deferred.wakers.take(), deferred.has_wakers.take()));
    all_ran
}

#[inline]
pub(crate) fn drop_contained(waker: Option<Waker>) {
    contain(|| drop(waker));
}

#[inline]
fn contain(call: impl FnOnce()) -> bool {
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(call)) else {
        return true;
    };
    // Dropping the payload runs the waker's code again.
    mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(payload))));
    false
}
