//! Sharing a thread with tokio's other tasks.

use std::task::{Context, Poll, Waker};

/// Runs `poll` unless the task has used up tokio's cooperative budget, and spends from that if it is
/// ready. Outside tokio, the budget is unlimited.
#[cfg(feature = "tokio")]
#[inline(always)]
pub(super) fn cooperate<R>(cx: &mut Context<'_>, poll: impl FnOnce(&Waker) -> Poll<R>) -> Poll<R> {
    let budget = std::task::ready!(tokio::task::coop::poll_proceed(cx));
    let result = poll(cx.waker());
    if result.is_ready() {
        budget.made_progress();
    }
    result
}

#[cfg(not(feature = "tokio"))]
#[inline(always)]
pub(super) fn cooperate<R>(cx: &mut Context<'_>, poll: impl FnOnce(&Waker) -> Poll<R>) -> Poll<R> {
    poll(cx.waker())
}
