//! A queue's items as a `Stream`.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};

use super::handle::Handle;
use super::sealed::{Admits, Consumes, Private};
use super::work_queue::WorkQueue;
use crate::meter::either;
use crate::raw::Shared;
use crate::sync::Arc;
use crate::wake::Waitable;

/// The stream of [`into_stream`](WorkQueue::into_stream). It ends when the queue is finished.
#[must_use = "streams do nothing unless polled"]
pub struct TakeStream<T> {
    queue: AnyQueue<T>,
    has_ended: bool,
}

impl<T> TakeStream<T> {
    pub(super) fn new(handle: Handle<T>) -> Self {
        Self {
            queue: AnyQueue(handle),
            has_ended: false,
        }
    }

    /// The stream's queue, to close it or make a sender for example.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let stream = MpscQueue::<u8>::new(8).into_stream();
    /// stream.get_ref().close();
    /// assert_eq!(futures::executor::block_on_stream(stream).count(), 0);
    /// ```
    pub fn get_ref(&self) -> &(impl WorkQueue<T> + use<T>) {
        &self.queue
    }

    /// The same, for the calls that remove items.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let mut stream = MpscQueue::new(8).into_stream();
    /// stream.get_ref().try_push(7).unwrap();
    /// assert_eq!(stream.get_mut().try_take(), Some(7));
    /// ```
    pub fn get_mut(&mut self) -> &mut (impl WorkQueue<T> + use<T>) {
        &mut self.queue
    }
}

impl<T> Stream for TakeStream<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let item = ready!(self.queue.poll_take(cx));
        self.has_ended = item.is_none();
        Poll::Ready(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let shared = self.queue.permitq_shared(Private);
        either!(shared.engine(), engine => match engine.is_multi_consumer() {
            // Another consumer may take every item, or put more back.
            true => (0, shared.is_finished().then_some(0)),
            false => (engine.stored(), shared.is_closed().then(|| shared.in_use())),
        })
    }
}

impl<T> FusedStream for TakeStream<T> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl<T> fmt::Debug for TakeStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.queue.permitq_shared(Private).describe("TakeStream", f)
    }
}

/// A queue whose backing is not in its type.
struct AnyQueue<T>(Handle<T>);

impl<T> WorkQueue<T> for AnyQueue<T> {}

impl<T> Admits<T> for AnyQueue<T> {
    fn permitq_shared(&self, _: Private) -> &Arc<Shared<T>> {
        self.0.consumer.shared()
    }
}

impl<T> Consumes<T> for AnyQueue<T> {
    fn permitq_handle(&mut self, _: Private) -> &mut Handle<T> {
        &mut self.0
    }

    fn permitq_into_handle(self, _: Private) -> Handle<T> {
        self.0
    }
}
