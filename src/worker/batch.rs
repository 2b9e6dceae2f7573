//! A batch, and the rule that says when it is full.

use std::vec::Vec;

/// The most that one batch may hold.
#[derive(Clone, Copy)]
pub(super) struct BatchLimit {
    pub(super) items: usize,
    pub(super) bytes: usize,
}

/// An item, and its size in bytes. The size is zero if the queue has no byte budget.
pub(super) type Weighed<T> = (T, usize);

pub(super) struct Batch<T> {
    /// The exporter may remove some.
    pub(super) items: Vec<T>,
    /// How many of the items that were cut have no verdict yet. Zero once the batch is settled.
    pub(super) count: usize,
    pub(super) bytes: usize,
}

impl<T> Batch<T> {
    pub(super) fn new() -> Self {
        Self {
            items: Vec::new(),
            count: 0,
            bytes: 0,
        }
    }

    /// Adds an item to a batch that is not full, or gives it back if its bytes do not fit. An empty
    /// batch takes an item of any size.
    pub(super) fn add(
        &mut self,
        (item, bytes): Weighed<T>,
        limit: BatchLimit,
    ) -> Option<Weighed<T>> {
        if self.count > 0 && bytes > limit.bytes - self.bytes {
            return Some((item, bytes));
        }
        self.items.push(item);
        self.count += 1;
        self.bytes += bytes;
        None
    }

    pub(super) fn is_full(&self, limit: BatchLimit) -> bool {
        self.count >= limit.items || self.bytes >= limit.bytes
    }

    /// Stops counting the items that the exporter has removed. Returns how many they were.
    pub(super) fn discount_removed(&mut self) -> usize {
        let removed = self.count.saturating_sub(self.items.len());
        self.count -= removed;
        removed
    }

    /// Stops counting every item. Returns how many they were.
    pub(super) fn discount_all(&mut self) -> usize {
        self.bytes = 0;
        std::mem::take(&mut self.count)
    }
}
