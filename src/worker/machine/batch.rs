//! How a batch is filled.

use std::vec::Vec;

use super::timers::QueueId;

/// The queue that the worker was built on, and that its collectors feed.
pub(in crate::worker) const OWN_QUEUE: QueueId = 0;

/// The most that one batch may hold.
#[derive(Clone, Copy, Debug)]
pub(in crate::worker) struct BatchLimit {
    pub(in crate::worker) items: usize,
    pub(in crate::worker) bytes: usize,
}

/// An item, and its size in bytes. The size is zero if the queue has no byte budget.
pub(in crate::worker) type Weighed<T> = (T, usize);

/// The contents of a new batch.
pub(in crate::worker) struct Load<T> {
    pub(in crate::worker) items: Vec<T>,
    pub(in crate::worker) bytes: usize,
    /// The bytes of the largest item.
    pub(super) heaviest: usize,
}

impl<T> Load<T> {
    /// `buffer` is empty.
    pub(in crate::worker) fn new(buffer: Vec<T>) -> Self {
        Self {
            items: buffer,
            bytes: 0,
            heaviest: 0,
        }
    }

    /// Adds an item to a load that is not full, or gives it back if its bytes do not fit. An empty load
    /// takes an item of any size.
    pub(in crate::worker) fn add(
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

    pub(in crate::worker) fn is_full(&self, limit: BatchLimit) -> bool {
        self.items.len() >= limit.items || self.bytes >= limit.bytes
    }
}

/// What filling one load did to its queue.
#[derive(Clone, Copy)]
pub(in crate::worker) struct Cut {
    /// Items removed from the queue.
    pub(in crate::worker) taken: usize,
    /// Items that were stored as the cut began, and are still in the queue.
    pub(in crate::worker) left: usize,
    /// Whether the last item taken did not fit, and waits for the next batch.
    pub(in crate::worker) carrying: bool,
}

impl Cut {
    /// Whether every item that was waiting as the cut began is now in a batch.
    pub(super) fn got_everything(self) -> bool {
        self.left == 0 && !self.carrying
    }
}
