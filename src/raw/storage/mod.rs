//! The three storages, which only store and retrieve. Only this file asks which one a queue has.
//!
//! An item is stored with its meter's tag and its count of failed attempts. The hot calls pass the three
//! separately, because wrapping a large item in a struct copies it.

mod mpmc;
mod mpsc;
mod ring;
mod slots;

use alloc::vec::Vec;
use core::iter;

use crossbeam_utils::CachePadded;

use self::mpmc::MpmcRing;
use self::mpsc::MpscRing;
use self::ring::Ring;
use self::slots::{FIRST_POSITION, Slots};
use super::chase::Chase;
use super::counter::{Counter, NARROW_MAX, Step, WIDE_MAX, Word};
use super::tally::Tally;
use crate::error::CapacityError;
use crate::meter::out_of_line;
use crate::sync::SegQueue;
use crate::sync::tuning::LONG_SPELL;

/// An item and its tag, and how many attempts at processing it have failed.
pub(crate) type Entry<T, Tag> = ((T, Tag), u32);

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Mpsc,
    Mpmc,
    Linked,
}

impl Kind {
    pub(crate) const fn max_capacity(self) -> usize {
        match self {
            Self::Mpsc | Self::Mpmc => NARROW_MAX,
            Self::Linked => WIDE_MAX,
        }
    }
}

/// A loop that removes items. It is a trait because a closure cannot be generic over `pop`.
pub(super) trait Drain<V> {
    /// Returns how many items it removed.
    fn run(self, pop: impl FnMut() -> Option<V>) -> usize;
}

pub(super) struct Storage<T, Tag> {
    items: Items<T, Tag>,
    /// The consumers' own cache line.
    taking: CachePadded<(Tally, Chase)>,
}

/// `repr(C)`, here and on the rings, puts both rings' slots at one offset, so that one piece of code
/// stores into either.
#[repr(C)]
enum Items<T, Tag> {
    Mpsc(MpscRing<(T, Tag)>),
    Mpmc(MpmcRing<(T, Tag)>),
    Linked(SegQueue<Entry<T, Tag>>),
}

impl<T, Tag: Copy> Storage<T, Tag> {
    pub(super) fn new(kind: Kind, capacity: usize) -> Result<Self, CapacityError> {
        let max = kind.max_capacity();
        if capacity == 0 {
            return Err(CapacityError::Zero);
        }
        if capacity > max {
            return Err(CapacityError::TooLarge {
                requested: capacity,
                max,
            });
        }
        let items = match kind {
            Kind::Mpsc => Items::Mpsc(MpscRing::new(Slots::new(capacity)?)),
            Kind::Mpmc => Items::Mpmc(MpmcRing {
                slots: Slots::new(capacity)?,
            }),
            Kind::Linked => Items::Linked(SegQueue::new()),
        };
        let taking = CachePadded::new((Tally::new(FIRST_POSITION), Chase::new()));
        Ok(Self { items, taking })
    }

    #[inline(always)]
    pub(super) fn tally(&self) -> &Tally {
        &self.taking.0
    }

    /// Follows a take that found nothing. Returns whether the consumers are chasing a producer.
    #[inline]
    pub(super) fn note_dry(&self) -> bool {
        // The linked queue has no head, but most takes change its tally.
        let progress = || self.head().unwrap_or_else(|| self.tally().read().places());
        LONG_SPELL != 0 && self.taking.1.note_dry(progress())
    }

    #[inline(always)]
    pub(super) fn is_multi_consumer(&self) -> bool {
        !matches!(self.items, Items::Mpsc(_))
    }

    /// What a store of `count` items adds to the counter as it begins.
    #[inline(always)]
    pub(super) fn step(&self, count: usize) -> Step {
        match self.items {
            Items::Linked(_) => Step::PUSH,
            _ => Step::positions(count),
        }
    }

