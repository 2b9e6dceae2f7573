//! The counter and the three storages that it bounds, which only store and retrieve. Only this file asks which one a queue has.
//!
//! An item is stored with its meter's tag and its count of failed attempts. The hot calls pass the three
//! separately, because wrapping a large item in a struct copies it.

mod block;
mod list;
mod mpmc;
pub(super) mod mpsc;
mod ring;
mod slots;

use alloc::vec::Vec;

use crossbeam_utils::CachePadded;

use self::list::{Blocks, FIRST_INDEX, FIRST_TAIL};
pub(super) use self::list::{Cursor, List};
use self::mpmc::MpmcRing;
pub(super) use self::ring::Ring;
use self::slots::{FIRST_POSITION, Slots};
use super::chase::Chase;
use super::counter::{Counter, NARROW_MAX, WIDE_MAX, Word};
use super::tally::Tally;
use crate::error::CapacityError;
use crate::meter::out_of_line;
use crate::sync::AtomicU32;
use crate::sync::Ordering::Relaxed;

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

/// `repr(C)` keeps the counter at one offset for every tag, so it is read before any dispatch.
#[repr(C)]
pub(super) struct Storage<T, Tag> {
    /// The free places, the tail, and the flags that say who is asleep.
    pub(super) counter: Counter,
    items: Items<T, Tag>,
    /// The consumers' own cache line. The last is the single-consumer ring's head.
    taking: CachePadded<(Tally, Chase, AtomicU32)>,
}

/// `repr(C)`, here and on the rings, puts both rings' slots at one offset, so that one piece of code
/// stores into either.
#[repr(C)]
pub(super) enum Items<T, Tag> {
    Mpsc(Slots<(T, Tag)>),
    Mpmc(MpmcRing<(T, Tag)>),
    Linked(Blocks<(T, Tag)>),
}

impl<T, Tag> Items<T, Tag> {
    /// All that can fail in making a queue. The rest is built where it will stay, since it is large.
    #[inline]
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
        Ok(match kind {
            Kind::Mpsc => Items::Mpsc(Slots::new(capacity)?),
            Kind::Mpmc => Items::Mpmc(MpmcRing {
                slots: Slots::new(capacity)?,
            }),
            Kind::Linked => Items::Linked(Blocks::new(capacity)),
        })
    }
}

impl<T, Tag: Copy> Storage<T, Tag> {
    /// # Safety
    ///
    /// `items` is new, and was made for `capacity`.
    #[inline(always)]
    pub(super) unsafe fn new(items: Items<T, Tag>, capacity: usize, metered: bool) -> Self {
        let (head, ring_tail) = match items {
            Items::Linked(_) => (FIRST_INDEX, 0),
            _ => (FIRST_POSITION, FIRST_POSITION),
        };
        Self {
            counter: Counter::new(capacity, (ring_tail, FIRST_TAIL), metered),
            items,
            taking: CachePadded::new((Tally::new(head), Chase::new(), AtomicU32::new(head))),
        }
    }

    #[inline(always)]
    pub(super) fn tally(&self) -> &Tally {
        &self.taking.0
    }

    /// Follows a take that found nothing. Returns whether the consumers are chasing a producer.
    #[inline]
    pub(super) fn note_dry(&self) -> bool {
        self.taking.1.note_dry(self.head())
    }

    #[inline(always)]
    pub(super) fn is_multi_consumer(&self) -> bool {
        !matches!(self.items, Items::Mpsc(_))
    }

