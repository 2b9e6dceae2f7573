//! A sender as a `Sink`.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_sink::Sink;

use super::sender::Sender;
use crate::error::{Refused, Rejected};
use crate::ops::reserve::OwnedReservation;
use crate::ops::wait::ReserveOwnedFuture;

impl<T> Sender<T> {
    /// Turns this sender into a `Sink`, which takes its place in `poll_ready`.
    ///
    /// ```
    /// use futures::{SinkExt, executor::block_on};
    ///
    /// let (tx, rx) = permitq::channel(8);
    /// let mut sink = tx.into_sink();
    /// block_on(sink.send(7)).unwrap();
    /// block_on(sink.close()).unwrap();
    /// assert_eq!(Vec::from_iter(rx), [7]);
    /// ```
    pub fn into_sink(self) -> PutSink<T> {
        PutSink::new(Some(self))
    }
}

/// The sink of [`into_sink`](Sender::into_sink). Closing it gives back any place, and drops this sender only.
/// A flush waits for nothing. A clone is another sender, with no place.
#[must_use = "sinks do nothing unless polled"]
pub struct PutSink<T> {
    place: Option<OwnedReservation<T>>,
    waiting: Option<ReserveOwnedFuture<T>>,
    /// `None` once the sink is closed.
    sender: Option<Sender<T>>,
}

impl<T> PutSink<T> {
    fn new(sender: Option<Sender<T>>) -> Self {
        Self {
            place: None,
            waiting: None,
            sender,
        }
    }

    /// Takes a place for [`send_item`](Self::send_item), unless it has one: a tower service's `poll_ready`.
    ///
    /// From a `Pending` until the item is sent, the sink has a turn or a place, as a
    /// [woken future](crate::guide::waiting#turns) does. Go on to send, or close or drop it.
    ///
    /// ```
    /// # use permitq::WorkQueue;
    /// let (tx, mut rx) = permitq::channel(1);
    /// let mut sink = tx.into_sink();
    /// futures::executor::block_on(std::future::poll_fn(|cx| sink.poll_reserve(cx))).unwrap();
    /// sink.send_item("request").unwrap();
    /// assert_eq!(rx.try_recv(), Ok("request"));
    /// ```
    ///
    /// # Errors
    ///
    /// [`Closed`](Refused::Closed) if the queue or the sink is. Any place then goes back.
    pub fn poll_reserve(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Refused>> {
        let sender = self.sender.as_ref().ok_or(Refused::Closed)?;
        self.place.take_if(|_| sender.is_closed());
        if self.place.is_none() {
            let waiting = self
                .waiting
                .get_or_insert_with(|| sender.reserve_owned_async());
            let place = ready!(Pin::new(waiting).poll(cx));
            self.waiting = None;
            self.place = Some(place?);
        }
        Poll::Ready(Ok(()))
    }

    /// Fills the place that [`poll_reserve`](Self::poll_reserve) took, which has an example.
    ///
    /// # Errors
    ///
    /// Only if it has no place: it is then a [`try_push`](Sender::try_push).
    pub fn send_item(&mut self, item: T) -> Result<(), Rejected<T>> {
        self.waiting = None;
        match (self.place.take(), &self.sender) {
            (Some(place), _) => place.fill(item),
            (None, Some(sender)) => sender.try_push(item)?,
            (None, None) => return Err(Rejected::new(item, Refused::Closed)),
        }
        Ok(())
    }
}

impl<T> Sink<T> for PutSink<T> {
    type Error = Refused;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Refused>> {
        self.get_mut().poll_reserve(cx)
    }

    fn start_send(self: Pin<&mut Self>, item: T) -> Result<(), Refused> {
        Ok(self.get_mut().send_item(item)?)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Refused>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Refused>> {
        *self = Self::new(None);
        Poll::Ready(Ok(()))
    }
}

impl<T> Clone for PutSink<T> {
    fn clone(&self) -> Self {
        Self::new(self.sender.clone())
    }
}

impl<T> fmt::Debug for PutSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PutSink").field(&self.sender).finish()
    }
}