    /// Completes a store of one item. Returns a word whose flags say whom to tell of it.
    ///
    /// # Safety
    ///
    /// `word` is `counter` just after the caller began a store of one item, against a held place.
    #[inline(always)]
    pub(super) unsafe fn write(
        &self,
        counter: &Counter,
        word: Word,
        item: T,
        tag: Tag,
        failures: u32,
    ) -> Word {
        let Some(ring) = self.ring() else {
            // SAFETY: the same conditions as this function's.
            return unsafe { self.write_all(counter, word, iter::once((item, tag)), failures) };
        };
        // SAFETY: beginning the store took one position.
        unsafe { ring.publish_one(word.tail(), (item, tag), failures) };
        word
    }

    /// Like [`write`](Self::write), for several items.
    ///
    /// # Safety
    ///
    /// As there, for a store of exactly as many items as `values` yields.
    #[inline(always)]
    pub(super) unsafe fn write_all(
        &self,
        counter: &Counter,
        word: Word,
        values: impl ExactSizeIterator<Item = (T, Tag)>,
        failures: u32,
    ) -> Word {
        let first = word.tail().wrapping_sub(values.len() as u32);
        match &self.items {
            // SAFETY: beginning the store took the positions from `first` to the tail.
            Items::Mpsc(ring) => unsafe {
                Ring::single(&ring.slots).publish_all(first, values, failures)
            },
            // SAFETY: as above.
            Items::Mpmc(ring) => unsafe {
                Ring::shared(&ring.slots).publish_all(first, values, failures)
            },
            Items::Linked(list) => {
                return out_of_line(move || {
                    values.for_each(|value| list.push((value, failures)));
                    // A sleeper cannot see a linked push coming, so look at the flags after it.
                    counter.retreat(Step::PUSH)
                });
            }
        }
        word
    }

