//! Waiting until a number of items are stored, without removing any.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::coop::cooperate;
use super::watcher::{Wake, Watcher};
use crate::raw::Shared;
use crate::sleep::block;
use crate::wake::Want;

/// The future of [`wait_async`](crate::WorkQueue::wait_async).
#[must_use = "futures do nothing unless polled"]
pub struct WaitFuture<'a, T> {
    shared: &'a Shared<T>,
    want: Want,
    watcher: Watcher,
}

impl<'a, T> WaitFuture<'a, T> {
    pub(crate) fn new(shared: &'a Shared<T>, want: Want) -> Self {
        Self {
            shared,
            want,
            watcher: Watcher::default(),
        }
    }

    pub(crate) fn block(mut self, timeout: Duration) -> Wake {
        block(timeout, |waker| {
            self.watcher.attempt(self.shared, self.want, waker)
        })
        .unwrap_or(Wake::TimedOut)
    }
}

impl<T> Future for WaitFuture<'_, T> {
    type Output = Wake;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self {
            shared,
            want,
            watcher,
        } = self.get_mut();
        cooperate(cx, |waker| watcher.poll(shared, *want, waker))
    }
}

impl<T> Drop for WaitFuture<'_, T> {
    fn drop(&mut self) {
        self.watcher.cancel(self.shared);
    }
}

impl<T> fmt::Debug for WaitFuture<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitFuture")
            .field("at_least", &self.want.items)
            .finish_non_exhaustive()
    }
}