    /// The linked queue.
    #[inline(always)]
    pub(super) fn list(&self) -> Option<List<'_, (T, Tag)>> {
        match &self.items {
            Items::Linked(blocks) => Some(self.list_of(blocks)),
            _ => None,
        }
    }

    #[inline(always)]
    fn list_of<'a>(&'a self, blocks: &'a Blocks<(T, Tag)>) -> List<'a, (T, Tag)> {
        // SAFETY: every caller passes this storage's own blocks, and `new` made the three together.
        unsafe { List::new(blocks, self.counter.list_tail(), self.tally()) }
    }

    /// Follows the counter's flag for `close_and_clear`, which a linked store does not see.
    pub(super) fn seal(&self) {
        self.list().inspect(|list| list.seal());
    }

    /// Follows a write to the counter that a store must not miss. On a ring, none can.
    #[inline]
    #[cfg(feature = "std")]
    pub(super) fn synchronize(&self) {
        self.list().inspect(|list| list.synchronize());
    }

    /// The producers' side of either ring.
    #[inline(always)]
    pub(super) fn ring(&self) -> Option<Ring<'_, (T, Tag)>> {
        match &self.items {
            Items::Mpsc(slots) => Some(Ring::single(slots)),
            Items::Mpmc(ring) => Some(Ring::shared(&ring.slots)),
            Items::Linked(_) => None,
        }
    }

    /// Removes the oldest visible item, and defers its place if the tally allows. `finish` is given the
    /// tag and told whether it did, and runs once the item has left its slot. `dry` runs if there is none.
    ///
    /// # Safety
    ///
    /// Unless the storage is multi-consumer, nobody else is removing items. The cursor is used with
    /// no other storage.
    #[inline(always)]
    pub(super) unsafe fn pop_deferring(
        &self,
        cursor: &mut Cursor<(T, Tag)>,
        finish: impl FnOnce(Tag, bool),
        dry: impl FnOnce(),
    ) -> Option<T> {
        let tally = self.tally();
        match &self.items {
            Items::Mpsc(ring) => {
                // SAFETY: the caller is the only reader.
                let Some(((item, tag), _)) =
                    (unsafe { mpsc::Reader::new(ring, &self.taking.2) }).pop()
                else {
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
            Items::Linked(blocks) => {
                let read = |run: list::Run<'_, (T, Tag)>| {
                    let deferred = run.deferred;
                    let (item, tag) = run.read_one();
                    finish(tag, deferred);
                    item
                };
                // SAFETY: the caller answers for the cursor.
                if let Some(run) = unsafe { self.list_of(blocks).pick_quickly(cursor) } {
                    return Some(read(run));
                }
                // SAFETY: as above.
                let Some(run) = out_of_line(move || unsafe {
                    self.list_of(blocks).pick(cursor, 1, true, drop)
                }) else {
                    dry();
                    return None;
                };
                Some(read(run))
            }
        }
    }

    /// Removes the oldest visible item, whose place stays in use. With an `end`, the multi-consumer ring
    /// is not read from that position on.
    ///
    /// # Safety
    ///
    /// As for [`pop_deferring`](Self::pop_deferring).
    #[inline]
    pub(super) unsafe fn pop(
        &self,
        cursor: &mut Cursor<(T, Tag)>,
        end: Option<u32>,
    ) -> Option<Entry<T, Tag>> {
        match &self.items {
            // SAFETY: the caller is the only reader.
            Items::Mpsc(ring) => unsafe { mpsc::Reader::new(ring, &self.taking.2) }.pop(),
            Items::Mpmc(ring) => {
                let is_before_end = |head| end.is_none_or(|end| distance(head, end) > 0);
                let run = ring.pick_one(self.tally(), false, is_before_end)?;
                // SAFETY: the run is this ring's.
                Some(unsafe { ring.read_one(run) })
            }
            Items::Linked(blocks) => {
                let list = self.list_of(blocks);
                // SAFETY: the caller answers for the cursor.
                let run = unsafe { list.pick(cursor, 1, false, drop) }?;
                let failures = run.failures();
                Some((run.read_one(), failures))
            }
        }
    }

    /// The single-consumer ring's reader, which can hand items out without holding anything up.
    ///
    /// # Safety
    ///
    /// As for [`pop_deferring`](Self::pop_deferring), while the result lives.
    #[inline(always)]
    pub(super) unsafe fn sole_reader(&self) -> Option<mpsc::Reader<'_, (T, Tag)>> {
        match &self.items {
            // SAFETY: the caller is the only reader.
            Items::Mpsc(ring) => Some(unsafe { mpsc::Reader::new(ring, &self.taking.2) }),
            _ => None,
        }
    }

    /// Moves up to `most` items into `items` in one step. Returns how many, and the sum of what `weigh` makes
    /// of their tags. Their places stay in use.
    ///
    /// # Safety
    ///
    /// As for [`pop_deferring`](Self::pop_deferring). `weigh` neither panics nor runs a caller's code.
    #[inline(always)]
    pub(super) unsafe fn pop_run(
        &self,
        cursor: &mut Cursor<(T, Tag)>,
        items: &mut Vec<T>,
        most: usize,
        weigh: impl Fn(Tag) -> usize,
    ) -> (usize, usize) {
        // `items` gets its room first, so that no allocator runs while a position is held.
        let appended = match &self.items {
            Items::Mpsc(ring) => {
                // SAFETY: the caller is the only reader.
                let mut reader = unsafe { mpsc::Reader::new(ring, &self.taking.2) };
                let len = reader.published(most);
                items.reserve(len);
                // SAFETY: that many are published, and `items` has room for them.
                Some(unsafe { append(items, reader.read_all(len), weigh) })
            }
            Items::Mpmc(ring) => {
                let run = ring.pick_many(self.tally(), most, |len| items.reserve(len));
                // SAFETY: the run is this ring's, `items` has room for it, and `append` reads it all.
                run.map(|run| unsafe { append(items, ring.read_all(run), weigh) })
            }
            Items::Linked(blocks) => {
                let list = self.list_of(blocks);
                // SAFETY: the caller answers for the cursor.
                let run = unsafe { list.pick(cursor, most, false, |len| items.reserve(len)) };
                // SAFETY: `items` has room for the run.
                run.map(|run| unsafe { append(items, run.read_all(), weigh) })
            }
        };
        appended.unwrap_or_default()
    }

    /// The next position to read. Of a linked index, it is the low half.
    #[inline]
    pub(super) fn head(&self) -> u32 {
        match &self.items {
            Items::Mpsc(_) => self.taking.2.load(Relaxed),
            _ => self.tally().read().head(),
        }
    }

    /// The counter, with what it leaves out on the linked queue. Every store changes the pair.
    pub(super) fn reading(&self) -> (Word, Option<u64>) {
        let stores = self.list().map(List::stores_begun);
        (self.counter.load(), stores)
    }

    /// How many of the items in `word` are still stored or in flight. The linked queue counts later ones too.
    #[inline]
    pub(super) fn stored(&self, word: Word) -> usize {
        match &self.items {
            Items::Linked(blocks) => self.list_of(blocks).stored(),
            _ => distance(self.head(), word.tail()),
        }
    }

    /// Among the oldest `count` items in `word`, the first whose store is still in flight.
    #[cfg(feature = "std")]
    pub(super) fn first_in_flight(&self, word: Word, count: usize) -> Option<u32> {
        if let Some(list) = self.list() {
            let head = self.tally().read().wide_head();
            let count = Some(count.min(list.stored_from(head))).filter(|&count| count > 0)?;
            return list.first_in_flight(head, count).map(|index| index as u32);
        }
        let (ring, head) = (self.ring()?, self.head());
        let count = count.min(distance(head, word.tail()));
        let offsets = ring.published_run(head, count) as u32..count as u32;
        let mut positions = offsets.map(|offset| head.wrapping_add(offset));
        positions.find(|&position| self.is_in_flight(position))
    }

    /// Whether `position` may have been published, for a producer. It cannot look in the linked queue, since that
    /// takes the consumers' lock.
    #[cfg(feature = "std")]
    pub(super) fn may_have_landed(&self, position: u32) -> bool {
        self.list().is_some() || !self.is_in_flight(position)
    }

    /// Whether `position`, which has been taken, is still to be published.
    #[cfg(feature = "std")]
    pub(super) fn is_in_flight(&self, position: u32) -> bool {
        match &self.items {
            // The head is read second, so a slot that has been emptied again is seen to be behind it.
            Items::Mpsc(slots) | Items::Mpmc(MpmcRing { slots }) => {
                slots.view().at(position).published().is_none()
                    && distance(position, self.head()) == 0
            }
            Items::Linked(blocks) => {
                let list = self.list_of(blocks);
                let head = self.tally().read().wide_head();
                let ahead = position.wrapping_sub(head as u32) as i32;
                ahead >= 0 && list.first_in_flight(head + ahead as u64, 1).is_some()
            }
        }
    }
}

/// Returns the number of `values`, and the sum of their tags' weights. `Vec::extend` takes twice as long.
///
/// # Safety
///
/// `items` has room for them all.
#[inline(always)]
unsafe fn append<T, Tag>(
    items: &mut Vec<T>,
    values: impl Iterator<Item = (T, Tag)>,
    weigh: impl Fn(Tag) -> usize,
) -> (usize, usize) {
    let room = items.spare_capacity_mut().as_mut_ptr();
    let (count, weight) = values.fold((0, 0_usize), |(count, weight), (item, tag)| {
        // SAFETY: the caller promises the room.
        unsafe { room.add(count).cast::<T>().write(item) };
        (count + 1, weight.wrapping_add(weigh(tag)))
    });
    // SAFETY: that many have been written.
    unsafe { items.set_len(items.len() + count) };
    (count, weight)
}

/// How far `end` is ahead of `start`, or zero if it is behind.
#[inline]
pub(super) fn distance(start: u32, end: u32) -> usize {
    (end.wrapping_sub(start) as i32).max(0) as usize
}
