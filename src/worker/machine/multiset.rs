//! Counts of numbers, with the least at hand.

use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Multiset(BTreeMap<u64, usize>);

impl Multiset {
    pub(super) fn insert(&mut self, number: u64, count: usize) {
        if count > 0 {
            *self.0.entry(number).or_default() += count;
        }
    }

    pub(super) fn remove(&mut self, number: u64, count: usize) {
        let Some(held) = self.0.get_mut(&number) else {
            return debug_assert_eq!(count, 0);
        };
        *held -= count;
        if *held == 0 {
            self.0.remove(&number);
        }
    }

    pub(super) fn least(&self) -> Option<u64> {
        self.0.first_key_value().map(|(&number, _)| number)
    }

    /// Removes every number below `end`. Returns how many they were.
    pub(super) fn remove_below(&mut self, end: u64) -> usize {
        let mut removed = 0;
        while let Some(least) = self.0.first_entry().filter(|least| *least.key() < end) {
            removed += least.remove();
        }
        removed
    }
}
