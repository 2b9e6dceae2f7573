//! Waiting for the queue to close.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::coop::cooperate;
use crate::meter::either;
use crate::raw::Shared;
use crate::sleep::Ticket;
use crate::wake::{Waitable, closers};

/// The future of [`closed_async`](crate::WorkQueue::closed_async).
#[must_use = "futures do nothing unless polled"]
pub struct ClosedFuture<'a, T> {
    shared: &'a Shared<T>,
    ticket: Option<Ticket>,
}

impl<'a, T> ClosedFuture<'a, T> {
    pub(crate) fn new(shared: &'a Shared<T>) -> Self {
        Self {
            shared,
            ticket: None,
        }
    }
}

impl<T> Future for ClosedFuture<'_, T> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { shared, ticket } = self.get_mut();
        cooperate(cx, |waker| {
            if !shared.is_closed() {
                *ticket = Some(
                    either!(shared.engine(), engine => closers::sleep(engine, *ticket, waker)),
                );
            }
            // A close that came just before joining has woken nobody, so look again.
            if shared.is_closed() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
    }
}

impl<T> Drop for ClosedFuture<'_, T> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            either!(self.shared.engine(), engine => closers::leave(engine.sleepers(), ticket));
        }
    }
}

super::opaque_debug!(ClosedFuture<'_, T>);
