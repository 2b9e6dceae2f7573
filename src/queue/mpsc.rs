//! The single-consumer ring.

use super::handle::Handle;
use super::sealed::Private;
use super::sender::Sender;
use super::work_queue::WorkQueue;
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
    handle: Handle<T>,
}

super::macros::queue_type!(MpscQueue, Kind::Mpsc);

/// Makes an [`MpscQueue`] and its first [`Sender`]. Clone the sender for each thread: dropping the last one
/// closes the queue. [Moving to permitq](crate::guide::migrating) has each of a channel's calls.
///
/// ```
/// let (tx, rx) = permitq::channel(16);
/// for item in 1..=3 {
///     let tx = tx.clone();
///     std::thread::spawn(move || tx.push(item));
/// }
/// drop(tx);
/// assert_eq!(rx.into_iter().sum::<u32>(), 6);
/// ```
///
/// # Panics
///
/// Where [`MpscQueue::new`] does, as for a capacity of zero.
#[must_use]
#[track_caller]
pub fn channel<T>(capacity: usize) -> (Sender<T>, MpscQueue<T>) {
    let queue = MpscQueue::new(capacity);
    (queue.sender(), queue)
}
