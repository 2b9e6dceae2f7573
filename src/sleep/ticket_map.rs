//! A map in the order of its tickets.

use std::collections::BTreeMap;
use std::mem;
use std::vec::Vec;

/// A waiter's turn. Tickets ascend, and none is given out twice.
pub(crate) type Ticket = u64;

/// The most entries that are kept in a vector.
const FEW: usize = 16;

/// Only inserting can allocate, and memory follows the number of entries.
///
/// Nearly always there are few, for which a vector takes half the time of a tree.
pub(crate) struct TicketMap<V> {
    /// The lowest tickets, lowest last.
    few: Vec<(Ticket, V)>,
    rest: BTreeMap<Ticket, V>,
}

impl<V> Default for TicketMap<V> {
    fn default() -> Self {
        Self {
            few: Vec::new(),
            rest: BTreeMap::new(),
        }
    }
}

impl<V> TicketMap<V> {
    #[inline]
    fn index_of(&self, ticket: Ticket) -> Option<usize> {
        self.few.iter().rposition(|entry| entry.0 == ticket)
    }

    /// Returns the value that this one replaced.
    #[inline]
    pub(crate) fn insert(&mut self, ticket: Ticket, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(ticket) {
            return Some(mem::replace(old, value));
        } else if self
            .rest
            .first_key_value()
            .is_some_and(|(&least, _)| least < ticket)
        {
            return self.rest.insert(ticket, value);
        }
        let higher = self.few.iter().take_while(|entry| entry.0 > ticket).count();
        self.few.insert(higher, (ticket, value));
        if self.few.len() > FEW {
            let (highest, value) = self.few.remove(0);
            self.rest.insert(highest, value);
        }
        None
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut V> {
        match self.index_of(ticket) {
            Some(index) => Some(&mut self.few[index].1),
            None => self.rest.get_mut(&ticket),
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<V> {
        match self.index_of(ticket) {
            Some(index) if index + 1 == self.few.len() => self.few.pop().map(|entry| entry.1),
            Some(index) => Some(self.few.remove(index).1),
            None if self.rest.is_empty() => None,
            None => self.rest.remove(&ticket),
        }
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<(Ticket, &V)> {
        let few = self.few.last().map(|(ticket, value)| (*ticket, value));
        few.or_else(|| {
            self.rest
                .first_key_value()
                .map(|(&ticket, value)| (ticket, value))
        })
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(Ticket) -> bool) {
        self.few.retain(|entry| keep(entry.0));
        self.rest.retain(|&ticket, _| keep(ticket));
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.few.len() + self.rest.len()
    }
}
