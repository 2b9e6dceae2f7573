//! Running the worker's futures as one task.

use std::boxed::Box;
use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::vec::Vec;

use super::queue::CloseOnDrop;

/// Futures that run side by side. Each wake-up polls them all, which suits the few that a worker has.
pub(super) struct Group<F>(Vec<Pin<Box<F>>>);

impl<F: Future<Output = ()>> Group<F> {
    pub(super) fn new(futures: impl IntoIterator<Item = F>) -> Self {
        Self(futures.into_iter().map(Box::pin).collect())
    }
}

impl<F: Future<Output = ()>> Future for Group<F> {
    type Output = ();

    /// It stays ready once every future has ended.
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0
            .retain_mut(|future| future.as_mut().poll(cx).is_pending());
        if self.0.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

/// The whole worker as one future, which ends when its collectors and its lanes have.
pub(super) struct WorkerTask<T, C, L> {
    /// First, so that an exporter that puts as it is dropped is refused, instead of waiting for ever.
    pub(super) _queue: CloseOnDrop<T>,
    pub(super) collectors: Group<C>,
    pub(super) lanes: Group<L>,
}

impl<T, C: Future<Output = ()>, L: Future<Output = ()>> Future for WorkerTask<T, C, L> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let collectors = Pin::new(&mut self.collectors).poll(cx);
        ready!(Pin::new(&mut self.lanes).poll(cx));
        collectors
    }
}

/// Lets the executor run something else.
pub(super) async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| {
        if mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
