//! The multi-consumer ring.

use super::handle::Handle;
use super::sealed::Private;
use crate::raw::{Consumer, Kind};

/// A ring with any number of consumers: clone the handle.
///
/// Its memory and capacity are as for [`MpscQueue`](crate::MpscQueue). A store waits, yielding the
/// processor, if a consumer is still moving the slot's last item out. A take does not wait for a
/// store in flight, so [an item can be hidden](crate::guide::promises#an-item-can-be-hidden).
///
/// ```
/// use permitq::{MpmcQueue, WorkQueue};
///
/// let mut first = MpmcQueue::new(1000);
/// let mut second = first.clone();
/// assert_eq!(first.try_push_batch([1, 2]).admitted, 2);
/// assert_eq!((second.try_take(), first.try_take()), (Some(1), Some(2)));
/// ```
pub struct MpmcQueue<T> {
    handle: Handle<T>,
}

super::macros::queue_type!(MpmcQueue, Kind::Mpmc);
super::macros::multi_consumer!(MpmcQueue);
