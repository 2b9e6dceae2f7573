//! The single-consumer ring.

use super::sealed::Private;
use crate::raw::{Consumer, Kind};

/// A ring with one consumer: the fastest backing, and the one to start with.
///
/// Without statistics, its `try_*` and `process*` calls never allocate and never wait for another
/// thread. The ring is allocated up front: `capacity` rounded up to a power of two, at 8 bytes a slot
/// over the item, padding aside. [`Options`](crate::Options) add up to 16 more. Its pages are
/// [supplied on first use](crate::guide::backings#memory). The capacity is at most 2^24.
///
/// ```
/// use permitq::{MpscQueue, WorkQueue};
///
/// let mut queue = MpscQueue::new(1000);
/// queue.producer().try_put(|| "span").unwrap();
/// assert_eq!(queue.try_take(), Some("span"));
/// ```
///
/// The handle is not `Clone`, and consuming takes `&mut self`, so a second consumer does not compile:
///
/// ```compile_fail,E0599
/// let second = permitq::MpscQueue::<u8>::new(1).clone();
/// ```
pub struct MpscQueue<T> {
    consumer: Consumer<T>,
}

super::macros::queue_type!(MpscQueue, Kind::Mpsc);