    /// The producers' side of either ring.
    #[inline(always)]
    pub(super) fn ring(&self) -> Option<Ring<'_, (T, Tag)>> {
        match &self.items {
            Items::Mpsc(ring) => Some(Ring::single(&ring.slots)),
            Items::Mpmc(ring) => Some(Ring::shared(&ring.slots)),
            Items::Linked(_) => None,
        }
    }

    /// Removes the oldest visible item, and defers its place if the tally allows. `finish` is given the
    /// tag and told whether it did, and runs once the item has left its slot. `dry` runs if there is none.
    ///
    /// # Safety
    ///
    /// Unless the storage is multi-consumer, nobody else is removing items.
    #[inline(always)]
    pub(super) unsafe fn pop_deferring(
        &self,
        finish: impl FnOnce(Tag, bool),
        dry: impl FnOnce(),
    ) -> Option<T> {
        let tally = self.tally();
        match &self.items {
            Items::Mpsc(ring) => {
                // SAFETY: the caller is the only reader.
                let Some(((item, tag), _)) = (unsafe { ring.reader() }).pop() else {
                    dry();
                    return None;
                };
                finish(tag, tally.defer());
                Some(item)
            }
            Items::Mpmc(ring) => {
                let Some(run) = ring.pick_one(tally, true, |_| true) else {
                    dry();
                    return None;
                };
                let deferred = run.deferred;
                // SAFETY: the run is this ring's.
                let ((item, tag), _) = unsafe { ring.read_one(run) };
                finish(tag, deferred);
                Some(item)
            }
            Items::Linked(list) => out_of_line(move || {
                let Some(((item, tag), _)) = list.pop() else {
                    dry();
                    return None;
                };
                finish(tag, tally.defer());
                Some(item)
            }),
        }
    }

    /// Removes the oldest visible item, whose place stays in use. With an `end`, the multi-consumer ring
    /// is not read from that position on.
    ///
    /// # Safety
    ///
    /// As for [`pop_deferring`](Self::pop_deferring).
    #[inline]
    pub(super) unsafe fn pop(&self, end: Option<u32>) -> Option<Entry<T, Tag>> {
        match &self.items {
            // SAFETY: the caller is the only reader.
            Items::Mpsc(ring) => unsafe { ring.reader() }.pop(),
            Items::Mpmc(ring) => {
                let is_before_end = |head| end.is_none_or(|end| distance(head, end) > 0);
                let run = ring.pick_one(self.tally(), false, is_before_end)?;
                // SAFETY: the run is this ring's.
                Some(unsafe { ring.read_one(run) })
            }
            Items::Linked(list) => list.pop(),
        }
    }

    /// Runs `drain` with this storage's own way to pop, so that its loop has no match in it. The places
    /// stay in use.
    ///
    /// # Safety
    ///
    /// As for [`pop_deferring`](Self::pop_deferring), until this returns.
    #[inline]
    pub(super) unsafe fn drain(&self, drain: impl Drain<(T, Tag)>) -> usize {
        match &self.items {
            Items::Mpsc(ring) => {
                // SAFETY: the caller is the only reader.
                let mut reader = unsafe { ring.reader() };
                drain.run(|| Some(reader.pop()?.0))
            }
            Items::Mpmc(ring) => drain.run(|| {
                let run = ring.pick_one(self.tally(), false, |_| true)?;
                // SAFETY: the run is this ring's.
                Some(unsafe { ring.read_one(run) }.0)
            }),
            Items::Linked(list) => drain.run(|| Some(list.pop()?.0)),
        }
    }

    /// Moves up to `most` items into `items` in one step, dropping their tags, and returns how many. Their
    /// places stay in use. `None` if this storage has no quicker way than one item at a time.
    ///
    /// # Safety
    ///
    /// As for [`pop_deferring`](Self::pop_deferring).
    #[inline]
    pub(super) unsafe fn pop_run(&self, items: &mut Vec<T>, most: usize) -> Option<usize> {
        let ring = match &self.items {
            // SAFETY: the caller is the only reader.
            Items::Mpsc(ring) => return Some(unsafe { ring.reader() }.pop_run(items, most)),
            Items::Mpmc(ring) => ring,
            Items::Linked(_) => return None,
        };
        let Some(run) = ring.pick_many(self.tally(), most, |len| items.reserve(len)) else {
            return Some(0);
        };
        let len = run.len;
        // SAFETY: the run is this ring's, and `items` has room, so extending it runs no allocator.
        items.extend(unsafe { ring.read_all(run) }.map(|(item, _)| item));
        Some(len)
    }

    /// A ring's next position to read.
    #[inline]
    pub(super) fn head(&self) -> Option<u32> {
        match &self.items {
            Items::Mpsc(ring) => Some(ring.head()),
            Items::Mpmc(_) => Some(self.tally().read().head()),
            Items::Linked(_) => None,
        }
    }

    /// How many of the items in `word` are still stored. A ring counts stores in flight.
    #[inline]
    pub(super) fn stored(&self, word: Word) -> usize {
        match &self.items {
            Items::Linked(list) => list.len(),
            _ => self.head().map_or(0, |head| distance(head, word.tail())),
        }
    }

    /// Whether nothing in `word` is still stored or in flight.
    pub(super) fn is_drained(&self, word: Word) -> bool {
        !(matches!(self.items, Items::Linked(_)) && word.is_pushing()) && self.stored(word) == 0
    }

    /// Whether a ring's `position`, which has been taken, is still to be published.
    #[cfg(feature = "std")]
    pub(super) fn is_in_flight(&self, position: u32) -> bool {
        match &self.items {
            // The head is read second, so a slot that has been emptied again is seen to be behind it.
            Items::Mpsc(MpscRing { slots, .. }) | Items::Mpmc(MpmcRing { slots }) => {
                slots.view().at(position).published().is_none()
                    && self
                        .head()
                        .is_some_and(|head| distance(position, head) == 0)
            }
            Items::Linked(_) => false,
        }
    }
}

/// How far `end` is ahead of `start`, or zero if it is behind.
#[inline]
pub(super) fn distance(start: u32, end: u32) -> usize {
    (end.wrapping_sub(start) as i32).max(0) as usize
}
