//! The linked queue.

use super::handle::Handle;
use super::options::Options;
use super::sealed::Private;
use crate::error::CapacityError;
use crate::raw::{Consumer, Kind};

/// A linked list of blocks with any number of consumers, bounded or not: clone the handle.
///
/// Its memory follows the items stored. A `try_*` call waits, yielding the processor, for a thread that is
/// linking a block, or writing an item that hides later ones.
///
/// ```
/// use permitq::{LinkedQueue, WorkQueue};
///
/// let mut queue = LinkedQueue::new(10_000_000); // Allocates nothing for them yet.
/// queue.try_put(|| "span").unwrap();
/// assert_eq!(queue.try_take(), Some("span"));
/// ```
pub struct LinkedQueue<T> {
    handle: Handle<T>,
}

super::macros::queue_type!(LinkedQueue, Kind::Linked);
super::macros::multi_consumer!(LinkedQueue);

impl<T> LinkedQueue<T> {
    /// Makes a queue with no bound but [`MAX_CAPACITY`](Self::MAX_CAPACITY), which is 2^42 - 1 places
    /// on a 64-bit target and 2^31 - 1 on a 32-bit one.
    ///
    /// ```
    /// use permitq::{LinkedQueue, WorkQueue};
    ///
    /// assert_eq!(LinkedQueue::<u8>::unbounded().capacity(), None);
    /// ```
    #[must_use]
    pub fn unbounded() -> Self {
        Self::unbounded_with_options(Options::new()).expect("only a zero byte budget is refused")
    }

    /// Like [`unbounded`](Self::unbounded), with statistics, or a byte budget as the only bound.
    ///
    /// ```
    /// use permitq::{LinkedQueue, Options, WorkQueue};
    ///
    /// let queue = LinkedQueue::unbounded_with_options(Options::new().byte_budget(4, Vec::len)).unwrap();
    /// assert!(queue.try_push(vec![0_u8; 3]).is_ok());
    /// assert!(queue.try_push(vec![0_u8; 3]).is_err());
    /// ```
    ///
    /// # Errors
    ///
    /// [`ZeroBudget`](CapacityError::ZeroBudget) or [`ZeroSampling`](CapacityError::ZeroSampling) for an
    /// option of zero.
    pub fn unbounded_with_options(options: Options<T>) -> Result<Self, CapacityError> {
        Ok(Self {
            handle: Handle::new(Consumer::new(Kind::Linked, None, options.into_meter()?)?),
        })
    }
}
