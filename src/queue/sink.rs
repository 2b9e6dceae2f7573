//! A sender as a `Sink`.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_sink::Sink;

use super::sealed::{Admits, Private};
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

/// The sink of [`into_sink`](Sender::into_sink). It keeps no item, so a flush waits for nothing, and only gives up
/// any place or turn. Closing it does that too, and drops this sender only. A clone is another sender.
///
/// A flush or a close is [`Closed`](Refused::Closed) if the consumer has gone, and an item that this sink was given
/// may have gone with it.
///
/// `poll_ready` waits for a place. An adapter that calls it with nothing to send, as `buffer` does before each flush
/// and close, waits for one too, and gives it straight back.
#[must_use = "sinks do nothing unless polled"]
pub struct PutSink<T> {
    place: Option<OwnedReservation<T>>,
    waiting: Option<ReserveOwnedFuture<T>>,
    has_sent: bool,
    has_failed: bool,
    /// `None` once the sink is closed.
    sender: Option<Sender<T>>,
}

impl<T> PutSink<T> {
    fn new(sender: Option<Sender<T>>) -> Self {
        Self {
            place: None,
            waiting: None,
            has_sent: false,
            has_failed: false,
            sender,
        }
    }

    /// Takes a place for [`send_item`](Self::send_item), unless it has one: a tower service's `poll_ready`.
    ///
    /// From a `Pending` until the item is sent, the sink has a turn or a place, as a
    /// [woken future](crate::guide::waiting#turns) does. Go on to send, or call
    /// [`abort_send`](Self::abort_send), also after a `send` that was cancelled.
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
    /// [`Closed`](Refused::Closed) if the consumer has gone. With no place, it is a [`try_push`](Sender::try_push).
    pub fn send_item(&mut self, item: T) -> Result<(), Rejected<T>> {
        self.waiting = None;
        let result = match (self.place.take(), &self.sender) {
            (Some(place), Some(sender)) if !sender.permitq_shared(Private).is_cleared() => {
                place.fill(item);
                Ok(())
            }
            (_, Some(sender)) => sender.try_push(item),
            (_, None) => Err(Rejected::new(item, Refused::Closed)),
        };
        self.has_sent |= result.is_ok();
        result
    }

    /// Gives up the place or the turn that [`poll_reserve`](Self::poll_reserve) took. Returns whether it had either.
    ///
    /// ```
    /// let (tx, _rx) = permitq::channel::<u8>(1);
    /// let mut sink = tx.clone().into_sink();
    /// futures::executor::block_on(std::future::poll_fn(|cx| sink.poll_reserve(cx))).unwrap();
    /// assert!(sink.abort_send());
    /// assert!(tx.try_push(7).is_ok());
    /// ```
    pub fn abort_send(&mut self) -> bool {
        self.waiting.take().is_some() | self.place.take().is_some()
    }

    /// Whether the sink or its queue is closed.
    ///
    /// ```
    /// let (tx, rx) = permitq::channel::<u8>(1);
    /// let sink = tx.into_sink();
    /// assert!(!sink.is_closed());
    /// drop(rx);
    /// assert!(sink.is_closed());
    /// ```
    pub fn is_closed(&self) -> bool {
        self.sender.as_ref().is_none_or(Sender::is_closed)
    }

    fn finish(&mut self) -> Result<(), Refused> {
        self.abort_send();
        let has_lost = |sender: &Sender<T>| sender.permitq_shared(Private).has_lost_items();
        match self.has_failed || self.has_sent && self.sender.as_ref().is_some_and(has_lost) {
            true => Err(Refused::Closed),
            false => Ok(()),
        }
    }
}

impl<T> Sink<T> for PutSink<T> {
    type Error = Refused;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Refused>> {
        self.get_mut().poll_reserve(cx)
    }

    fn start_send(self: Pin<&mut Self>, item: T) -> Result<(), Refused> {
        let sink = self.get_mut();
        let result = sink.send_item(item).map_err(Refused::from);
        sink.has_failed |= result == Err(Refused::Closed);
        result
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Refused>> {
        Poll::Ready(self.get_mut().finish())
    }

    fn poll_close(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Refused>> {
        let result = self.finish();
        *self = Self::new(None);
        Poll::Ready(result)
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
