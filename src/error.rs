//! Why a queue could not be made, would not admit, or gave no item.

use core::fmt;

/// Why admission was refused. The closure never ran and the source was not advanced.
///
/// ```
/// use permitq::{MpscQueue, Refused, WorkQueue};
///
/// let queue = MpscQueue::new(1);
/// assert_eq!(queue.try_put(|| 1), Ok(()));
/// assert_eq!(queue.try_put(|| 2), Err(Refused::Full));
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Refused {
    /// Too few places, or bytes of the budget, were free, apart from any that are kept for a waiting
    /// producer. Trying again later may work.
    #[error("the queue is full")]
    Full,
    /// The queue is closed, and will never admit again.
    #[error("the queue is closed")]
    Closed,
    /// The request is for more than the whole capacity or byte budget, so it can never fit.
    #[error("the request is larger than the queue's whole capacity or byte budget")]
    TooLarge,
}

/// An item that was already built when the queue refused it.
///
/// It is an error for any `T`, so its `Debug` form leaves the item out. Where an error must be
/// `Sync` and `T` is not, pass on its [`reason`](Self::reason).
#[derive(Clone, Eq, PartialEq, thiserror::Error)]
#[error("{reason}")]
pub struct Rejected<T> {
    item: T,
    reason: Refused,
}

impl<T> Rejected<T> {
    #[inline]
    pub(crate) fn new(item: T, reason: Refused) -> Self {
        Self { item, reason }
    }

    /// Why the item was refused.
    ///
    /// ```
    /// # use permitq::{MpscQueue, Refused, WorkQueue};
    /// let queue = MpscQueue::new(1);
    /// queue.close();
    /// assert_eq!(queue.try_push("late").unwrap_err().reason(), Refused::Closed);
    /// ```
    pub fn reason(&self) -> Refused {
        self.reason
    }

    /// The item that was refused.
    ///
    /// ```
    /// let (tx, _) = permitq::channel(1);
    /// assert_eq!(tx.try_push("late").unwrap_err().item(), &"late");
    /// ```
    pub fn item(&self) -> &T {
        &self.item
    }

    /// Gives the item back.
    ///
    /// ```
    /// # use permitq::{MpscQueue, WorkQueue};
    /// let queue = MpscQueue::new(1);
    /// queue.close();
    /// assert_eq!(queue.try_push("late").unwrap_err().into_inner(), "late");
    /// ```
    pub fn into_inner(self) -> T {
        self.item
    }
}

impl<T> From<Rejected<T>> for Refused {
    /// Drops the item.
    fn from(rejected: Rejected<T>) -> Self {
        rejected.reason
    }
}

impl<T> fmt::Debug for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected")
            .field("reason", &self.reason)
            .finish_non_exhaustive()
    }
}

/// Why [`try_recv`](crate::WorkQueue::try_recv), which has an example, or `recv_timeout` gave no item.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, thiserror::Error)]
pub enum TakeError {
    /// There is none now, or none came in time. One may come later.
    #[error("the queue is empty")]
    Empty,
    /// The queue is closed and every place is back, so none can ever come.
    #[error("the queue is closed and empty")]
    Finished,
}

/// Why a queue could not be made.
///
/// ```
/// use permitq::{CapacityError, MpscQueue};
///
/// assert_eq!(MpscQueue::<u8>::try_new(0).unwrap_err(), CapacityError::Zero);
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CapacityError {
    /// The capacity was zero.
    #[error("the capacity must be at least 1, not zero")]
    Zero,
    /// The capacity was above the backing's `MAX_CAPACITY`.
    #[error("a capacity of {requested} is above the maximum of {max}")]
    #[non_exhaustive]
    TooLarge {
        /// The capacity asked for.
        requested: usize,
        /// The most that the backing allows.
        max: usize,
    },
    /// The ring's memory could not be allocated.
    #[error("could not allocate a ring with a capacity of {requested}")]
    #[non_exhaustive]
    AllocationFailed {
        /// The capacity asked for.
        requested: usize,
    },
    /// The byte budget was zero.
    #[error("the byte budget must be at least 1, not zero")]
    ZeroBudget,
    /// Statistics were to time one item in zero.
    #[error("cannot time one item in zero: use 1 to time every item")]
    ZeroSampling,
}
