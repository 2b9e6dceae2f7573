//! Telling a caller what became of its own item.

use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::verdict::{Delivery, VerdictCell};
use crate::sleep::{Ticket, block};

/// An item with a [`Receipt`], for a worker that was built with [`.receipts()`](crate::WorkerBuilder::receipts).
/// **Without that setting, every receipt says [`Lost`](Delivery::Lost).**
///
/// It derefs to the item, and goes into a queue by any call. Dropped outside such a worker, by a refusal or an
/// eviction for example, it is `Lost` too.
///
/// ```
/// use permitq::{Batch, BatchWorker, Delivery, MpscQueue, Tracked};
/// use std::time::Duration;
///
/// let worker = BatchWorker::builder(MpscQueue::new(2048))
///     .receipts()
///     .spawn(|rows: &mut Batch<Tracked<String>>| {
///         rows.iter().for_each(|row| println!("{}", row.as_str()));
///         Ok::<_, ()>(())
///     })?;
///
/// let producer = worker.producer();
/// let place = producer.try_reserve()?;
/// let (row, receipt) = Tracked::new("order 7".to_owned());
/// place.fill(row);
/// assert_eq!(receipt.wait(Duration::from_secs(5)), Some(Delivery::Exported));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Tracked<T> {
    item: T,
    guard: DropGuard,
}

/// The item's half of a receipt.
struct DropGuard(Arc<VerdictCell>);

impl Drop for DropGuard {
    fn drop(&mut self) {
        self.0.settle_dropped();
    }
}

impl<T> Tracked<T> {
    /// Pairs `item` with a receipt, in one allocation.
    ///
    /// ```
    /// # use permitq::{Delivery, Tracked};
    /// let (row, receipt) = Tracked::new(7);
    /// assert_eq!(*row, 7);
    /// drop(row);
    /// assert_eq!(futures::executor::block_on(receipt), Delivery::Lost);
    /// ```
    pub fn new(item: T) -> (Self, Receipt) {
        let cell = VerdictCell::new();
        let guard = DropGuard(Arc::clone(&cell));
        (Self { item, guard }, Receipt { cell, ticket: None })
    }

    /// Gives up the tracking, as a drop does. If the item came from `on_failure` or
    /// [`take_without_retry`](crate::Batch::take_without_retry), the receipt still gets that call's verdict.
    ///
    /// ```
    /// let (row, _receipt) = permitq::Tracked::new(7);
    /// assert_eq!(row.into_inner(), 7);
    /// ```
    pub fn into_inner(self) -> T {
        self.item
    }

    pub(super) fn verdict(&self) -> &Arc<VerdictCell> {
        &self.guard.0
    }
}

impl<T> Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl<T: fmt::Debug> fmt::Debug for Tracked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracked").field(&self.item).finish()
    }
}

/// Gives the [`Delivery`] of one [`Tracked`] item: await it, or [`wait`](Self::wait). Dropping it cancels
/// nothing. One that a forked child has inherited unsettled is `Lost` there.
pub struct Receipt {
    cell: Arc<VerdictCell>,
    ticket: Option<Ticket>,
}

impl Receipt {
    /// Blocks until the item has its verdict. `None` if `timeout` passes first; it may be called again.
    ///
    /// ```
    /// # use permitq::Tracked;
    /// let (_still_here, receipt) = Tracked::new(7);
    /// assert_eq!(receipt.wait(std::time::Duration::ZERO), None);
    /// ```
    pub fn wait(&self, timeout: Duration) -> Option<Delivery> {
        let cell = Arc::clone(&self.cell);
        let mut waiter = Self { cell, ticket: None };
        block(timeout, |waker| self.cell.poll(&mut waiter.ticket, waker))
    }
}

impl Future for Receipt {
    type Output = Delivery;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Delivery> {
        let Self { cell, ticket } = self.get_mut();
        cell.poll(ticket, Some(cx.waker()))
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.cell.leave(self.ticket);
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receipt")
            .field(&self.cell.verdict())
            .finish()
    }
}
