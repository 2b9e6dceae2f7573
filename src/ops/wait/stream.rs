//! A queue's items as a `Stream`.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::coop::cooperate;
use super::take::TakeWaiter;
use crate::raw::Consumer;

/// The stream of [`into_stream`](crate::WorkQueue::into_stream). It ends when the queue is finished.
#[must_use = "streams do nothing unless polled"]
pub struct TakeStream<T> {
    consumer: Consumer<T>,
    waiter: TakeWaiter,
}

impl<T> TakeStream<T> {
    pub(crate) fn new(consumer: Consumer<T>) -> Self {
        // A stream is not told when a `next()` is cancelled, so it could not pass on a wake-up that was
        // meant for it alone.
        let waiter = TakeWaiter::new(false);
        Self { consumer, waiter }
    }
}

impl<T> Stream for TakeStream<T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let Self { consumer, waiter } = self.get_mut();
        cooperate(cx, |waker| waiter.poll(consumer, waker))
    }
}

impl<T> Drop for TakeStream<T> {
    fn drop(&mut self) {
        self.waiter.cancel(self.consumer.shared());
    }
}

impl<T> fmt::Debug for TakeStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.consumer.shared().describe("TakeStream", f)
    }
}
