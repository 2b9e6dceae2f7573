//! Calling and dropping wakers, which are a caller's code.
//!
//! One task's broken waker must not fail another's call, nor strand the other sleepers.

use std::panic::{self, AssertUnwindSafe};
use std::task::Waker;

/// Returns whether the waker ran without a panic.
#[inline]
pub(crate) fn wake_contained(waker: Waker) -> bool {
    super::defer::postpone(waker).is_none_or(|waker| contain(|| waker.wake()))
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
    core::mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(payload))));
    false
}
