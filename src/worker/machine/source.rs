//! What the machine asks of a queue, and how a batch is filled.

use std::vec::Vec;

/// The consuming end of a queue. Its calls run none of the user's code.
pub(crate) trait Source {
    type Item;

    /// Whether enough is stored to fill `wanted`, or as much as ever can be. If not, the source has the machine
    /// [signalled](super::Machine::handle_signal) when there may be.
    fn look(&mut self, wanted: BatchLimit) -> Backlog;

    /// Moves one batch out of the queue, into `load`, which is empty.
    fn cut(&mut self, load: &mut Load<Self::Item>, limit: BatchLimit) -> Cut;

    /// How many items are stored or in flight.
    fn stored(&self) -> usize;

    fn byte_budget(&self) -> usize;

    /// Retires the queue's key, if it is empty and has no producer. The last producer to go signals.
    fn try_retire(&mut self) -> bool;

    fn close(&mut self);
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Backlog {
    Enough,
    TooFew,
    Empty,
    /// There will never be another item.
    Finished,
}

/// The most that one batch may hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchLimit {
    pub(crate) items: usize,
    pub(crate) bytes: usize,
}

impl BatchLimit {
    pub(super) const ONE_ITEM: Self = Self {
        items: 1,
        bytes: usize::MAX,
    };
}

/// An item, and its size in bytes. The size is zero if the queue has no byte budget.
pub(crate) type Weighed<T> = (T, usize);

/// The contents of a new batch.
pub(crate) struct Load<T> {
    pub(crate) items: Vec<T>,
    pub(crate) bytes: usize,
    /// The bytes of the largest item.
    pub(super) heaviest: usize,
}

impl<T> Load<T> {
    /// `buffer` is empty.
    pub(crate) fn new(buffer: Vec<T>) -> Self {
        Self {
            items: buffer,
            bytes: 0,
            heaviest: 0,
        }
    }

    /// Adds an item to a load that is not full, or gives it back if its bytes do not fit. An empty load
    /// takes an item of any size.
    pub(crate) fn add(
        &mut self,
        (item, bytes): Weighed<T>,
        limit: BatchLimit,
    ) -> Option<Weighed<T>> {
        if !self.items.is_empty() && bytes > limit.bytes - self.bytes {
            return Some((item, bytes));
        }
        self.items.push(item);
        self.bytes += bytes;
        self.heaviest = self.heaviest.max(bytes);
        None
    }

    pub(crate) fn is_full(&self, limit: BatchLimit) -> bool {
        self.items.len() >= limit.items || self.bytes >= limit.bytes
    }
}

/// What filling one load did to its queue.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    /// Items removed from the queue.
    pub(crate) taken: usize,
    /// Items that were stored as the cut began, and are still in the queue.
    pub(crate) left: usize,
    /// Whether the last item taken did not fit, and waits for the next batch.
    pub(crate) carrying: bool,
}

impl Cut {
    /// Whether every item that was waiting as the cut began is now in a batch.
    pub(crate) fn got_everything(self) -> bool {
        self.left == 0 && !self.carrying
    }
}
