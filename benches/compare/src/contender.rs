//! The calls that the jobs make. A provided method is what a queue does for want of a better call.

use std::ops::Range;

use crate::item::Item;
pub use crate::job::DRAIN;
use crate::job::Shape;

/// The calls that do not wait.
///
/// `scratch` is an empty vector that the job keeps between calls, for the queues whose batch calls
/// need one.
pub trait Contender<T: Item = u64>: 'static {
    /// Whether `drain` itself pauses when it catches up with a producer.
    const DRAIN_PAUSES: bool = false;
    type Tx: Clone + Send + 'static;
    type Rx: Send + 'static;

    fn open(shape: Shape) -> (Self::Tx, Self::Rx);
    fn push(tx: &Self::Tx, item: T) -> bool;
    fn take(rx: &mut Self::Rx) -> Option<T>;

    /// A queue that cannot reserve has to build first.
    #[inline(always)]
    fn put(tx: &Self::Tx, build: impl FnOnce() -> T) -> bool {
        Self::push(tx, build())
    }

    /// Admits a prefix of `numbers`, and returns its length.
    #[inline(always)]
    fn push_batch(tx: &Self::Tx, _scratch: &mut Vec<T>, numbers: Range<u64>) -> usize {
        numbers
            .take_while(|&number| Self::push(tx, T::build(number)))
            .count()
    }

    /// A queue that hands over everything under one lock may ignore `limit`, to its advantage.
    #[inline(always)]
    fn drain(rx: &mut Self::Rx, _scratch: &mut Vec<T>, limit: usize, each: impl FnMut(T)) -> usize {
        std::iter::from_fn(|| Self::take(rx))
            .take(limit)
            .map(each)
            .count()
    }
}

/// The calls that put a thread to sleep.
pub trait Blocking<T: Item = u64>: Contender<T> {
    fn send(tx: &Self::Tx, item: T);
    fn receive(rx: &mut Self::Rx) -> T;

    /// Builds only once there is room. A peer sends a built item, to its advantage.
    #[inline(always)]
    fn send_with(tx: &Self::Tx, build: impl FnOnce() -> T) {
        Self::send(tx, build());
    }

    /// Sleeps until there are items, ideally `wanted` of them, and drains.
    #[inline(always)]
    fn receive_many(
        rx: &mut Self::Rx,
        scratch: &mut Vec<T>,
        _wanted: usize,
        mut each: impl FnMut(T),
    ) {
        each(Self::receive(rx));
        Self::drain(rx, scratch, DRAIN - 1, each);
    }
}

/// [`Blocking`]'s calls, for a task.
pub trait Async<T: Item = u64>: Contender<T, Tx: Sync> {
    fn send(tx: &Self::Tx, item: T) -> impl Future<Output = ()> + Send;
    fn receive(rx: &mut Self::Rx) -> impl Future<Output = T> + Send;

    #[inline(always)]
    fn send_with(
        tx: &Self::Tx,
        build: impl FnOnce() -> T + Send,
    ) -> impl Future<Output = ()> + Send {
        Self::send(tx, build())
    }

    #[inline(always)]
    fn receive_many(
        rx: &mut Self::Rx,
        scratch: &mut Vec<T>,
        _wanted: usize,
        mut each: impl FnMut(T) + Send,
    ) -> impl Future<Output = ()> + Send {
        async move {
            each(Self::receive(rx).await);
            Self::drain(rx, scratch, DRAIN - 1, each);
        }
    }
}
